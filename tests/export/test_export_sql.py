"""The SQL form gives the answers of the exported model, in each database and whatever type holds a value."""

import shutil
import sqlite3
import unicodedata
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from awkward import awkward
from databases import sqlite_database
from protocols import DECLINED, Export, assert_same, tree_of

from askwise.catalog.conditions import Clause
from askwise.estimators import estimator_of
from askwise.export.document import document_of
from askwise.export.sql import SqlOptions, as_sql
from askwise.models._protocol import Node, NumberScore, Term

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")]


def assert_equals_replay(found, replayed):
    for name, column in replayed.drop(columns=["cost", "items", "rounds", "wait"], errors="ignore").items():
        assert_same(found[name].tolist(), column.tolist())


def test_it_gives_the_next_item_and_the_prediction(export, database):
    database.store_frame(export.cases)
    found = database.run(export.text("p.sql"))
    advice = export.all_advice
    assert_same(found["next_item"].tolist(), [each.item for each in advice])
    assert_same(found["stop"].tolist(), [each.stop for each in advice])
    assert 0 < found["next_item"].count() < len(found)
    for target in export.protocol.info()["targets"]:
        is_several = isinstance(advice[0].prediction, dict)
        column = f"prediction_{target['name']}" if is_several else "prediction"
        expected = [each.prediction[target["name"]] if is_several else each.prediction for each in advice]
        assert_same(found[column].tolist(), expected)


def test_it_equals_replay_where_null_is_unavailable(export, database):
    database.store_frame(export.cases)
    found = database.run(export.text("replay.sql"))
    assert found["next_item"].isna().all()
    assert set(found["model_id"]) == {export.protocol.info()["id"]}
    assert set(found["stop"]) == {"no_gain", "check"}
    assert_equals_replay(found, export.protocol.replay(export.cases))


def test_a_far_value_holds_a_case_up_until_it_is_confirmed(exports, database):
    export = exports("zones")
    database.store_frame(export.cases.assign(confirmed="biopsy|walk"))
    found = database.run(export.text("replay.sql"))
    assert_equals_replay(found, export.protocol.replay(export.cases, confirmed=["biopsy", "walk"]))
    assert found["zone"].count() > export.protocol.replay(export.cases)["zone"].count()


@pytest.mark.parametrize("seed", [0, 2, 5, 34])
def test_under_any_catalog_it_is_equal_and_the_limits_hold(exports, seed):
    export = exports(seed)
    replayed = export.protocol.replay(export.cases)
    assert replayed["cost"].max() <= export.budget
    assert set(replayed["stop"]) == {"no_gain", "check"}
    with sqlite_database() as database:
        database.store_frame(export.cases)
        assert_equals_replay(database.run(export.text("replay.sql")), replayed)
        next_items = database.run(export.text("p.sql"))["next_item"][:50].tolist()
    assert_same(next_items, [export.advice(row).item for row in export.rows[:50]])


def test_a_protocol_that_asks_nothing_still_answers(database, tmp_path):
    X, classes, _ = awkward(60)
    paths = [tmp_path / f"p.{suffix}" for suffix in ("sql", "mjs", "html", "svg")]
    tree_of(X, classes, effort=0.01).export(X, classes, paths, min_gain=100)
    database.store_frame(X)
    found = database.run(paths[0].read_text())
    assert found["next_item"].isna().all()
    assert set(found["prediction"]) == {classes.mode()[0]}


def test_pooled_categories_and_those_that_differ_only_in_case(database, tmp_path):
    rng = np.random.default_rng(0)
    towns = np.r_[rng.choice(["York", "Leeds"], 500), [f"hamlet {number // 2}" for number in range(100)]]
    X = pd.DataFrame({"gene": rng.choice(["AA", "Aa", "aa"], 600), "town": towns})
    y = 4.0 * (X["gene"] == "aa") + 2 * X["town"].str.startswith("hamlet") + rng.normal(size=600) / 10
    paths = [tmp_path / "p.sql", tmp_path / "p.mjs"]
    protocol = tree_of(X, y).export(X, y, paths, null="unavailable", min_gain=0)
    assert "hamlet" not in paths[0].read_text() + paths[1].read_text()
    cases = pd.DataFrame({"gene": ["AA", "Aa", "aa", "aA"], "town": ["Hull", "YORK", "n/a", DECLINED]})
    replayed = protocol.replay(cases)
    assert replayed["prediction"][:2].round().tolist() == [2, 0]
    database.store_frame(cases)
    assert_equals_replay(database.run(paths[0].read_text()), replayed)
    if database.dialect == "sqlite" and shutil.which("node"):
        body = "console.log(JSON.stringify(data.map((row) => advise(row).prediction)));"
        found = Export(protocol, tmp_path, cases).in_node(body, cases.to_dict("records"))
        assert_same(found, replayed["prediction"].tolist())


# Types of column

WORDS = ["Sí", "No sé", "Straße", "Ελλάδας", "d'été", "Широкая южная улица", "한국"]
MIDNIGHT = pd.Timestamp("2024-03-01")
CUTS = {"dose": 5.7, "Age": 60, "flag": 1, "seen": "2024-03-01", "woke": "08:30", "stay": "73:00:00"}


def typed_cases(rows, seed):
    """Many values lie on a cut, or right beside it."""
    rng = np.random.default_rng(seed)
    steps = rng.choice([-1, 0, 1, *rng.integers(-30_000, 30_000, 3)], (3, rows))
    return pd.DataFrame(
        {
            "dose": rng.choice([0.1, 5.6, 5.7, 5.8, 9.25, 99.9], rows),
            "Age": rng.choice([20, 59, 60, 61, 90, 999], rows),
            "flag": rng.integers(2, size=rows),
            "pain": rng.choice([1, 2, 3, 10], rows),
            "word": rng.choice(WORDS, rows),
            "seen": MIDNIGHT + pd.to_timedelta(steps[0] * rng.choice([1, 5000], rows), "s"),
            "woke": (MIDNIGHT + pd.to_timedelta(30_600 + steps[1], "s")).strftime("%H:%M:%S"),
            "stay": pd.to_timedelta(73 * 3600 + steps[2] * rng.choice([1, 8], rows), "s"),
        }
    )


@pytest.fixture(scope="module")
def typed():
    """A protocol whose answer has one digit in base 3 for each test: it fails, holds or is not known."""
    X = typed_cases(300, seed=0)
    y = X["flag"] + np.random.default_rng(0).normal(size=len(X))
    codebook = [
        {"column": "dose", "missing": "99.9"},
        {"column": "Age", "missing": "999"},
        {"column": "flag", "type": "number"},
        {"column": "pain", "choices": "1=mild|2=dull|3=sharp|10=worst"},
    ]
    fitted = tree_of(X, y.rename("y"), codebook=codebook, effort=0.01).export(X, y, max_leaves=1).fitted_
    schema = fitted.schema
    cuts = [
        *((name, ">=", cut) for name, cut in CUTS.items()),
        ("pain", "in", "sharp"),
        ("pain", "in", "worst"),
    ]
    terms = []
    for digit, (name, operator, value) in enumerate([*cuts, *(("word", "in", word) for word in WORDS)]):
        column = schema.number_of(name)
        test = Clause(column, operator, (float(schema.case({name: value}).values[0, column]),))
        terms.append(Term(column, test, 3.0**digit, 2 * 3.0**digit))
    root = Node(tuple(range(len(X.columns))), np.ones(2), (NumberScore(tuple(terms), 0.0, 0.0, 1e9, 1.0),))
    model = replace(fitted.advisor.model, root=root)
    return estimator_of(replace(fitted, advisor=replace(fitted.advisor, model=model)))


@pytest.fixture(scope="module")
def queries(typed):
    options = {
        dialect: SqlOptions("unavailable", dialect) for dialect in (None, "sqlite", "duckdb", "postgres")
    }
    return {dialect: as_sql(document_of(typed.fitted_), each, []) for dialect, each in options.items()}


def respelt(word, rng):
    letters = "".join(rng.choice([letter, letter.upper()]) for letter in word)
    return (
        unicodedata.normalize(rng.choice(["NFC", "NFD"]), letters.replace("'", rng.choice(["'", "’"]))) + " "
    )


def stored_at_random(cases, dialect, rng):
    """SQLite has no types for dates and times, and takes any name for a type."""

    def one_of(*kinds):
        return (
            "TEXT" if dialect == "sqlite" and kinds[0].startswith(("TIME", "INTERVAL")) else rng.choice(kinds)
        )

    numbers = ("REAL", "DOUBLE PRECISION", "NUMERIC(6,2)", "TEXT", "VARCHAR(20)")
    flag = one_of("BOOLEAN", "SMALLINT", *numbers)
    seen = one_of("TIMESTAMP", "TIMESTAMPTZ", "TEXT")
    zone = "UTC" if seen == "TIMESTAMP" else rng.choice(["UTC", "Asia/Kolkata", "America/St_Johns"])
    return {
        f"dose {one_of(*numbers)}": cases["dose"],
        f'"Age" {one_of("INTEGER", *numbers)}': cases["Age"],
        f"flag {flag}": cases["flag"],
        f"pain {one_of('INTEGER', *numbers)}": cases["pain"],
        "word TEXT": [respelt(word, rng) for word in cases["word"]],
        f"seen {seen}": [
            each.isoformat("T "[rng.integers(2)])
            for each in cases["seen"].dt.tz_localize("UTC").dt.tz_convert(zone)
        ],
        f"woke {one_of('TIME', 'TEXT')}": cases["woke"],
        f"stay {one_of('INTERVAL', 'TEXT')}": cases["stay"].astype(str),
    }


@pytest.mark.parametrize("seed", range(6))
def test_the_answer_is_the_same_whatever_type_holds_the_value(typed, queries, database, seed):
    rng = np.random.default_rng(seed)
    cases = typed_cases(40, seed + 1)
    columns = stored_at_random(cases, database.dialect, rng)
    empty = rng.random(cases.shape) < 0.1
    database.store(
        {
            name: pd.Series(cells, dtype=object).mask(gaps)
            for (name, cells), gaps in zip(columns.items(), empty.T, strict=True)
        }
    )
    found = database.run(queries[database.dialect if seed % 2 else None])
    replayed = typed.replay(cases.mask(empty))
    assert found["prediction"].tolist() == replayed["prediction"].round().tolist()
    assert found["stop"].tolist() == replayed["stop"].tolist()


def answer_to(database, query, definition, cell):
    """The result for a case that has only this cell."""
    name = definition.split()[0].lower()
    others = {f"{other} TEXT": [None] for other in typed_cases(1, 0) if other.lower() != name}
    database.store({definition: [cell], **others})
    return database.run(query).iloc[0]


@pytest.mark.parametrize(
    ("definition", "cell", "meant"),
    [
        ("dose REAL", "5.7", 5.7),
        ("dose DOUBLE PRECISION", "5.699999999999999", 5.6),
        ("Age NUMERIC(6,2)", "999", None),
        ("Age INTEGER", "61", 61),
        ("pain NUMERIC(6,2)", "3", "sharp"),
        ("word TEXT", "SÍ", "Sí"),
        ("word TEXT", "Si\N{COMBINING ACUTE ACCENT}", "Sí"),
        ("seen TIMESTAMPTZ", "2024-02-29 19:00:00-05", "2024-03-01"),
        ("seen TIMESTAMP", "2024-02-29 23:59:59", "2024-02-29"),
        ("seen DATE", "2024-03-01", "2024-03-01"),
        ("stay INTERVAL", "3 days 01:00:00", "73:00:00"),
        ("stay INTERVAL", "3 days", "72:00:00"),
        ("flag BOOLEAN", "true", 1),
    ],
)
def test_a_stored_value_means_what_it_says(typed, queries, database, definition, cell, meant):
    found = answer_to(database, queries[database.dialect], definition, cell)
    expected = typed.advise({definition.split()[0]: meant})
    assert found["prediction"] == pytest.approx(expected.prediction, abs=0.1)
    assert found["stop"] == "no_gain"


@pytest.mark.parametrize(
    ("name", "cell"),
    [("dose", "high"), ("dose", "5,7"), ("dose", "1-2"), ("seen", "1/3/2024"), ("woke", "noon")],
)
def test_a_cell_that_cannot_be_read_is_to_be_checked(queries, database, name, cell):
    found = answer_to(database, queries[database.dialect], f"{name} TEXT", cell)
    assert (found["stop"], found["warnings"]) == ("check", name)


@pytest.mark.parametrize("name", ["dose", "Age"])
def test_it_says_so_when_a_column_is_missing(queries, database, name):
    database.store_frame(typed_cases(3, 0).drop(columns=name))
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match=f"(?i)(column|key).*{name}"):
        database.run(queries[database.dialect])


def test_another_dialect_gets_its_own_quotes(typed):
    query = as_sql(document_of(typed.fitted_), SqlOptions(dialect="mysql"), [])
    assert "cases.`Age`" in query and sqlglot.parse_one(query, "mysql")
