"""The JavaScript module and the offline page give the answers of the exported model."""

import json
import shutil
import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pytest
from awkward import KINDS, PRICES, QUOTED, awkward
from browsing import Visitor, chromium, new_tab
from protocols import DECLINED, UNSEEN, assert_same

from askwise._live.page_view import case_reply
from askwise.export.document import document_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
HISTORIES = 10
ADVISE_EACH = "console.log(JSON.stringify(data.map((call) => advise(...call))));"


@needs_node
def test_the_module_gives_the_same_advice(export):
    rng = np.random.default_rng(0)
    calls = [
        [row, PRICES["item"][rng.random(len(PRICES)) < 0.15].tolist(), [], ["biopsy"] * (number % 2)]
        for number, row in enumerate(export.rows)
    ]
    found = export.in_node(ADVISE_EACH, calls)
    assert {advice["stop"] for advice in found} == {None, "no_gain", "check"}
    for (known, unavailable, _, confirmed), in_javascript in zip(calls, found, strict=True):
        expected = export.advice(known, unavailable=unavailable, confirmed=confirmed).to_dict()
        for name in in_javascript.keys() - {"warnings", "question"}:
            assert_same(in_javascript[name], expected[name])
        for name in ("item", "items", "prediction", "proba", "std", "zone", "interval", "prediction_set"):
            assert (name in in_javascript) == (name in expected)


@needs_node
def test_the_module_reads_other_spellings(exports):
    plain = {QUOTED: "Ελλάδα", "体温": None, "visit": "2022-03-01", "walk": "25:00:00"}
    other = {
        QUOTED: unicodedata.normalize("NFD", "ΕΛΛΆΔΑ"),
        "体温": "-99.00",
        "visit": "2022-02-28 19:00:00-05",
        "walk": "1 day 01:00:00",
    }
    row = awkward(1)[0].iloc[0].dropna().to_dict()
    expected, found = exports("number").in_node(ADVISE_EACH, [[row | plain], [row | other]])
    assert found == expected


@needs_node
def test_the_module_follows_a_document_without_the_keys_that_were_added_to_format_1(exports):
    export = exports("number")
    body = """
        const { protocol } = await import("./p.mjs");
        for (const column of protocol.columns) for (const key of ["plausible", "other"]) delete column[key];
        for (const target of protocol.targets) delete target.possible;
    """
    calls = [[row] for row in export.rows]
    found, expected = (export.in_node(start + ADVISE_EACH, calls) for start in (body, ""))
    assert [advice["prediction"] for advice in found] == [advice["prediction"] for advice in expected]
    assert json.loads(export.text("p.json"))["format"] == 1


@needs_node
@pytest.mark.parametrize("export", ["number"], indirect=True)
def test_the_module_refuses_what_it_cannot_read(export):
    cases = [{"体温": "hot"}, {"体温": 98.6}, {"体温": "37,5"}, {"体温": "37.5 °C"}, {QUOTED: UNSEEN}]
    body = """
        const outcome = (known) => { try { return advise(known).warnings; } catch (e) { return e.message; } };
        console.log(JSON.stringify(data.map(outcome)));
    """
    word, fahrenheit, comma, with_unit, unseen = export.in_node(body, cases)
    assert "takes a number, but got “hot”" in word
    assert "cannot be 98.6" in fahrenheit
    assert "takes a number" in comma
    assert with_unit == []
    assert "not a category" in unseen[0]


@pytest.mark.parametrize("export", ["number"], indirect=True)
def test_the_protocol_reads_every_type_of_column(export):
    document = json.loads(export.text("p.json"))
    types = {column["name"]: column["type"] for column in document["columns"]}
    tested = {types[column] for item in document["items"] for column in item["columns"]}
    assert tested >= {"number", "category", "date", "time", "duration"}


def test_every_form_names_the_model(export):
    for name in ("p.json", "p.sql", "p.mjs", "p.html", "p.svg"):
        assert export.protocol.info()["id"] in export.text(name)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def _answer_the_form(visitor, row):
    """Fill in every field on the page from `row`."""
    page = visitor.page
    for field in page.locator("#stage [data-column]").all():
        value = row[field.get_attribute("data-column")]
        if field.locator("input[type=radio]").count():
            label = {True: "Yes", False: "No"}.get(value, value)
            field.get_by_role("radio", name=label, exact=True).evaluate("radio => radio.click()")
        else:
            field.locator("input").first.fill(str(value))
    visitor.press("Next")
    while visitor.button("Yes, use").count():
        visitor.press("Yes, use")


@pytest.mark.parametrize("export", ["number", "zones"], indirect=True)
def test_the_page_interviews_with_no_network(export, browser):
    row = awkward(1, seed=3)[0].iloc[0].to_dict() | {"smoker": True, "cigarettes": 9, QUOTED: KINDS[2]}
    page = new_tab(browser)
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog.message))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or troubles.append(request))
    visitor = Visitor(page, export.folder.as_uri())
    visitor.open("p.html")
    while not page.locator("#result").count():
        _answer_the_form(visitor, row)

    record = visitor.record()
    replayed = export.protocol.replay([row]).iloc[0]
    assert_same(record["advice"]["prediction"], export.protocol.case(record["case"]).advice.prediction)
    assert record["advice"]["spent"] == replayed["cost"]
    assert sorted(record["advice"]["bought"]) == sorted(replayed["items"].split("|"))
    assert not troubles
    page.context.close()


def random_history(export, row, rng):
    """Requests such as the page makes, each with Python's reply. Half of the histories follow the advice."""
    document = document_of(export.protocol.fitted_, for_a_bill=True)
    columns_of = {item["item"]: item["columns"] for item in document["items"]}
    case = export.protocol.case(case_id="a")
    straying = rng.choice([0.1, 0.7])

    def some(names, most=2):
        return rng.permutation(list(names))[: rng.integers(1, most + 1)].tolist()

    def values(items):
        source = row if rng.random() > straying else export.cases.iloc[rng.integers(len(export.cases))]
        cells = {name: source[name] for item in items for name in columns_of[item]}
        return {
            name: None if pd.isna(cell) else DECLINED if cell == UNSEEN else cell
            for name, cell in cells.items()
        }

    for _ in range(12):
        items = case.advice.items
        had = [name for name in case.advice.bought if name in columns_of] or some(columns_of)
        if items and rng.random() > straying:
            case = case.order(*items).answer(values(items))
        else:
            events = [
                partial(case.order, *(items or some(columns_of))),
                partial(case.order, *some(columns_of)),
                partial(case.answer, values(case.advice.pending or some(had))),
                partial(case.answer, values(some(columns_of))),
                partial(case.know, values(some(columns_of, 1)), with_fees=bool(rng.integers(2))),
                partial(case.unavailable, *some(had + items, 1)),
                partial(case.cancel, *some(had)),
                partial(case.confirm, *(name for item in some(had, 9) for name in columns_of[item])),
            ]
            case = events[rng.integers(len(events))]()
        page = {"items": some(columns_of, 3) if rng.random() < 0.3 else None}
        yield case.to_dict() | {"page": page}, case_reply(case, case.advice, page)


@pytest.mark.parametrize("kind", ["classes", "zones", "several", 2, 5, 34])
def test_the_page_derives_what_python_does_from_any_history(exports, browser, kind):
    export = exports(kind)
    rng = np.random.default_rng(0)
    complete = export.cases.loc[export.cases.isna().sum(axis=1).nsmallest(HISTORIES).index]
    requests, replies = zip(
        *(pair for _, row in complete.iterrows() for pair in random_history(export, row, rng)), strict=True
    )
    page = new_tab(browser)
    page.goto((export.folder / "p.html").as_uri())
    script = """async (requests) => {
        const { backend } = await import("backend.js");
        return JSON.stringify(await Promise.all(JSON.parse(requests).map(backend.advise)));
    }"""
    found = json.loads(page.evaluate(script, json.dumps(requests)))
    page.context.close()
    for in_page, reply in zip(found, replies, strict=True):
        for name in ("ranking", "next_round", "question"):
            reply["advice"].pop(name, None)
        del in_page["advice"]["question"]
        assert_same(in_page, reply | {"page": reply["page"] | {"others": []}})
    states = {line["state"] for reply in replies for line in reply["page"]["record"]}
    assert states >= {"answered", "pending", "unavailable"}


def test_the_page_reads_typed_numbers(exports, browser):
    page = new_tab(browser)
    page.goto((exports("number").folder / "p.html").as_uri())
    script = """async (typed) => {
        const { backend } = await import("backend.js");
        return Promise.all(typed.map((text) => backend.read({ 体温: text }).catch((error) => error.message)));
    }"""
    comma, unit, fever, fahrenheit = page.evaluate(script, ["37,5", "37.5C", "44", "99 F"])
    page.context.close()
    assert comma == unit == {"values": {"体温": 37.5}, "notes": {}, "doubts": {}}
    assert "44 is outside the usual range" in fever["doubts"]["体温"]
    assert "Convert it to °C" in fahrenheit
