"""What is predicted: its classes, or its mean and scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError, listing, suggestion
from askwise.io import spelling
from askwise.schema.columns import Boolean, Category, Number, distinct_cells, numbers_in
from askwise.schema.inference import count_cells, usual_spellings


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    classes: NDArray[Any] | None = None
    """In the spelling and dtype of training, sorted. None for numbers."""
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def infer(cls, y: Any, name: str, numeric: bool) -> Self:
        cells = _as_series(y)
        cells = cells[cls.recorded(cells)]
        if cells.empty:
            raise AskwiseError(
                f"The target {name!r} is empty (NaN) in every row. Fill it in, or name another."
            )
        if not numeric:
            dtype = y.dtype if isinstance(y, np.ndarray) else cells.to_numpy().dtype
            return cls(name, _classes(cells, name, dtype))
        if len(cells) == 1:
            raise AskwiseError(f"The target {name!r} is filled in only 1 sample. Give more rows.")
        values = _numbers(cells, name)
        return cls(name, None, float(values.mean()), float(values.std()) if np.ptp(values) else 1.0)

    @staticmethod
    def recorded(y: Any) -> Bools:
        """The rows whose target is not empty."""
        cells = _as_series(y)
        if (values := numbers_in(cells)) is not None:
            return ~np.isnan(values)
        codes, distinct = distinct_cells(cells)
        return np.array([*(spelling.fold(value) not in spelling.BLANKS for value in distinct), False])[codes]

    def encode(self, y: Any) -> NDArray[Any]:
        """Class numbers, or standardised numbers."""
        cells = _as_series(y)
        if self.classes is None:
            values = (_numbers(cells, self.name) - self.mean) / self.scale
            answered = ~np.isnan(values)
        else:
            values, answered = self._column.read_all(cells)
        if not answered.all():
            raise AskwiseError(
                f"The target {self.name!r} is empty in row {answered.argmin() + 1:,}. "
                "Fill it in, or remove the row."
            )
        if np.isnan(values).any():
            raise self._unknown(cells.iloc[np.isnan(values).argmax()])
        return values if self.classes is None else values.astype(np.int64)

    def class_number(self, label: Any, field: tuple[str, ...] = ()) -> int:
        if self.classes is None:
            raise AskwiseError(f"The target {self.name!r} is a number, so it has no classes.", field)
        try:
            number = self._column.read(label)
        except AskwiseError as error:
            raise AskwiseError(str(error), field) from None
        if number is None or np.isnan(number):
            raise self._unknown(label, field)
        return int(number)

    @lazy
    def labels(self) -> list[Any]:
        """The classes as JSON types."""
        return [] if self.classes is None else [spelling.as_json(label) for label in self.classes]

    @lazy
    def _column(self) -> Category:
        truths = all(isinstance(label, bool) for label in self.labels)
        return Boolean(self.name) if truths else Category(self.name, self.labels)

    def _unknown(self, label: Any, field: tuple[str, ...] = ()) -> AskwiseError:
        choices = suggestion(label, map(str, self.labels))
        return AskwiseError(
            f"{listing([label])} is not a class of {self.name!r} that training saw. {choices}", field
        )

    def to_record(self) -> Record:
        dtype = None if self.classes is None else self.classes.dtype.str
        return {
            "name": self.name,
            "labels": self.labels,
            "dtype": dtype,
            "mean": self.mean,
            "scale": self.scale,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        classes = None if record["dtype"] is None else np.array(record["labels"], dtype=record["dtype"])
        return cls(record["name"], classes, record["mean"], record["scale"])


def looks_numeric(y: Any) -> bool:
    """Whether `y` is a quantity rather than classes: numbers with fractions, or many distinct ones."""
    cells = _as_series(y)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    given = [value for value in count_cells(cells[:100_000]) if spelling.fold(value) not in spelling.GAPS]
    found = [next(iter(spelling.readings(str(value)).values()), None) for value in given]
    numbers = {number for number in found if number is not None}
    if any(map(spelling.is_code, given)) or 2 * len(numbers) <= found.count(None):
        return False
    many = len(numbers) > min(20, max(5, len(cells) / 2))
    return many or (None not in found and not all(number.is_integer() for number in numbers))


def _as_series(y: Any) -> pd.Series:
    if y is None:
        raise AskwiseError("This requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        return y
    if isinstance(y, list | tuple) and np.asarray(y).dtype.kind in "US":
        y = np.array(y, dtype=object)
    return pd.Series(column_or_1d(y, warn=True))


def _numbers(cells: pd.Series, name: str) -> Floats:
    try:
        return Number(name, max=1.0, integer=True).read_all(cells)[0]
    except AskwiseError as error:
        raise AskwiseError(f"{error} If the target is classes, use classification.") from None


def _classes(cells: pd.Series, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    counts = count_cells(cells)
    if any(isinstance(label, float) and not label.is_integer() for label in counts):
        raise AskwiseError(
            f"Unknown label type: the target {name!r} is continuous, so it has no classes. "
            "Use askwise.Regressor, or --task regression."
        )
    labels = usual_spellings(name, counts)
    if len(labels) == 1:
        raise AskwiseError(
            f"The target {name!r} has only one class, {listing(labels)}, so there is nothing to tell apart. "
            "Add rows of another class, or name another target."
        )
    if len(labels) > limits.CLASSES:
        raise AskwiseError(
            f"The target {name!r} has {len(labels):,} classes, and the limit is {limits.CLASSES:,}. "
            "Group the rare ones; or if it is a quantity, use askwise.Regressor or --task regression."
        )
    if not any(isinstance(label, str) for label in labels):
        return np.unique(np.array(labels, dtype=None if dtype.kind == "O" else dtype))
    return np.unique(np.array([str(label) for label in labels], dtype=dtype))
