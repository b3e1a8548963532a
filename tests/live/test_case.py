"""A `Case` keeps its own account of orders, late results and corrections."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from serving import time_steps
from ward import fetcher, model_of, ward

import askwise

CATALOG = """
    item,cost,requires,only_if,always,delay,each_round
    smoker,1,,,,0,
    packs,1,,smoker == 1,,0,
    draw,5,,,,,yes
    kit,20,,,,,
    marker,12,draw,,,2,
    sugar,8,draw|kit,,,4,
    scan,90,kit,,,24,
    noise,3,,,yes,,
"""
PRICES = {"smoker": 1, "packs": 1, "marker": 12, "sugar": 8, "scan": 90, "noise": 3}
FEES = {"draw": (5, {"marker", "sugar"}), "kit": (20, {"sugar", "scan"})}


@pytest.fixture
def case():
    return model_of(CATALOG).case(budget=130, rounds=2)


def test_an_order_is_billed_now_and_its_round_counts_while_its_results_are_out(case):
    ordered = case.answer({"smoker": 0}).order("scan", "noise")
    assert (ordered.advice.spent, ordered.advice.pending) == (114, ["scan", "noise"])
    assert ordered.advice.proba == case.answer({"smoker": 0}).advice.proba
    assert (ordered.advice.items, ordered.advice.next_round) == (["sugar"], 2)
    assert case.advice.spent == 0 and case.to_dict()["events"] == []


def test_a_late_result_is_taken_after_the_last_round_and_what_was_ordered_stays(case):
    waiting = case.answer({"smoker": 0}).order("scan", "noise").order("sugar")
    late = waiting.answer({"scan": 1})
    assert (late.advice.bought, late.advice.spent) == (waiting.advice.bought, 127)
    assert late.advice.pending == ["noise", "sugar"]
    assert late.advice.proba == model_of(CATALOG).advise({"smoker": 0, "scan": 1}).proba


def test_an_item_can_join_a_round_or_be_swapped(case):
    joined = case.order("marker").order("sugar", round=1)
    assert joined.advice == case.order("marker", "sugar").advice and joined.advice.bought.count("draw") == 1
    assert joined.cancel("marker").advice == case.order("sugar").advice
    assert case.order("draw", "marker").cancel("marker").advice == case.advice


def test_a_result_whose_condition_no_longer_holds_is_withheld_and_stays_billed(case):
    smoker = case.answer({"smoker": 1, "packs": 1})
    corrected = smoker.answer({"smoker": 0})
    [withheld] = corrected.advice.withheld
    assert withheld["item"] == "packs" and "smoker == 1" in withheld["reason"] and corrected.advice.spent == 2
    assert corrected.advice.proba == case.answer({"smoker": 0}).advice.proba != smoker.advice.proba
    assert corrected.answer({"smoker": 1}).advice == smoker.advice
    assert model_of(CATALOG).advise({"smoker": 0, "packs": 1}, budget=130, rounds=2) == corrected.advice
    assert case.know({"smoker": 0, "packs": 1}).advice.withheld == [withheld]


def test_what_is_known_is_free_and_may_cover_its_one_time_fees(case):
    def price_of_scan(known):
        return next(offer.cost for offer in known.advice.ranking if offer.item == "scan")

    assert case.know({"sugar": 1}).advice == model_of(CATALOG).advise(
        {"sugar": 1}, free="sugar", budget=130, rounds=2
    )
    covered = case.know({"sugar": 1}, with_fees=True)
    assert (price_of_scan(case.know({"sugar": 1})), price_of_scan(covered)) == (110, 90)
    assert covered.order("scan").advice.spent == 90
    assert case.order("scan").know({"sugar": 1}, with_fees=True).advice.spent == 110


def test_a_provider_may_find_nothing_and_a_fee_may_be_unavailable(case):
    nothing = case.order("marker").answer({"marker": askwise.NO_RESULT})
    assert (nothing.advice.spent, nothing.advice.pending) == (17, [])
    no_kit = case.order("marker", "scan").unavailable("kit").advice
    assert no_kit.bought == ["draw", "marker"] and not {"sugar", "scan"} & {
        offer.item for offer in no_kit.ranking
    }


def test_a_panel_that_is_out_closes_its_parts_and_may_come_back_in_pieces(fitted):
    out = fitted("tree").case().order("lipid_panel")
    assert "cholesterol" not in [offer.item for offer in out.advice.ranking]
    pieces = out.answer({"hdl": 50}).answer({"cholesterol": 200})
    assert pieces.advice == out.answer({"hdl": 50, "cholesterol": 200}).advice and pieces.advice.spent == 11.1
    assert out.order("cholesterol").answer({"cholesterol": 200}).advice.pending == ["lipid_panel"]


def test_waiting_in_vain_for_a_time_step_loses_the_earlier_ones():
    case = time_steps().case()
    assert [offer.item for offer in case.order("t7").unavailable("t7").advice.ranking] == ["t8"]
    assert len(case.unavailable("t7").advice.ranking) == 7


def test_a_case_is_plain_json_whatever_held_its_values_and_options(fitted):
    model, row = fitted("tree"), clinic(1)[0].iloc[0]
    prices = pd.DataFrame({"item": ["pain"], "cost": [4]})
    values = {"sugar": np.float32(99.7), "smoker": np.True_, "hdl": pd.NA}
    case = (
        model.case(case_id=np.int64(7), catalog=prices, budget=np.float64(9))
        .know(row[["age"]])
        .answer(values)
    )
    values.clear()
    record = json.loads(json.dumps(case.to_dict(), allow_nan=False))
    assert record["events"][1] == {"answer": {"sugar": 99.7, "smoker": True, "hdl": None}}
    for again in (model.case(record), pickle.loads(pickle.dumps(case))):
        assert again == case and again.advice == case.advice
    assert case.advice.stop == "budget" and model.case(record, budget=99).advice.stop is None


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda case: case.order("scann"), "Did you mean 'scan'"),
        (lambda case: case.order("scan", round=3), "no round 3"),
        (lambda case: case.answer({"markr": 1}), "Did you mean 'marker'"),
        (lambda case: case.answer({"marker": "high"}), "takes a number"),
        (lambda case: case.know([1]), "must map columns"),
        (lambda case: case.confirm("x"), "no column"),
        (lambda _: model_of(CATALOG).case({"marker": 1}), "to_dict"),
        (lambda _: model_of(CATALOG).case({"events": [{"order": [], "answer": {}}]}), "one of the keys"),
        (lambda _: model_of(CATALOG).case({"events": [{"order": []}, {"start": {}}]}), "first event"),
    ],
)
def test_a_mistake_is_refused_at_once(case, mistake, words):
    with pytest.raises(askwise.AskwiseError, match=words):
        mistake(case)


class Books:
    """The same account, kept by hand for a catalog whose items each reveal their own column."""

    def __init__(self):
        self.order_of = {}
        self.lost = set()
        self.values = {}
        self.orders = 0

    def order(self, *items):
        self.orders += 1
        self.order_of |= {item: self.orders for item in items if item not in self.billed}
        self.lost -= set(items)

    def answer(self, values):
        given = [item for item, value in values.items() if value is not None]
        self.lost -= set(given)
        self.order(*given)
        self.values = {item: value for item, value in (self.values | values).items() if value is not None}

    def unavailable(self, *items):
        self.lost |= set(items)
        self.answer(dict.fromkeys(items))

    def cancel(self, *items):
        self.unavailable(*items)
        self.lost -= set(items)
        self.order_of = {item: order for item, order in self.order_of.items() if item not in items}

    @property
    def billed(self):
        return self.order_of.keys() - self.lost

    def orders_with(self, items):
        return len({self.order_of[item] for item in self.billed & items})

    @property
    def spent(self):
        (draw, drawn), (kit, with_kit) = FEES.values()
        fees = draw * self.orders_with(drawn) + kit * bool(self.orders_with(with_kit))
        return sum(PRICES[item] for item in self.billed) + fees


@pytest.mark.parametrize("seed", range(12))
def test_any_history_has_the_bill_the_rounds_and_the_prediction_of_what_happened(seed):
    rng, model = np.random.default_rng(seed), model_of(CATALOG)
    case, books = model.case(budget=130, per_round=1), Books()
    for _ in range(15):
        kind = rng.choice(["order", "answer", "unavailable", "cancel"], p=[0.3, 0.45, 0.15, 0.1])
        items = rng.choice(list(PRICES), rng.integers(1, 3), replace=False).tolist()
        arguments = (
            [{item: [0, 1, 0, 1, None][rng.integers(5)] for item in items}] if kind == "answer" else items
        )
        case = getattr(case, kind)(*arguments)
        getattr(books, kind)(*arguments)

        advice = case.advice
        withheld = {"packs"} & books.billed if books.values.get("smoker") == 0 else set()
        evidence = {item: value for item, value in books.values.items() if item not in withheld}
        rounds = books.orders_with(PRICES.keys() - {"smoker", "packs"})
        assert advice.spent == books.spent
        assert set(advice.pending) == books.billed - books.values.keys() - withheld
        assert {each.item for each in advice.withheld} == withheld
        assert advice.proba == model.advise(evidence).proba
        assert advice.next_round == rounds + (advice.item not in (None, "smoker", "packs"))
        assert not {offer.item for offer in advice.ranking} & (books.billed | books.lost)
        if advice.item not in (None, "noise"):
            compulsory = PRICES["noise"] * ("noise" not in books.billed | books.lost)
            assert case.order(advice.item).advice.spent + compulsory <= 130
    assert model.case(json.loads(json.dumps(case.to_dict()))).advice == case.advice


@pytest.mark.parametrize("seed", range(6))
def test_results_that_come_in_any_order_end_as_in_acquire(seed):
    rng, model = np.random.default_rng(seed), model_of(CATALOG)
    row = ward(1, seed)[0].loc[0].mask(rng.random(7) < 0.2)
    policy = {"budget": [40, 130][seed % 2], "rounds": 1 + seed % 3}
    case = model.case(**policy)
    while items := case.advice.items:
        case = case.order(*items)
        for item in rng.permutation(items).tolist():
            case = case.answer({item: rng.integers(2)})  # A slip, which is then corrected.
            case = case.unavailable(item) if pd.isna(row[item]) else case.answer(row[[item]])
    assert case.advice == model.acquire(fetcher(row), **policy)
