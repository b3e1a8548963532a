"""The rules of a work-up: conditions, compulsory items, risk zones and a least number of items."""

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from sklearn.base import clone
from ward import Counting, catalog_of, fetcher, model_of, ward

import askwise
from askwise.catalog.conditions import parse_condition, quoted
from askwise.schema.table import TableSchema

CASES = ward(60, seed=1)[0]
CONDITIONAL = """
    item,cost,only_if
    smoker,1,
    packs,1,smoker == 1
    marker,4,
    scan,6,
"""
COMPULSORY = """
    item,cost,requires,always,only_if
    draw,2,,,
    noise,3,draw,yes,
    marker,1,,,
    sugar,1,draw,,
    smoker,1,,,
    packs,4,,yes,smoker == 1
"""
PLAIN = "item,cost\nmarker,1\nsugar,1\nscan,1\nsmoker,1\nnoise,1"


def offered(advice):
    return {offer.item for offer in advice.ranking}


def paths(replayed):
    return [items.split("|") if items else [] for items in replayed["items"]]


def test_an_item_is_offered_only_once_its_condition_is_known_to_hold():
    model = model_of(CONDITIONAL)
    assert "packs" not in offered(model.advise({}))
    assert "packs" not in offered(model.advise({"smoker": 0}))
    assert "packs" not in offered(model.advise({"smoker": "Prefer not to say"}))
    assert "packs" not in offered(model.advise({}, unavailable=["smoker"]))
    assert model.advise({"smoker": 1}).item == "packs"


@pytest.mark.parametrize("policy", [{}, {"order": "random"}, {"audit": 1}, {"rounds": 2}, {"min_items": 9}])
def test_no_policy_buys_against_a_condition_even_where_the_cell_is_filled(policy):
    replayed = model_of(CONDITIONAL).replay(CASES.fillna(0), min_gain=0, **policy)
    for path, smoker in zip(paths(replayed), CASES["smoker"], strict=True):
        assert ("packs" in path) == bool(smoker)
        assert not smoker or path.index("smoker") < path.index("packs")


def test_a_case_is_exhausted_once_only_ruled_out_items_are_left():
    assert model_of(CONDITIONAL).advise({"smoker": 0, "marker": 1, "scan": 1}).stop == "exhausted"


def test_a_panel_that_follows_an_item_may_reveal_the_column_of_its_condition():
    model = model_of(
        "item,cost,columns,requires,only_if\nsmoker,5,,,\npacks,1,,,smoker == 1\npanel,1,smoker|scan,packs,"
    )
    assert offered(model.advise({})) == {"smoker"}


def test_rules_survive_saving_and_cloning(tmp_path):
    model_of(COMPULSORY).save(tmp_path / "model")
    opened = askwise.load(tmp_path / "model", method=Counting)
    cases, ill = ward()
    refitted = clone(opened).fit(cases.drop(columns=["twin", "scan"]), ill)
    for model in (opened, refitted):
        assert model.fitted_.layout.catalog.entries == model_of(COMPULSORY).fitted_.layout.catalog.entries


PEOPLE = pd.DataFrame(
    {
        "age": [30, 69, 70, 85, None],
        "pregnant": ["yes", "no", "no", None, "no"],
        "site": ["north", "east", "south", "in and out", "north"],
        "days in bed": [0, 1, 2, 3, 4],
        "pain": ["never", "sometimes", "often", "always", "never"],
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("pregnant == yes", [0]),
        ("Pregnant = YES", [0]),
        ("pregnant != yes", [1, 2, 4]),
        ("age < 70 and pregnant != yes", [1]),
        ("age>=70", [2, 3]),
        ("age ≤ 69 AND age > 30", [1]),
        ("site in north|east", [0, 1, 4]),
        ("site not in north | east", [2, 3]),
        (f"site == {quoted('in and out')}", [3]),
        ("days in bed > 2", [3, 4]),
        ("days in bed in 0|4", [0, 4]),
        ("pain >= often", [2, 3]),
    ],
)
def test_a_condition_holds_where_it_reads_true_and_never_on_an_empty_cell(text, rows):
    schema = TableSchema.infer(pd.concat([PEOPLE] * 5))
    values = schema.encode(PEOPLE).values
    holds = np.all([clause.holds(values) for clause in parse_condition(text, schema)], axis=0)
    assert np.flatnonzero(holds).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("smokr == 1", "Did you mean 'smoker'"),
        ("smoker", "not a comparison"),
        ("smoker == lots", "'lots'"),
        ("smoker == 1 or marker == 1", "'and' only"),
        ("smoker == 0|1", "take a list"),
        ("scan == 1", "no item reveals"),
        ("packs == 1", "cycle"),
        ("__import__('os').getcwd() == 1", "no column"),
    ],
)
def test_a_condition_that_cannot_be_used_is_named(condition, message):
    catalog = [{"item": name, "cost": 1} for name in ("smoker", "marker")]
    catalog.append({"item": "packs", "cost": 1, "only_if": condition})
    with pytest.raises(askwise.AskwiseError, match=f"(?s)packs.*{message}|{message}.*packs"):
        askwise.Classifier(catalog, Counting).fit(*ward(100))


@pytest.mark.parametrize(
    "policy",
    [
        {"confidence": 0.51},
        {"min_gain": 9},
        {"budget": 0},
        {"rule_out": 0.45},
        {"error_costs": 0 * np.eye(2)},
    ],
)
def test_a_compulsory_item_comes_before_any_stopping_rule_and_is_billed(policy):
    advice = model_of(COMPULSORY).acquire(fetcher(CASES.loc[0]), known={"smoker": 0}, **policy)
    assert advice.bought[:3] == ["smoker", "draw", "noise"] and advice.spent >= 6


def test_the_price_of_a_compulsory_item_is_set_aside_until_its_condition_fails():
    model = model_of(COMPULSORY)
    known = {"noise": 0}
    assert model.advise(known, budget=9.5).stop == "budget"
    assert model.advise(known | {"smoker": 0}, budget=7).item == "marker"
    replayed = model.replay(CASES, budget=9.5, catalog={"smoker": 0.1})
    for path, smoker in zip(paths(replayed), CASES["smoker"], strict=True):
        assert path[:3] == ["draw", "noise", "smoker"]
        assert set(path[3:]) == ({"packs"} if smoker else {"marker", "sugar"})


def test_a_compulsory_item_that_cannot_be_had_is_passed_over():
    advice = model_of(COMPULSORY).advise({"smoker": 0}, unavailable=["noise"], budget=2)
    assert advice.item == "marker"


@pytest.mark.parametrize("zones", [{"rule_out": 0.05, "rule_in": 0.8}, {"rule_out": 0.1}, {"rule_in": 0.9}])
def test_a_case_stops_at_its_first_risk_outside_the_thresholds(zones):
    model = model_of(PLAIN)
    low, high = zones.get("rule_out", -1), zones.get("rule_in", 2)
    replayed = model.replay(CASES, **zones)
    expected = np.select([replayed["p_yes"] <= low, replayed["p_yes"] >= high], ["low", "high"], "undecided")
    assert replayed["zone"].tolist() == expected.tolist() and len(set(expected)) == 1 + len(zones)
    assert ((replayed["stop"] == "confident") == (expected != "undecided")).all()
    for row, path in enumerate(paths(replayed[:15])):
        before = model.advise(CASES.loc[row, path[:-1]], **zones)
        assert low < before.proba["yes"] < high and before.zone == "undecided"
        assert model.advise(CASES.loc[row, path], **zones).zone == expected[row]


def test_the_positive_class_may_be_either_and_must_be_named_unless_it_is_plain():
    known = {"marker": 1, "sugar": 1}
    assert model_of(PLAIN).advise(known, rule_out=0.1, positive="no").zone == "low"
    assert model_of(PLAIN).advise(known).zone is None
    cases, ill = ward(100)
    coded = askwise.Classifier(method=Counting, baseline=False).fit(cases[["marker"]], (ill == "yes") + 1)
    with pytest.raises(askwise.AskwiseError, match="Name the class.*'1', '2'"):
        coded.advise({}, rule_out=0.1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"rule_out": 0.8, "rule_in": 0.2}, "must be below rule_in"),
        ({"rule_out": 2}, "from 0 to 1"),
        ({"rule_in": 0.9, "positive": "maybe"}, "not a class"),
        ({"min_items": 1.5}, "whole number"),
        ({"rounds": 0}, "1 or more"),
        ({"per_round": True}, "whole number"),
        ({"round": -1, "rounds": 2}, "rounds that are done"),
        ({"budget": float("nan")}, "0 or more"),
    ],
)
def test_a_wrong_option_is_named(policy, message):
    with pytest.raises(askwise.AskwiseError, match=message):
        model_of(PLAIN).advise({}, **policy)


def test_zones_are_refused_for_a_number(fitted):
    with pytest.raises(askwise.AskwiseError, match="Use max_std"):
        fitted("tree", True).advise({}, rule_out=0.1)


@pytest.mark.parametrize("rule", [{"confidence": 0.6}, {"min_gain": 9}, {"rule_out": 0.4, "rule_in": 0.6}])
def test_min_items_delays_a_stop_but_not_past_the_budget(rule):
    model = model_of(PLAIN)
    assert (model.replay(CASES, **rule)["cost"] <= 1).all()
    assert (model.replay(CASES, min_items=3, **rule)["cost"] >= 3).all()
    assert (model.replay(CASES, min_items=3, budget=2, **rule)["cost"] == 2).all()


def test_every_method_keeps_to_min_items_and_zones(fitted, method):
    replayed = fitted(method).replay(clinic(10, seed=4)[0], min_items=4, rule_out=0.3, rule_in=0.6)
    assert min(len(set(path) - {"blood_draw"}) for path in paths(replayed)) >= 4
    assert ((replayed["zone"] == "undecided") == replayed["p_yes"].between(0.3, 0.6)).all()


@pytest.mark.parametrize(
    "policy, way_on",
    [
        ({"confidence": 0.02}, "rule_out"),
        ({"confidence": 0.5, "min_items": 2}, "sensitivity"),
        ({"rule_out": 0.6}, "rule_out below"),
        ({"rule_out": 0.1, "rule_in": 0.4}, "rule_in above"),
    ],
)
def test_a_threshold_that_the_prior_meets_is_refused(policy, way_on):
    assert model_of(PLAIN).advise({}, confidence=0.51).item
    with pytest.raises(askwise.AskwiseError, match=way_on):
        model_of(PLAIN).replay(CASES, **policy)


def test_a_max_std_that_the_prior_meets_is_refused(fitted):
    spread = fitted("tree", True).advise({}).std
    assert fitted("tree", True).advise({}, max_std=0.9 * spread).item
    with pytest.raises(askwise.AskwiseError, match="would buy nothing"):
        fitted("tree", True).advise({}, max_std=1.1 * spread)


def test_a_zone_that_holds_the_prior_is_allowed_where_a_free_item_takes_cases_out_of_it():
    replayed = model_of("item,cost\nmarker,0\nsugar,1").replay(CASES, rule_in=0.3)
    assert set(replayed["zone"]) == {"high", "undecided"}


def test_an_unknown_field_gets_a_warning_and_a_near_miss_an_error():
    cases, ill = ward(100)
    with pytest.warns(askwise.AskwiseWarning, match="'vendor' is ignored"):
        askwise.Classifier(catalog_of("item,cost,vendor\nmarker,1,a"), Counting).fit(cases[["marker"]], ill)
    for slip, field in [("onlyif_", "only_if"), ("allways", "always"), ("delays", "delay")]:
        with pytest.raises(askwise.AskwiseError, match=f"Did you mean '{field}'"):
            askwise.Classifier(catalog_of(f"item,cost,{slip}\nmarker,1,"), Counting).fit(cases, ill)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"item": "draw", "always": "yes"}, "is a fee"),
        ({"item": "marker", "each_round": "yes"}, "is for fees"),
        ({"item": "marker", "always": "maybe"}, "yes or no"),
        ({"item": "marker", "delay": "soon"}, "delay of 'marker'"),
        ({"item": "marker", "delay": -1}, "0 or more"),
    ],
)
def test_a_wrong_rule_in_the_catalog_is_named(row, message):
    rows = {"draw": {"item": "draw"}, "marker": {"item": "marker", "requires": "draw"}}
    rows[row["item"]] |= row
    with pytest.raises(askwise.AskwiseError, match=message):
        askwise.Classifier([fields | {"cost": 1} for fields in rows.values()], Counting).fit(*ward(100))


def test_new_prices_that_change_more_than_prices_are_refused(recwarn):
    model = model_of(COMPULSORY)
    same = catalog_of(COMPULSORY)
    model.advise({}, catalog=same)
    assert not recwarn
    changed = same.assign(requires=None, columns=[None, None, "marker|sugar", None, None, None])
    with pytest.raises(askwise.AskwiseError, match="'requires' of 'noise', 'columns' of 'marker'"):
        model.advise({}, catalog=changed)
