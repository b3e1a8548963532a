"""What all columns share: empty cells, missing codes, and answers that are no evidence."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.data.conversion import are_codes, as_arrow, plain_numbers
from askwise.data.nonanswers import REFUSALS
from askwise.data.reading import MissingCodes
from askwise.data.spelling import GAPS, category_key, fold, in_double, is_null
from askwise.errors import AskwiseError

_CELLS = (str, numbers.Real, Decimal, np.bool_, date, time, timedelta, np.datetime64, np.timedelta64)


class AnswerError(AskwiseError):
    """An answer that its column cannot read.

    `reason` and `facts` let a page word it in another language. They hold nothing of the training data.
    """

    def __init__(self, message: str, reason: str = "", **facts: Any) -> None:
        super().__init__(message)
        self.reason = reason
        self.facts = facts


class CellTypeError(AskwiseError, TypeError):
    """A cell holds a list, a dict or the like. scikit-learn expects a TypeError for that."""


@dataclass(frozen=True)
class Column:
    """On its own, text that nothing is learned from: an identifier, or a column that was empty."""

    name: str
    _: KW_ONLY
    question: str = ""
    missing: list[str] = field(default_factory=list)
    """Codes that mean an empty cell."""
    declined: dict[str, str] = field(default_factory=dict)
    """Answers such as "Don't know", each with its code. They are billed, and are no evidence."""
    empty: float | None = None
    """The share of empty cells in training. None if it is not known."""
    ends: list[float] | None = None
    """For quantities, the least and the greatest plausible value. See `far_values`."""
    type: ClassVar[str] = "text"

    @property
    def levels(self) -> int:
        """The number of categories, or 0 if the models see a number."""
        return 0

    @property
    def plausible(self) -> tuple[float, float]:
        """An encoded value outside these ends is far from all that training saw."""
        low, high = self.ends or (-math.inf, math.inf)
        return low, high

    def with_ends(self, values: Floats, share: float) -> Self:
        """With the ends beyond which about `share` of values like those of training would lie."""
        return self

    def read(self, value: Any) -> float | None:
        """The encoded answer: None if it is empty, NaN if it is no evidence."""
        if (plain := self.read_plain(value)) is not None:
            return plain
        if is_null(value):
            return None
        if isinstance(value, int | float) and abs(value) > limits.MAGNITUDE:
            raise self._too_large()
        value = in_double(value)
        cell = value if isinstance(value, _CELLS) else str(_scalar(value, self.name))
        if self.is_declined(cell):
            return math.nan
        return None if self.is_missing(cell) else self._read(cell)

    def read_plain(self, value: Any) -> float | None:
        """A quick way for the usual answer, which needs no check. None for any other."""
        return None

    def read_all(self, cells: pd.Series, first_row: int = 0) -> tuple[Floats, Bools]:
        """The encoded cells, and which are not empty. Each distinct cell is read once."""
        positions, distinct = distinct_cells(cells)
        column = self._spelt_like(value for value in distinct if isinstance(value, str))
        read: list[float | None] = []
        try:
            for value in distinct:
                read.append(column.read(value))
        except AskwiseError as error:
            row = first_row + int(np.argmax(positions == len(read))) + 1
            error.args = (f"Row {row:,} of the data: {error}",)
            raise
        read.append(None)  # For the nulls, whose position is -1.
        values = np.array(read, dtype=float)
        answered = np.array([value is not None for value in read])
        return values[positions], answered[positions]

    def is_declined(self, cell: Any) -> bool:
        return (bool(self.declined) or isinstance(cell, str)) and category_key(cell) in self._declined_keys

    def declined_label(self, cell: Any) -> Any:
        """A declined answer as the study spells it. Any other `cell` as it is."""
        key = category_key(cell)
        pairs = self.declined.items()
        return next(
            (label for label, code in pairs if key in (category_key(label), category_key(code))), cell
        )

    def is_missing(self, cell: Any) -> bool:
        return bool(self.missing) and self._missing_codes.holds(cell)

    def describe(self) -> Record:
        optional = {
            "question": self.question,
            "missing": list(self.missing),
            "declined": list(self.declined),
            "declined_codes": {label: code for label, code in self.declined.items() if code != label},
        }
        share = {} if self.empty is None else {"empty": self.empty}
        return {"name": self.name, "type": self.type} | share | without_blanks(optional)

    def spell(self, value: float) -> Any:
        """An encoded value as the user would write it."""
        return None

    @lazy
    def _missing_codes(self) -> MissingCodes:
        return MissingCodes(self.missing)

    @lazy
    def _declined_keys(self) -> frozenset[str]:
        return REFUSALS.union(map(category_key, [*self.declined, *self.declined.values()]))

    def _read(self, value: Any) -> float | None:
        return None if fold(value) in GAPS else 0.0

    def _spelt_like(self, texts: Iterable[str]) -> Self:
        """This column, with what `texts` show of how they are written."""
        return self

    def _too_large(self) -> AskwiseError:
        return AnswerError(
            f"{self.name!r} holds infinity or a number beyond {limits.MAGNITUDE:g}. "
            "Correct it, or leave it empty.",
            "number",
        )


def without_blanks(fields: Record) -> Record:
    return {name: value for name, value in fields.items() if value}


def is_text(cells: pd.Series) -> bool:
    return types.is_string_dtype(cells.dtype) and types.infer_dtype(cells) == "string"


def numbers_in(cells: pd.Series, codes: bool = True) -> Floats | None:
    """The cells as floats if that needs no look at each: they are numbers, or plain numbers as text.

    With `codes`, text such as "007" is no number.
    """
    if types.is_numeric_dtype(cells.dtype) and not types.is_bool_dtype(cells.dtype):
        return (
            None if types.is_complex_dtype(cells.dtype) else in_double(cells).to_numpy(float, na_value=np.nan)
        )
    if not is_text(cells):
        return None
    texts = as_arrow(cells)
    found = plain_numbers(texts)
    if found is None or (codes and are_codes(str(cells.name), texts, found)):
        return None
    return found.to_numpy()


def distinct_cells(cells: pd.Series) -> tuple[Ints, list[Any]]:
    """Each cell's position among the distinct cells, -1 for a null, and those cells."""
    try:
        positions, distinct = pd.factorize(in_double(cells))
    except (TypeError, pa.ArrowNotImplementedError):  # Lists or dicts, which `_scalar` refuses by name.
        positions, distinct = pd.factorize(cells.map(lambda cell: _scalar(cell, str(cells.name))))
    return positions, distinct.tolist()


def _scalar(value: Any, name: str) -> Any:
    if types.is_list_like(value) or isinstance(value, complex):
        raise CellTypeError(
            f"{name!r} holds a {type(value).__name__}, but each argument must be a string or a number. "
            "Give one value. If the column holds several choices in a cell, name it in --multi when fitting."
        )
    return value
