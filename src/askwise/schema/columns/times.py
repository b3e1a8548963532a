"""Columns of dates, of times of day and of durations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils.arrays import Bools, Floats, Record
from askwise.data import times
from askwise.data.spelling import GAPS, fold
from askwise.errors import listing
from askwise.schema.columns.base import AnswerError, Column
from askwise.schema.far_values import plausible_ends, rounded

_TEN_YEARS = 3653
_YEAR_2100 = 47482


@dataclass(frozen=True)
class Temporal(Column):
    """The models see one number, and people write it as text."""

    min: float = 0.0
    max: float = 0.0
    expected: ClassVar[str]
    example: ClassVar[str]

    def describe(self) -> Record:
        return super().describe() | {"min": self.spell(self.min), "max": self.spell(self.max)}

    def _read(self, value: Any) -> float | None:
        if isinstance(value, str) and fold(value) in GAPS:
            return None
        number = self._encode(value)
        if number is None:
            raise AnswerError(
                f"{self.name!r} takes {self.expected}, but got {listing([value])}. "
                f"Write it as {self.example}, or leave it empty.",
                self.type,
            )
        return number

    def _encode(self, value: Any) -> float | None:
        raise NotImplementedError


@dataclass(frozen=True)
class Date(Temporal):
    """Encoded as days since 1970."""

    day_first: bool | None = None
    last_year: int = times.LAST_YEAR
    """The latest year that two digits stand for."""
    type: ClassVar[str] = "date"
    expected: ClassVar[str] = "a date"
    example: ClassVar[str] = "YYYY-MM-DD"

    @property
    def plausible(self) -> tuple[float, float]:
        """New cases are usually later than those of training, so only a mistyped century is too late."""
        margin = max(self.max - self.min, _TEN_YEARS)
        return self.min - margin, max(self.max + margin, _YEAR_2100)

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        has_codes = self.missing or self.declined
        if has_codes or not types.is_datetime64_any_dtype(cells) or isinstance(cells.dtype, pd.ArrowDtype):
            return super().read_all(cells, first_row)
        moments = cells.to_numpy("datetime64[us]")
        days = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return days, ~np.isnat(moments)

    def spell(self, value: float) -> Any:
        return times.from_days(float(value))

    def _encode(self, value: Any) -> float | None:
        if self.day_first is not None or not times.is_short_date(str(value)):
            return times.to_days(value, bool(self.day_first), self.last_year)
        found = {times.to_days(value, first, self.last_year) for first in (True, False)} - {None}
        if len(found) > 1:
            raise AnswerError(
                f"The date {value!r} for {self.name!r} could have its day or its month first. Write it "
                "as YYYY-MM-DD, or for a file give --dates day-first or --dates month-first.",
                "ambiguous_date",
            )
        return found.pop() if found else None

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        order = times.day_order(texts)
        return self if order is None else replace(self, day_first=order)


@dataclass(frozen=True)
class TimeOfDay(Temporal):
    """Encoded as hours since midnight."""

    type: ClassVar[str] = "time"
    expected: ClassVar[str] = "a time of day"
    example: ClassVar[str] = "HH:MM"

    def spell(self, value: float) -> Any:
        seconds = min(max(3600 * float(value), 0), 86399.999)
        hours, _, rest = times.from_seconds(seconds).removesuffix(":00").partition(":")
        return f"{hours:0>2}:{rest}"

    def _encode(self, value: Any) -> float | None:
        return times.to_hours(value)


@dataclass(frozen=True)
class Duration(Temporal):
    """Encoded as seconds."""

    type: ClassVar[str] = "duration"
    expected: ClassVar[str] = "a duration"
    example: ClassVar[str] = "H:MM:SS, or with units as in 1h 30min"

    def with_ends(self, values: Floats, share: float) -> Self:
        return replace(self, ends=rounded(plausible_ends(values, share)))

    def spell(self, value: float) -> Any:
        return times.from_seconds(float(value))

    def _encode(self, value: Any) -> float | None:
        return times.to_seconds(value)
