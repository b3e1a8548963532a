"""Every form of a protocol gives the answers of the exported model."""

import json
import re
import shutil
import sqlite3
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
import pytest
from awkward import CODEBOOK, KINDS, MARKUP, PRICES, QUOTED, awkward
from browsing import Visitor, chromium, new_tab

import askwise
from askwise.export.forms.document import steps_in

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")]
UNSEEN = "never seen"
DECLINED = "Prefer not to say"


@dataclass
class Export:
    protocol: Any
    folder: Path
    cases: pd.DataFrame

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def advice(self, known, **arguments):
        """A live case refuses an unseen category, which a recorded one takes as it does a refusal."""
        known = {name: DECLINED if value == UNSEEN else value for name, value in known.items()}
        return self.protocol.advise(known, **arguments)

    @property
    def rows(self):
        return [
            {name: value for name, value in row.items() if not pd.isna(value)}
            for row in self.cases.to_dict("records")
        ]


def _exported(kind, folder):
    X, classes, number = awkward(500, empty=0.03)
    new_X, new_classes, new_number = awkward(300, seed=1)
    estimator = askwise.Classifier if kind in ("classes", "zones") else askwise.Regressor
    model = estimator(PRICES, "tree", codebook=CODEBOOK, effort=0.05, baseline=False)
    if kind == "classes":
        protocol = model.fit(X, classes).export(X, classes, max_leaves=12)
        protocol = protocol.calibrate(new_X, new_classes, coverage=0.9)
    elif kind == "zones":
        classes = number > 40
        options = {"rule_out": 0.1, "rule_in": 0.8, "rounds": 3, "per_round": 3}
        protocol = model.fit(X, classes).export(X, classes, max_leaves=6, **options)
    elif kind == "number":
        protocol = model.fit(X, number).export(X, number, max_leaves=8)
        protocol = protocol.calibrate(new_X, new_number, coverage=0.9)
    else:
        number = pd.DataFrame({"risk's": number, "heat": X["体温"].fillna(37) + number / 50})
        protocol = model.fit(X, number).export(X, number, max_leaves=4, rounds=2, budget=12)
    outcomes = classes if estimator is askwise.Classifier else number
    protocol.export(X, outcomes, [folder / f"p.{suffix}" for suffix in ("json", "sql", "mjs", "html", "svg")])
    protocol.export(X, outcomes, folder / "replay.sql", null="unavailable")
    return Export(protocol, folder, _hard_cases(json.loads((folder / "p.json").read_text())))


def _tests_in(document):
    steps = steps_in(document["start"])
    terms = [term for step in steps for score in step.get("scores", []) for term in score["terms"]]
    return [each["test"] for each in steps + terms if "test" in each]


def _hard_cases(document):
    """With empty cells, values on each threshold, other spellings, missing codes and unseen categories."""
    rng = np.random.default_rng(2)
    cases = awkward(120, seed=2)[0]
    cases["cigarettes"] = cases["cigarettes"].fillna(5)
    odd_cells = [(test["column"], test["value"]) for test in _tests_in(document) if "value" in test]
    odd_cells += [(QUOTED, UNSEEN), (QUOTED, " O'Clock"), (MARKUP, "3"), (MARKUP, DECLINED), (MARKUP, "n/a")]
    for column, value in [*odd_cells, ("体温", -99), ("sugar", 950)]:
        cases.loc[rng.random(len(cases)) < 0.1, column] = value
    empty_share = rng.choice([0, 0.1, 0.5, 0.9], (len(cases), 1))
    cases = cases.mask(rng.random(cases.shape) < empty_share)
    return cases.astype({"smoker": "boolean"})


@pytest.fixture(scope="module", params=["classes", "zones", "number", "several"])
def export(request, tmp_path_factory):
    return _exported(request.param, tmp_path_factory.mktemp(request.param))


def in_sqlite(query, cases):
    with sqlite3.connect(":memory:") as database:
        cases.to_sql("cases", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, cases):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("cases", cases)
        return database.sql(query).df()


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert set(map(str, expected)) == set(found)
        for name, value in expected.items():
            assert_same(found[str(name)], value)
    elif np.asarray(expected).dtype.kind == "f":
        # Live advice keeps nine digits of the standardised number, and the targets' deviation is about 30.
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
    else:
        assert found == expected


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_sql_gives_the_next_item_and_the_prediction(export, run):
    found = run(export.text("p.sql"), export.cases)
    advice = [export.advice(row) for row in export.rows]
    assert found["next_item"].fillna("").tolist() == [each.item or "" for each in advice]
    assert 0 < found["next_item"].count() < len(found)
    for target in export.protocol.info()["targets"]:
        is_several = isinstance(advice[0].prediction, dict)
        column = f"prediction_{target['name']}" if is_several else "prediction"
        expected = [each.prediction[target["name"]] if is_several else each.prediction for each in advice]
        assert_same(found[column].astype(type(expected[0])).tolist(), expected)


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_sql_equals_replay_where_null_is_unavailable(export, run):
    found = run(export.text("replay.sql"), export.cases)
    replayed = export.protocol.replay(export.cases)
    assert found["next_item"].isna().all()
    assert set(found["model_id"]) == {export.protocol.info()["id"]}
    for name, column in replayed.drop(columns=["cost", "items", "stop", "rounds"], errors="ignore").items():
        assert_same(found[name].astype(column.dtype).tolist(), column.tolist())


def in_node(export, body, data):
    script = f'import {{ advise }} from "./p.mjs"; const data = {json.dumps(data)}; {body}'
    (export.folder / "run.mjs").write_text(script.replace('"__proto__":', '["__proto__"]:'))
    done = subprocess.run(["node", "run.mjs"], cwd=export.folder, capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_module_gives_the_same_advice(export):
    rng = np.random.default_rng(0)
    calls = [[row, PRICES["item"][rng.random(len(PRICES)) < 0.15].tolist()] for row in export.rows]
    found = in_node(export, "console.log(JSON.stringify(data.map((call) => advise(...call))));", calls)
    for (known, unavailable), in_javascript in zip(calls, found, strict=True):
        expected = export.advice(known, unavailable=unavailable).to_dict()
        for name in in_javascript.keys() - {"warnings", "question"}:
            assert_same(in_javascript[name], expected[name])
        for name in ("item", "items", "prediction", "proba", "std", "zone", "interval", "prediction_set"):
            assert (name in in_javascript) == (name in expected)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("export", ["number"], indirect=True)
def test_the_module_refuses_what_it_cannot_read(export):
    cases = [{"体温": "hot"}, {"体温": 98.6}, {"体温": "37,5"}, {"体温": "37.5 °C"}, {QUOTED: UNSEEN}]
    body = """
        const outcome = (known) => { try { return advise(known).warnings; } catch (e) { return e.message; } };
        console.log(JSON.stringify(data.map(outcome)));
    """
    word, fahrenheit, comma, with_unit, unseen = in_node(export, body, cases)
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


@pytest.mark.parametrize("export", ["number"], indirect=True)
def test_the_flowchart_has_the_codebook_s_units_and_labels(export):
    text = " ".join(" ".join(ElementTree.fromstring(export.text("p.svg")).itertext()).split())
    assert "× 体温 in °C" in text
    assert f"for each step of {MARKUP} above Never" in text


def test_every_form_names_the_model(export):
    for name in ("p.json", "p.sql", "p.mjs", "p.html", "p.svg"):
        assert export.protocol.info()["id"] in export.text(name)


def test_the_flowchart_is_one_page_of_plain_text(export):
    svg = ElementTree.fromstring(export.text("p.svg"))
    assert (svg.get("width"), svg.get("height")) == ("210mm", "297mm")
    tags = {element.tag.partition("}")[2] for element in svg.iter()}
    assert tags <= {"svg", "defs", "marker", "path", "rect", "g", "text"}
    text = " ".join(" ".join(svg.itertext()).split())
    assert "Do you smoke? (smoker) [1]" in text
    leaves = [step for step in steps_in(json.loads(export.text("p.json"))["start"]) if "test" not in step]
    assert text.count("Mean cost") + text.count("No case") == len(leaves) + 1


def test_the_flowchart_names_a_fee_beside_the_item_that_needs_it(tmp_path):
    X = pd.DataFrame({"crp": np.arange(60.0)})
    catalog = [
        {"item": "draw", "cost": 30, "question": "Blood draw"},
        {"item": "crp", "cost": 2, "requires": "draw"},
    ]
    model = askwise.Classifier(catalog, "tree", effort=0.01, baseline=False).fit(X, X["crp"] > 29)
    model.export(X, X["crp"] > 29, tmp_path / "p.svg")
    text = " ".join(" ".join(ElementTree.parse(tmp_path / "p.svg").getroot().itertext()).split())
    assert "crp [2 + Blood draw]" in text
    assert "The fee for Blood draw is 30, paid only once." in text


def test_an_ending_on_a_column_of_zeros_and_ones_reads_as_a_condition(tmp_path):
    X = pd.DataFrame({"surgery": np.arange(200) % 2})
    y = pd.Series(np.where(X["surgery"], "ill", "well"), name="state")
    model = askwise.Classifier(method="tree", effort=0.01, baseline=False).fit(X, y)
    model.export(X, y, tmp_path / "p.svg", max_leaves=1)
    text = " ".join(" ".join(ElementTree.parse(tmp_path / "p.svg").getroot().itertext()).split())
    assert re.search(r"state, if surgery is 1: ill \(.*?\); otherwise: well", text)


def test_a_protocol_that_asks_nothing_still_answers(tmp_path):
    X, classes, _ = awkward(60)
    model = askwise.Classifier(method="tree", effort=0.01, baseline=False).fit(X, classes)
    paths = [tmp_path / f"p.{suffix}" for suffix in ("sql", "mjs", "html", "svg")]
    export = Export(model.export(X, classes, paths, min_gain=100), tmp_path, X)
    for run in (in_sqlite, in_duckdb):
        found = run(export.text("p.sql"), X)
        assert found["next_item"].isna().all()
        assert set(found["prediction"]) == {classes.mode()[0]}


def _random_catalog(rng, columns):
    """With fees, delays, prerequisites, conditions, compulsory items and panels that overlap."""
    rows = [{"item": "fee", "cost": 1, "each_round": bool(rng.integers(2))}]
    for number, column in enumerate(columns):
        row = {"item": column, "cost": rng.integers(3), "delay": rng.choice([0, 1, 1])}
        if number and rng.random() < 0.3:
            row["only_if"] = f"{rng.choice(columns[:number])} > -0.5"
        elif rng.random() < 0.6:
            row["requires"] = rng.choice(["fee", *columns[:number]])
        rows.append(row | {"always": rng.random() < 0.1})
    panels = [[*rng.choice(columns, 2, replace=False), own] for own in ("y", "z")]
    rows += [{"item": f"panel {each[-1]}", "cost": 2, "columns": "|".join(each)} for each in panels]
    rows[-1]["requires"] = "fee"
    return rows


@pytest.mark.parametrize("seed", [0, 2, 5, 34])
def test_under_any_catalog_sql_is_equal_and_the_limits_hold(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(400, 7)).round(1), columns=list("abcdeyz"))
    y = X @ rng.normal(size=7) + 3 * (X.a > 0) * X.z + 3 * (X.b > 0) * X.e
    model = askwise.Regressor(_random_catalog(rng, list("abcde")), "tree", effort=0.01, baseline=False)
    limits = {"budget": rng.integers(7, 12), "rounds": rng.choice([None, 2, 3])}
    protocol = model.fit(X, y).export(X, y, tmp_path / "p.sql", max_leaves=5, null="unavailable", **limits)

    cases = X[:150].mask(rng.random((150, 7)) < 0.2)
    replayed = protocol.replay(cases)
    assert replayed["cost"].max() <= limits["budget"]
    assert set(replayed["stop"]) == {"no_gain"}
    found = in_sqlite((tmp_path / "p.sql").read_text(), cases)
    assert_same(found["prediction"].tolist(), replayed["prediction"].tolist())

    protocol.export(X, y, tmp_path / "p.sql")
    next_items = in_sqlite((tmp_path / "p.sql").read_text(), cases[:50])["next_item"].fillna("")
    advice = [protocol.advise(row.dropna()) for _, row in cases[:50].iterrows()]
    assert next_items.tolist() == [each.item or "" for each in advice]


def test_sql_says_so_when_a_column_is_missing(export):
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(export.text("p.sql"), export.cases.drop(columns="smoker"))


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

    shown = visitor.record()["advice"]
    replayed = export.protocol.replay([row]).iloc[0]
    expected = export.advice(visitor.record()["request"]["known"])
    assert_same(shown["prediction"], expected.prediction)
    assert shown["spent"] == replayed["cost"]
    assert sorted(shown["bought"]) == sorted(replayed["items"].split("|"))
    assert not troubles

    # The page's own copy of the module, on all the hard cases.
    on_rows = """async (rows) => {
        const { advise } = await import("protocol.js");
        return rows.map((row) => advise(JSON.parse(row)));
    }"""
    found = page.evaluate(on_rows, list(map(json.dumps, export.rows)))
    for in_page, known in zip(found, export.rows, strict=True):
        advice = export.advice(known)
        assert in_page["items"] == advice.items
        assert_same(in_page["prediction"], advice.prediction)
    page.context.close()
