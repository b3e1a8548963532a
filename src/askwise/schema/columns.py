"""The types of column, and how each turns an answer into a number.

One answer and a whole column go through the same `read`, so a live case equals its recorded row.
"""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError, listing, suggestion
from askwise.io import spelling
from askwise.io.spelling import GAPS, category_key, fold

_CELLS = (str, numbers.Real, Decimal, np.bool_, date, np.datetime64)


class CellTypeError(AskwiseError, TypeError):
    """A cell holds a list, a dict or the like. scikit-learn expects a TypeError for that."""


@dataclass(frozen=True)
class Column:
    """Text that says nothing: an identifier, or a column that was empty in training."""

    name: str
    type: ClassVar[str] = "text"

    @property
    def levels(self) -> int:
        return 0

    def read(self, value: Any) -> float | None:
        """The encoded answer: None if it is empty, NaN if it is a category that training never saw."""
        if spelling.is_null(value):
            return None
        if isinstance(value, int | float) and abs(value) > limits.MAGNITUDE:
            raise self._too_large()
        return self._read(value if isinstance(value, _CELLS) else str(_scalar(value, self.name)))

    def _read(self, value: Any) -> float | None:
        return None if fold(value) in GAPS else 0.0

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        """The encoded cells, and which are not empty."""
        codes, distinct = distinct_cells(cells)
        column = self._spelt_like(value for value in distinct if isinstance(value, str))
        read: list[float | None] = []
        try:
            for value in distinct:
                read.append(column.read(value))
        except AskwiseError as error:
            row = first_row + int(np.argmax(codes == len(read))) + 1
            raise type(error)(f"Row {row:,} of the data: {error}") from None
        read.append(None)
        return np.array(read, dtype=float)[codes], np.array([value is not None for value in read])[codes]

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        """This column, with what `texts` show of how they are written."""
        return self

    def describe(self) -> Record:
        return {"name": self.name, "type": self.type}

    def spell(self, value: float) -> Any:
        return None

    def _too_large(self) -> AskwiseError:
        return AskwiseError(
            f"{self.name!r} holds infinity or a number beyond {limits.MAGNITUDE:g}. "
            "Correct it, or leave it empty."
        )


@dataclass(frozen=True)
class Number(Column):
    min: float = 0.0
    max: float = 0.0
    integer: bool = False
    values: list[float] | None = None
    """All that training saw, if they are few."""
    unit: str = ""
    """What followed each number in training, as in "72 kg"."""
    decimal: str | None = None
    type: ClassVar[str] = "number"

    def read(self, value: Any) -> float | None:
        if type(value) in (float, int) and abs(value) <= limits.MAGNITUDE:
            return value
        return super().read(value)

    def _read(self, value: Any) -> float | None:
        if isinstance(value, str):
            text = fold(value)
            if text in GAPS:
                return None
            value = text == "true" if text in ("true", "false") else self._parse(value)
        binary = self.integer and self.min >= 0 and self.max <= 1
        if isinstance(value, date | np.datetime64) or (isinstance(value, bool | np.bool_) and not binary):
            raise self._not_a_number(value)
        if not abs(number := float(value)) <= limits.MAGNITUDE:
            raise self._too_large()
        return number

    def _parse(self, text: str) -> float:
        found = spelling.readings(fold(text).removesuffix(self.unit))
        if not found:
            raise self._not_a_number(text)
        if len(set(found.values())) > 1 and self.decimal is None and "," in text:
            raise AskwiseError(
                f"{listing([text])} for {self.name!r} could be {found['.']:g} or {found[',']:g}. "
                "Write it as one of these."
            )
        return found.get(self.decimal or ".", next(iter(found.values())))

    def _not_a_number(self, value: Any) -> AskwiseError:
        return AskwiseError(
            f"{self.name!r} takes a number, but got {listing([value])}. Give a number, or leave it empty."
        )

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        bare = (fold(text).removesuffix(self.unit) for text in texts)
        return replace(self, decimal=spelling.decimal_mark(bare) or ".")

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        values = numbers_in(cells, codes=False)
        if values is None or (np.abs(values) > limits.MAGNITUDE).any():
            return super().read_all(cells, first_row)
        return values, ~np.isnan(values)

    def describe(self) -> Record:
        few = {} if self.values is None else {"values": [self.spell(value) for value in self.values]}
        extent = {"min": self.spell(self.min), "max": self.spell(self.max), "integer": self.integer}
        return super().describe() | extent | few

    def spell(self, value: float) -> Any:
        return int(value) if self.integer and float(value).is_integer() else float(value)


@dataclass(frozen=True)
class Date(Column):
    """Encoded as days since 1970."""

    min: float = 0.0
    max: float = 0.0
    day_first: bool | None = None
    type: ClassVar[str] = "date"

    def _read(self, value: Any) -> float | None:
        if isinstance(value, str) and fold(value) in GAPS:
            return None
        days = spelling.to_days(value, bool(self.day_first))
        if days is None or (self.day_first is None and spelling.is_short_date(str(value))):
            found = {spelling.to_days(value, first) for first in (True, False)} - {None}
            if len(found) > 1:
                raise AskwiseError(
                    f"The date {value!r} for {self.name!r} could have its day or its month first. Write it "
                    "as YYYY-MM-DD, or for a file give --dates day-first or --dates month-first."
                )
            days = found.pop() if found and self.day_first is None else None
        if days is None:
            raise AskwiseError(
                f"{self.name!r} takes a date, but got {listing([value])}. Write it as YYYY-MM-DD."
            )
        return days

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        order = spelling.day_order(texts)
        return self if order is None else replace(self, day_first=order)

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        if not types.is_datetime64_any_dtype(cells.dtype) or isinstance(cells.dtype, pd.ArrowDtype):
            return super().read_all(cells, first_row)
        moments = cells.to_numpy("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"), ~np.isnat(moments)

    def describe(self) -> Record:
        return super().describe() | {"min": self.spell(self.min), "max": self.spell(self.max)}

    def spell(self, value: float) -> Any:
        return spelling.from_days(float(value))


@dataclass(frozen=True)
class Category(Column):
    categories: list[Any] = field(default_factory=list)
    ordered: bool = False
    """The categories are the steps of a scale, so the models see them as numbers."""
    type: ClassVar[str] = "category"

    @property
    def levels(self) -> int:
        return 0 if self.ordered else len(self.categories)

    @lazy
    def _exact(self) -> dict[str, float]:
        return {str(category): float(number) for number, category in enumerate(self.categories)}

    @lazy
    def _loose(self) -> dict[str, float]:
        keys = {category_key(category): number for category, number in self._exact.items()}
        # A spreadsheet strips the zeros from a code, and writes a tick box in its own words.
        aliases = {str(int(key)): number for key, number in keys.items() if spelling.is_code(key)}
        if keys.keys() <= {"no", "yes"}:
            aliases |= {truth: keys[key] for key, truth in (("no", "false"), ("yes", "true")) if key in keys}
        return aliases | keys

    def read(self, value: Any) -> float | None:
        if type(value) is str and value in self._exact:
            return self._exact[value]
        return super().read(value)

    def _read(self, value: Any) -> float | None:
        if (text := str(value).strip()) in self._exact:
            return self._exact[text]
        key = category_key(value)
        return self._loose.get(key, None if key in GAPS else math.nan)

    def unseen(self, value: Any) -> str:
        return (
            f"{listing([value])} is not a category of {self.name!r} that training saw. "
            f"{suggestion(value, self._exact)}"
        )

    def describe(self) -> Record:
        return super().describe() | {"categories": list(self.categories), "ordered": self.ordered}

    def spell(self, value: float) -> Any:
        return self.categories[min(max(round(float(value)), 0), len(self.categories) - 1)]


@dataclass(frozen=True)
class Boolean(Category):
    categories: list[Any] = field(default_factory=lambda: [False, True])
    type: ClassVar[str] = "boolean"

    @lazy
    def _loose(self) -> dict[str, float]:
        spellings = (("false", "f", "no", "n", "0"), ("true", "t", "yes", "y", "1"))
        return {word: float(truth) for truth, words in enumerate(spellings) for word in words}


TYPES = {kind.type: kind for kind in (Column, Number, Date, Category, Boolean)}


def numbers_in(cells: pd.Series, codes: bool = True) -> Floats | None:
    """The cells as floats if that needs no look at each: they are numbers, or plain numbers as text."""
    if types.is_numeric_dtype(cells.dtype) and not types.is_bool_dtype(cells.dtype):
        return None if types.is_complex_dtype(cells.dtype) else cells.to_numpy(float, na_value=np.nan)
    if types.is_string_dtype(cells.dtype) and types.infer_dtype(cells) == "string":
        texts = pa.array(cells, from_pandas=True)
        texts = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])
        found = spelling.plain_numbers(texts, codes)
        return None if found is None else found.to_numpy()
    return None


def distinct_cells(cells: pd.Series) -> tuple[Ints, list[Any]]:
    """Each cell's number among the distinct cells, -1 for a null, and those cells."""
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, pa.ArrowNotImplementedError):  # Lists or dicts, which `_scalar` refuses by name.
        codes, distinct = pd.factorize(cells.map(lambda cell: _scalar(cell, str(cells.name))))
    return codes, distinct.tolist()


def _scalar(value: Any, name: str) -> Any:
    if types.is_list_like(value) or isinstance(value, complex):
        raise CellTypeError(
            f"{name!r} holds a {type(value).__name__}, but each argument must be a string or a number. "
            "Give one value."
        )
    return value
