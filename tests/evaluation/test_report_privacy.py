"""A report is passed around, so by default nothing in it gives one person away."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from reporting import DISEASE, X, facts_of, tree

POLICY = {"confidence": 0.9}


def test_no_real_answer_is_in_the_page_the_terminal_or_the_figures():
    """Every real value ends in 7771, which no figure, cut or simulated answer does."""
    marked = X.assign(**{name: X[name] + 0.00007771 for name in ("age", "sugar", "ultrasound", "biopsy")})
    report = tree().evaluate(marked, DISEASE, by="pain", **POLICY)
    facts = report.to_dict()
    assert facts["examples"] and {(case["case"], case["truth"]) for case in facts["examples"]} == {
        (None, None)
    }
    assert "7771" not in json.dumps([facts["examples"], facts["flow"]]).replace("0.7771", "")
    page = report._repr_html_()
    assert "Simulated cases" in page and "in truth" not in page
    assert np.float64(marked.biopsy[1]).tobytes() not in pickle.dumps(report)
    assert (
        facts_of(tree(), marked[::-1][:100], DISEASE[::-1][:100], **POLICY)["examples"] == facts["examples"]
    )

    real = tree().evaluate(marked, DISEASE, real_cases=True, **POLICY)
    assert "7771" in json.dumps(real.to_dict()["examples"]) and "Treat it like the data" in " ".join(
        str(real).split()
    )


def test_a_simulated_case_is_one_that_the_policy_would_treat_so():
    for case in facts_of(tree(), X, DISEASE, **POLICY)["examples"]:
        known = {name: value for step in case["steps"] for name, value in step["answers"].items()}
        row = tree().replay(pd.DataFrame([known], columns=X.columns), **POLICY).iloc[0]
        last = case["steps"][-1]
        assert (row.cost, row.prediction, row.stop) == (last["spent"], last["prediction"], case["stop"])


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (["north"] * 120 + ["south"] * 79 + ["island"], {"north": 120, "(all others)": 80}),
        (["north"] * 194 + ["a", "a", "b", "b", "c", None], {"north": 194, "(all others)": 6}),
        ([f"patient {number}" for number in range(200)], {"(all others)": 200}),
    ],
)
def test_a_subgroup_of_a_few_people_is_pooled_and_cannot_be_had_by_subtraction(sites, expected):
    rows = facts_of(tree(baseline=False), X, DISEASE, by=sites, **POLICY)["groups"]["rows"]
    assert {row["group"]: row["cases"] for row in rows} == expected


def test_no_bin_of_the_calibration_is_a_few_peoples_outcome():
    bins = facts_of(tree(baseline=False), X[:40], DISEASE[:40], **POLICY)["calibration"]["bins"]
    assert min(row["cases"] for row in bins) >= 5 and sum(row["cases"] for row in bins) == 40


def test_one_persons_many_visits_are_still_one_person():
    patient = np.r_[[0] * 20, 1:181]
    sites = np.where(patient == 0, "island", np.where(patient < 100, "north", "south"))
    rows = facts_of(tree(baseline=False), X, DISEASE, by=sites, groups=patient, **POLICY)["groups"]["rows"]
    assert [row["group"] for row in rows] == ["north", "(all others)"]
