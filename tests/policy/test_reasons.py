"""Reasons are Shapley values: they add up, and do not depend on the order of asking."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from screening import Screening

import askwise
from askwise.policy.reasons import _exact, _sampled

SCREENING = Screening([0.6, 0.4])


def test_the_effects_are_the_mean_change_over_every_order_of_asking():
    model = SCREENING.model
    known = {"t0": 1, "t3": 0, "t5": 1, "t7": 1}
    advice = model.advise(known, explain=True)
    changes = {name: [] for name in known}
    for order in itertools.permutations(known):
        steps = [model.advise({name: known[name] for name in order[:count]}).proba for count in range(5)]
        for name, (before, after) in zip(order, itertools.pairwise(steps), strict=True):
            changes[name].append(after[advice.prediction] - before[advice.prediction])
    effects = {reason["item"]: reason["effect"] for reason in advice.reasons}
    assert effects == pytest.approx({name: np.mean(each) for name, each in changes.items()}, abs=1e-7)
    assert list(effects) == sorted(effects, key=lambda name: -abs(effects[name]))
    assert model.advise(known, bought=list(known)[::-1], explain=True).reasons == advice.reasons


def test_sampled_effects_add_up_and_are_near_the_exact_ones():
    slopes = np.random.default_rng(0).normal(size=12)
    exact, sampled = (
        weights @ np.tanh(subsets @ slopes / 3) for subsets, weights in (_exact(12), _sampled(12))
    )
    assert sampled.sum() == pytest.approx(np.tanh(slopes.sum() / 3))
    np.testing.assert_allclose(sampled, exact, atol=0.01)


@pytest.mark.parametrize("numeric", [False, True])
def test_replay_and_run_give_reasons_that_add_up(fitted, numeric, command, tmp_path):
    model = fitted("mixture", numeric)
    cases = clinic(12, seed=2, empty=0.2)[0]
    table = model.replay(cases, budget=15, explain=True)
    nothing = model.advise({})
    for _, row in table.iterrows():
        reasons = json.loads(row["reasons"])
        assert {reason["item"] for reason in reasons} == set(row["items"].split("|")) - {"blood_draw"}
        change = (
            row["prediction"] - nothing.prediction
            if numeric
            else row[f"p_{row['prediction']}"] - nothing.proba[row["prediction"]]
        )
        assert sum(reason["effect"] for reason in reasons) == pytest.approx(change, abs=1e-4)

    model.save(tmp_path / "model")
    cases.to_parquet(tmp_path / "cases.parquet")
    command(
        "run",
        tmp_path / "model",
        tmp_path / "cases.parquet",
        "--budget",
        15,
        "--explain",
        "-o",
        tmp_path / "out.csv",
    )
    assert pd.read_csv(tmp_path / "out.csv")["reasons"].tolist() == table["reasons"].tolist()


def test_each_of_several_targets_has_its_own():
    X, _, severity = clinic(200)
    targets = pd.DataFrame({"severity": severity, "years": X["age"] + X["ultrasound"] ** 2})
    model = askwise.Regressor(method="mixture", effort=0.05, baseline=False).fit(X, targets)
    reasons = json.loads(model.replay(X[:1], min_gain=0, explain=True).loc[0, "reasons"])
    assert (reasons["severity"][0]["item"] != "age", reasons["years"][0]["item"]) == (True, "age")
