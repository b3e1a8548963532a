"""What a committee decides by: today's practice, an old model, and settings that can be pasted."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic, switch
from reporting import DISEASE, SCREENING, SEVERITY, X, facts_of, switch_model, tree
from scipy import special
from sklearn import metrics

import askwise

COSTS = {"yes": {"no": 900}, "no": {"yes": 100}}


def test_todays_practice_is_the_bill_and_the_prediction_of_what_the_rows_hold():
    cases, y = SCREENING.draw(600, 0)
    draws = np.random.default_rng(0).random(cases.shape)
    ordered = cases.reset_index(drop=True).mask(draws > [1, 0.3, 1, 1])
    policy = {"confidence": 0.95}
    facts, table = facts_of(SCREENING.model, ordered, y, **policy), SCREENING.model.replay(ordered, **policy)
    practice, bills = facts["practice"], ordered.notna() @ SCREENING.prices
    assert practice["cost"] == pytest.approx(bills.mean())
    assert practice["accuracy"] == pytest.approx(SCREENING.model.score(ordered, y))
    saved = bills - table.cost
    assert practice["saving_per_1000"] == pytest.approx(1000 * saved.mean())
    width = practice["saving_high"] - practice["saving_low"]
    assert width == pytest.approx(2 * 1.96 * saved.sem(), rel=0.15)  # 500 resamples give it within 5%.
    items = {row["item"]: row for row in practice["items"]}
    assert {name: row["today"] for name, row in items.items()} == pytest.approx(
        ordered.notna().mean().to_dict()
    )
    assert items["t1"]["policy"] > items["t1"]["today"] and items["t3"]["policy"] < items["t3"]["today"]
    assert re.search(r"more often: t1 \(.*less often: t3 \(", facts["summary"][0])
    assert facts["headline"].endswith("with today's practice. Gaps in the rows make this uncertain.")
    assert practice["unbilled"] == pytest.approx(
        2 * (items["t1"]["policy"] - table["items"].str.contains("t1").mean())
    )
    assert len(facts["headline"].split()) <= 23


def test_complete_rows_are_the_practice_of_buying_everything_and_a_panel_is_billed_once():
    facts = facts_of(switch_model(), *switch(200, seed=1), confidence=0.95)
    assert facts["practice"]["saving_per_1000"] == 1000 and not facts["practice"]["uncertain"]
    assert facts["summary"][0].startswith("Compared with buying everything, the policy saves 1,000 for every")
    cases, disease, _ = clinic(40, seed=1)
    whole = CLINIC_PRICES.cost.sum()
    assert facts_of(tree(), cases, disease, budget=9)["practice"]["cost"] == pytest.approx(whole - 5.17)
    no_panel = facts_of(tree(), cases.assign(hdl=np.nan), disease, budget=9)
    assert no_panel["practice"]["cost"] == pytest.approx(whole - 9)


def test_an_old_model_is_compared_on_the_same_cases_with_paired_intervals(fitted):
    old, policy = fitted("tree"), {"budget": 70}
    cases, disease, _ = clinic(300, seed=5)
    facts = facts_of(tree(), cases, disease, against=old, **policy)
    compared, ours, theirs = facts["against"], tree().replay(cases, **policy), old.replay(cases, **policy)
    gain = (ours.prediction == disease) * 1.0 - (theirs.prediction == disease)
    assert compared["cost"] == pytest.approx(theirs.cost.mean())
    assert compared["auroc"] == pytest.approx(metrics.roc_auc_score(disease, theirs.p_yes))
    assert compared["difference"]["accuracy"] == pytest.approx(gain.mean())
    width = compared["difference"]["accuracy_high"] - compared["difference"]["accuracy_low"]
    assert width == pytest.approx(2 * 1.96 * gain.sem(), rel=0.15)
    changes = [compared[name] for name in ("changed", "changed_for_the_better", "changed_for_the_worse")]
    assert changes == [(ours.prediction != theirs.prediction).sum(), (gain > 0).sum(), (gain < 0).sum()]
    assert facts["headline"].endswith(f"with the old model. {changes[0]} of 300 decisions change.")
    itself = facts_of(old, cases, disease, against=old, **policy)["against"]
    assert itself["changed"] == 0 and set(itself["difference"].values()) == {0}


def test_an_old_protocol_keeps_its_own_policy_and_an_old_number_its_own_scale(fitted, command, tmp_path):
    cases, disease, severity = clinic(300, seed=5)
    protocol = tree().export(*clinic(600)[:2], max_leaves=4, budget=30)
    for name, model in [("old", protocol), ("new", tree())]:
        model.save(tmp_path / name)
    cases.assign(disease=disease).to_csv(tmp_path / "cases.csv", index=False)
    arguments = ("evaluate", tmp_path / "new", tmp_path / "cases.csv", "--against", tmp_path / "old")
    compared = json.loads(command(*arguments, "--confidence", 0.9, "--json")[1])["against"]
    assert compared["accuracy"] == pytest.approx((protocol.replay(cases).prediction == disease).mean())
    assert command(*arguments, "--report", tmp_path / "old")[0] == 2

    old = fitted("tree", True)
    compared = facts_of(tree(True), cases, severity, against=old, budget=30)["against"]
    expected = metrics.root_mean_squared_error(severity, old.replay(cases, budget=30).prediction)
    assert compared["rmse"] == pytest.approx(expected)
    with pytest.raises(askwise.AskwiseError, match="a model of the same target"):
        tree().evaluate(cases, disease, against=old)
    with pytest.raises(askwise.AskwiseError, match="to compare with was fitted on many of these"):
        tree().evaluate(*clinic(400, empty=0.05)[:2], against=fitted("tree"))


@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"rule_out": 0.1, "rule_in": 0.85, "budget": 70},
        {"error_costs": COSTS, "stake": 0.5, "catalog": {"biopsy": 25}},
        {"rounds": 2, "confidence": 0.9, "unavailable": ["smoker", "pain"]},
    ],
)
def test_each_setting_gives_its_figures_when_its_printed_options_are_pasted(command, tmp_path, policy):
    model, cases, disease = tree(baseline=False), X[:60], DISEASE[:60]
    report = model.evaluate(cases, disease, **policy)
    rows = report.to_dict()["settings"]
    assert len(rows) >= 3 and sum(row["operating_point"] for row in rows) == 1
    for row in rows:
        assert row["flags"] in str(report)
        table = eval(f"model.replay(cases, {row['keywords']})", {"model": model, "cases": cases})
        assert row["cost"] == pytest.approx(table.cost.mean())
        assert row["accuracy"] == pytest.approx((table.prediction == disease).mean())
        assert row["auroc"] == pytest.approx(metrics.roc_auc_score(disease, table.p_yes))
        if "rule_out" in policy:
            assert row["positives_low"] == pytest.approx((table.zone[disease == "yes"] == "low").mean())
        if "error_costs" in policy:
            prices = [
                COSTS[truth].get(said, 0) for truth, said in zip(disease, table.prediction, strict=True)
            ]
            assert row["mistakes"] == pytest.approx(0.5 * np.mean(prices))
    assert len({row["options"].get("rule_out") for row in rows}) == (len(rows) if "rule_out" in policy else 1)

    model.save(tmp_path / "model")
    cases.to_csv(tmp_path / "cases.csv", index=False)
    for row in rows[:2]:
        arguments = ("run", tmp_path / "model", tmp_path / "cases.csv", "-o", tmp_path / "out.csv")
        assert command(*arguments, *shlex.split(row["flags"]))[0] == 0
        assert pd.read_csv(tmp_path / "out.csv").cost.mean() == pytest.approx(row["cost"])


def test_with_zones_a_rival_is_as_good_only_if_it_decides_as_many_cases():
    facts = facts_of(tree(), X, DISEASE, rule_out=0.03, rule_in=0.97)
    ours, panels = facts["operating_point"], [point for point in facts["curves"] if point["curve"] == "panel"]
    assert any(panel["decided"] == 0 for panel in panels) and ours["decided"] > 0.3
    matched = [rival for rival in facts["saving"]["rivals"].values() if rival["as_good"]]
    assert matched and all(rival["decided"] >= ours["decided"] for rival in matched)
    assert all(rival["positives_low"] <= ours["positives_low_high"] for rival in matched)


def test_real_cases_keep_their_row_numbers_where_outcomes_are_empty():
    with pytest.warns(askwise.AskwiseWarning, match="no target"):
        facts = facts_of(tree(True), X, SEVERITY.mask(X.index < 10), budget=30, real_cases=True)
    for case in facts["examples"]:
        assert case["truth"] == pytest.approx(SEVERITY[case["case"] - 1])
        assert case["steps"][1]["answers"] in ({"age": X.age[case["case"] - 1]}, {})


def test_exact_scores_show_no_rounding_and_worked_cases_name_each_score():
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (500, 4)), columns=[*"abcd"])
    scores = pd.DataFrame({"calm": answers.a + answers.b, "warm": answers.c - answers.d + 6})
    model = askwise.Regressor(method="tree", effort=0.05, baseline=False).fit(answers[:400], scores[:400])
    report = model.evaluate(answers[400:], scores[400:], budget=4)
    assert report.to_dict()["practice"]["relative_rmse"] == 0
    text = re.sub(r'src="[^"]*"', "", report._repr_html_()) + str(report)
    assert not re.search(r"\de-\d", text) and re.search(r"calm [\d.]+ ± [\d.]+, warm [\d.]+ ± ", text)


def test_priced_mistakes_are_added_to_the_tests_beside_buying_everything_and_nothing():
    cases, y = SCREENING.draw(500, 0)
    costs = {1: {0: 90}, 0: {1: 30}}
    facts = facts_of(SCREENING.model, cases, y, error_costs=costs)
    table = SCREENING.model.replay(cases, error_costs=costs)
    mistakes = np.array([[0, 30], [90, 0]])[y, table.prediction]
    assert facts["operating_point"]["total"] == pytest.approx((table.cost + mistakes).mean())
    assert facts["nothing"]["total"] == pytest.approx(30 * (y == 0).mean())
    assert facts["practice"]["total"] == pytest.approx(15 + facts["practice"]["mistakes"])
    assert re.fullmatch(
        r"Tests and mistakes cost .* when buying everything and .* nothing\.", facts["headline"]
    )


def test_with_no_options_the_report_is_about_the_policy_that_fit_chose(fitted):
    model = fitted("mixture")
    facts, table = facts_of(model, X[:40], DISEASE[:40]), model.replay(X[:40])
    point = facts["operating_point"]
    assert (point["source"], point["options"]) == ("fit", model.info()["default_policy"]["options"])
    assert point["cost"] == pytest.approx(table.cost.mean()) and point["options"]
    assert facts_of(model, X[40:60], DISEASE[40:60])["operating_point"]["options"] == point["options"]
    assert {row["curve"] for row in facts["settings"]} == {"mean_cost"}


def test_each_cases_mistake_is_multiplied_by_its_stake():
    cases, y = SCREENING.draw(300, 0)
    cases = cases.assign(amount=np.random.default_rng(0).choice([1.0, 200.0], 300))
    policy = {"error_costs": {1: {0: 0.9}, 0: {1: 0.3}}, "stake": "amount"}
    facts, table = facts_of(SCREENING.model, cases, y, **policy), SCREENING.model.replay(cases, **policy)
    mistakes = np.array([[0, 0.3], [0.9, 0]])[y, table.prediction] * cases.amount.to_numpy()
    assert facts["operating_point"]["total"] == pytest.approx((table.cost + mistakes).mean())
    assert facts["nothing"]["total"] == pytest.approx((0.3 * cases.amount * (y == 0)).mean())
    assert facts["operating_point"]["total"] < min(facts["nothing"]["total"], facts["practice"]["total"])
    assert facts["examples"] and SCREENING.model.monitor(cases, y, **policy).alarms == []


def approved(cases):
    return special.expit(2 * cases.biopsy + cases.ultrasound + (cases.sugar - 100) / 10)


def test_agreement_with_an_approved_model_needs_no_outcomes_and_stands_beside_them(command, tmp_path):
    columns = ["sugar", "ultrasound", "biopsy"]
    model = askwise.Classifier(method="tree", effort=0.05, predictor=approved).fit(clinic(400)[0][columns])
    cases, disease, _ = clinic(300, seed=1)
    cases, truth, said = cases[columns], (disease == "yes") * 1, approved(cases) >= 0.5
    table = model.replay(cases, confidence=0.9)
    alone, beside = (facts_of(model, cases, y, confidence=0.9) for y in (None, truth))
    for facts in (alone, beside):
        assert facts["operating_point"]["agreement"] == pytest.approx((table.prediction == said).mean())
        assert facts["practice"]["agreement"] == 1 and facts["headline"].startswith("Agreement with the")
    assert alone["metrics"] == ["agreement"] and "No outcomes were given" in alone["summary"][0]
    assert beside["operating_point"]["accuracy"] == pytest.approx((table.prediction == truth).mean())
    assert f"the approved model's own is {(said == truth).mean():.1%}" in beside["summary"][0]

    certified = model.calibrate(clinic(400, seed=2)[0][columns], max_error=0.03)
    assert beside["operating_point"]["accuracy"] < 0.95
    assert not facts_of(certified, cases, truth)["guarantee_check"]["contradicted"]
    assert certified.monitor(cases, truth).alarms == []
    model.save(tmp_path / "model")
    cases.to_csv(tmp_path / "cases.csv", index=False)
    arguments = (tmp_path / "model", tmp_path / "cases.csv", "--predictor", f"{__name__}:approved")
    code, text, _ = command("evaluate", *arguments, "--confidence", 0.9, "--against", tmp_path / "model")
    assert code == 0 and text.startswith("Agreement with the") and command("monitor", *arguments)[0] == 0
