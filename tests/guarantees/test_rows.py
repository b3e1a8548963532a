"""Which rows a guarantee may rest on: not those of training, and gaps at their worst."""

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic
from screening import Screening
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline

import askwise
from askwise import AskwiseError
from askwise.policy.state import is_audited

SCREENING = Screening([0.6, 0.4])
X, DISEASE, SEVERITY = clinic(1200, seed=7)
QUICK = {"catalog": CLINIC_PRICES, "method": "tree", "baseline": False}


def log_of(model, cases, **policy):
    """The cells that the policy bought."""
    bought = model.replay(cases, **policy)["items"].str.get_dummies()
    return cases.where(bought.reindex(columns=cases.columns, fill_value=0) > 0)


def test_a_mean_cost_from_the_policys_own_log_holds_for_live_cases():
    cases, y = SCREENING.draw(1000, 0)
    log = log_of(SCREENING.model, cases.reset_index(drop=True), confidence=0.8)
    certified = SCREENING.model.calibrate(log, y, mean_cost=8)
    assert SCREENING.truth(certified)[2] <= 8
    staying = SCREENING.model.calibrate(log, y, mean_cost=8, gaps="stay")
    assert SCREENING.truth(staying)[2] > 8 >= staying.replay(log)["cost"].mean()
    assert staying.info()["guarantee"]["gaps"] == "stay"


@pytest.mark.parametrize(
    "goal",
    [
        {"max_error": 0.08},
        {"sensitivity": 0.9, "positive": 1},
        {"sensitivity": 0.8, "positive": 1, "max_false_alarms": 0.2},
        {"max_positives_low": 0.1, "positive": 1},
    ],
    ids=lambda goal: "+".join(goal),
)
def test_a_goal_that_rests_on_cells_which_are_mostly_empty_is_refused(goal):
    cases, y = SCREENING.draw(600, 0)
    cases = cases.mask(np.random.default_rng(0).random(cases.shape) < [0.5, *[0] * 7])
    with pytest.raises(AskwiseError, match='of the rows lack a cell.*gaps="stay"'):
        SCREENING.model.calibrate(cases, y, **goal)
    assert (
        "cannot be had live"
        in SCREENING.model.calibrate(cases, y, gaps="stay", **goal).info()["guarantee"]["sentence"]
    )


def test_a_few_gaps_count_as_errors_and_the_goal_is_still_proved():
    cases, y = SCREENING.draw(600, 0)
    cases = cases.reset_index(drop=True).astype(float)
    cases.iloc[:12] = np.nan
    certified = SCREENING.model.calibrate(cases, y, max_error=0.1)
    facts = certified.info()["guarantee"]
    wrong = certified.replay(cases)["prediction"] != y
    assert facts["measured"]["error"] == pytest.approx((12 + wrong[12:].sum()) / 600)
    assert "In 2% of the rows" in facts["sentence"]


def test_intervals_are_refused_where_too_many_cases_are_unknown(fitted):
    with pytest.raises(AskwiseError, match="would have no end.*gaps"):
        fitted("tree", True).calibrate(X.assign(age=X["age"].mask(X.index % 2 == 0)), SEVERITY, coverage=0.8)


def test_the_audited_cases_of_a_log_are_used():
    cases, y = SCREENING.draw(2000, 0)
    cases = cases.reset_index(drop=True)
    log = log_of(SCREENING.model, cases, confidence=0.8, audit=0.2).assign(id=cases.index)
    facts = SCREENING.model.calibrate(log, y, max_error=0.06, audit=0.2, case_id="id").info()["guarantee"]
    assert facts["rows"] == is_audited(cases.index, 0.2).sum()


def test_training_rows_are_refused_or_left_out():
    model = askwise.Classifier(**QUICK).fit(X[:600], DISEASE[:600])
    for rows in (X.index[:600], X.index[100:400], X.sample(frac=1, random_state=0).index):
        with pytest.raises(AskwiseError, match="was trained on about.*kept out of fitting"):
            model.calibrate(X.loc[rows], DISEASE[rows], max_error=0.3)
    facts = model.calibrate(X, DISEASE, max_error=0.3).info()["guarantee"]
    assert 450 < facts["rows"] <= 600 and "were left out" in facts["sentence"]


def test_predict_keeps_a_certified_sensitivity():
    weak = Screening([0.9, 0.1], [[0.3] * 4, [0.6] * 4], [1] * 4)
    certified = weak.model.calibrate(*weak.draw(2000, 0), sensitivity=0.8, positive=1)
    cases, y = weak.draw(2000, 1)
    assert recall_score(y, weak.model.predict(cases)) < 0.3
    assert recall_score(y, make_pipeline(certified).predict(cases)) >= 0.8
    assert (certified.predict(cases) == certified.replay(cases)["prediction"]).all()


def test_an_interval_stays_within_what_is_possible():
    share = (100 / (1 + np.exp(-(SEVERITY - 50) / 2))).round()
    model = askwise.Regressor(**QUICK, goal={"coverage": 0.9, "budget": 5}).fit(X, share)
    table = model.replay(X)
    assert table["lower"].min() == 0 and table["upper"].max() == 100


def test_fit_sets_rows_aside_by_group_and_certifies():
    goal = {"sensitivity": 0.8, "positive": "yes", "budget": 30}
    twice = pd.concat([X, X], ignore_index=True), pd.concat([DISEASE, DISEASE], ignore_index=True)
    model = askwise.Classifier(**QUICK, goal=goal).fit(*twice, groups=np.tile(X.index, 2))
    facts = model.info()
    assert facts["rows"] + 2 * facts["guarantee"]["rows"] == 2400 and facts["guarantee"]["budget"] == 30
    new, disease, _ = clinic(1000, seed=8)
    assert recall_score(disease, model.predict(new), pos_label="yes") >= 0.8


@pytest.mark.parametrize(
    "goal, message",
    [
        (
            {"sensitivity": 0.99, "positive": "yes"},
            r"needs 299 positive cases.*about 1,\d\d\d rows, where it has 600",
        ),
        ({"max_error": 0.02, "by": "pain"}, "149 cases in the subgroup"),
        ({"sensitivity": 0.9}, "Name the class"),
        ({"sensitivty": 0.9}, "Did you mean 'sensitivity'"),
        ({"max_error": 0.1, "budget": -1}, "budget must be"),
    ],
)
def test_a_goal_that_cannot_be_met_is_refused_before_training(goal, message, monkeypatch):
    monkeypatch.setattr("askwise.guarantees.set_aside.fit", None)
    with pytest.raises(AskwiseError, match=message):
        askwise.Classifier(**QUICK, goal=goal).fit(X[:600], DISEASE[:600])


@pytest.mark.slow
def test_one_command_fits_certifies_and_reports(command, tmp_path):
    X.assign(disease=DISEASE).to_csv(tmp_path / "cases.csv", index=False)
    fit = ["fit", tmp_path / "cases.csv", "--target", "disease", "--method", "tree", "-o", tmp_path / "model"]
    goal = ["--sensitivity", 0.8, "--positive", "yes", "--by", "smoker"]
    code, printed, _ = command(*fit, *goal, "--report", tmp_path / "report.html")
    assert code == 0 and "finds at least 80%" in printed and "in each of the subgroups" in printed
    assert "on 240 cases that were set aside" in printed
    assert "finds at least 80%" in (tmp_path / "report.html").read_text()
    assert "With no stopping option" in command(*fit)[1]
    assert "Say what to guarantee" in command(*fit, "--budget", 3)[2]
