"""The figures of a report, against replay, scikit-learn and tables whose truth is known."""

import functools
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic, switch
from sklearn import metrics

import askwise
from askwise._store.fitted import Certificate
from askwise._utils.text import amount
from askwise.evaluation import rivals
from askwise.evaluation.curves import RULES, Point
from askwise.evaluation.metrics import auroc
from askwise.evaluation.report import sentences, wording
from askwise.evaluation.report.terminal import as_text
from askwise.policy.cutoffs import Cutoffs

X, DISEASE, SEVERITY = clinic(200, seed=1, empty=0.05)


@functools.cache
def tree(numeric=False, baseline=True):
    past, disease, severity = clinic(600)
    kind = askwise.Regressor if numeric else askwise.Classifier
    return kind(CLINIC_PRICES, "tree", effort=0.05, baseline=baseline).fit(
        past, severity if numeric else disease
    )


@functools.cache
def switch_model():
    return askwise.Classifier(method="tree", effort=0.1).fit(*switch(1000))


def facts_of(model, *data, **options):
    return json.loads(json.dumps(model.evaluate(*data, **options).to_dict(), allow_nan=False))


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.slow
def test_each_point_of_each_rule_is_what_replay_gives(fitted, numeric):
    model, y = fitted("dime", numeric), SEVERITY if numeric else DISEASE
    curves = model.evaluate(X, y).curves
    swept = curves[curves.curve.isin(RULES)]
    assert set(swept.curve) == {"budget", "min_gain", "max_std" if numeric else "confidence"}
    for point in swept.itertuples():
        table = model.replay(X, **{point.curve: point.value})
        assert point.cost == pytest.approx(table.cost.mean())
        if numeric:
            assert point.rmse == pytest.approx(metrics.root_mean_squared_error(y, table.prediction), 1e-5)
        else:
            assert point.accuracy == pytest.approx(metrics.accuracy_score(y, table.prediction))


def test_the_operating_point_is_described_as_replay_has_it():
    policy = {"budget": 30, "confidence": 0.9, "catalog": {"ultrasound": 12}}
    facts, table = facts_of(tree(), X, DISEASE, by="pain", **policy), tree().replay(X, **policy)
    point, sick = facts["operating_point"], DISEASE == "yes"
    assert point["source"] == "given" and "picked" not in facts["headline"]
    assert point["auroc"] == pytest.approx(metrics.roc_auc_score(sick, table.p_yes))
    assert point["sensitivity"] == pytest.approx((table.prediction[sick] == "yes").mean())
    assert point["false_alarms"] == pytest.approx((table.prediction[~sick] == "yes").mean())
    assert facts["bill"]["max"] == table.cost.max()
    assert {name: share for name, share in facts["stops"].items() if share} == pytest.approx(
        table.stop.value_counts(normalize=True).to_dict()
    )
    for item in facts["items"]:
        assert item["bought"] == np.mean([item["item"] in line.split("|") for line in table["items"]])
    assert sum(item["bought"] * item["price"] for item in facts["items"]) == pytest.approx(point["cost"])
    assert {row["group"]: row["cost"] for row in facts["groups"]["rows"]} == pytest.approx(
        table.cost.groupby(X.pain.fillna("(empty)")).mean().to_dict()
    )
    for case in facts["examples"]:
        row, last = table.iloc[case["case"] - 1], case["steps"][-1]
        assert (last["spent"], last["prediction"], case["stop"]) == (row.cost, row.prediction, row.stop)


def test_the_switch_saves_one_item_in_three_and_half_of_that_by_stopping_early():
    """The cascade asks for `a` and one branch, and needs the third item only for the other branch."""
    cases, y = switch(400, seed=1)
    facts = facts_of(switch_model(), cases, y)
    point, saved = facts["operating_point"], facts["saving"]
    assert (point["cost"], point["accuracy"], saved["rivals"]["panel"]["cost"]) == (2, 1, 3)
    other_branch = (cases.a == (facts["panel"]["order"][-1] == "b")).mean()
    assert (saved["against"], saved["rival"]["cost"]) == ("cascade", pytest.approx(2 + other_branch))
    split = [saved["split"][key] for key in ("total", "stopping_early", "choosing")]
    assert split == pytest.approx([1, 1 - other_branch, other_branch])
    assert saved["share_low"] < saved["share"] == pytest.approx(other_branch / (2 + other_branch))
    assert f"picked on these cases: a saving of {saved['share']:.0%}" in facts["headline"]
    assert sorted(facts["panel"]["items"]) == ["a", "b", "c"]
    assert wording.names(facts["panel"]["items"], 3) in facts["summary"][1]
    (first,) = facts["flow"]["next"]
    assert first["item"] == "a" or {node["when"][:2] for node in first["next"]} == {first["item"] + ":"}
    assert sum(node["share"] for node in first["next"]) == pytest.approx(1)


def test_buying_everything_is_predict_at_the_full_bill():
    cases, disease, _ = clinic(100, seed=2)
    whole = tree().evaluate(cases, disease).curves.query("curve == 'everything'").iloc[0]
    assert whole.cost == pytest.approx(CLINIC_PRICES.cost.sum())
    assert whole.accuracy == pytest.approx(tree().score(cases, disease))


def test_a_panel_saves_nothing_over_itself_and_loses_to_the_tree():
    model = askwise.Classifier(method="panel", effort=0.1).fit(*switch(500))
    report = model.evaluate(*switch(200, seed=1), budget=3)
    saved = report.to_dict()["saving"]
    assert (saved["policy"]["cost"], saved["rivals"]["panel"]["cost"]) == (3, 3)
    assert (saved["against"], saved["saving"]) == ("tree", -1) and "cascade" not in saved["rivals"]
    assert "no saving, since the policy costs 1 more a case" in report.headline


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_auroc_with_ties_and_weights_agrees_with_scikit_learn(share):
    rng = np.random.default_rng(0)
    positive, weights = rng.random(80) < share, rng.integers(4, size=(80, 5)).astype(float)
    score = (rng.normal(size=80) + positive).round()
    expected = [metrics.roc_auc_score(positive, score, sample_weight=column) for column in weights.T]
    assert auroc(score, positive, weights) == pytest.approx(expected)


def point(curve, cost, accuracy):
    """The figures are the same in each of 100 resamples, unless they are given as arrays."""
    scores = {"cost": cost, "accuracy": accuracy}
    return Point(curve, 1, {name: np.broadcast_to(value, 101) * 1.0 for name, value in scores.items()})


def headline_of(ours, saved, source):
    figures = {name: values[0] for name, values in ours.scores.items()} | {"source": source}
    facts = {
        "operating_point": figures,
        "saving": saved | {"cases": "all", "independent": 99},
        "metrics": ["accuracy"],
    }
    return sentences.headline(facts)


PANELS = [point("panel", 10, 0.8), point("panel", 20, 0.9), point("panel", 50, 0.85), point("panel", 99, 0.9)]


@pytest.mark.parametrize(
    ("ours", "words"),
    [
        (point("given", 5, 0.8), "is as good with 80.0% for 10: a saving of 50% (95% interval 50% to 50%)"),
        (point("given", 30, 0.85), "90.0% for 20: no saving, since the policy costs 10 more a case"),
        (point("given", 10, 0.95), "the fixed panel, gives at best 90.0% for 20"),
        (point("given", 15, np.r_[[0.9] * 80, [0.8] * 21]), "25%, but its 95% interval includes no saving"),
    ],
)
def test_a_policy_is_compared_with_the_cheapest_panel_that_is_as_good(ours, words):
    assert words in headline_of(ours, rivals.compare(ours, PANELS, "accuracy"), "given")


def test_a_panel_that_is_best_only_by_noise_is_not_the_one_to_beat():
    noisy = point("panel", 500, np.r_[0.91, np.tile([0.88, 0.94], 50)])
    ours = [point("budget", 8, 0.9), point("budget", 30, 0.95)]
    picked, saved = rivals.pick(ours, [*PANELS, noisy], "accuracy")
    assert (picked.cost, saved["rival"]["cost"]) == (8, 20)


def test_another_setting_is_named_only_if_it_is_surely_as_good_and_clearly_cheaper():
    lucky = point("budget", 2, np.r_[[0.9] * 80, [0.7] * 21])
    others = [point("budget", 1, 0.7), lucky, point("budget", 9.5, 0.9)]
    ours = point("given", 10, 0.8)
    assert rivals.outdone_by(ours, others, "accuracy") is None
    others += [point("min_gain", 7, 0.9), point("min_gain", 5, 0.8)]
    assert rivals.outdone_by(ours, others, "accuracy").cost == 5


@pytest.mark.slow
def test_a_wasteful_policy_is_shown_a_setting_that_replays_as_stated(fitted):
    model = fitted("dime", False)
    note = facts_of(model, X, DISEASE, budget=1000, metric="accuracy")["notes"][-1]
    rule, value = re.search(r"as well for less: (\w+)=(\S+) gives", note).groups()
    table, whole = model.replay(X, **{rule: float(value)}), model.replay(X, budget=1000)
    accuracy = (table.prediction == DISEASE).mean()
    assert f"accuracy {accuracy:.1%} at a mean cost of {amount(table.cost.mean())}." in note
    assert accuracy >= (whole.prediction == DISEASE).mean() and table.cost.mean() < 0.9 * whole.cost.mean()
    assert "as well for less" not in " ".join(facts_of(model, X, DISEASE, budget=0)["notes"])


def test_the_terminal_lists_the_panel_that_the_headline_names():
    facts = facts_of(tree(), X, DISEASE)
    panel = next(point for point in facts["curves"] if point["curve"] == "panel")
    facts["curves"] = [panel | {"value": items} for items in range(40)]
    for items in range(40):
        facts["saving"]["rival"] |= {"curve": "panel", "value": items}
        assert f" {wording.count(items, 'item')} " in as_text(facts).partition("against cost")[2]


def test_the_headline_says_when_the_panel_is_out_of_reach():
    picked, saved = rivals.pick([point("budget", 2, 0.7)], PANELS, "accuracy")
    assert headline_of(picked, saved, "picked").startswith(
        "No policy that was tried matches the accuracy of 90.0% of its rival, the fixed panel"
    )


def test_a_trifle_of_quality_does_not_decide_the_saving():
    panels = [point("panel", 40, 0.9989), point("panel", 60, 0.9995)]
    ours = [point("min_gain", 20, 0.9990), point("budget", 70, 0.9992)]
    picked, saved = rivals.pick(ours, panels, "accuracy")
    assert (picked.cost, saved["share"], saved["unmatched"]) == (20, 0.5, None)
    picked, saved = rivals.pick(ours, [point("panel", 60, 0.9999)], "accuracy")
    assert picked.cost == 20 and saved["unmatched"]


@pytest.mark.parametrize("hiding", ["at random", "together", "by outcome"])
@pytest.mark.slow
def test_weighting_recovers_the_bill_of_the_complete_table(hiding):
    cases, disease, _ = clinic(3000, seed=3)
    draws = np.random.default_rng(0).random((len(cases), 1 if hiding == "together" else cases.shape[1]))
    chance = np.where(disease == "yes", 0.35, 0.05)[:, None] if hiding == "by outcome" else 0.25
    hidden = (draws < chance) & (cases.columns != "age")
    model = tree(baseline=False)
    truth = model.replay(cases, confidence=0.9)
    facts = facts_of(model, cases.mask(hidden), disease, confidence=0.9)
    gaps, cost, accuracy = facts["incomplete"], truth.cost.mean(), (truth.prediction == disease).mean()
    assert facts["operating_point"]["cost_high"] < 0.9 * cost
    assert gaps["weighted"]["cost_low"] < cost < gaps["weighted"]["cost_high"]
    assert gaps["weighted"]["accuracy"] == pytest.approx(accuracy, abs=0.02)
    assert gaps["reliable"] and gaps["effective_cases"] <= gaps["complete_cases"] < len(cases)


def test_weighting_is_absent_on_complete_history_and_doubted_where_an_item_was_never_recorded():
    cases, y = switch(400, seed=1)
    assert facts_of(switch_model(), cases, y)["incomplete"] is None
    facts = facts_of(switch_model(), cases.assign(c=np.nan), y, budget=3)
    wanting = switch_model().replay(cases, budget=3)["items"].str.contains("c").mean()
    assert facts["incomplete"]["cases_affected"] == pytest.approx(wanting)
    assert not facts["incomplete"]["reliable"]


@pytest.mark.slow
def test_calibration_bins_add_up_to_the_cases():
    bins = pd.DataFrame(facts_of(tree(), X, DISEASE, budget=30)["calibration"]["bins"])
    assert bins.promised @ bins.cases == pytest.approx(tree().replay(X, budget=30).p_yes.sum())
    assert bins.happened @ bins.cases == pytest.approx((DISEASE == "yes").sum())
    bins = pd.DataFrame(facts_of(tree(True), X, SEVERITY, budget=30)["calibration"]["bins"])
    table = tree(True).replay(X, budget=30)
    assert bins.happened.iloc[-1] == ((table.prediction - SEVERITY).abs() <= 1.959964 * table["std"]).mean()


@pytest.mark.slow
def test_rare_classes_are_judged_by_auroc():
    cases, _, severity = clinic(900)
    y = pd.cut(severity, [-99, 36, 64, 999], labels=["low", "usual", "high"]).astype(str)
    model = askwise.Classifier(CLINIC_PRICES, "tree", baseline=False).fit(cases[:600], y[:600])
    facts, table = facts_of(model, cases[600:], y[600:], budget=70), model.replay(cases[600:], budget=70)
    assert facts["metrics"][:3] == ["auroc", "sensitivity", "false_alarms"]
    assert (facts["positive"], facts["saving"]["against"]) == (["high", "low"], "static")
    expected = metrics.roc_auc_score(y[600:], table.filter(like="p_"), multi_class="ovr")
    assert facts["operating_point"]["auroc"] == pytest.approx(expected)


def test_priced_mistakes_are_what_policies_are_compared_by():
    costs = {"yes": {"no": 900}, "no": {"yes": 100}}
    facts, said = (
        facts_of(tree(), X, DISEASE, error_costs=costs),
        tree().replay(X, error_costs=costs).prediction,
    )
    assert facts["metrics"][0] == "mistakes"
    assert facts["operating_point"]["mistakes"] == pytest.approx(
        np.mean([costs[truth].get(guess, 0) for truth, guess in zip(DISEASE, said, strict=True)])
    )


@pytest.mark.slow
def test_a_calibrated_policy_is_the_operating_point_until_an_option_voids_it():
    model = askwise.Classifier()
    certificate = Certificate({"budget": 30.0}, Cutoffs(flagged=1, flag_at=0.3), "A promise.")
    model.fitted_ = replace(tree().fitted_, certificate=certificate)
    facts, table = facts_of(model, X, DISEASE), model.replay(X)
    assert (facts["operating_point"]["source"], facts["guarantee"]) == ("calibrated", "A promise.")
    assert facts["operating_point"]["cost"] == pytest.approx(table.cost.mean())
    assert facts["operating_point"]["accuracy"] == pytest.approx((table.prediction == DISEASE).mean())
    with pytest.warns(askwise.AskwiseWarning, match="no longer applies"):
        assert facts_of(model, X, DISEASE, budget=5)["guarantee"] is None


@pytest.mark.slow
def test_a_sample_is_declared_and_keeps_its_groups_and_case_numbers():
    facts = facts_of(tree(), X, DISEASE, by=DISEASE, rows=50, budget=30)
    assert "random sample of 50 of the 200 cases" in " ".join(facts["notes"])
    no, yes = facts["groups"]["rows"]
    assert no["sensitivity"] is None and yes["false_alarms"] is None and no["cases"] + yes["cases"] == 50
    assert all(case["truth"] == DISEASE[case["case"] - 1] for case in facts["examples"])


def test_many_numbers_group_by_quartile_and_many_names_are_pooled():
    cases, y = switch(200, seed=1)
    rows = facts_of(switch_model(), cases, y, by=np.arange(200))["groups"]["rows"]
    assert [(row["group"], row["cases"]) for row in rows[::3]] == [("0 to 49", 50), ("150 to 199", 50)]
    rows = facts_of(switch_model(), cases, y, by=[f"site {n % 20}" for n in range(200)])["groups"]["rows"]
    assert (len(rows), rows[-1]["group"], rows[-1]["cases"]) == (12, "(all others)", 90)


@pytest.mark.slow
def test_training_rows_are_noticed():
    assert "used for fitting" in " ".join(facts_of(tree(baseline=False), *clinic(600)[:2])["notes"])
    assert "used for fitting" not in " ".join(facts_of(tree(baseline=False), X, DISEASE)["notes"])
    assert "used for fitting" not in " ".join(facts_of(switch_model(), *switch(200, seed=1))["notes"])


def test_a_wide_table_is_swept_to_its_horizon():
    values = np.random.default_rng(0).normal(size=(300, 80))
    y = values[:, 7] + values[:, 9] > 0
    model = askwise.Classifier(method="tree", horizon=4, baseline=False).fit(values[:200], y[:200])
    report = model.evaluate(values[200:], y[200:], order="random")
    assert report.curves[report.curves.curve.isin(RULES)].cost.max() == 4
    assert report.curves.cost.max() == 80 and "up to a budget of 4" in str(report).replace("\n", " ")
    assert report.to_dict()["saving"]["rival"]["cost"] <= 4


@pytest.mark.slow
def test_time_steps_are_also_compared_with_taking_each_in_turn():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=260)
    steps = y[:, None] + rng.normal(size=(260, 4))
    model = askwise.Classifier(method="dime", ordered=True, effort=0.02).fit(steps[:200], y[:200])
    curves = model.evaluate(steps[200:], y[200:]).curves.set_index(["curve", "cost"])
    table = model.replay(steps[200:], order="static", budget=2)
    assert curves.loc["static", 2].accuracy.item() == (table.prediction == y[200:]).mean()
    assert list(curves.loc["consecutive"].index) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "pian"}, "Did you mean 'pain'"),
        ({"metric": "rmse"}, "Choose from 'accuracy', 'auroc'"),
        ({"metric": "sensitivity"}, "Use 'auroc'"),
        ({"rows": 0}, "rows must be"),
        ({"rows": 2.5}, "rows must be"),
    ],
)
def test_a_mistake_names_its_fix(options, words):
    with pytest.raises(askwise.AskwiseError, match=words):
        tree().evaluate(X, DISEASE, **options)
