"""Log-densities, samples and imputations in the user's own units."""

import functools

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from scipy import stats
from test_acflow import linear, skewed

import askwise

pytestmark = pytest.mark.slow


@functools.cache
def forked():
    """Given the stem, the tip is 3 above it or 3 below."""
    rng = np.random.default_rng(0)
    stem = rng.normal(size=3000)
    tip = pd.Series(stem + rng.choice([-3, 3], 3000) + 0.4 * rng.normal(size=3000), name="tip")
    return askwise.Regressor(method="acflow", effort=0.12, baseline=False).fit(stem[:, None], tip).density()


def test_it_learns_a_bimodal_conditional_that_a_gaussian_cannot():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"x0": rng.normal(size=1000)})
    X["tip"] = X.x0 + rng.choice([-3, 3], 1000) + 0.4 * rng.normal(size=1000)
    truth, best_gaussian = -stats.norm(0, 0.4).entropy() - np.log(2), -stats.norm(0, 9.16**0.5).entropy()
    assert forked().log_prob(X, given="x0").mean() > truth - 0.2 > best_gaussian + 1
    tips = forked().sample(2000, {"x0": 1.0}).tip
    assert [tips.between(at - 1.2, at + 1.2).mean() for at in (-2, 1, 4)] == pytest.approx(
        [0.5, 0, 0.5], abs=0.08
    )


def test_a_density_is_in_the_units_of_the_table():
    density = linear("acflow").density()
    grid = pd.MultiIndex.from_product(
        [np.arange(-7, 7, 0.2), np.arange(50, 150, 1.5)], names=["a", "y"]
    ).to_frame()
    found = np.exp(density.log_prob(grid.assign(b=1.0), ["a", "y"], given=["b"]))
    assert found.sum() * 0.2 * 1.5 == pytest.approx(1, abs=0.03)
    truth = stats.multivariate_normal([1 / 3, 100 + 10 / 3], [[2 / 3 + 0.5, 20 / 3], [20 / 3, 200 / 3]])
    assert (truth.pdf(grid) * (truth.logpdf(grid) - np.log(found.clip(lower=1e-9)))).sum() * 0.3 < 0.12


def test_the_chances_of_categories_sum_to_one_and_agree_with_predict():
    model = skewed("acflow")
    cases = pd.DataFrame(
        {"b": ["red", "green"] * 2, "ill": [True, True, False, False], "a": 1.0, "noise": np.nan}
    )
    chances = np.exp(model.density().log_prob(cases, ["b", "ill"]))
    assert chances.sum() == pytest.approx(1, abs=1e-3) and list(chances) == pytest.approx(
        [0.16, 0.04, 0.16, 0.64], abs=0.04
    )
    posterior = np.exp(model.density().log_prob(cases[:2], "ill", given=["a", "b"]))
    np.testing.assert_allclose(posterior, model.predict_proba(cases[:2].drop(columns="ill"))[:, 1])
    line = pd.MultiIndex.from_product([np.arange(-5, 7, 0.1), ["red", "green"]], names=["a", "b"]).to_frame()
    assert np.exp(model.density().log_prob(line)).sum() * 0.1 == pytest.approx(1, abs=0.03)


def test_samples_are_joint_and_spelt_as_in_training():
    drawn = linear("acflow").density().sample(4000)
    assert drawn.y.mean() == pytest.approx(100, abs=1.5) and drawn.a.corr(drawn.y) == pytest.approx(
        0.816, abs=0.06
    )
    density = skewed("acflow").density()
    drawn = density.sample(3000, {"b": "red"}, seed=1)
    assert set(drawn.b) == {"red"} and drawn.ill.mean() == pytest.approx(0.5, abs=0.07)
    assert list(drawn.groupby("ill").a.mean()) == pytest.approx([0, 2], abs=0.5)
    assert drawn.equals(density.sample(3000, {"b": "red"}, seed=1))


@pytest.mark.parametrize(("ill", "chance", "rows"), [(True, 0.8, 667), (False, 0.2, 2667)])
def test_a_category_depends_on_the_class_as_much_as_it_truly_does(ill, chance, rows):
    """The bound is three standard errors, from the class's `rows` in training and from the draws."""
    density, draws = skewed("acflow").density(), 10_000
    bound = 3 * np.sqrt(chance * (1 - chance) * (1 / rows + 1 / draws))
    drawn = density.sample(draws, {"ill": ill}, ["b"]).b.eq("red").mean()
    scored = np.exp(density.log_prob(pd.DataFrame({"b": ["red"], "ill": ill}), "b", given="ill"))[0]
    assert [drawn, scored] == pytest.approx([chance, chance], abs=bound)


def test_an_imputation_has_the_true_spread():
    X = pd.DataFrame({"a": [np.nan, 1.5], "b": 0.0, "noise": 0.0, "y": [110, np.nan]}, index=["p", "q"])
    cells = linear("acflow").density().impute(X).cells.set_index(["row", "column"])
    assert list(cells.loc["p", "a"][:4]) == pytest.approx([1, 0.707, 1 - 1.163, 1 + 1.163], abs=0.3)
    assert list(cells.loc["q", "y"][:2]) == pytest.approx([100 + 30 / 3.5, 10 / 3.5**0.5], abs=1.5)


def test_imputing_fills_only_the_empty_cells_of_any_kind(fitted):
    X = clinic(15, seed=5, empty=0.3)[0].astype({"pain": "category"}).assign(note="kept")
    done = fitted("acflow").density().impute(X)
    assert not done.table.isna().any().any() and len(done.cells) == X.isna().sum().sum()
    assert (done.table.eq(X) | X.isna()).all().all() and (done.table.age % 1 == 0).all()
    assert set(done.table.pain) <= {"none", "dull", "sharp"} and set(done.table.smoker) <= {True, False}
    assert done.cells.query("column == 'pain'").probability.between(1 / 3, 1).all()
    assert fitted("acflow").density().impute(done.table).cells.empty


def test_an_impossible_value_is_far_less_likely_than_any_real_one(fitted):
    found = fitted("acflow").density().log_prob(pd.DataFrame({"sugar": [100, 135, 1e4, -1e9]}))
    assert found.is_monotonic_decreasing and np.isfinite(found).all() and found[2] < found[1] - 15


def test_mistakes_are_named(fitted):
    density, X = fitted("acflow").density(), clinic(3)[0]
    for call, message in [
        (fitted("tree").density, "Fit with the method 'acflow'"),
        (lambda: density.log_prob(X, "sugr"), "Did you mean 'sugar'"),
        (lambda: density.log_prob(X, "age", given="age"), "both scored and given"),
        (lambda: density.log_prob(X, "disease"), "disease"),
        (lambda: density.sample(0), "count"),
        (lambda: density.sample(5, {"pain": "odd"}), "pain"),
        (lambda: density.impute(X, level=90), "level"),
    ]:
        with pytest.raises(askwise.AskwiseError, match=message):
            call()
