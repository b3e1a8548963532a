"""SQL that reads a cell as the model does, whatever type the database holds it in.

Each cell is turned into text first, since that is the one cast that every type has. It also gives a single
precision 5.7 as "5.7". The text is taken apart by functions that all databases share.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from askwise._utils.arrays import Record
from askwise.data import times
from askwise.data.nonanswers import REFUSALS
from askwise.data.spelling import category_key, fold, to_number

Sql = Any
"""A SQLGlot expression. Where one is taken, a Python value stands for its literal."""
Branch = tuple[list[Sql], Sql]
"""The conditions of one WHEN, all of which must hold, and its value."""

_LONGEST_DECIMAL = 12
"""A longer number is written as a float, since databases turn long decimals into floats inexactly."""
_NESTED_REPLACEMENTS = 12
"""SQLite cannot parse deep nesting."""
_TYPOGRAPHIC = "‘’“”–—−\N{NO-BREAK SPACE}"
_DIGITS = "0123456789"
_IS_NUMBER = f"""
    LTRIM(LTRIM(REPLACE(REPLACE(:text, 'e-', 'e'), 'e+', 'e'), '+-'), '{_DIGITS}.e') = ''
    AND LTRIM(:text, '+-.e') <> '' AND NOT :text LIKE '%.%.%'
"""


def sql(template: str, **parts: Sql) -> Sql:
    """`template` with each `:name` replaced by its part. A user's text only ever enters as a part."""
    return exp.replace_placeholders(_parsed(template), **{key: _operand(part) for key, part in parts.items()})


def is_in(value: Sql, options: Iterable[object]) -> Sql:
    literals = list(map(_literal, dict.fromkeys(options)))
    return exp.In(this=value, expressions=literals) if literals else sql("1 = 0")


def all_of(conditions: Iterable[Sql]) -> Sql:
    return exp.and_(*dict.fromkeys(conditions), copy=False)


def any_of(conditions: Iterable[Sql]) -> Sql:
    distinct = dict.fromkeys(conditions)
    return exp.or_(*distinct, copy=False) if distinct else sql("1 = 0")


def sum_of(first: Sql, *others: Sql) -> Sql:
    total = _operand(first)
    for other in others:
        total = exp.Add(this=total, expression=_operand(other))
    return total


def case(branches: list[Branch]) -> Sql:
    """The value of the first branch that holds, or null. Only the last may have no conditions."""
    whens = [exp.If(this=all_of(when), true=_literal(then)) for when, then in branches if when]
    default = None if not branches or branches[-1][0] else _literal(branches[-1][1])
    return exp.Case(ifs=whens, default=default) if whens else default or exp.null()


@cache
def _parsed(template: str) -> Sql:
    return sqlglot.parse_one(template)


def _operand(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else _literal(value)


def _literal(value: Sql) -> Sql:
    if not isinstance(value, float):
        return exp.convert(value)
    digits = repr(value).upper()
    is_long = len(digits) > _LONGEST_DECIMAL and "E" not in digits
    return exp.Literal(this=f"{digits}E0" if is_long else digits, is_string=False)


class WorkingColumns:
    """Named values, in layers. Each layer becomes a subquery, which can use the values of earlier ones."""

    def __init__(self) -> None:
        self.layers: list[list[Sql]] = []
        self._layer_of: dict[str, int] = {}

    def add(self, label: str, value: Sql) -> Sql:
        """Returns the column that holds `value`."""
        words = re.sub(r"[^a-z0-9]+", "_", label.lower())[:40].rstrip("_")
        name = f"askwise_{len(self._layer_of) + 1}_{words}"
        used = [self._layer_of.get(column.name, -1) for column in value.find_all(exp.Column)]
        layer = self._layer_of[name] = max(used, default=-1) + 1
        if layer == len(self.layers):
            self.layers.append([])
        self.layers[layer].append(exp.alias_(value, name, copy=False))
        return exp.column(name)


@dataclass(frozen=True)
class Cell:
    """The working columns of one column of `cases`."""

    column: Record
    answered: Sql
    """1 if the cell is not empty, even if it is no evidence. Otherwise 0."""
    value: Sql
    """A number, a category's name, or a date or time in seconds. No evidence is null."""
    is_doubtful: Sql | None = None
    """Whether the cell is far from all that training saw, or cannot be read. A category has no such test."""

    def without(self, withheld: Sql) -> "Cell":
        """This cell, but empty where `withheld` is 1."""
        is_kept = sql(":withheld = 0", withheld=withheld)
        answered = case([([is_kept], self.answered), ([], 0)])
        is_doubtful = None if self.is_doubtful is None else all_of([is_kept, self.is_doubtful])
        return Cell(self.column, answered, case([([is_kept], self.value)]), is_doubtful)

    def passes(self, test: Record, value: Sql) -> Sql:
        """Whether `value`, which is this cell's or null, passes a test. A null never does."""
        if "value" in test:
            limit = _comparable(test["value"], self.column)
            return sql(f":value {test['operator']} :limit", value=value, limit=limit)
        is_listed = is_in(value, (_comparable(each, self.column) for each in test["values"]))
        return is_listed if test["operator"] == "in" else exp.not_(is_listed, copy=False)


def _comparable(value: Any, column: Record) -> object:
    """A value of the document in the form of `Cell.value`."""
    if "categories" in column:
        return str(value)
    if column["type"] == "number":
        return value
    if column["type"] == "date":
        return datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()
    return times.to_seconds(value)


class CellReader:
    """`stored` is the cell as the database holds it.

    `rounds_text` says that the database may be SQLite, which writes only 15 digits of a float.
    """

    def __init__(self, column: Record, stored: Sql, working: WorkingColumns, rounds_text: bool) -> None:
        self.column = column
        self.stored = stored
        self.working = working
        self.rounds_text = rounds_text
        self.text = sql("TRIM(CAST(:stored AS TEXT))", stored=stored)
        self.key = self._folded()

    def read(self) -> Cell:
        return self._category() if "categories" in self.column else self._quantity()

    def _add(self, label: str, value: Sql) -> Sql:
        return self.working.add(f"{label} {self.column['name']}", value)

    def _folded(self) -> Sql:
        """The text as `spelling.fold` gives it, wherever that can make it one of the column's words."""
        column = self.column
        words = [*column["empty"], *column["declined"], *column.get("spellings", ())]
        text = self.text
        for number, (old, new) in enumerate(_replacements(words), 1):
            text = sql("REPLACE(:text, :old, :new)", text=text, old=old, new=new)
            if number % _NESTED_REPLACEMENTS == 0:
                text = self._add("text", text)
        return self._add("text", sql("COALESCE(LOWER(TRIM(:text)), '')", text=text))

    def _category(self) -> Cell:
        column = self.column
        key = self.key
        if any(to_number(word) is not None for word in [*column["empty"], *column["spellings"]]):
            without_zeros = f"""
                CASE WHEN :key LIKE '%_.%' AND LTRIM(:key, '-.{_DIGITS}') = '' AND NOT :key LIKE '%.%.%'
                THEN RTRIM(RTRIM(:key, '0'), '.') ELSE :key END
            """
            key = self._add("key", sql(without_zeros, key=key))
        names = list(map(str, column["categories"]))
        spellings: dict[str, list[str]] = {}
        for spelling, position in column["spellings"].items():
            spellings.setdefault(names[position], []).append(fold(spelling))
        branches: list[Branch] = [([is_in(self.text, names)], self.text)]
        branches += [([is_in(key, keys)], name) for name, keys in spellings.items()]
        if column["other"] is not None:
            is_no_evidence = any_of([is_in(key, map(fold, column["empty"])), self._is_declined(key)])
            branches += [([is_no_evidence], None), ([], str(column["other"]))]
        value = self._add("value", case(branches))
        is_empty = [sql(":value IS NULL", value=value), is_in(key, map(fold, column["empty"]))]
        return Cell(column, self._add("answered", case([(is_empty, 0), ([], 1)])), value)

    def _quantity(self) -> Cell:
        column = self.column
        readers = {"number": self._number, "date": self._date}
        number = self._add("number", readers.get(column["type"], self._duration)())
        declined = self._add("declined", case([([self._is_declined(self.key, number)], 1), ([], 0)]))
        is_declined = sql(":declined = 1", declined=declined)
        is_empty = any_of(
            [self._is_among(column["empty"], self.key, number)]
            + [exp.not_(_outside(number, ends), copy=False) for ends in column.get("missing", ())]
        )
        answered = self._add("answered", case([([is_declined], 1), ([is_empty], 0), ([], 1)]))
        is_impossible = _outside(number, column.get("range") or [None, None])
        value = self._add(
            "value", case([([any_of([is_declined, is_empty, is_impossible])], None), ([], number)])
        )
        ends = [None if end is None else _comparable(end, column) for end in column["plausible"]]
        is_unreadable = sql(":answered = 1 AND :number IS NULL", answered=answered, number=number)
        is_doubtful = case(
            [([is_declined], 0), ([any_of([is_unreadable, _outside(value, ends)])], 1), ([], 0)]
        )
        return Cell(column, answered, value, sql(":doubt = 1", doubt=self._add("doubtful", is_doubtful)))

    def _is_declined(self, key: Sql, number: Sql | None = None) -> Sql:
        own = [word for word in self.column["declined"] if word not in REFUSALS]
        is_refusal = sql(":key IN (SELECT phrase FROM askwise_refusals)", key=key)
        return any_of([is_refusal, self._is_among(own, key, number)]) if own else is_refusal

    def _is_among(self, words: list[str], key: Sql, number: Sql | None) -> Sql:
        """In a column of numbers a code matches by its value too, so that 999.00 is 999."""
        is_word = is_in(key, map(fold, words))
        codes = [code for code in map(to_number, words) if code is not None and np.isfinite(code)]
        return (
            any_of([is_word, is_in(number, codes)]) if codes and self.column["type"] == "number" else is_word
        )

    def _number(self) -> Sql:
        column = self.column
        number = sql("CAST(:key AS DOUBLE)", key=self.key)
        words = dict(column["limits"])
        if column["values"] and set(column["values"]) <= {0, 1}:
            words |= {"false": 0, "true": 1}
        elif self.rounds_text:
            exact = sql("CAST(:stored AS DOUBLE)", stored=self.stored)
            closest = "CASE WHEN ABS(:exact - :number) <= 1E-14 * ABS(:exact) THEN :exact ELSE :number END"
            number = sql(closest, exact=exact, number=number)
        branches: list[Branch] = [([is_in(self.key, [fold(word)])], meant) for word, meant in words.items()]
        return case([*branches, ([sql(_IS_NUMBER, text=self.key)], number)])

    def _date(self) -> Sql:
        """Seconds since 1970 began in UTC, from "2024-03-01" or "2024-02-29 19:00:00-05"."""
        is_date = sql(
            f":key LIKE '____-__-__%' AND LTRIM(SUBSTRING(:key, 1, 10), '-{_DIGITS}') = ''", key=self.key
        )
        year, month, day = (
            sql("CAST(SUBSTRING(:key, :start, :length) AS INT)", key=self.key, start=start, length=length)
            for start, length in ((1, 4), (6, 2), (9, 2))
        )
        # The year is taken to start in March, which puts the leap day at its end.
        year = sql(":year - CASE WHEN :month < 3 THEN 1 ELSE 0 END", year=year, month=month)
        year = self._add("year", case([([is_date], year)]))
        fifths = sql("153 * ((:month + 9) % 12) + 2 + 5 * :day", month=month, day=day)
        fifths = self._add("day", case([([is_date], fifths)]))
        days = sql(
            """365 * :year + (:year - :year % 4) / 4 - (:year - :year % 100) / 100
            + (:year - :year % 400) / 400 + (:fifths - :fifths % 5) / 5 - 719469""",
            year=year,
            fifths=fifths,
        )
        clock, zone = self._split(sql("SUBSTRING(:key, 12)", key=self.key), f":.{_DIGITS}")
        offset = sql(
            f"""CASE WHEN :zone IN ('', 'z', 'utc') THEN 0
            WHEN SUBSTRING(:zone, 1, 1) IN ('+', '-') AND LTRIM(SUBSTRING(:zone, 2), '{_DIGITS}') = ''
            THEN CAST(SUBSTRING(:zone, 1, 3) AS INT) * 3600
            + CAST(SUBSTRING(:zone, 1, 1) || '0' || SUBSTRING(:zone, 4, 2) AS INT) * 60 END""",
            zone=self._add("zone", sql("REPLACE(TRIM(:zone), ':', '')", zone=zone)),
        )
        seconds = self._seconds(clock)
        return sql(
            "CAST(:days AS DOUBLE) * 86400 - :offset + :seconds", days=days, offset=offset, seconds=seconds
        )

    def _duration(self) -> Sql:
        """The seconds in "08:30", "-1:00:00" or "3 days 01:00:00"."""
        count, rest = self._split(self.key, f"-{_DIGITS}")
        has_days = sql(":rest LIKE ' day%'", rest=rest)
        days = case([([has_days], sql("CAST(:count AS DOUBLE)", count=count)), ([], 0)])
        clock = case([([has_days], sql("LTRIM(:rest, ' days,+')", rest=rest)), ([], self.key)])
        clock = self._add("clock", clock)
        seconds = self._seconds(sql("LTRIM(:clock, '-')", clock=clock))
        total = ":days * 86400 + CASE WHEN :clock LIKE '-%' THEN -1 ELSE 1 END * :seconds"
        return sql(total, days=days, clock=clock, seconds=seconds)

    def _seconds(self, clock: Sql) -> Sql:
        """The seconds in "H:MM" or "H:MM:SS". An empty text has none, and any other text gives null."""
        hours, rest = self._split(clock, _DIGITS)
        seconds = f"""
            CASE WHEN :hours = '' THEN CASE WHEN :rest = '' THEN 0 END
            WHEN (:rest LIKE ':__' OR :rest LIKE ':__:%') AND LTRIM(:rest, ':.{_DIGITS}') = ''
            THEN CAST(:hours AS DOUBLE) * 3600 + CAST(SUBSTRING(:rest, 2, 2) AS INT) * 60
            + CAST('0' || SUBSTRING(:rest, 5) AS DOUBLE) END
        """
        return sql(seconds, hours=hours, rest=rest)

    def _split(self, text: Sql, characters: str) -> tuple[Sql, Sql]:
        """The run of `characters` that `text` starts with, and the rest."""
        rest = sql("LTRIM(:text, :characters)", text=text, characters=characters)
        start = sql("SUBSTRING(:text, 1, LENGTH(:text) - LENGTH(:rest))", text=text, rest=rest)
        return self._add("start", start), self._add("rest", rest)


def _outside(number: Sql, ends: list[Any]) -> Sql:
    """None is an open end."""
    tests = zip((":number < :end_", ":number > :end_"), ends, strict=True)
    return any_of(sql(test, number=number, end_=end) for test, end in tests if end is not None)


def _replacements(words: list[str]) -> list[tuple[str, str]]:
    """Each other way to write a letter or sign of `words`, with its folded form. The longest come first.

    SQLite's LOWER knows only ASCII, and only some databases can join a letter with its accent.
    """
    letters = {letter for word in words for letter in word + category_key(word) if not letter.isascii()}
    letters |= set(map(str.upper, letters))
    variants = letters | {unicodedata.normalize("NFD", letter) for letter in letters}
    folded = {
        variant: fold(variant) or " " for variant in {*variants, *_TYPOGRAPHIC} if not variant.isascii()
    }
    text = "".join(map(fold, words))
    pairs = [(old, new) for old, new in folded.items() if old != new and new in text]
    return [*sorted(pairs, key=lambda pair: (-len(pair[0]), pair[0])), ("  ", " ")]
