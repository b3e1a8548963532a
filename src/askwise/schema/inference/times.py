"""Recognising columns of dates, times of day and durations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from askwise.data import times
from askwise.data.spelling import to_quantity, unit_key
from askwise.schema.columns import Date, Duration, TimeOfDay
from askwise.schema.columns.times import Temporal

_SAMPLE = 200


def infer(name: str, cells: pd.Series, given: Sequence[Any]) -> Temporal | None:
    """`given` holds the distinct cells that are not empty."""
    sample = given[:_SAMPLE]
    texts = [value for value in given if isinstance(value, str)]
    if are_dates(given):
        column = Date(name, day_first=times.day_order(texts), last_year=times.last_year_of(texts[:1000]))
        return with_extent(column, cells)
    if all(str(value).startswith("1:") for value in sample) and all(len(text) < 7 for text in texts):
        return None  # Titres, such as 1:20 and 1:40.
    if _all_read(given, times.to_hours):
        return with_extent(TimeOfDay(name), cells)
    if not _share_a_unit(sample) and _all_read(given, times.to_seconds):
        return with_extent(Duration(name), cells)
    return None


def are_dates(values: Sequence[Any]) -> bool:
    """Whether most of them are."""
    sample = values[:_SAMPLE]
    return sum(map(_is_date, sample)) > len(sample) / 2


def with_extent(column: Temporal, cells: pd.Series) -> Temporal:
    values, _ = column.read_all(cells)
    column = replace(column, min=float(np.nanmin(values)), max=float(np.nanmax(values)))
    if isinstance(column, Date):
        # From now on, two digits stand for the hundred years around the dates of training.
        middle = 1970 + (column.min + column.max) / 2 / 365.25
        column = replace(column, last_year=round(middle) + 49)
    return column


def _is_date(value: Any) -> bool:
    return any(times.to_days(value, day_first) is not None for day_first in (True, False))


def _all_read(values: Sequence[Any], read: Callable[[Any], float | None]) -> bool:
    return all(read(value) is not None for value in values)


def _share_a_unit(values: Sequence[Any]) -> bool:
    """Then "3 days" and "5 days" are numbers in that unit, so that a plain 4 can be given later."""
    quantities = [to_quantity(value) if isinstance(value, str) else None for value in values]
    return None not in quantities and len({unit_key(each.unit) for each in quantities if each}) == 1
