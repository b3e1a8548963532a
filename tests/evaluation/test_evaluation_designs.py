"""Reports with weights, groups, folds, rounds, zones, several targets, guarantees and a policy's own logs."""

import json

import numpy as np
import pandas as pd
import pytest
from problems import CLINIC_PRICES, clinic, switch
from reporting import SCREENING, facts_of, log_of, switch_model
from sklearn import metrics

import askwise
from askwise.policy.state import is_audited

pytestmark = pytest.mark.slow
X, Y = SCREENING.draw(300, 0)
X = X.reset_index(drop=True)


def figures_in(facts, path=""):
    """Every number but the ends of intervals and plain counts of rows."""
    if isinstance(facts, dict | list):
        pairs = facts.items() if isinstance(facts, dict) else enumerate(facts)
        return {
            name: value for key, part in pairs for name, value in figures_in(part, f"{path}/{key}").items()
        }
    is_figure = isinstance(facts, float) and not path.endswith(("low", "high"))
    return {path: facts} if is_figure else {}


def test_weights_give_the_figures_of_repeated_rows():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    options = {"rule_out": 0.1, "rule_in": 0.9, "by": "t0"}
    weighted = facts_of(SCREENING.model, X.assign(w=weights), Y, sample_weight="w", **options)
    repeated = facts_of(SCREENING.model, X.loc[X.index.repeat(weights)], Y.repeat(weights), **options)
    for key in (
        "operating_point",
        "curves",
        "saving",
        "practice",
        "settings",
        "zones",
        "predictive_values",
        "bill",
        "stops",
        "items",
        "groups",
    ):
        assert figures_in(weighted[key]) == pytest.approx(figures_in(repeated[key])) != {}, key
    assert figures_in(weighted["calibration"]) == pytest.approx(figures_in(repeated["calibration"]))
    counts = [np.array(facts["confusion"]["counts"]) for facts in (weighted, repeated)]
    assert counts[0] / counts[0].sum() == pytest.approx(counts[1] / counts[1].sum())


def test_copies_of_a_case_in_one_group_do_not_narrow_the_intervals():
    copies = X.index.repeat(4)
    once = facts_of(SCREENING.model, X, Y, budget=3)["operating_point"]
    grouped = facts_of(SCREENING.model, X.loc[copies], Y[copies], groups=copies, budget=3)["operating_point"]
    assert (grouped["accuracy_low"], grouped["accuracy_high"]) == (
        once["accuracy_low"],
        once["accuracy_high"],
    )


def test_a_few_large_groups_are_too_few_to_show_a_saving():
    report = switch_model().evaluate(*switch(200, seed=1), groups=np.arange(200) % 3, confidence=0.95)
    assert "too few to rely on" in report.headline and "fewer than 20 groups" in str(report)


def test_zones_the_confusion_matrix_and_predictive_values_agree_with_replay():
    policy = {"rule_out": 0.05, "rule_in": 0.9, "budget": 7}
    report, table = SCREENING.model.evaluate(X, Y, **policy), SCREENING.model.replay(X, **policy)
    facts = report.to_dict()
    assert facts["confusion"]["counts"] == metrics.confusion_matrix(Y, table.prediction).tolist()
    assert facts["predictive_values"]["ppv"] == pytest.approx(metrics.precision_score(Y, table.prediction))
    assert facts["predictive_values"]["npv"] == pytest.approx(
        metrics.precision_score(1 - Y, 1 - table.prediction)
    )
    for row in facts["zones"]:
        inside = (table.zone == row["zone"]).to_numpy()
        expected = inside.mean(), Y[inside].mean(), inside[Y == 1].mean(), table.cost[inside].mean()
        assert (row["share"], row["risk"], row["share_of_positives"], row["cost"]) == pytest.approx(expected)
    assert all(title in str(report) for title in ("Risk zones", "Confusion matrix", "predictive value"))


def test_cost_against_rounds_and_the_wait_agree_with_replay():
    is_slow = CLINIC_PRICES.item.isin(["ultrasound", "biopsy"])
    prices = CLINIC_PRICES.assign(delay=np.where(is_slow, 24, 2), each_round=["", "", "", "yes", *[""] * 5])
    model = askwise.Classifier(prices, "tree", effort=0.05, baseline=False).fit(*clinic(400)[:2])
    cases, disease, _ = clinic(40, seed=1)
    facts = facts_of(model, cases, disease, rounds=2, confidence=0.9)
    assert [row["limit"] for row in facts["rounds"]] == [1, 2, 3, 4, None]
    for row in facts["rounds"][:3]:
        table = model.replay(cases, rounds=row["limit"], confidence=0.9)
        expected = table.cost.mean(), table["rounds"].mean(), table.wait.mean(), table.wait.max()
        assert (row["cost"], row["mean_rounds"], row["wait"]["mean"], row["wait"]["max"]) == pytest.approx(
            expected
        )
    billed = sum(item["bought"] * item["price"] for item in facts["items"])
    assert billed == pytest.approx(facts["operating_point"]["cost"])
    point = [point for point in facts["curves"] if point["curve"] == "confidence"][-1]
    assert point["cost"] == pytest.approx(model.replay(cases, **point["options"]).cost.mean())


def test_the_rivals_obey_the_rules_of_the_catalog():
    catalog = pd.DataFrame(
        {"item": [*"abc"], "cost": 1, "only_if": ["", "a == 1", ""], "always": ["", "", "yes"]}
    )
    model = askwise.Classifier(catalog, "tree", effort=0.1).fit(*switch(500))
    cases, y = switch(100, seed=1)
    curves = model.evaluate(cases, y).curves
    assert (curves.cost.min(), curves.cost.max()) == pytest.approx((1, 2 + cases.a.mean()))


def test_the_cascade_that_is_named_can_be_used():
    facts = facts_of(switch_model(), *switch(200, seed=1))
    rival = facts["saving"]["rivals"]["cascade"]
    assert f"fit with method=panel and give confidence={rival['options']['confidence']}" in " ".join(
        facts["on_rivals"]
    )
    panel = askwise.Classifier(method="panel", effort=0.1, baseline=False).fit(*switch(1000))
    assert panel.replay(switch(200, seed=1)[0], **rival["options"]).cost.mean() == pytest.approx(
        rival["cost"]
    )


def test_cross_validation_scores_each_case_on_a_model_that_saw_neither_it_nor_its_group():
    """Each patient's visits are alike and the outcome is noise, so only a leak can predict it."""
    rng = np.random.default_rng(0)
    patient = np.arange(30).repeat(12)
    cases = pd.DataFrame(rng.normal(size=(30, 3))[patient], columns=[*"abc"])
    y = (np.arange(30) % 2)[patient]
    model = askwise.Classifier(method="tree", baseline=False).fit(cases, y)
    leaking = facts_of(model, cases, y, cv=3, budget=3)
    honest = facts_of(model, cases, y, cv=3, groups=patient, budget=3, real_cases=True)
    assert honest["operating_point"]["accuracy"] < 0.65 < leaking["operating_point"]["accuracy"]
    assert (honest["rows"], honest["folds"]) == (360, 3) and "3-fold" in honest["notes"][0]
    assert all(case["truth"] == y[case["case"] - 1] for case in honest["examples"])
    with pytest.raises(askwise.AskwiseError, match="20 folds need at least 40 groups"):
        model.evaluate(cases, y, cv=20, groups=patient)


@pytest.mark.parametrize("numeric", [False, True])
def test_several_targets_are_reported_one_by_one_and_together(numeric):
    cases, disease, severity = clinic(400)
    targets = pd.DataFrame(
        {"one": severity, "two": severity**2} if numeric else {"one": disease, "two": severity > 60}
    )
    cases = cases[["pain", "ultrasound", "biopsy"]]
    kind = askwise.Regressor if numeric else askwise.Classifier
    model = kind(method="tree", effort=0.05).fit(cases[:300], targets[:300])
    report, table = model.evaluate(cases[300:], targets[300:], budget=2), model.replay(cases[300:], budget=2)
    facts = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    name, score = (
        ("rmse", metrics.root_mean_squared_error) if numeric else ("accuracy", metrics.accuracy_score)
    )
    expected = np.array([score(targets[target][300:], table[f"prediction_{target}"]) for target in targets])
    assert [row[name] for row in facts["targets"]["rows"]] == pytest.approx(expected)
    scale = targets[:300].std(ddof=0).to_numpy() if numeric else 1
    assert facts["operating_point"][facts["metrics"][0]] == pytest.approx((expected / scale).mean())
    assert "Each target" in str(report) and "Each target" in report._repr_html_()


def test_a_guarantee_is_tested_on_the_cases_of_the_report():
    certified = SCREENING.model.calibrate(X, Y, max_error=0.1)
    cases, y = SCREENING.draw(300, 1)
    assert not facts_of(certified, cases, y)["guarantee_check"]["contradicted"]
    y = np.where(np.arange(300) < 45, 1 - y, y)
    report = certified.evaluate(cases, y)
    error = (certified.replay(cases).prediction != y).mean()
    assert report.to_dict()["guarantee_check"]["contradicted"]
    sentence = f"contradict the guarantee: the share of wrong predictions is {error:.1%} in 300 cases"
    assert sentence in " ".join(str(report).split())


@pytest.mark.parametrize("policy", [{"confidence": 0.95}, {}])
def test_a_policys_own_log_allows_no_comparison(policy):
    cases, y = switch(300, seed=1)
    report = switch_model().evaluate(log_of(switch_model(), cases, confidence=0.95), y, **policy)
    facts = report.to_dict()
    assert "No rival can be compared" in report.headline and facts["saving"]["share"] is None
    assert facts["saving"].keys() == facts_of(switch_model(), cases, y, **policy)["saving"].keys()
    assert (facts["operating_point"]["cost"], facts["operating_point"]["accuracy"]) == (2, 1)
    assert "fixed panel" not in str(report).lower() and "Best rival" not in report._repr_html_()


def test_a_log_is_compared_on_its_audited_cases_and_the_audit_is_billed():
    cases, y = switch(400, seed=1)
    ids = [f"patient {number}" for number in range(400)]
    policy = {"confidence": 0.95, "audit": 0.2}
    log = log_of(switch_model(), cases, case_id=ids, **policy)
    facts = facts_of(switch_model(), log.assign(id=ids), y, case_id="id", **policy)
    audited = is_audited(ids, 0.2)
    complete = facts_of(switch_model(), cases[audited], y[audited], confidence=0.95)
    assert (
        "On audited cases" in facts["headline"] and f"{audited.sum()} audited cases" in facts["summary"][-1]
    )
    assert (
        facts["saving"]["share"] == pytest.approx(complete["saving"]["share"])
        and facts["saving"]["share"] > 0
    )
    assert facts["audit"]["cost"] == pytest.approx(audited.mean())
    assert facts["operating_point"]["cost"] == pytest.approx(2 + audited.mean())
    with_other_ids = facts_of(switch_model(), log, y, **policy)
    assert with_other_ids["saving"]["cases"] is None
