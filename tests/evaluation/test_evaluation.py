"""The figures of a report, against replay, scikit-learn and tables whose truth is known."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic, switch
from reporting import DISEASE, SCREENING, SEVERITY, X, facts_of, switch_model, tree
from sklearn import metrics

import askwise
from askwise._store.fitted import Certificate
from askwise._utils.text import amount
from askwise.evaluation import rivals
from askwise.evaluation.curves import OWN, Point
from askwise.evaluation.metrics import auroc
from askwise.evaluation.report import sentences, wording
from askwise.policy.cutoffs import Cutoffs


@pytest.mark.parametrize("numeric", [False, True])
def test_each_point_of_each_rule_is_what_replay_gives(fitted, numeric):
    model, cases, y = fitted("mixture", numeric), X[:30], (SEVERITY if numeric else DISEASE)[:30]
    curves = model.evaluate(cases, y).curves
    swept = curves[curves.curve.isin(OWN)]
    assert set(swept.curve) == {"mean_cost", "budget", "min_gain", "max_std" if numeric else "confidence"}
    for point in swept.itertuples():
        assert point.options == {point.curve: point.value}
        table = model.replay(cases, **point.options)
        assert point.cost == pytest.approx(table.cost.mean())
        if numeric:
            assert point.rmse == pytest.approx(metrics.root_mean_squared_error(y, table.prediction), 1e-5)
        else:
            assert point.accuracy == pytest.approx(metrics.accuracy_score(y, table.prediction))


def test_the_operating_point_is_described_as_replay_has_it():
    policy = {"budget": 30, "confidence": 0.9, "catalog": {"ultrasound": 12}}
    facts, table = (
        facts_of(tree(), X, DISEASE, by="pain", real_cases=True, **policy),
        tree().replay(X, **policy),
    )
    point, sick = facts["operating_point"], DISEASE == "yes"
    assert point["source"] == "given" and point["options"] == policy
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
    assert len(facts["examples"]) >= 2
    for case in facts["examples"]:
        row, last = table.iloc[case["case"] - 1], case["steps"][-1]
        assert (last["spent"], last["prediction"], case["stop"]) == (row.cost, row.prediction, row.stop)


def test_the_switch_saves_one_item_in_three_and_half_of_that_by_stopping_early():
    """The cascade asks for `a` and one branch, and needs the third item only for the other branch."""
    cases, y = switch(400, seed=1)
    facts = facts_of(switch_model(), cases, y, confidence=0.95)
    point, saved = facts["operating_point"], facts["saving"]
    assert (point["cost"], point["accuracy"], saved["rivals"]["panel"]["cost"]) == (2, 1, 3)
    other_branch = (cases.a == (facts["panel"]["order"][-1] == "b")).mean()
    assert (saved["against"], saved["rival"]["cost"]) == ("cascade", pytest.approx(2 + other_branch))
    split = [saved["split"][key] for key in ("total", "stopping_early", "choosing")]
    assert split == pytest.approx([1, 1 - other_branch, other_branch])
    assert saved["share_low"] < saved["share"] == pytest.approx(other_branch / (2 + other_branch))
    assert facts["headline"] == (
        "Accuracy 100.0% for 2 a case, against 100.0% for 3 when buying everything. "
        f"The cascade needs {amount(other_branch)} more to match it."
    )
    assert f"The policy costs {saved['share']:.0%} less (95% interval" in facts["summary"][-1]
    assert sorted(facts["panel"]["items"]) == ["a", "b", "c"]
    assert wording.names(facts["panel"]["items"], 3) in " ".join(facts["on_rivals"])


def test_the_flowchart_is_the_paths_that_the_cases_took():
    cases, y = switch(400, seed=1)
    paths = switch_model().replay(cases, confidence=0.95)["items"].str.split("|")
    (first,) = facts_of(switch_model(), cases, y, confidence=0.95)["flow"]["next"]
    assert (first["item"], first["share"], first["when"]) == ("a", 1, None) and set(paths.str[0]) == {"a"}
    assert {node["item"]: (node["when"], node["share"]) for node in first["next"]} == {
        "b": ("when a is 1", pytest.approx((paths.str[1] == "b").mean())),
        "c": ("when a is 0", pytest.approx((paths.str[1] == "c").mean())),
    }
    assert [[(end["kind"], end["cost"]) for end in node["next"]] for node in first["next"]] == [
        [("stop", 2)]
    ] * 2


def test_every_branch_of_a_flowchart_has_the_share_of_its_cases():
    cases, disease, _ = clinic(500, seed=2)
    paths = tree().replay(cases, confidence=0.9)["items"].str.split("|")
    paths = paths.map(lambda path: [item for item in path if item not in ("age", "blood_draw")])

    def check(nodes, reached, step):
        assert sum(node["share"] for node in nodes) == pytest.approx(reached.mean())
        for node in (node for node in nodes if node["kind"] != "other"):
            here = reached & (paths.str[step] == node["item"] if "item" in node else paths.str.len() == step)
            assert node["share"] == pytest.approx(here.mean())
            if "item" in node:
                check(node["next"], here, step + 1)

    check(facts_of(tree(), cases, disease, confidence=0.9)["flow"]["next"], pd.Series(True, cases.index), 0)


def test_a_cut_in_a_flowchart_is_a_round_number_between_the_cases_on_its_two_sides():
    cases, y = switch(600)
    cases["a"] = 100 * cases.a + np.random.default_rng(0).uniform(1, 90, 600)
    model = askwise.Classifier(method="tree", effort=0.05, baseline=False).fit(cases[:400], y[:400])
    (first,) = facts_of(model, cases[400:], y[400:], confidence=0.95)["flow"]["next"]
    conditions = {node["item"]: node["when"] for node in first["next"]}
    assert conditions == {"b": "when a is 100 or more", "c": "when a is below 100"}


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
    assert report.headline.endswith("The decision tree matches it for 1 less.")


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


def verdict_on(ours, others):
    """The end of the headline, and the paragraph on the best rival."""
    saved = rivals.compare(ours, others) | {"cases": "all", "independent": 99}
    facts = {"saving": saved, "metrics": ["accuracy"]}
    return " ".join([sentences._verdict(saved), *sentences._on_the_best_rival(facts)])


PANELS = [point("panel", 10, 0.8), point("panel", 20, 0.9), point("panel", 50, 0.85), point("panel", 99, 0.9)]


@pytest.mark.parametrize(
    ("ours", "words"),
    [
        (point("given", 5, 0.8), "the fixed panel, with accuracy 80.0% for 10. The policy costs 50% less."),
        (point("given", 30, 0.85), "90.0% for 20. The policy saves nothing over it."),
        (point("given", 10, 0.95), "is as good. The closest is the fixed panel, with accuracy 90.0% for 20."),
        (point("given", 15, np.r_[[0.9] * 80, [0.8] * 21]), "25% less, but chance could explain that."),
    ],
)
def test_a_policy_is_compared_with_the_cheapest_panel_that_is_as_good(ours, words):
    assert verdict_on(ours, PANELS).endswith(words)


def test_another_setting_is_named_only_if_it_is_surely_as_good_and_clearly_cheaper():
    lucky = point("budget", 2, np.r_[[0.9] * 80, [0.7] * 21])
    others = [point("budget", 1, 0.7), lucky, point("budget", 9.5, 0.9)]
    ours = point("given", 10, 0.8)
    assert rivals.outdone_by(ours, others) is None
    others += [point("min_gain", 7, 0.9), point("min_gain", 5, 0.8)]
    assert rivals.outdone_by(ours, others).cost == 5


@pytest.mark.slow
def test_a_wasteful_policy_is_shown_a_setting_that_replays_as_stated():
    model, (cases, y) = SCREENING.model, SCREENING.draw(300, 0)
    note = facts_of(model, cases, y, budget=1000, metric="accuracy")["notes"][-1]
    rule, value = re.search(r"as well for less: (\w+)=(\S+) gives", note).groups()
    table, whole = model.replay(cases, **{rule: float(value)}), model.replay(cases, budget=1000)
    accuracy = (table.prediction == y).mean()
    assert f"accuracy {accuracy:.1%} at a mean cost of {amount(table.cost.mean())}." in note
    assert accuracy >= (whole.prediction == y).mean() and table.cost.mean() < 0.9 * whole.cost.mean()
    assert "as well for less" not in " ".join(facts_of(model, cases, y, budget=0)["notes"])


def test_the_terminal_lists_each_rival_at_the_setting_that_is_compared():
    report = tree().evaluate(X, DISEASE, confidence=0.9)
    rivals_table = str(report).partition("The simple rivals")[2]
    found = report.to_dict()["saving"]["rivals"]
    assert f" {wording.count(found['panel']['items'], 'item')} for every case" in rivals_table
    assert f" --confidence {found['cascade']['value']} " in rivals_table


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
    facts = facts_of(tree(), X, DISEASE, by=DISEASE, rows=50, budget=30, real_cases=True)
    assert "random sample of 50 of the 200 cases" in " ".join(facts["notes"])
    no, yes = facts["groups"]["rows"]
    assert no["sensitivity"] is None and yes["false_alarms"] is None and no["cases"] + yes["cases"] == 50
    assert all(case["truth"] == DISEASE[case["case"] - 1] for case in facts["examples"])


def test_many_numbers_group_by_quartile_and_many_names_are_pooled():
    cases, y = switch(200, seed=1)
    rows = facts_of(switch_model(), cases, y, by=np.arange(200))["groups"]["rows"]
    assert [(row["group"], row["cases"]) for row in rows[::3]] == [("up to 49", 50), ("over 149", 50)]
    rows = facts_of(switch_model(), cases, y, by=[f"site {n % 20}" for n in range(200)])["groups"]["rows"]
    assert (len(rows), rows[-1]["group"], rows[-1]["cases"]) == (12, "(all others)", 90)


def test_training_rows_are_refused_or_left_out_where_they_lie_together():
    past, disease, _ = clinic(600)
    with pytest.raises(askwise.AskwiseError, match="fitted on many of these cases.*cv=5"):
        tree(baseline=False).evaluate(past, disease, rows=20)
    new, new_disease, _ = clinic(400, seed=1)
    facts = facts_of(
        tree(baseline=False), pd.concat([past, new]), pd.concat([disease, new_disease]), budget=9
    )
    assert 600 <= facts["rows_trained_on"] == 1000 - facts["rows"] < 800 and "left out" in facts["notes"][0]
    assert facts_of(tree(baseline=False), X, DISEASE, budget=9)["rows_trained_on"] == 0
    assert facts_of(switch_model(), *switch(200, seed=1))["rows_trained_on"] == 0


def test_a_table_that_lacks_a_column_or_has_one_in_another_unit_is_refused():
    renamed = X.rename(columns={"ultrasound": "scan"})
    with pytest.raises(askwise.AskwiseError, match="no column 'ultrasound'.*unavailable"):
        tree().evaluate(renamed, DISEASE, confidence=0.9)
    policy = {"confidence": 0.9, "unavailable": ["ultrasound"]}
    facts = facts_of(tree(), renamed, DISEASE, **policy)
    assert facts["operating_point"]["cost"] == pytest.approx(tree().replay(renamed, **policy).cost.mean())
    assert "ultrasound" not in facts["panel"]["order"] and facts["saving"]["cases"] == "all"
    with pytest.raises(askwise.AskwiseError, match="'cholesterol' are far outside"):
        tree().evaluate(X.assign(cholesterol=X.cholesterol * 1000), DISEASE, confidence=0.9)


def test_a_case_that_is_held_up_by_a_far_value_has_no_zone():
    cases = X.assign(age=X.age.mask(X.index < 8, 9000))
    policy = {"rule_out": 0.1, "rule_in": 0.9}
    facts, table = facts_of(tree(), cases, DISEASE, **policy), tree().replay(cases, **policy)
    counts = table.zone.fillna("check").value_counts().to_dict()
    assert {row["zone"]: row["cases"] for row in facts["zones"] if row["cases"]} == counts and counts[
        "check"
    ] == 8
    for row in facts["settings"]:
        zone = tree().replay(cases, **row["options"]).zone
        assert row["decided"] == pytest.approx(zone.isin(["low", "high"]).mean())


def test_a_wide_table_is_swept_to_its_horizon():
    values = np.random.default_rng(0).normal(size=(300, 80))
    y = values[:, 7] + values[:, 9] > 0
    model = askwise.Classifier(method="tree", horizon=4, baseline=False).fit(values[:200], y[:200])
    report = model.evaluate(values[200:], y[200:], order="random", budget=3)
    assert report.curves[report.curves.curve.isin(OWN)].cost.max() == 4
    assert report.curves.cost.max() == 80 and "up to a budget of 4" in str(report).replace("\n", " ")
    for point in report.curves[report.curves.curve.isin(OWN)].itertuples():
        assert model.replay(values[200:], **point.options).cost.mean() == pytest.approx(point.cost)


@pytest.mark.slow
def test_time_steps_are_also_compared_with_taking_each_in_turn():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=260)
    steps = y[:, None] + rng.normal(size=(260, 4))
    model = askwise.Classifier(method="mixture", ordered=True, effort=0.02, baseline=False).fit(
        steps[:200], y[:200]
    )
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
