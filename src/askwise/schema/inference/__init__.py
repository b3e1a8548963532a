"""Deciding from the training cells what type a column is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api import types

from askwise.data.reading import MissingCodes
from askwise.data.spelling import GAPS, category_key, fold
from askwise.errors import warn
from askwise.schema.codebook import CodebookEntry
from askwise.schema.columns import Boolean, Category, Column, Date, Number, numbers_in
from askwise.schema.far_values import FAR_CASES
from askwise.schema.inference import categories, numbers, times
from askwise.schema.inference.categories import count_cells, usual_spellings
from askwise.schema.nonanswers import UNKNOWN, is_nonanswer

__all__ = ["count_cells", "infer_column", "usual_spellings"]


def infer_column(name: str, cells: pd.Series, entry: CodebookEntry, width: int, decimal: str = ".") -> Column:
    """What the codebook's `entry` says overrides what the cells show. The table has `width` columns."""
    given = MissingCodes(entry.no_evidence).emptied(cells)
    if entry.choices:
        column: Column = Category(name, list(entry.choices), entry.ordered, entry.codes)
    elif entry.unit or entry.range:
        column = numbers.declared(Number(name, unit=entry.unit, decimal=decimal, range=entry.range), given)
    else:
        column = _from_cells(name, given, decimal)
    column = replace(
        column,
        question=entry.question,
        missing=[*entry.missing, *column.missing],
        declined=entry.declined | column.declined,
    )
    values, answered = column.read_all(cells)
    return replace(column, empty=round(1 - float(answered.mean()), 6)).with_ends(values, FAR_CASES / width)


def _from_cells(name: str, cells: pd.Series, decimal: str) -> Column:
    if (values := numbers_in(cells)) is not None:
        return numbers.with_extent(Number(name, decimal=decimal), values)
    if types.is_datetime64_any_dtype(cells.dtype) and cells.notna().any():
        return times.with_extent(Date(name), cells)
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
    return scale or _measured(name, cells, counts, decimal) or categories.unordered(name, counts)


def _measured(name: str, cells: pd.Series, counts: Mapping[Any, int], decimal: str) -> Column | None:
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
    column = times.infer(name, cells, list(given)) or numbers.infer(
        Number(name, decimal=decimal), cells, given
    )
    if column is None:
        return None
    if "none" in map(fold, counts) and isinstance(column, Number):
        warn(f"'None' among the numbers of {name!r} is read as empty. If it means 0, write 0.")
    if unknown:
        warn(f"{unknown[0]!r} in {name!r} is read as empty. To say so for every column, give --missing.")
    return replace(column, missing=unknown, declined=declined)
