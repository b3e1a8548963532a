"""The simple rivals: the fixed panel, which is the cascade when it stops early, and the decision tree."""

import numpy as np
import pandas as pd
import pytest

import askwise
from askwise import AskwiseError
from askwise.models import _boosting

pytestmark = pytest.mark.filterwarnings("ignore:A column gives the target")
RIVALS = ["panel", "tree"]


def fit(method, X, y, catalog=None, options=None, **design):
    kind = askwise.Regressor if np.asarray(y).dtype.kind == "f" else askwise.Classifier
    return kind(catalog, method, effort=0.2, options=options, baseline=False).fit(X, y, **design)


def signals(rows, seed=0):
    """Three ever weaker measurements of the class, and noise. Returns the true log-odds' terms too."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    strength = np.array([0.0, 0.6, 1.2, 0.9])
    X = pd.DataFrame(rng.normal(size=(rows, 4)) + np.outer(2 * y - 1, strength), columns=list("dcab"))
    return X, y, (2 * strength * X)[["a", "b", "c"]]


def test_the_panel_with_confidence_is_the_cascade():
    model = fit("panel", *signals(2000)[:2])
    X, y, evidence = signals(2000, seed=1)
    replayed = model.replay(X, confidence=0.95, budget=3)
    assert set(replayed["items"]) == {"a", "a|b", "a|b|c"}

    log_odds = evidence.cumsum(axis=1).to_numpy()
    is_done = np.c_[np.abs(log_odds[:, :2]) >= np.log(19), np.ones(len(X), bool)]
    steps = is_done.argmax(axis=1)
    best_accuracy = np.mean((log_odds[np.arange(len(X)), steps] > 0) == y)
    assert (replayed["prediction"] == y).mean() >= best_accuracy - 0.015
    assert replayed["cost"].mean() == pytest.approx(steps.mean() + 1, abs=0.15)


def test_the_panel_goes_by_gain_for_the_price():
    X, y, _ = signals(1000)
    assert fit("panel", X, y, {"a": 20, "b": 1, "c": 1, "d": 1}).advise().item == "b"


@pytest.mark.parametrize("method", RIVALS)
def test_weights_give_the_population_s_probabilities(method):
    X = pd.DataFrame({"x": [0] * 400 + [1] * 400})
    y = np.r_[np.tile([0, 0, 0, 1], 100), np.tile([0, 1, 1, 1], 100)]
    model = fit(method, X, y, sample_weight=np.where(y, 1.0, 3.0))
    assert model.predict_proba([{"x": 0}, {"x": 1}, {"x": None}])[:, 1] == pytest.approx(
        [0.1, 0.5, 0.25], abs=0.03
    )


@pytest.mark.parametrize("method", RIVALS)
def test_groups_keep_it_from_trusting_its_memory(method):
    """Each patient has eight equal rows and a random outcome, so nothing can be known of a new patient."""
    rng = np.random.default_rng(0)
    patient = np.arange(150).repeat(8)
    X = pd.DataFrame(rng.normal(size=(150, 3))[patient])
    y = rng.normal(size=150)[patient]
    new = pd.DataFrame(rng.normal(size=(50, 3)))
    leaky, grouped = (
        fit(method, X, y, groups=groups).predict(new, return_std=True)[1] for groups in (None, patient)
    )
    assert leaky.mean() < 0.75 < grouped.mean()


@pytest.mark.parametrize("method", RIVALS)
@pytest.mark.parametrize("numeric", [True, False])
def test_several_targets_share_one_interview(method, numeric):
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 4)), columns=list("abcd"))
    Y = pd.DataFrame({"first": X.b, "second": X.d}).astype(float if numeric else bool)
    replayed = fit(method, X, Y).replay(X, budget=2)
    assert {frozenset(items.split("|")) for items in replayed["items"]} == {frozenset("bd")}
    for name in Y:
        assert np.allclose(replayed[f"prediction_{name}"], Y[name], atol=0.1)


def test_the_tree_keeps_to_its_number_of_leaves():
    X, y, _ = signals(1000)
    assert len(np.unique(fit("tree", X, y, options={"max_leaves": 5}).predict_proba(X)[:, 0])) == 5
    with pytest.raises(AskwiseError, match="max_leaves"):
        fit("tree", X, y, options={"max_leaves": 1})


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("least_gain", [0, 1e9])
def test_a_forest_predicts_as_lightgbm_does(classes, least_gain):
    """Gaps that training saw and did not see, sets of categories past one word, and trees of one leaf."""
    rng = np.random.default_rng(classes)
    values = np.c_[rng.normal(size=(1500, 2)), rng.integers(70, size=1500), rng.integers(4, size=1500)]
    signal = values[:, 0] + values[:, 1] + values[:, 2] % 3 + (values[:, 3] == 2)
    target = np.digitize(signal, np.arange(classes - 1) + 0.5) if classes else signal
    values[:, 1:3][rng.random((1500, 2)) < 0.1] = np.nan
    settings = _boosting.settings(classes, 0, min_data_in_leaf=5, min_gain_to_split=least_gain)
    booster = _boosting.trained(settings, _boosting.dataset(values, target, np.array([0, 0, 100, 4])), 8)
    values[:100, 2] = 99
    values[rng.random(values.shape) < 0.2] = np.nan
    found = _boosting.Forest.of(booster).outputs(values, classes)
    np.testing.assert_allclose(found, _boosting.outputs(booster, values, classes), atol=1e-12)
