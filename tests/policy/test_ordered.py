"""Items in time order."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import askwise
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.models import method_named
from askwise.policy.orders import thompson_scores
from askwise.policy.step_calibration import StepCalibration

STRENGTH = np.array([0.0, 0.7, 0.0, 0.7, 0.0, 1.0])
STEPS = [f"t{step}" for step in range(len(STRENGTH))]
CATALOG = pd.DataFrame({"item": STEPS, "cost": 1, "columns": [f"{step}a|{step}b" for step in STEPS]})


def series(rows, seed):
    """Two channels a step. The first is the class times the step's strength, plus noise."""
    rng = np.random.default_rng(seed)
    y, noise = rng.integers(2, size=rows), rng.normal(size=(rows, len(STEPS), 2))
    noise[..., 0] += np.outer(2 * y - 1, STRENGTH)
    return pd.DataFrame(noise.reshape(rows, -1), columns=[s + c for s in STEPS for c in "ab"]), y


@functools.cache
def ordered(method):
    rows, effort = (3600, 0.25) if method == "auto" else (200, 0.01)
    return askwise.Classifier(CATALOG, method, ordered=True, effort=effort, baseline=False).fit(
        *series(rows, 0)
    )


def test_there_is_no_going_back(method):
    if not method_named(method).takes_ordered:
        with pytest.raises(askwise.AskwiseError, match="cannot keep to time order.*'auto'"):
            ordered(method)
        return
    model, X = ordered(method), series(4, 1)[0]
    X.loc[0, ["t1a", "t1b"]] = X.loc[1, ["t3a", "t3b"]] = np.nan
    assert {offer.item for offer in model.advise({"t3a": 0.5}).ranking} == {"t4", "t5"}
    for order in ("dynamic", "static", "random", "thompson", "consecutive"):
        for number, items in model.replay(X, order=order, budget=3)["items"].items():
            row = X.loc[number]
            live = model.acquire(
                lambda item, row=row: row.filter(like=item), order=order, budget=3, seed=number
            )
            assert "|".join(live.bought) == items and live.bought == sorted(live.bought)


def test_dynamic_knows_that_a_late_step_forfeits_the_earlier_ones():
    model, X = ordered("auto"), series(200, 1)[0]
    assert set(model.replay(X, budget=1)["items"]) == {"t5"}
    assert (model.replay(X, budget=3)["items"] == "t1|t3|t5").mean() > 0.8


def test_consecutive_takes_every_step_and_its_confidence_is_honest():
    X, y = series(4000, 1)
    replayed = ordered("auto").replay(X, order="consecutive", confidence=0.9)
    assert set(replayed["items"]) <= {"|".join(STEPS[:count]) for count in range(1, 7)}
    sure = replayed["stop"] == "confident"
    said = replayed[["p_0", "p_1"]].max(axis=1)[sure]
    assert said.min() >= 0.9 and (replayed["cost"] < 6).mean() > 0.2
    assert (replayed["prediction"] == y)[sure].mean() == pytest.approx(said.mean(), abs=0.02)


def test_step_calibration_undoes_a_different_distortion_at_each_step():
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(20_000, 3))
    truth, y = special.softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    said = special.softmax(logits * np.array([1, 2.5, 0.5])[:, None, None], axis=2)
    calibration = StepCalibration.fit(said, y)
    for step in (1, 2):
        assert np.abs(said[step] - truth).mean() > 0.05
        assert np.abs(calibration.apply(said[step], np.full(len(y), step)) - truth).mean() < 0.01


def test_thompson_draws_from_the_dirichlet_posterior():
    """The prior is 10 × (3, 2, 1), and 30 draws follow the softmax of the gains."""
    cases, gain = 3000, np.array([0.0, 0.1, 0.5])
    nothing = np.zeros((cases, 3), bool)
    situation = Situation.of(Catalog.uniform(list("abc")), nothing, nothing, ordered=True)
    for temperature in (1.0, 0.01):
        drawn = thompson_scores(np.tile(gain, (cases, 1)), situation, np.arange(cases), temperature)
        expected = (np.array([30, 20, 10]) + 30 * special.softmax(gain / temperature)) / 90
        assert drawn.mean(axis=0) == pytest.approx(expected, abs=0.005)
