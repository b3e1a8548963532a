"""A column of numbers, perhaps with a unit and with results at a limit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Record
from askwise.data import spelling
from askwise.data.spelling import GAPS, Quantity, are_stray, fold, tidy, to_quantity, unit_key
from askwise.errors import listing
from askwise.schema import sentinels
from askwise.schema.columns.base import (
    AnswerError,
    Column,
    distinct_cells,
    is_text,
    numbers_in,
    without_blanks,
)
from askwise.schema.far_values import plausible_ends, rounded

_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_UNIT_NAME = r"[^\W\d_]+[23]?"
_CONVERTIBLE = re.compile(rf"°?{_UNIT_NAME}(/{_UNIT_NAME}){{0,2}}")
"""Pint evaluates whole expressions, so it gets nothing but names and slashes."""
_CLINICAL = {"c": "degC", "°c": "degC", "f": "degF", "°f": "degF", "mcg": "ug", "mmhg": "mmHg", "kpa": "kPa"}
"""What people mean by these. To Pint, C is a coulomb."""


@dataclass(frozen=True)
class Number(Column):
    min: float = 0.0
    max: float = 0.0
    integer: bool = False
    values: list[float] | None = None
    """All that training saw, if they are few."""
    unit: str = ""
    """What may follow a number, as in "72 kg"."""
    decimal: str | None = None
    """The decimal mark of training. With None, each batch shows its own."""
    censored: list[str] = field(default_factory=list)
    """The results at a limit that training saw, such as "<0.01"."""
    range: list[float | None] | None = None
    """The least and the greatest possible value, from the codebook. None is an open end."""
    batch_decimal: str | None = None
    """Stands in for `decimal` while one batch is read."""
    type: ClassVar[str] = "number"

    def with_ends(self, values: Floats, share: float) -> Self:
        if self.min == self.max:  # Nothing was learned from it, so no value can mislead.
            return self
        possible = values[~self.is_impossible(values)]
        possible = possible[~sentinels.slips(possible)]
        return replace(self, ends=rounded(plausible_ends(possible, share, step=float(self.integer))))

    def read_plain(self, value: Any) -> float | None:
        is_plain = type(value) in (float, int) and abs(value) <= limits.MAGNITUDE
        if not is_plain or self.declined or (self.range and self.is_impossible(value)):
            return None
        return None if self.missing and self._missing_codes.holds_number(value) else value

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        may_group = self.decimal == "," and self._has_thousands and is_text(cells)
        values = None if self.declined or may_group else numbers_in(cells, codes=False)
        if values is None or (np.abs(values) > limits.MAGNITUDE).any():
            return super().read_all(cells, first_row)
        if self.missing:
            values = np.where(self._missing_codes.among(values), np.nan, values)
        return values, ~np.isnan(values)

    def is_impossible(self, values: Any) -> Any:
        """Whether a number, or each of an array, is outside the declared range."""
        low, high = self.range or (None, None)
        return (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))

    def impossible(self, value: Any) -> AnswerError:
        """The error for a value outside the declared range."""
        low, high = self.range or (None, None)
        if low is None or high is None:
            allowed = f"at least {low:g}" if high is None else f"at most {high:g}"
        else:
            allowed = f"from {low:g} to {high:g}"
        allowed = f"{allowed} {self.unit}".strip()
        message = (
            f"{self.name!r} must be {allowed}, but got {listing([value])}. Check the value and its unit."
        )
        return AnswerError(message, "range", low=low, high=high, unit=self.unit)

    def is_foreign(self, unit: str) -> bool:
        """Whether `unit` is given, and is another than this column's."""
        return bool(unit and self.unit) and unit_key(unit) != unit_key(self.unit)

    def strays(self, cells: pd.Series) -> Bools:
        """The cells in another unit, if they are so few that they are slips."""
        positions, distinct = distinct_cells(cells)
        quantities = [to_quantity(cell) if isinstance(cell, str) else None for cell in distinct]
        foreign = np.array([*(each is not None and self.is_foreign(each.unit) for each in quantities), False])
        return foreign[positions] & are_stray(foreign[positions].sum(), int(cells.count()))

    def converted(self, answer: Any) -> float | None:
        """An answer in another unit, in this column's. None if it needs no conversion, or has none."""
        quantity = to_quantity(answer) if self.unit and isinstance(answer, str) else None
        if quantity is None or not self.is_foreign(quantity.unit):
            return None
        number = _in_unit(self._amount(quantity.amount), quantity.unit, self.unit)
        return None if number is None else quantity.beyond(number)

    def describe(self) -> Record:
        extent = {"min": self.spell(self.min), "max": self.spell(self.max), "integer": self.integer}
        optional = {
            "values": [self.spell(value) for value in self.values or []],
            "plausible": [float(f"{end:.6g}") for end in self.ends or []],
            "unit": self.unit,
            "limits": list(self.censored),
            "range": self.range and list(self.range),
        }
        return super().describe() | extent | without_blanks(optional)

    def spell(self, value: float) -> Any:
        return int(value) if self.integer and float(value).is_integer() else float(value)

    @property
    def _has_thousands(self) -> bool:
        return self.max >= 1000 or self.min <= -1000

    def _read(self, value: Any) -> float | None:
        if isinstance(value, str):
            text = fold(value)
            if text in GAPS:
                return None
            value = text == "true" if text in ("true", "false") else self._parse(value)
        binary = self.integer and self.min >= 0 and self.max <= 1
        if isinstance(value, _TIMES) or (isinstance(value, bool | np.bool_) and not binary):
            raise self._not_a_number(value)
        number = float(value)
        if not abs(number) <= limits.MAGNITUDE:
            raise self._too_large()
        return number

    def _parse(self, text: str) -> float:
        quantity = to_quantity(text)
        if quantity is None:
            raise self._not_a_number(text)
        # Accounts write -57 as "57-". In a column that was never negative, it is a typing error.
        if quantity.amount.endswith("-") and self.min >= 0 and self.decimal is not None:
            raise self._not_a_number(text)
        return quantity.beyond(self._amount(quantity.amount) / self._divisor(quantity, text))

    def _amount(self, text: str) -> float:
        """Only "1,250" and "1.250" have two readings. The mark of training chooses, if the result fits."""
        found = spelling.readings(text)
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if self.batch_decimal is not None:
            return found[self.batch_decimal]
        as_fraction, as_thousands = sorted(found.values(), key=abs)
        written = "," if "," in text else "."
        if self.decimal == written:
            return as_fraction
        if self.decimal is not None and self._has_thousands:
            return as_thousands
        if written == ".":
            return as_fraction
        raise AnswerError(
            f"{listing([text])} for {self.name!r} could be {as_thousands:g} or {as_fraction:g}. "
            "Write it as one of these.",
            "ambiguous_number",
            readings=[as_thousands, as_fraction],
        )

    def _divisor(self, quantity: Quantity, text: str) -> float:
        """What brings the quantity to this column's unit. Here only per cent is converted."""
        if not quantity.unit or unit_key(quantity.unit) == unit_key(self.unit):
            return 1
        if quantity.unit == "%" and not self.unit:
            largest = max(self.max, -self.min)
            if largest <= 1:  # Training had fractions.
                return 100
            if largest >= 5:  # Training had percentages without their sign.
                return 1
        if self.unit:
            message = (
                f"{self.name!r} is in {self.unit}, but got {listing([text])}. Convert it to {self.unit}."
            )
            raise AnswerError(message, "unit", unit=self.unit, given=quantity.unit)
        raise AnswerError(
            f"{self.name!r} takes a number with no unit, but got {listing([text])}. "
            "Convert it to the unit of the training data, and give that number alone.",
            "no_unit",
            given=quantity.unit,
        )

    def _not_a_number(self, value: Any) -> AnswerError:
        return AnswerError(
            f"{self.name!r} takes a number, but got {listing([value])}. Give a number, or leave it empty.",
            "number",
        )

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        if self.decimal is not None:
            return self
        return replace(self, batch_decimal=decimal_mark_of(texts) or ".")


def decimal_mark_of(cells: Iterable[object]) -> str | None:
    """The decimal mark that some of the cells show, whatever their limits and units."""
    texts = (cell for cell in cells if isinstance(cell, str))
    return spelling.decimal_mark(quantity.amount for quantity in map(to_quantity, texts) if quantity)


def _in_unit(amount: float, given: str, wanted: str) -> float | None:
    """`amount` in the `wanted` unit. None if the units alone do not settle it, as for mmol/L and mg/dL."""
    units = [tidy(unit).replace(" ", "").removesuffix(".") for unit in (given, wanted)]
    # G/L is a count in billions, and mM is millimolar. In lower case they would be grams and millimetres.
    if not all(map(_CONVERTIBLE.fullmatch, units)) or any(
        re.fullmatch(r"[GT]/[Ll]|.?M", unit) for unit in units
    ):
        return None
    import pint

    try:
        result = _registry().convert(amount, *map(_as_pint_writes, units))
    except (pint.PintError, ValueError):
        return None
    return float(f"{result:.12g}")


def _as_pint_writes(unit: str) -> str:
    """Exports write MG/DL, and nobody means megagrams, so letter case does not count."""
    names = [_CLINICAL.get(name, name) for name in unit.lower().split("/")]
    return "/".join(re.sub(r"([23])$", r"**\1", name) for name in names)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
