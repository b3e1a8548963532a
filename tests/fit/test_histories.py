"""Learning from histories in which what was recorded depends on earlier answers or on the outcome."""

import numpy as np
import pandas as pd
import pytest

import askwise
from askwise._fit.gaps import NEVER, SELDOM, USUALLY, find_gating
from askwise.estimators import estimator_of
from askwise.models import method_named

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


SMOKING = [
    {"item": "smoker", "cost": 1},
    {"item": "cigarettes", "cost": 1, "only_if": "smoker == yes"},
    *({"item": name, "cost": 1} for name in ("site", "age", "scan", "psa", "mood")),
]


def test_a_cell_that_its_condition_rules_out_is_never_filled():
    problems = []

    class Recording(method_named("tree")):
        @classmethod
        def fit_with_early(cls, problem):
            problems.append(problem)
            return super().fit_with_early(problem)

    X, outcome = survey()
    # These gaps go with the outcome, so both columns get draws.
    hidden = outcome & (np.arange(len(X)) % 3 == 0) | (np.arange(len(X)) % 10 == 0)
    X.loc[hidden, ["smoker", "cigarettes"]] = np.nan
    with pytest.warns(askwise.AskwiseWarning, match="only_if") as caught:
        model = askwise.Classifier(SMOKING, Recording, baseline=False).fit(X, outcome)
    assert not any("cigarettes:" in str(warning.message) for warning in caught)
    seen = pd.DataFrame(problems[0].values, columns=X.columns)
    is_smoker = seen["smoker"] == seen["smoker"][X.smoker == "yes"].iloc[0]
    assert seen["smoker"].notna().all() and not is_smoker[hidden].all()
    assert (seen["cigarettes"].notna() == is_smoker).all()
    assert estimator_of(model.fitted_).catalog[1]["only_if"] == "smoker == yes"


def test_a_column_that_was_always_empty_is_never_offered(tmp_path):
    X, outcome = survey()
    X["unused"] = np.nan
    askwise.Classifier(method="tree", baseline=False).fit(X, outcome).save(tmp_path / "model")
    model = askwise.load(tmp_path / "model")
    for order in ("dynamic", "static", "random"):
        replayed = model.replay(X[:20].assign(unused=1), order=order)
        assert replayed["cost"].min() > 0 and not replayed["items"].str.contains("unused").any()


@pytest.mark.slow
def test_a_table_of_only_empty_cells():
    X, outcome = survey(60)
    with pytest.raises(askwise.AskwiseError, match="Every cell of the table is empty"):
        askwise.Classifier(method="tree").fit(X.mask(X.notna()), outcome)
    model = askwise.Classifier(method="tree", effort=0.05).fit(X, outcome)
    empty = X.mask(X.notna())
    assert model.replay(empty, budget=3)["cost"].sum() == 0
    assert model.evaluate(empty, outcome, budget=3).to_dict()["operating_point"]["cost"] == 0


def test_a_codebook_is_stored_and_comes_back_with_the_model(tmp_path):
    codebook = [
        {"column": "sleep", "choices": "1=Never|2=Sometimes|3=Often", "missing": "9"},
        {"column": "tired", "missing": "9"},
    ]
    X = pd.DataFrame({"sleep": [1, 2, 3, 9] * 5})
    tired = pd.Series([1, 1, 0, 0] * 4 + [1, 1, 0, 9], name="tired")
    with pytest.warns(askwise.AskwiseWarning, match="1 of 20 rows have no target"):
        askwise.Classifier(method="tree", codebook=codebook).fit(X, tired).save(tmp_path / "model")
    model = askwise.load(tmp_path / "model")
    assert model.classes_.tolist() == [0, 1] and model.codebook == codebook
    assert model.advise({"sleep": "Often"}).prediction == 0
