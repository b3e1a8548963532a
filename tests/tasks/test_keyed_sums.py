"""What is known of a numeric target beforehand: that it is a keyed sum, or is never negative."""

import numpy as np
import pandas as pd
import pytest

import askwise
from askwise.tasks import infer_task
from askwise.tasks.keyed_sum import KeyedSum

KEY = np.array([1, 1, -1, 1, -1, 1])
OWN = [f"q{number}" for number in range(6)]


def questionnaire(rows, seed=0, empty=0.0):
    """Twelve answers from 1 to 5. The score sums the first six, two of them reversed, and runs to 30."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(rows, 2)).repeat(6, axis=1) * np.r_[KEY, np.ones(6)]
    answers = (3 + traits + rng.normal(size=traits.shape)).round().clip(1, 5)
    X = pd.DataFrame(answers).add_prefix("q")
    return X.mask(rng.random(X.shape) < empty), pd.Series(12 + answers[:, :6] @ KEY, name="score")


@pytest.fixture(scope="module")
def model():
    return askwise.Regressor(method="tree", baseline=False).fit(*questionnaire(600, empty=0.1))


def test_the_score_is_exact_once_its_terms_are_known_whatever_else_is(model, tmp_path):
    X, score = questionnaire(200, seed=1)
    model.save(tmp_path / "model")
    for cases in (X, X.assign(q6=np.nan, q7=5), X.where(X.columns.isin(OWN)[None].repeat(200, axis=0))):
        mean, std = askwise.load(tmp_path / "model").predict(cases, return_std=True)
        assert mean.tolist() == score.tolist() and not std.any()


def test_a_prediction_stays_within_what_is_still_possible_and_its_spread_is_true(model):
    X, score = questionnaire(2000, seed=1, empty=0.4)
    terms = (X[OWN] * KEY + 6 * (KEY < 0)).to_numpy()
    given, open_terms = np.nansum(terms, axis=1), np.isnan(terms).sum(axis=1)
    mean, std = model.predict(X, return_std=True)
    assert (given + open_terms <= mean).all() and (mean <= given + 5 * open_terms).all()
    assert np.sqrt(np.mean((mean - score) ** 2)) == pytest.approx(np.sqrt(np.mean(std**2)), rel=0.1)
    assert model.predict(X[:5]) == pytest.approx(mean[:5], abs=1e-8)


def test_the_rest_of_a_sum_follows_the_closed_form():
    """x0 and x1 correlate at 0.6, so given x0 = 1 their sum is 1.6 with a deviation of 0.8."""
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 5000)
    scale = np.sqrt(3.2)
    found = KeyedSum.find(values, np.ones(2, bool), values.sum(axis=1) / scale, None)
    truth = np.array([[1.6, 0.8]]) / scale
    assert found.apply(truth, np.array([[1, np.nan]])) == pytest.approx(truth, abs=0.02)


def test_a_method_that_knows_more_than_a_linear_model_is_believed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"base": rng.integers(2, size=2000), "level": rng.integers(-2, 3, size=2000)})
    X["extra"] = X.level**2
    model = askwise.Regressor(method="tree", baseline=False).fit(X, X.base + X.extra)
    keyed_sum = model.fitted_.task.keyed_sum
    task, cases = model.fitted_.task, np.array([[1.0, 2.0, np.nan]])
    sure = np.array([[task.encode([5])[0], 0.02]])
    assert task.decode(keyed_sum.apply(sure, cases)[:, 0]) == pytest.approx([5], abs=0.01)


def test_a_sum_that_fails_in_one_row_is_no_keyed_sum():
    X, score = questionnaire(600)
    target = ((score - score.mean()) / score.std()).to_numpy(copy=True)
    assert np.count_nonzero(KeyedSum.find(X.to_numpy(), np.ones(12, bool), target, None).key) == 6
    target[17] += 0.2
    assert KeyedSum.find(X.to_numpy(), np.ones(12, bool), target, None) is None


@pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")
def test_a_gated_column_that_equals_the_target_is_no_keyed_sum():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(400) < 0.5, "b": rng.normal(size=400), "c": rng.normal(size=400)})
    model = askwise.Regressor(method="tree", baseline=False).fit(X.assign(b=X.b[X.a]), X.b.where(X.a, X.c))
    assert model.predict([{"a": False, "b": 1.0, "c": -1.0}]) < 0


def test_a_quantity_that_was_never_negative_is_not_predicted_below_zero():
    below = np.array([[-5.0, 1.0]])
    for lowest, floor in ((0.0, 0.0), (-0.1, None)):
        task = infer_task([lowest, 0.3, 1.7, 9.1], "cost", numeric=True)
        (predicted,) = task.decode(task.decide(task.constrain(below, np.zeros((1, 1)))))
        assert predicted == 0 if floor == 0 else predicted < -10
