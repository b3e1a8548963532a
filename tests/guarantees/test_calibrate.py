import json
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pictures import spotted
from problems import CLINIC_PRICES, answers, clinic, switch
from scipy import stats
from screening import Screening

import askwise
from askwise import AskwiseError
from askwise.errors import AskwiseWarning
from askwise.guarantees.sweep import Sweep
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.paths import Paths
from askwise.policy.replay import replay

X, DISEASE, SEVERITY = clinic(300, seed=5)
SCREENING = Screening([0.6, 0.4])


@pytest.fixture(scope="module")
def model(fitted):
    return fitted("tree")


@pytest.fixture(scope="module")
def certified(model):
    return model.calibrate(X, DISEASE, sensitivity=0.9, positive="yes")


def test_every_method_is_certified_on_its_real_replay(fitted, method):
    certified = fitted(method).calibrate(X[:100], DISEASE[:100], sensitivity=0.8, positive="yes")
    table, measured = certified.replay(X[:100]), certified.info()["guarantee"]["measured"]
    assert measured["sensitivity"] == (table["prediction"][DISEASE[:100] == "yes"] == "yes").mean() > 0.85
    assert measured["mean_cost"] == pytest.approx(table["cost"].mean())


@pytest.mark.parametrize("options", [{}, {"budget": 30, "order": "random"}])
@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.slow
def test_cutting_one_replay_short_equals_replaying_with_the_threshold(fitted, numeric, options):
    model = fitted("panel", numeric).fitted_
    cases, policy = model.cases(clinic(60, seed=2, empty=0.3)[0]), model.policy({"min_gain": 0} | options)
    cutoffs = Cutoffs() if numeric else Cutoffs(flagged=1, pivot=0.2)
    sweep = Sweep.cut(Paths.of(model.advisor, [cases[:25], cases[25:]], policy), cutoffs)
    rungs = sweep.spaced(6)
    assert len(rungs) >= 3
    for rung in rungs:
        outcome = replay(model.advisor, [cases], replace(policy, cutoffs=sweep.at(rung)))
        np.testing.assert_array_equal(sweep.predictions(rung), outcome.prediction)
        assert sweep.index_of(sweep.at(rung)) == rung
        assert sweep.totals(sweep.spent)[rung] == pytest.approx(outcome.cost.sum())


@pytest.mark.slow
def test_the_new_model_carries_its_policy_live_and_through_a_file(model, certified, tmp_path):
    certified.save(tmp_path / "m.askwise")
    loaded, table = askwise.load(tmp_path / "m.askwise"), certified.replay(X)
    assert loaded.replay(X).equals(table)
    assert model.info()["guarantee"] is None
    sentence = loaded.info()["guarantee"]["sentence"]
    assert "95% confidence" in sentence and "at least 90%" in sentence and "300 rows" in sentence
    columns = {item["item"]: item["columns"] for item in loaded.info()["items"]}
    for number in range(8):
        replies = {item: answers(X.iloc[number], names) or None for item, names in columns.items()}
        asked = []
        advice = loaded.acquire(
            lambda item, replies=replies, asked=asked: asked.append(item) or replies[item]
        )
        assert (advice.prediction, advice.spent) == tuple(table.loc[number, ["prediction", "cost"]])
        assert (advice.guarantee == sentence) == all(replies[item] for item in asked)
    assert loaded.advise({}).guarantee == sentence


@pytest.mark.parametrize("options", [{"budget": 5}, {"confidence": 0.6}, {"catalog": {"biopsy": 1}}])
def test_overriding_the_policy_voids_the_guarantee(certified, options):
    with pytest.warns(AskwiseWarning, match="no longer applies"):
        assert "no longer applies" in certified.advise({}, **options).guarantee


def test_options_are_frozen_into_the_policy_and_calibrating_again_starts_afresh(model):
    prices = CLINIC_PRICES.assign(cost=CLINIC_PRICES["cost"] * 2)
    first = model.calibrate(X, DISEASE, max_error=0.4, budget=150, catalog=prices)
    assert first.replay(X)["cost"].max() <= 150
    assert first.info()["items"][1]["cost"] == 2
    again = first.calibrate(X, DISEASE, max_error=0.3)
    assert again.info() == model.calibrate(X, DISEASE, max_error=0.3).info()


@pytest.mark.slow
def test_sets_and_intervals_appear_in_advice_and_replay(fitted):
    sets = fitted("tree").calibrate(X, DISEASE, coverage=0.95)
    held = [
        true in told.split("|") for true, told in zip(DISEASE, sets.replay(X)["prediction_set"], strict=True)
    ]
    assert np.mean(held) == sets.info()["guarantee"]["measured"]["coverage"] > 0.95
    assert sets.advise({}).prediction in sets.advise({}).prediction_set
    intervals = fitted("tree", True).calibrate(X, SEVERITY, coverage=0.9)
    table, measured = intervals.replay(X), intervals.info()["guarantee"]["measured"]
    assert SEVERITY.between(table["lower"], table["upper"]).mean() == measured["coverage"] > 0.9
    assert (table["upper"] - table["lower"]).mean() == pytest.approx(measured["width"])
    low, high = intervals.advise({}).interval
    assert low < 50 < high


@pytest.mark.parametrize(("rows", "mean"), [(3, 10), (300, 0), (300, 25), (300, 1e6)])
def test_a_mean_cost_can_always_be_promised_and_is_spent_as_far_as_a_panel_can(fitted, rows, mean):
    """A panel gives every complete case the same bill, so the floor is the bill under a plain budget."""
    model = fitted("panel", True)
    cases, _, severity = clinic(300, seed=5)
    certified = model.calibrate(cases[:rows], severity[:rows], mean_cost=mean).replay(cases)
    within_budget = model.replay(cases, budget=mean)
    assert within_budget["cost"].nunique() == 1
    assert within_budget["cost"].mean() <= certified["cost"].mean() <= mean
    assert rows > 3 or certified["cost"].max() <= mean
    errors = [((table["prediction"] - severity)[:rows] ** 2).mean() for table in (certified, within_budget)]
    assert errors[0] <= errors[1] + 1e-9


def test_compulsory_items_are_counted_in_a_mean_cost():
    prices = CLINIC_PRICES.assign(always=np.where(CLINIC_PRICES.item == "ultrasound", "yes", ""))
    model = askwise.Classifier(prices, "tree", effort=0.05, baseline=False).fit(*clinic(300)[:2])
    cases, disease, _ = clinic(200, seed=5)
    with pytest.raises(AskwiseError, match="The compulsory items alone cost 20 a case"):
        model.calibrate(cases, disease, mean_cost=15)
    assert 20 <= model.calibrate(cases, disease, mean_cost=30).replay(cases)["cost"].mean() <= 30


def test_new_prices_for_some_items_keep_the_certified_prices_of_the_rest(model):
    certified = model.calibrate(X, DISEASE, max_error=0.4, catalog={"smoker": 7, "pain": 3})
    with pytest.warns(AskwiseWarning, match="no longer applies"):
        prices = certified.fitted_.policy({"catalog": {"pain": 5}}).to_options()["catalog"]
    assert (prices["smoker"], prices["pain"], prices["biopsy"]) == (7, 5, 40)
    assert certified.advise({}, catalog={"pain": 3}).guarantee.startswith("With 95% confidence")


def test_a_model_that_is_best_with_few_items_is_still_certified():
    believed = Screening([0.5, 0.5], [[0.05, *[0.2] * 5], [0.95, *[0.8] * 5]], [1] * 6)
    actual = Screening([0.5, 0.5], [[0.05, *[0.5] * 5], [0.95, *[0.5] * 5]], [1] * 6)
    assert 1 - np.trace(actual.truth(believed.model, min_gain=0)[1]) > 0.15
    certified = believed.model.calibrate(*actual.draw(500, 0), max_error=0.12)
    assert 1 - np.trace(actual.truth(certified)[1]) == pytest.approx(0.05)


@pytest.mark.slow
def test_images_and_time_steps_are_calibrated_too():
    images, labels = spotted(220)
    model = askwise.Classifier(method="tree", patch=8).fit(images[:120], labels[:120])
    certified = model.calibrate(images[120:], labels[120:], coverage=0.8)
    assert certified.info()["guarantee"]["measured"]["coverage"] >= 0.8
    with pytest.raises(AskwiseError, match="trained on"):
        model.calibrate(images[:120], labels[:120], coverage=0.8)
    timed = askwise.Classifier(method="dime", ordered=True, effort=0.01, baseline=False)
    certified = timed.fit(*switch(3600)).calibrate(*switch(300, 1), mean_cost=2.5, order="consecutive")
    items = certified.replay(switch(50, 2)[0])["items"]
    assert all("a|b|c".startswith(path) for path in items) and items.str.len().max() > 0


@pytest.mark.parametrize(
    ("rows", "goal", "needed"),
    [
        (150, {"max_error": 0.015}, r"about [\d,]+ rows are needed|no number of rows"),
        (30, {"max_error": 0.05}, "about 59 rows"),
        (100, {"sensitivity": 0.95, "positive": 1}, r"59 positives are needed, or about 1\d\d rows"),
        (50, {"coverage": 0.99}, "at least 299"),
    ],
)
def test_a_refusal_names_the_rows_needed_and_a_goal_that_then_succeeds(rows, goal, needed):
    cases = SCREENING.draw(rows, 0)
    with pytest.raises(AskwiseError, match=needed) as refused:
        SCREENING.model.calibrate(*cases, **goal)
    best = float(re.search(r"best .* is ([\d.]+)%", str(refused.value))[1]) / 100
    assert SCREENING.model.calibrate(*cases, **goal | {next(iter(goal)): best}).info()["guarantee"]


def test_goals_beyond_the_model_are_refused(model):
    with pytest.raises(AskwiseError, match="no number of rows is enough"):
        model.calibrate(X, DISEASE, max_error=0.01)
    with pytest.raises(AskwiseError, match="allow more false alarms"):
        model.calibrate(X, DISEASE, sensitivity=0.95, positive="yes", max_false_alarms=0.06, budget=2)
    with pytest.raises(AskwiseError, match="negatives are needed"):
        model.calibrate(X, DISEASE, sensitivity=0.5, positive="yes", max_false_alarms=0.001)
    with pytest.raises(AskwiseError, match="No row is of the class 'yes'"):
        model.calibrate(X[DISEASE == "no"], DISEASE[DISEASE == "no"], sensitivity=0.9, positive="yes")
    with pytest.warns(AskwiseWarning, match="only by flagging every case"):
        model.calibrate(X, DISEASE, sensitivity=0.9, positive="yes", budget=0)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "Say what to guarantee"),
        ({"max_error": 5}, "below 1, such as 0.05"),
        ({"coverage": float("nan")}, "below 1"),
        ({"coverage": 0.9, "level": 95}, "level must be"),
        ({"mean_cost": -1}, "0 or more"),
        ({"mean_cost": "40"}, "must be a number"),
        ({"max_error": 0.1, "coverage": 0.9}, "Choose one"),
        ({"sensitivity": 0.9}, "Name the class"),
        ({"sensitivity": 0.9, "positive": "yess"}, "Did you mean 'yes'"),
        ({"max_error": 0.1, "max_false_alarms": 0.1}, "goes with sensitivity"),
        ({"max_error": 0.1, "by_class": True}, "goes with coverage"),
        ({"max_positives_low": 0.1}, "Name the class"),
        ({"max_positives_low": 0.001, "positive": "yes"}, r"about [\d,]+ positive cases are needed"),
        ({"max_positives_low": 0.02, "rule_out": 0.4}, "give a stricter rule_out"),
        ({"max_error": 0.1, "sample_weight": "wieght"}, "wieght"),
        ({"max_error": 0.1, "budgte": 3}, "Did you mean 'budget'"),
    ],
)
def test_mistakes_are_named(model, goal, message):
    with pytest.raises(AskwiseError, match=message):
        model.calibrate(X, DISEASE, **goal)


def test_a_number_has_no_error_rate(fitted):
    with pytest.raises(AskwiseError, match="Use coverage or mean_cost"):
        fitted("tree", True).calibrate(X, SEVERITY, max_error=0.1)


@pytest.mark.slow
def test_chance_twins_of_training_rows_are_not_refused():
    for width in (3, 12, 18):
        bits = np.random.default_rng(width).integers(2, size=(3000, width))
        coarse = askwise.Classifier(method="tree", horizon=1, baseline=False)
        coarse.fit(bits[:500], bits[:500, 0] | bits[:500, 1])
        with warnings.catch_warnings(action="error"):
            coarse.calibrate(bits[500:], bits[500:, 0] | bits[500:, 1], coverage=0.9)


@pytest.mark.slow
def test_coverage_names_a_class_that_it_leaves_out_and_can_hold_in_each_class():
    problem = Screening([0.96, 0.04], [[0.4] * 3, [0.6] * 3], [1] * 3)
    cases, y = problem.draw(2500, 0)
    sentence = problem.model.calibrate(cases, y, coverage=0.9).info()["guarantee"]["sentence"]
    assert f"covered only 0 of the {y.sum()} cases of 1. For coverage in each class" in sentence
    by_class = problem.model.calibrate(cases, y, coverage=0.9, by_class=True)
    assert "in each class" in by_class.info()["guarantee"]["sentence"]
    assert by_class.replay(cases[y == 1])["prediction_set"].str.contains("1").mean() >= 0.9
    too_rare = problem.model.calibrate(cases[:200], y[:200], coverage=0.9, by_class=True)
    assert "Every set includes 1" in too_rare.info()["guarantee"]["sentence"].replace("'", "")


def test_thresholds_that_the_user_fixed_get_exact_bounds():
    cases, y = SCREENING.draw(800, 0)
    certified = SCREENING.model.calibrate(cases, y, rule_out=0.05, rule_in=0.9)
    zone, facts = certified.replay(cases)["zone"], certified.info()["guarantee"]
    assert zone.equals(SCREENING.model.replay(cases, rule_out=0.05, rule_in=0.9)["zone"])
    for name, wrong in [
        ("max_positives_low", zone[y == 1] == "low"),
        ("max_negatives_high", zone[y == 0] == "high"),
    ]:
        bound = stats.beta.ppf(0.975, wrong.sum() + 1, (~wrong).sum())
        assert bound <= facts[name] <= bound + 0.001


@pytest.mark.parametrize(
    "goal",
    [
        {"max_error": 0.08},
        {"mean_cost": 14},
        {"coverage": 0.9},
        {"sensitivity": 0.85, "positive": 1},
        {"max_positives_low": 0.08, "max_negatives_high": 0.08, "positive": 1},
    ],
    ids=lambda goal: next(iter(goal)),
)
@pytest.mark.slow
def test_each_goal_is_certified_in_two_rounds_without_buying_everything(goal):
    certified = SCREENING.model.calibrate(*SCREENING.draw(400, 0), rounds=2, **goal)
    table, _, cost = SCREENING.truth(certified)
    assert table["rounds"].max() <= 2 and 0 < cost < 0.6 * SCREENING.prices.sum()
    check = certified.evaluate(*SCREENING.draw(400, 0), rows=400).to_dict()["guarantee_check"]
    assert all(claim["observed"] <= claim["limit"] for claim in check["claims"])


def test_in_rounds_each_threshold_stands_for_a_real_replay():
    fitted = SCREENING.model.fitted_
    cases, policy = fitted.cases(SCREENING.draw(40, 0)[0]), fitted.policy({"rounds": 2}).without_rules()

    def outcome_of(cutoffs):
        return replay(fitted.advisor, [cases], replace(policy, cutoffs=cutoffs))

    sweep = Sweep.replayed(outcome_of, Cutoffs(), price=4.0)
    assert len(sweep.spaced(8)) >= 4
    for index in [*sweep.spaced(8), 650, 701]:
        outcome = outcome_of(sweep.at(index))
        np.testing.assert_array_equal(sweep.predictions(index), outcome.prediction)
        assert sweep.totals(sweep.spent)[index] == pytest.approx(outcome.cost.sum())


def test_a_case_control_sample_keeps_every_row_for_sensitivity_and_groups_give_one_each():
    cases, y = SCREENING.draw(600, 0)
    goal = {"sensitivity": 0.8, "positive": 1}
    weighted = SCREENING.model.calibrate(cases.assign(w=np.where(y, 1, 20)), y, sample_weight="w", **goal)
    assert (
        weighted.fitted_.certificate.cutoffs
        == SCREENING.model.calibrate(cases, y, **goal).fitted_.certificate.cutoffs
    )
    grouped = SCREENING.model.calibrate(cases, y, groups=np.arange(600) // 3, max_error=0.2).info()[
        "guarantee"
    ]
    assert grouped["rows"] == 200 and "200 of 600 rows" in grouped["sentence"]


@pytest.mark.slow
def test_several_targets_are_each_covered_and_each_within_the_error():
    cases, disease, severity = clinic(700)
    numbers = pd.DataFrame({"severity": severity, "mass": cases.biopsy**3 + np.sin(np.arange(700))})
    model = askwise.Regressor(method="tree", horizon=3, baseline=False).fit(cases[:400], numbers[:400])
    table = model.calibrate(cases[400:], numbers[400:], coverage=0.8).replay(cases[400:])
    for name in numbers:
        assert numbers[name][400:].between(table[f"lower_{name}"], table[f"upper_{name}"]).mean() >= 0.8
    classes = pd.DataFrame({"disease": disease, "severe": severity > 60})
    model = askwise.Classifier(method="tree", horizon=3, baseline=False).fit(cases[:400], classes[:400])
    certified = model.calibrate(cases[400:], classes[400:], max_error=0.2)
    table = certified.replay(cases[400:])
    worst = max((table[f"prediction_{name}"] != classes[name][400:]).mean() for name in classes)
    assert worst == certified.info()["guarantee"]["measured"]["error"] < 0.2
    with pytest.raises(AskwiseError, match="for a single target"):
        model.calibrate(cases[400:], classes[400:], sensitivity=0.9, positive="yes")


@pytest.mark.slow
def test_command_line(model, command, tmp_path):
    source, data, output = tmp_path / "m.askwise", tmp_path / "rows.csv", tmp_path / "safe.askwise"
    model.save(source)
    X.assign(disease=DISEASE).to_csv(data, index=False)
    code, _, error = command("calibrate", source, data, "-o", output, "--max-error", 0.001)
    assert (code, output.exists()) == (2, False) and "Cannot certify" in error
    assert command("calibrate", source, data, "-o", data, "--max-error", 0.3)[0] == 2
    goal = "--sensitivity", 0.8, "--positive", "yes", "--max-false-alarms", 0.4, "--level", 0.9
    code, printed, _ = command("calibrate", source, data, "-o", output, *goal)
    guarantee = json.loads(command("info", output, "--json")[1])["guarantee"]
    assert code == 0 and guarantee["sentence"] in printed
    assert (guarantee["rows"], guarantee["level"], guarantee["positive"]) == (300, 0.9, "yes")
    assert json.loads(command("next", output, "--known", "{}")[1])["guarantee"] == guarantee["sentence"]
