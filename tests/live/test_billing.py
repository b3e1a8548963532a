"""What a live case is billed, from what its user says of it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from ward import Counting, model_of, ward

import askwise
from askwise._live.billing import cheapest_cover
from askwise.catalog.items import Catalog, Entry
from askwise.catalog.name_lists import join_names, split_names

FEES = """
    item,cost,requires,each_round
    draw,10,,yes
    kit,100,,
    marker,1,draw,
    sugar,2,draw|kit,
    scan,4,kit,
"""


def overlapping_panels(rng, columns, panels):
    fees = [Entry(f"fee{number}", float(rng.integers(1, 9))) for number in range(2)]
    revealed = [[column] for column in range(columns)]
    revealed += [rng.choice(columns, rng.integers(2, 6), replace=False).tolist() for _ in range(panels)]
    items = [
        Entry(f"item{number}", float(rng.integers(2, 7)), tuple(own), ("fee0", "fee1")[: rng.integers(3)])
        for number, own in enumerate(revealed)
    ]
    return Catalog(fees + items, columns)


def covered(catalog, columns):
    path = cheapest_cover(catalog, columns, [], np.zeros(len(catalog), bool))
    return np.isin(np.arange(len(catalog)), path)[None]


@pytest.mark.parametrize("seed", range(10))
def test_known_columns_are_billed_as_the_cheapest_items_that_reveal_them(seed):
    rng = np.random.default_rng(seed)
    catalog = overlapping_panels(rng, columns=6, panels=6)
    columns = rng.choice(6, 4, replace=False).tolist()
    subsets = np.array(list(itertools.product([False, True], repeat=len(catalog))))
    covers = subsets[catalog.columns_of(subsets)[:, columns].all(axis=1)]
    chosen = covered(catalog, columns)
    assert catalog.columns_of(chosen)[0, columns].all()
    assert catalog.bill(chosen) == catalog.bill(covers).min()


@pytest.mark.parametrize("panels", [60, 600])
def test_a_large_cover_is_cheap_and_has_no_spare_item(panels):
    catalog = overlapping_panels(np.random.default_rng(0), columns=50, panels=panels)
    chosen = covered(catalog, range(50))
    assert catalog.columns_of(chosen).all()
    one_left_out = chosen & ~np.eye(len(catalog), dtype=bool)[chosen[0]]
    assert not catalog.columns_of(one_left_out).all(axis=1).any()
    assert catalog.bill(chosen) < 0.5 * catalog.costs[:50].sum()


def test_many_separate_panels_are_each_billed_at_their_cheapest():
    rng = np.random.default_rng(0)
    singles = rng.integers(1, 6, (30, 3)).astype(float)
    panels = rng.integers(4, 14, 30).astype(float)
    entries = [Entry(f"single{column}", cost, (column,)) for column, cost in enumerate(singles.flat)]
    entries += [Entry(f"panel{n}", cost, (3 * n, 3 * n + 1, 3 * n + 2)) for n, cost in enumerate(panels)]
    catalog = Catalog(entries, 90)
    assert catalog.bill(covered(catalog, range(90))) == np.minimum(singles.sum(axis=1), panels).sum()


@pytest.mark.parametrize("field", ["bought", "unavailable", "free"])
def test_an_endless_list_of_names_is_refused(field):
    with pytest.raises(askwise.AskwiseError, match=f"{field} lists more than"):
        model_of(FEES).advise({}, **{field: itertools.repeat("marker")})


def test_an_item_that_is_listed_twice_is_billed_once():
    assert model_of(FEES).advise({"scan": 1}, bought=["scan", "kit", "SCAN", "kit"]).spent == 104


@pytest.mark.parametrize(
    ("case", "bought"),
    [
        ({}, "draw marker draw kit sugar"),
        ({"bought": ["kit", "draw", "sugar"]}, "kit draw sugar draw marker"),
        ({"rounds": 2, "round": 1}, "draw marker kit sugar"),
        ({"rounds": 2, "round": 2}, "draw marker draw kit sugar"),
        ({"rounds": 3, "round": 1, "bought": ["sugar", "marker"]}, "draw kit sugar marker"),
        (
            {"rounds": 3, "round": 2, "bought": ["draw", "sugar", "draw", "marker"]},
            "draw kit sugar draw marker",
        ),
    ],
)
def test_a_fee_for_each_round_is_billed_as_often_as_it_must_have_been_paid(case, bought):
    advice = model_of(FEES).advise({"marker": 1, "sugar": 0}, **case)
    assert advice.bought == bought.split()
    assert advice.spent == 103 + 10 * advice.bought.count("draw")
    again = model_of(FEES).advise({"marker": 1, "sugar": 0}, **case | {"bought": advice.bought})
    assert again == advice


def test_a_fee_that_was_paid_and_cannot_be_had_again_stays_billed_and_closes_its_items():
    advice = model_of(FEES).advise({"sugar": 1}, unavailable=["draw"])
    assert advice.spent == 112 and [offer.item for offer in advice.ranking] == ["scan"]


def test_a_fee_can_be_waived_or_paid_ahead():
    model = model_of(FEES)
    waived = model.advise({"sugar": 1}, free=["sugar", "kit"], budget=4)
    assert (waived.item, waived.spent, waived.fees) == ("scan", 0, [])
    ahead = model.advise({}, bought=["kit"], budget=104)
    assert (ahead.item, ahead.spent, ahead.fees) == ("scan", 100, [])
    assert model.advise({}, bought=["kit"], budget=103.9).stop == "budget"


@pytest.mark.parametrize("columns", ["a\\|b|c", "a|b|c", ["a|b", "c"]])
def test_a_name_may_hold_a_bar(columns):
    cases, ill = ward(200)
    cases = cases[["marker", "sugar", "scan"]].set_axis(["a|b", "c", "x|y"], axis=1)
    catalog = [
        {"item": "panel", "cost": 1, "columns": columns},
        {"item": "x|y", "cost": 2, "requires": "panel"},
    ]
    model = askwise.Classifier(catalog, Counting, baseline=False).fit(cases, ill)
    assert model.advise({}).columns == ["a|b", "c"]
    assert model.replay(cases[:1])["items"][0] == "panel|x\\|y"


def test_a_list_of_names_reads_back_as_it_was_written():
    for names in (["a", "b"], ["a|b", "b", "a"], ["|", "a||b"], ["C:\\", "b"], ["a\\|b", "c\\d"]):
        assert split_names(join_names(names), names.__contains__) == names


def test_new_prices_keep_the_other_prices_that_were_certified():
    model = model_of("item,cost\nmarker,1\nsugar,1\nscan,1")
    certified = model.calibrate(*ward(400, seed=5), max_error=0.3, catalog={"marker": 3, "scan": 5})
    with pytest.warns(askwise.AskwiseWarning, match="no longer applies"):
        advice = certified.advise({}, catalog={"scan": 7})
    assert {offer.item: offer.cost for offer in advice.ranking} == {"marker": 3, "sugar": 1, "scan": 7}
    assert certified.advise({}, catalog={"scan": 5}) == certified.advise({})


def test_a_column_that_is_split_stays_one_item():
    rng = np.random.default_rng(0)
    upper, lower = rng.integers(100, 180, 100), rng.integers(60, 99, 100)
    cases = pd.DataFrame({"bp": [f"{a}/{b}" for a, b in zip(upper, lower, strict=True)], "age": lower})
    for catalog in (None, {"BP": 1, "age": 1}):
        model = askwise.Classifier(catalog, "tree", baseline=False).fit(cases, upper + lower > 220)
        advice = model.acquire({"bp": "178/95", "BP": {"bp": "178/95"}}.get, confidence=0.9)
        assert (len(advice.bought), advice.spent, advice.prediction) == (1, 1, True)
        assert model.advise({"bp": "170/80"}, free=["bp"]).spent == 0
