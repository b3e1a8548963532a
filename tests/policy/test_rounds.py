"""Rounds: items that are chosen together, before any of their results is seen."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import answers, clinic, switch
from ward import Counting, fetcher, model_of, ward

import askwise

CASES = ward(40, seed=1)[0]
TWINS = "item,cost\nmarker,1\ntwin,1\nsugar,1\nscan,1\nnoise,1"
SHARED_FEE = """
    item,cost,requires
    draw,4,
    marker,1,draw
    scan,1,draw
    sugar,4,
"""
LABORATORY = """
    item,cost,requires,delay,each_round
    draw,2,,,yes
    marker,1,draw,4,
    sugar,1,draw,48,
    scan,1,draw,24,
"""
BEDSIDE = """
    item,cost,delay,only_if
    smoker,1,0,
    packs,1,0,smoker == 1
    marker,1,4,
    sugar,1,,
"""


def test_without_rounds_items_is_the_one_item_and_empty_once_stopped():
    assert model_of(TWINS).advise({}).items == ["marker"]
    assert model_of(TWINS).advise({}, budget=0).items == []
    assert "rounds" not in model_of(TWINS).replay(CASES)


@pytest.mark.parametrize("known", [{}, {"noise": 1}])
def test_a_round_does_not_hold_two_near_duplicates(known):
    advice = model_of(TWINS).advise(known, per_round=3, min_gain=0)
    assert [offer.item for offer in advice.ranking[:2]] == ["marker", "twin"]
    assert advice.items == ["marker", "sugar", "scan"] and advice.item == "marker"


def test_a_shared_fee_is_counted_once_in_a_round():
    advice = model_of(SHARED_FEE).advise({}, rounds=1, budget=6, catalog={"sugar": 5})
    assert (advice.items, advice.fees) == (["marker", "scan"], ["draw"])
    assert model_of(SHARED_FEE).advise({}, per_round=2).items == ["marker", "scan"]


def test_an_item_leaves_the_round_for_a_panel_that_holds_it():
    model = model_of("item,cost,columns\nmarker,1,\npanel,4,marker|sugar\nscan,9,")
    assert model.advise({}).item == "marker"
    assert model.advise({}, rounds=1, budget=13).items == ["panel", "scan"]


def test_one_round_takes_the_best_set_that_the_budget_allows():
    cases, ill = ward()
    prices = {"marker": 1, "twin": 1, "sugar": 1, "scan": 1, "noise": 1}

    def entropy(names):
        share = (ill == "yes").groupby([cases[name] for name in names]).transform("mean")
        return -np.log(np.where(ill == "yes", share, 1 - share)).mean()

    for budget in (2, 3):
        best = min(map(entropy, itertools.combinations(prices, budget)))
        assert entropy(model_of(TWINS).advise({}, rounds=1, budget=budget).items) == pytest.approx(best)


@pytest.fixture(scope="module")
def switched():
    return askwise.Classifier(method=Counting, baseline=False).fit(*switch(2000))


@pytest.mark.parametrize("rule", [{"confidence": 0.99}, {"min_gain": 0.01}, {"budget": 2}])
def test_an_earlier_round_leaves_for_later_what_its_results_will_decide(switched, rule):
    cases, outcome = switch(30, seed=1)
    replayed = switched.replay(cases, rounds=2, **rule)
    assert replayed["items"].tolist() == np.where(cases["a"], "a|b", "a|c").tolist()
    assert (replayed["prediction"] == outcome).all() and (replayed["rounds"] == 2).all()


@pytest.mark.parametrize("rule", [{"confidence": 0.99}, {"min_gain": 0.001}])
def test_a_cheap_question_waits_for_a_test_that_settles_most_cases(rule):
    cases = pd.DataFrame(np.random.default_rng(0).random((2000, 3)) < [0.15, 0.9, 0.5]).astype(int)
    cases.columns = ["test", "question", "other"]
    prices = {"test": 40, "question": 1, "other": 60}
    model = askwise.Classifier(prices, Counting, baseline=False).fit(cases, cases["test"] & cases["question"])
    assert model.advise({}, **rule).item == "question"
    replayed = model.replay(cases[:30], rounds=2, **rule)
    assert replayed["items"].tolist() == np.where(cases["test"][:30], "test|question", "test").tolist()


@pytest.mark.parametrize("rule", [{"confidence": 0.99}, {"min_gain": 0.01}])
def test_the_last_round_buys_for_what_may_be_needed(switched, rule):
    assert sorted(switched.advise({}, rounds=1, **rule).items) == ["a", "b", "c"]
    assert switched.advise({"a": 1}, round=1, rounds=2, **rule).items == ["b"]


def test_the_last_round_passes_over_what_gains_too_little():
    assert model_of(TWINS).advise({}, rounds=1, min_gain=0.01).items == ["marker", "sugar", "scan"]


def test_a_case_stops_after_its_last_round_unless_it_is_confident():
    model = model_of(TWINS)
    assert model.advise({"marker": 1}, round=1, rounds=2).items
    assert model.advise({"marker": 1}, round=2, rounds=2).stop == "rounds"
    assert model.advise({"marker": 1}, round=2, rounds=2, confidence=0.8).stop == "confident"


def test_an_item_may_share_a_round_with_its_prerequisite_and_free_ones_come_after_the_last():
    model = model_of("item,cost,requires\nscan,1,\nmarker,1,scan\nsugar,0,marker\nsmoker,0,")
    first = model.advise({}, rounds=1)
    assert (first.items, first.next_round) == (["smoker"], 0)
    assert model.advise({"smoker": 1}, rounds=1).items[:2] == ["scan", "marker"]
    assert model.advise({"smoker": 1, "scan": 0, "marker": 1}, rounds=1, round=1).items == ["sugar"]
    replayed = model.replay(CASES.assign(scan=CASES["scan"].mask(CASES.index == 0)), rounds=1)
    assert replayed["items"][:2].tolist() == ["smoker", "smoker|scan|marker|sugar"]
    assert replayed["rounds"][:2].tolist() == [0, 1]


def test_a_fee_for_each_round_is_paid_and_listed_each_time_and_the_wait_is_summed():
    model = model_of(LABORATORY)
    expected = {
        1: ("draw|marker|draw|sugar|draw|scan", 9, 3, 76),
        2: ("draw|marker|sugar|draw|scan", 7, 2, 72),
        3: ("draw|marker|sugar|scan", 5, 1, 48),
    }
    for per_round, row in expected.items():
        replayed = model.replay(CASES[:1], per_round=per_round, min_gain=0)
        assert tuple(replayed.loc[0, ["items", "cost", "rounds", "wait"]]) == row
        advice = model.acquire(fetcher(CASES.loc[0]), per_round=per_round, min_gain=0)
        assert ("|".join(advice.bought), advice.spent) == row[:2]
    assert model.replay(CASES[:1], per_round=2, budget=6.9)["cost"][0] == 4


def test_an_item_with_no_delay_uses_no_round_and_one_with_none_given_does():
    model = model_of(BEDSIDE)
    replayed = model.replay(CASES, rounds=1, min_gain=0)
    assert (replayed["rounds"] == 1).all() and (replayed["wait"] == 4).all()
    for items, smoker in zip(replayed["items"].str.split("|"), CASES["smoker"], strict=True):
        assert items[:-2] == (["smoker", "packs"] if smoker else ["smoker"])
        assert sorted(items[-2:]) == ["marker", "sugar"]
    after_the_last = model.advise({}, rounds=1, round=1)
    assert (after_the_last.items, after_the_last.next_round) == (["smoker"], 1)


def test_a_conditional_item_waits_for_the_real_answer():
    model = model_of("item,cost,only_if\nsmoker,1,\npacks,1,smoker == 1\nmarker,1,")
    assert sorted(model.advise({}, rounds=1).items) == ["marker", "smoker"]


def test_compulsory_items_open_the_first_round():
    model = model_of("item,cost,always\nmarker,1,\nnoise,1,yes\ntwin,1,yes\nsugar,1,")
    assert model.advise({}, rounds=1, budget=3).items == ["noise", "twin", "sugar"]


def test_a_long_round_keeps_to_the_budget():
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("q")
    prices = dict(zip(cases, rng.integers(1, 5, 40), strict=True))
    model = askwise.Regressor(prices, "tree", horizon=2, baseline=False).fit(cases, cases.sum(axis=1))
    for budget in (30, 55, 80):
        items = model.advise({}, rounds=1, budget=budget, order="random").items
        assert len(set(items)) == len(items) and budget - 4 < sum(map(prices.get, items)) <= budget


CLINIC = clinic(6, seed=8, empty=0.1)[0]
OTHERS = clinic(6, seed=9)[0]


def rounds_of(model, row, **policy):
    """The rounds of one live case, with a client that keeps its own state, and its last advice."""
    columns = {item["item"]: item["columns"] for item in model.info()["items"]}
    requires = {"biopsy": "ultrasound"}
    case = {"known": {}, "bought": [], "unavailable": [], "round": 0}
    rounds = []
    while (advice := model.advise(**case, **policy)).items:
        rounds.append(advice.items)
        had = []
        for item in advice.items:
            if requires.get(item) not in case["unavailable"]:
                found = answers(row, columns[item])
                case["known"] |= found
                (had if found else case["unavailable"]).append(item)
        case["bought"] = advice.bought + had
        case["round"] = advice.next_round if had else case["round"]
    return rounds, advice


@pytest.mark.parametrize("policy", [{"rounds": 2, "budget": 35}, {"per_round": 2, "confidence": 0.9}])
def test_every_method_keeps_the_limits_and_agrees_live_and_in_replay(fitted, method, policy):
    model = fitted(method)
    replayed = model.replay(CLINIC, **policy)
    assert replayed["rounds"].max() <= policy.get("rounds", 9) and replayed["cost"].max() <= policy.get(
        "budget", 99
    )
    for number, row in CLINIC[:3].iterrows():
        rounds, advice = rounds_of(model, row, **policy)
        assert max(map(len, rounds)) <= policy.get("per_round", 9)
        live = ("|".join(advice.bought), advice.spent, advice.stop, advice.next_round)
        assert live == tuple(replayed.loc[number, ["items", "cost", "stop", "rounds"]])


def test_no_result_of_a_round_affects_the_choice_of_that_round(fitted, method):
    """Two cases that agree only on their earlier rounds get the same next round in replay."""
    model = fitted(method)
    policy = {"rounds": 2, "per_round": 3}
    columns = {item["item"]: item["columns"] for item in model.info()["items"]}
    row = OTHERS.loc[0]
    earlier = []
    for items in rounds_of(model, row, **policy)[0]:
        alike = OTHERS.assign(**{column: row[column] for item in earlier for column in columns[item]})
        earlier += items
        for path in model.replay(alike, **policy)["items"]:
            assert [item for item in path.split("|") if item in columns][: len(earlier)] == earlier
    assert len(earlier) >= 3


def test_a_released_model_goes_by_rounds():
    model = askwise.load(Path(__file__).parents[1] / "saved" / "panel.askwise")
    free = {item["item"] for item in model.info()["items"] if item["cost"] == 0}
    assert len(model.advise({}, unavailable=free, per_round=3).items) == 3
