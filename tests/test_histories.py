"""Learning from histories in which what was recorded depends on earlier answers or on the outcome."""

import numpy as np
import pandas as pd
import pytest

import askwise
from askwise._core.gating import NEVER, SELDOM, USUALLY, find_gating

pytestmark = pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")


def gated_switch(rows, chances, seed=0, audit=0.0, usual=1.0):
    """y is b if a, and c otherwise. b is recorded where a is true, and elsewhere in audited rows."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 3)) < chances, columns=["a", "b", "c"])
    recorded = rng.random(rows) < np.where(X.a, usual, audit)
    return X, X.assign(b=X.b.where(recorded)), np.where(X.a, X.b, X.c)


@pytest.mark.parametrize("chances", [(0.5, 0.5, 0.5), (0.5, 0.8, 0.2)])
@pytest.mark.parametrize(("audit", "usual"), [(0.0, 1.0), (0.05, 1.0), (0.0, 0.8), (0.05, 0.8)])
def test_a_gated_answer_does_not_stand_in_for_its_gate(chances, audit, usual):
    _, history, outcome = gated_switch(2000, chances, audit=audit, usual=usual)
    model = askwise.Classifier(method="tree", baseline=False).fit(history, outcome)
    cases, _, truth = gated_switch(1000, chances, seed=1)
    assert (model.replay(cases, confidence=0.9)["prediction"] == truth).mean() > 0.97


def test_regimes_follow_the_gate_and_tests_ordered_together_are_not_gated():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 4))
    zone = np.digitize(values[:, 0], [-0.5, 0.5])
    values[rng.random(len(values)) >= np.array([0.0, 0.1, 0.9])[zone], 1] = np.nan
    values[rng.random(len(values)) < 0.5, 2:] = np.nan
    gating = find_gating(values, np.zeros(4, int), np.isnan(values))
    assert list(gating) == [1] and gating[1].gates[0] == 0
    assert (gating[1].regime == np.array([NEVER, SELDOM, USUALLY])[zone]).mean() > 0.98


def survey(rows=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "smoker": rng.choice(["yes", "no"], rows),
            "site": rng.choice(["north", "east", "south"], rows),
            "age": rng.integers(20, 80, rows),
            **{name: rng.normal(size=rows).round(2) for name in ("cigarettes", "scan", "psa", "mood")},
        }
    )
    outcome = (X.smoker == "yes") & (X.cigarettes > 0)
    X["cigarettes"] = X.cigarettes.where(X.smoker == "yes")
    X["scan"] = X.scan.where(X.site != "south")
    X["psa"] = X.psa.where(X.age >= 50)
    X["mood"] = X.mood.where(rng.random(rows) < 0.6)
    return X, outcome


def test_fit_prints_the_conditions_that_a_history_obeys():
    with pytest.warns(askwise.AskwiseWarning, match="only_if") as caught:
        askwise.Classifier(method="tree", baseline=False).fit(*survey())
    (message,) = (str(warning.message) for warning in caught if "only_if" in str(warning.message))
    assert message.splitlines()[1:] == [
        "  cigarettes: smoker == yes",
        "  scan: site in east|north",
        "  psa: age >= 50",
    ]
