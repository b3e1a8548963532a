"""Mixtures, against closed forms, enumeration and simulation."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import switchboard
from scipy import special, stats
from truth import Joint

import askwise
from askwise.catalog.items import Catalog, Entry
from askwise.models import _numba
from askwise.models.mixture import kernels
from askwise.models.mixture.components import Components
from askwise.models.mixture.encoding import Encoding
from askwise.models.mixture.ensemble import Ensemble
from askwise.models.mixture.estimation import expected_cells
from askwise.models.mixture.kernels import DEGREES_OF_FREEDOM

NAN = np.nan


def encoding(bins):
    """Every value is its own code. A column with 0 bins is Gaussian."""
    knots = [np.arange(count, dtype=float) if count else np.linspace(-12, 12, 2401) for count in bins]
    joined = np.concatenate(knots)
    return Encoding(np.cumsum([0, *map(len, knots)]), joined, joined, np.array(bins))


def random_mixture(seed, bins, classes, size, targets=0):
    rng = np.random.default_rng(seed)
    count = classes * size
    variables = bins.count(0) + targets
    roots = rng.normal(size=(count, variables, variables + 3))
    covariances = (roots @ roots.swapaxes(1, 2) / (variables + 3)).transpose(1, 2, 0)
    tables = [rng.dirichlet(np.ones(each), count).T for each in bins if each]
    return Components(
        encoding(bins),
        np.log(rng.dirichlet(np.full(count, 5.0))).reshape(classes, 1, size),
        rng.normal(0, 0.7, (variables, count)),
        covariances,
        np.concatenate([np.zeros((0, count)), *tables]),
    )


def ensemble_of(mixture):
    return Ensemble([mixture], np.ones(1), np.ones(len(mixture.targets)))


def gains_of(mixture, values, panels=()):
    width = len(values)
    items = [*((column,) for column in range(width)), *panels]
    catalog = Catalog([Entry(str(columns), 1.0, columns) for columns in items], width)
    return ensemble_of(mixture).gains(np.array([values]), catalog, np.ones((1, len(items)), bool))[0]


def mixture(X, y, prices=None, kind=askwise.Classifier, **settings):
    catalog = prices and pd.DataFrame(prices, columns=["item", "cost", "requires"])
    return kind(catalog, "mixture", **{"effort": 0.3, "baseline": False} | settings).fit(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_conditioning_equals_the_textbook_formulas(seed):
    model = random_mixture(seed, [0, 3, 0, 0, 0], classes=2, size=3)
    values = np.array([[0.4, 2, NAN, -1.1, NAN]])
    state = model.given(values, np.array([1, 3]))
    known, unknown, cells = [0, 2], [1, 3], values[0, [0, 3]]
    weights = np.exp(model.log_priors.ravel()) * model.table(1)[2]
    for component in range(6):
        mean, covariance = model.means[:, component], model.covariances[:, :, component]
        of_known = covariance[np.ix_(known, known)]
        weights[component] *= stats.multivariate_t(mean[known], of_known, DEGREES_OF_FREEDOM).pdf(cells)
        slopes = covariance[np.ix_(unknown, known)] @ np.linalg.inv(of_known)
        np.testing.assert_allclose(state.means[0, component], mean[unknown] + slopes @ (cells - mean[known]))
        left = covariance[np.ix_(unknown, unknown)] - slopes @ covariance[np.ix_(known, unknown)]
        np.testing.assert_allclose(state.covariances[0, component], left)
    np.testing.assert_allclose(state.weights[0], weights / weights.sum())


@pytest.mark.parametrize("targets", [0, 2])
def test_a_case_gets_the_same_answer_alone_in_a_batch_and_along_a_path(targets):
    model = random_mixture(0, [0, 3, 0, 0, 2], classes=1 if targets else 3, size=2, targets=targets)
    rng = np.random.default_rng(1)
    rows = np.c_[
        rng.normal(size=40), rng.integers(3, size=40), rng.normal(size=(40, 2)), rng.integers(2, size=40)
    ]
    paths = rng.permuted(np.tile(np.arange(5), (40, 1)), axis=1)
    steps = rng.integers(5, size=40)
    values = np.where(paths.argsort(axis=1) <= steps[:, None], rows, NAN)
    together = ensemble_of(model).predict(values)
    np.testing.assert_allclose(together, [ensemble_of(model).predict(case[None])[0] for case in values])

    np.testing.assert_allclose(model.moments_along(rows, paths)[range(40), steps], model.moments(values))


def plain_conditional(model, values):
    """Each component's weight, and the mean and covariance of all its variables, by the textbook formulas."""
    known = np.flatnonzero(~np.isnan(values[model.encoding.gaussian]))
    cells = values[model.encoding.gaussian][known]
    log_likelihoods, means, covariances = [], [], []
    for mean, covariance in zip(model.means.T, model.covariances.T, strict=True):
        of_known = covariance[np.ix_(known, known)]
        slopes = covariance[:, known] @ np.linalg.inv(of_known)
        log_likelihoods.append(stats.multivariate_t(mean[known], of_known, DEGREES_OF_FREEDOM).logpdf(cells))
        means.append(mean + slopes @ (cells - mean[known]))
        covariances.append(covariance - slopes @ covariance[known])
    scores = np.array(log_likelihoods) * len(known) ** -model.tempering + model.log_priors.ravel()
    return special.softmax(scores), np.array(means), np.array(covariances)


@pytest.mark.parametrize("targets", [0, 2])
@pytest.mark.parametrize("known", [1, 6, 11])
def test_the_compiled_loops_equal_the_plain_formulas(known, targets):
    classes = 1 if targets else 3
    model = replace(random_mixture(known, [0] * 14, classes, size=7, targets=targets), tempering=0.5)
    rng = np.random.default_rng(known)
    values = np.where(rng.permutation(14) < known, rng.normal(size=14), NAN)
    weights, means, covariances = plain_conditional(model, values)
    variances = np.einsum("kvv->kv", covariances)
    by_class = weights.reshape(classes, -1).sum(axis=1)
    of_targets = weights @ np.c_[means[:, 14:], means[:, 14:] ** 2 + variances[:, 14:]]
    np.testing.assert_allclose(model.moments(values[None])[0], of_targets if targets else by_class, rtol=1e-7)

    gains = model.column_gains(values[None], np.ones(targets))[0]
    assert not gains[~np.isnan(values)].any()
    for column in np.flatnonzero(np.isnan(values)):
        points = np.linspace(-10, 10, 2001)[:, None]
        joint = weights * stats.norm.pdf(points, means[:, column], variances[:, column] ** 0.5) + 1e-300
        joint /= joint.sum()
        if targets:
            slopes = covariances[:, 14:, column] / variances[:, [column]]
            within = means[:, 14:] + (points - means[:, column])[:, :, None] * slopes
            pulls = np.einsum("xk,xkt->xt", joint, within - weights @ means[:, 14:])
            exact = (pulls.T**2 / joint.sum(axis=1)).sum()
        else:
            joint = joint.reshape(len(points), classes, -1).sum(axis=2)
            exact = special.rel_entr(joint, np.outer(joint.sum(axis=1), by_class)).sum()
        # The grid has 13 points, and ends three deviations out.
        assert gains[column] == pytest.approx(exact, rel=0.1)


def test_effects_give_the_moments_and_gains_of_a_sum_by_enumeration():
    """The target is the sum of three answers, and a remainder of variance 0.1."""
    model = random_mixture(0, [3, 2, 4], classes=1, size=5, targets=1)
    answers = np.r_[0:3, 0:2, 0:4].astype(float)
    means = answers @ model.tables
    spreads = [
        np.arange(len(table)) ** 2 @ table - (np.arange(len(table)) @ table) ** 2
        for table in map(model.table, range(3))
    ]
    model = replace(
        model, means=means[None], covariances=sum(spreads)[None, None] + 0.1, effects=answers[:, None]
    )
    chances = np.einsum(
        "k,k,bk,ck->bc", np.exp(model.log_priors.ravel()), model.table(0)[2], model.table(1), model.table(2)
    )
    chances /= chances.sum()
    totals = 2 + np.add.outer(np.arange(2), np.arange(4))
    mean = (chances * totals).sum()
    assert model.moments(np.array([[2, NAN, NAN]]))[0] == pytest.approx(
        [mean, (chances * totals**2).sum() + 0.1]
    )
    exact = [((chances * (totals - mean)).sum(axis) ** 2 / chances.sum(axis)).sum() for axis in (1, 0)]
    gains = gains_of(model, [2, NAN, NAN], panels=[(1, 2)])
    assert gains[1:3] == pytest.approx(exact)
    assert gains[3] == pytest.approx((chances * (totals - mean) ** 2).sum(), rel=0.15)


def test_a_loop_compiles_where_no_cache_can_be_written(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("os.makedirs", refuse)
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    compiled = _numba.compiled(kernels._dot)
    assert compiled.stats.cache_path is None
    assert compiled(np.arange(3.0), np.arange(3.0), 3) == 5


def test_gains_of_one_gaussian_are_its_explained_variances():
    model = random_mixture(2, [0, 0, 0, 0], classes=1, size=1, targets=1)
    covariance = model.covariances[:, :, 0]
    left = covariance - np.outer(covariance[0], covariance[0]) / covariance[0, 0]

    def explained(columns):
        return left[4, columns] @ np.linalg.solve(left[np.ix_(columns, columns)], left[columns, 4])

    gains = gains_of(model, [0.3, NAN, NAN, NAN], panels=[(1, 2, 3)])
    assert gains[:4] == pytest.approx([0, explained([1]), explained([2]), explained([3])], rel=0.02)
    assert gains[4] == pytest.approx(explained([1, 2, 3]), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_gains_of_categories_equal_enumeration(seed):
    bins = [2, 3, 4, 2]
    model = random_mixture(seed, bins, classes=3, size=2)
    chances = np.zeros((*bins, 3))
    for cell in itertools.product(*map(range, bins)):
        likelihood = np.prod([model.table(column)[answer] for column, answer in enumerate(cell)], axis=0)
        chances[cell] = (np.exp(model.log_priors[:, 0]) * likelihood.reshape(3, 2)).sum(axis=1)
    joint = Joint(chances)
    gains = gains_of(model, [1, NAN, NAN, NAN], panels=[(1, 2)])
    assert gains[1:4] == pytest.approx([joint.information(f"x{n}", {"x0": 1}) for n in (1, 2, 3)])

    both = chances[1].sum(axis=2).reshape(12, 3) / chances[1].sum()
    exact = (
        special.entr(both.sum(axis=0)).sum() + special.entr(both.sum(axis=1)).sum() - special.entr(both).sum()
    )
    assert gains[4] == pytest.approx(exact, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_the_gain_of_a_number_equals_a_fine_integral(seed):
    model = random_mixture(seed, [0], classes=3, size=2)
    points = np.linspace(-10, 10, 4001)[:, None]
    densities = np.exp(model.log_priors.ravel()) * stats.norm.pdf(
        points, model.means[0], model.covariances[0, 0] ** 0.5
    )
    joint = densities.reshape(-1, 3, 2).sum(axis=2) / densities.sum()
    exact = special.entr(joint.sum(0)).sum() + special.entr(joint.sum(1)).sum() - special.entr(joint).sum()
    assert gains_of(model, [NAN])[0] == pytest.approx(exact, rel=0.05)


def test_draws_have_the_conditional_moments_and_keep_known_cells():
    model = random_mixture(4, [0, 3, 0, 0], classes=2, size=2)
    values = np.array([[0.8, NAN, NAN, NAN]])
    drawn = model.draw(values, np.arange(4), 4000, seed=1)[0]
    state = model.given(values, np.array([1, 2]))
    weights, means = state.weights[0], state.means[0].T
    product = (state.covariances[0, :, 0, 1] + means[0] * means[1]) @ weights
    assert (drawn[:, 0] == 0.8).all()
    assert np.bincount(drawn[:, 1].astype(int)) / 4000 == pytest.approx(model.table(1) @ weights, abs=0.02)
    assert drawn[:, 2:].mean(axis=0) == pytest.approx(means @ weights, abs=0.04)
    assert (drawn[:, 2] * drawn[:, 3]).mean() == pytest.approx(product, abs=0.06)


def test_em_recovers_a_covariance_from_half_of_the_cells():
    rng = np.random.default_rng(0)
    covariance = 0.4 * np.eye(4) + 0.6
    table = rng.multivariate_normal(np.zeros(4), covariance, 8000)
    table[rng.random(table.shape) < 0.5] = NAN
    filled, lacking = expected_cells(table, np.zeros(8000, int), np.ones(8000))
    np.testing.assert_allclose(np.cov(filled.T) + lacking, covariance, atol=0.06)


@functools.cache
def linear():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, 4)), columns=list("abcd"))
    y = X @ [3, 2, 1, 0] + rng.normal(size=len(X))
    return mixture(X[:3000], y[:3000], kind=askwise.Regressor), X[3000:], y[3000:]


@pytest.mark.slow
def test_fitted_gains_are_shares_of_the_variance():
    gains = {offer.item: offer.gain for offer in linear()[0].advise({}).ranking}
    assert gains == pytest.approx({"a": 9 / 15, "b": 4 / 15, "c": 1 / 15, "d": 0}, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "variance"), [(1, 6), (2, 2), (4, 1)])
def test_fitted_deviations_are_those_of_what_is_not_known(budget, variance):
    model, X, y = linear()
    replayed = model.replay(X, budget=budget)
    assert replayed["std"].mean() == pytest.approx(variance**0.5, rel=0.1)
    assert (abs(replayed["prediction"] - y) < 1.645 * replayed["std"]).mean() == pytest.approx(0.9, abs=0.035)


@pytest.mark.slow
def test_it_buys_a_context_that_tells_nothing_alone():
    X, y = switchboard(1000)
    model = mixture(X[:600], y[:600])
    first = model.advise({}).ranking[0]
    assert first.item == "switch" and first.gain < 0.02
    assert (model.replay(X[600:], budget=2)["prediction"] == y[600:]).mean() > 0.93
    assert model.advise({}, budget=1).item != "switch"
    assert model.advise({}, catalog={"switch": 50}).item != "switch"


@pytest.mark.slow
def test_it_pays_a_fee_that_only_three_items_together_justify():
    """Each item explains a third of the variance: 0.33 for 11 alone, and 1 for 13 together."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 4)), columns=["p", "q", "r", "idle"])
    prices = [("draw", 10, ""), *((name, 1, "draw") for name in "pqr"), ("idle", 1, "")]
    model = mixture(X, X.p + X.q + X.r, prices, askwise.Regressor)
    replayed = model.replay(X[:20], min_gain=0.05)
    assert {frozenset(items.split("|")) for items in replayed["items"]} == {frozenset(["draw", *"pqr"])}
    assert model.advise({}, min_gain=0.1).stop == "no_gain"
    assert model.advise({}, min_gain=0.05, budget=11).stop == "no_gain"


@pytest.mark.slow
def test_it_does_not_pay_a_fee_for_three_copies_of_one_item():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=800)
    X = pd.DataFrame({name: signal + 0.05 * rng.normal(size=800) for name in "pqr"})
    prices = [("draw", 10, ""), *((name, 1, "draw") for name in "pqr")]
    model = mixture(X, signal + 2**0.5 * rng.normal(size=800), prices, askwise.Regressor)
    assert model.advise({}, min_gain=0.05).stop == "no_gain"


@pytest.mark.slow
def test_it_buys_a_useless_prerequisite_to_reach_a_decisive_item():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    X = pd.DataFrame(
        {name: y ^ (rng.random(800) < flips) for name, flips in [("weak", 0.33), ("scan", 0.01)]}
    )
    X["referral"] = rng.integers(2, size=800)
    model = mixture(X, y, [(name, 1, "referral" if name == "scan" else "") for name in X])
    assert set(model.replay(X[:20], min_gain=0.1)["items"]) == {"referral|scan"}
    assert model.advise({}, budget=1).item == "weak"


@pytest.mark.slow
def test_latent_traits_shorten_a_bank_of_questions_more_than_any_fixed_form():
    """Graded answers to items that range from easy to hard, so the best next item depends on the last."""
    rng = np.random.default_rng(0)
    above = 3 * (rng.normal(size=(2400, 1)) - np.linspace(-2, 2, 24)) + rng.logistic(size=(2400, 24))
    X = pd.DataFrame(np.digitize(above, [-1.5, 0, 1.5])).add_prefix("q")
    total = X.sum(axis=1).astype(float)
    model = mixture(X[:400], total[:400], kind=askwise.Regressor, horizon=4)
    assert any(each.effects is not None for each in model.fitted_.advisor.model.ensembles[0].mixtures)

    # The best form of three items, chosen and fitted on the test rows themselves.
    covariance = np.cov(np.c_[X[400:], total[400:]].T)
    forms = np.array(list(itertools.combinations(range(24), 3)))
    with_total = covariance[forms, -1]
    slopes = np.linalg.solve(covariance[forms[:, :, None], forms[:, None]], with_total[:, :, None])[:, :, 0]
    least_variance = covariance[-1, -1] - (slopes * with_total).sum(axis=1).max()
    errors = model.replay(X[400:], budget=3)["prediction"] - total[400:]
    assert (errors**2).mean() < least_variance
