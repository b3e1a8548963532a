"""Outcomes that come in a file of their own are joined to the cases by id."""

import pandas as pd
import pytest
from exports import saved

from askwise.cli.inputs import Roles, TrainingTable, with_outcomes
from askwise.data.tables import Reading
from askwise.errors import AskwiseError

CASES = pd.DataFrame({"visit": ["007", "8", "9"], "crp": [1.5, 2.5, 3.5]})


def test_each_case_gets_its_own_outcome_and_fit_learns_nothing_else_of_that_file(tmp_path):
    outcomes = saved(tmp_path, "ward;Visit;sick\nA;9;1\nB;007;0\nC;7;1\n", "outcomes.csv")
    joined = with_outcomes(CASES, outcomes, "visit", Reading(), ["sick"])
    assert joined.sick.tolist() == [0, pd.NA, 1] and joined.ward.tolist() == ["B", pd.NA, "A"]
    cases = saved(tmp_path, CASES.to_csv(index=False))
    table = TrainingTable.read(cases, Reading(), Roles(["sick"]), None, outcomes, "visit")
    assert list(table.cases) == ["crp"] and table.labels.equals(joined.sick)


@pytest.mark.parametrize(
    ("text", "id_column", "message"),
    [
        ("id,sick\n8,1\n8,0\n", "visit", "several rows for the id '8'"),
        ("id,sick\n1,1\n2,0\n", "visit", "No id in"),
        ("id,sick\n8,1\n", None, "--case-id"),
    ],
)
def test_outcomes_that_cannot_be_joined_are_refused(tmp_path, text, id_column, message):
    with pytest.raises(AskwiseError, match=message):
        with_outcomes(CASES, saved(tmp_path, text), id_column, Reading(), ["sick"])
