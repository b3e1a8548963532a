"""Deciding from the training cells what the columns of a table are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils import limits
from askwise._utils.arrays import Floats, Ints
from askwise.data import times
from askwise.data.header import check_distinct, is_unnamed
from askwise.data.nonanswers import UNKNOWN, is_nonanswer
from askwise.data.reading import MissingCodes, Origin, Reading
from askwise.data.spelling import GAPS, Names, category_key, fold, to_quantity, unit_key
from askwise.errors import AskwiseError, warn
from askwise.schema import sentinels
from askwise.schema.codebook import Codebook, CodebookEntry
from askwise.schema.columns import Boolean, Category, Column, Date, Duration, Number, TimeOfDay, numbers_in
from askwise.schema.columns.times import Temporal
from askwise.schema.compound import Compound, infer_compound
from askwise.schema.encoding import read_cells
from askwise.schema.far_values import FAR_CASES
from askwise.schema.inference import categories, numbers
from askwise.schema.inference.categories import count_cells

__all__ = ["count_cells", "infer_columns"]


@dataclass(frozen=True)
class _Table:
    """What the type of one column depends on, besides its cells."""

    origin: Origin
    width: int
    outputs: Floats | None
    """(rows, outputs): the outcomes as a task's outputs, if they are known."""
    people: Ints
    """(rows,): rows with the same number are one person's."""
    literal: bool
    """Whether every cell must come back as it was, so that nothing is pooled, merged or taken for a code."""


def infer_columns(
    frame: pd.DataFrame,
    codebook: Codebook,
    outputs: Floats | None = None,
    groups: Ints | None = None,
    literal: bool = False,
) -> tuple[list[Column], list[Compound]]:
    """The model's columns, and how some of them are cut from one column of `frame`."""
    names = [str(label).strip() for label in frame.columns]
    _check_size(len(frame), len(names))
    check_distinct(names, "The table")
    table = _Table(
        Origin.of(frame), len(names), outputs, np.arange(len(frame)) if groups is None else groups, literal
    )
    reading = Reading(**table.origin.options)
    multi = set(map(Names(names).find, reading.multi))
    columns: list[Column] = []
    compounds: list[Compound] = []
    codes: dict[str, list[str]] = {}
    for number, (name, (_, cells)) in enumerate(zip(names, frame.items(), strict=True)):
        if name == table.origin.id_column:
            continue
        entry = codebook.entry(name)
        entry = replace(entry, missing=[*entry.missing, *reading.missing_in(name)])
        if number == 0 and _holds_row_names(name, cells):
            columns.append(Column(name, empty=0.0))
        elif compound := infer_compound(name, cells, entry, number in multi):
            compounds.append(
                compound
                if entry.choices or literal
                else categories.pooled_choices(compound, cells, table.people)
            )
            columns += _parts(compounds[-1], cells, entry, table)
        else:
            column, codes[name] = _column(name, cells, entry, table)
            columns.append(column)
    sentinels.warn_of(codes)
    _check_size(len(frame), len(columns))
    check_distinct([column.name for column in columns], "The table")
    if all(column.empty == 1 for column in columns):
        raise AskwiseError(
            "Every cell of the table is empty, apart from the target, so there is nothing to learn from. "
            "Check the file, and any missing codes that were given."
        )
    return columns, compounds


def _check_size(rows: int, width: int) -> None:
    if not rows or not width:
        raise AskwiseError(
            f"The table has {rows} rows and {width} columns besides the target: nothing to learn from."
        )
    limits.check_columns(width, "The table")


def _holds_row_names(name: str, cells: pd.Series) -> bool:
    """R and pandas write them as a first column with no name."""
    return is_unnamed(name) and cells.is_unique and not pd.api.types.is_float_dtype(cells.dtype)


def _parts(compound: Compound, cells: pd.Series, entry: CodebookEntry, table: _Table) -> list[Column]:
    parts = compound.columns(cells).items()
    if compound.choices:
        return [Boolean(name, empty=round(float(flags.isna().mean()), 6)) for name, flags in parts]
    entry = CodebookEntry(unit=entry.unit, range=entry.range)
    return [_column(name, halves, entry, replace(table, origin=Origin()))[0] for name, halves in parts]


def _column(name: str, cells: pd.Series, entry: CodebookEntry, table: _Table) -> tuple[Column, list[str]]:
    """The column, and the missing codes that were found in it. The codebook's `entry` overrides the cells."""
    column = _described(name, cells, entry, table)
    values, answered = read_cells(column, cells, 0, {})
    codes = [] if entry.choices or entry.range or table.literal else _missing_codes(column, values, table)
    if codes:
        column = _described(name, cells, replace(entry, missing=[*entry.missing, *codes]), table)
        values, answered = read_cells(column, cells, 0, {})
    if isinstance(column, Category) and not (entry.choices or table.literal):
        column = categories.pooled(column, values, table.people)
    column = replace(column, empty=round(1 - float(answered.mean()), 6))
    return column.with_ends(values, FAR_CASES / table.width), codes


def _missing_codes(column: Column, values: Floats, table: _Table) -> list[str]:
    if isinstance(column, Category):
        return sentinels.among_categories(column.categories, table.origin.bare_na)
    if isinstance(column, Number):
        return sentinels.among_numbers(column.name, values) or sentinels.lone_value(values)
    return []


def _described(name: str, cells: pd.Series, entry: CodebookEntry, table: _Table) -> Column:
    given = MissingCodes(entry.no_evidence).emptied(cells)
    number = Number(name, unit=entry.unit, decimal=table.origin.decimal, range=entry.range)
    if entry.choices:
        column: Column = Category(name, list(entry.choices), entry.ordered, entry.codes)
    elif entry.unit or entry.range:
        column = numbers.declared(number, given)
    else:
        column = _from_cells(number, given, table)
    return replace(
        column,
        question=entry.question,
        missing=[*entry.missing, *column.missing],
        declined=entry.declined | column.declined,
    )


def _from_cells(number: Number, cells: pd.Series, table: _Table) -> Column:
    """`number` is what the column will be if it holds numbers."""
    name = number.name
    if (values := numbers_in(cells)) is not None:
        return numbers.with_extent(number, values)
    if types.is_datetime64_any_dtype(cells.dtype) and cells.notna().any():
        return _with_extent(Date(name), cells)
    counts = count_cells(cells)
    words = {fold(value) for value in counts} - GAPS
    if words and words <= {"true", "false"}:
        return Boolean(name)
    if isinstance(cells.dtype, pd.CategoricalDtype) and counts:
        return categories.declared(name, counts, cells.dtype)
    if not words:
        return Column(name)
    # 14-Jun-70 is no label with a number before it.
    scale = None if times.are_dates(list(counts)) else categories.scale(name, counts)
    if found := scale or _measured(number, cells, counts):
        return found
    apart = (
        set(map(category_key, counts))
        if table.literal
        else categories.distinct_spellings(cells, table.outputs)
    )
    return categories.unordered(name, counts, apart)


def _measured(number: Number, cells: pd.Series, counts: Mapping[Any, int]) -> Column | None:
    """Dates, times or numbers that are written as text, if that is what the cells are."""
    keys = {value: category_key(value) for value in counts if fold(value) not in GAPS}
    unknown = [str(value) for value, key in keys.items() if key in UNKNOWN]
    declined = {str(value): str(value) for value, key in keys.items() if is_nonanswer(key)}
    given = {
        value: counts[value] for value, key in keys.items() if key not in UNKNOWN and not is_nonanswer(key)
    }
    if not given:
        return None
    cells = MissingCodes([*unknown, *declined]).emptied(cells)
    column = _temporal(number.name, cells, list(given)) or numbers.infer(number, cells, given)
    if column is None:
        return None
    if "none" in map(fold, counts) and isinstance(column, Number):
        warn(f"'None' among the numbers of {number.name!r} is read as empty. If it means 0, write 0.")
    return replace(column, missing=unknown, declined=declined)


def _temporal(name: str, cells: pd.Series, given: Sequence[Any]) -> Temporal | None:
    """`given` holds the distinct cells that are not empty."""
    sample = given[:200]
    texts = [value for value in given if isinstance(value, str)]
    if times.are_dates(given):
        column = Date(name, day_first=times.day_order(texts), last_year=times.last_year_of(texts[:1000]))
        return _with_extent(column, cells)
    if all(str(value).startswith("1:") for value in sample) and all(len(text) < 7 for text in texts):
        return None  # Titres, such as 1:20 and 1:40.
    if _all_read(given, times.to_hours):
        return _with_extent(TimeOfDay(name), cells)
    if not _share_a_unit(sample) and _all_read(given, times.to_seconds):
        return _with_extent(Duration(name), cells)
    return None


def _with_extent(column: Temporal, cells: pd.Series) -> Temporal:
    values, _ = column.read_all(cells)
    column = replace(column, min=float(np.nanmin(values)), max=float(np.nanmax(values)))
    if isinstance(column, Date):
        # From now on, two digits stand for the hundred years around the dates of training.
        middle = 1970 + float(np.nanmedian(values)) / 365.25
        column = replace(column, last_year=round(middle) + 49)
    return column


def _all_read(values: Sequence[Any], read: Callable[[Any], float | None]) -> bool:
    return all(read(value) is not None for value in values)


def _share_a_unit(values: Sequence[Any]) -> bool:
    """Then "3 days" and "5 days" are numbers in that unit, so that a plain 4 can be given later."""
    quantities = [to_quantity(value) if isinstance(value, str) else None for value in values]
    return None not in quantities and len({unit_key(each.unit) for each in quantities if each}) == 1
