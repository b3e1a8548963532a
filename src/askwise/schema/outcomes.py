"""The cells of a target: which are filled in, and whether they are quantities or classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats
from askwise.errors import AskwiseError, warn
from askwise.io import spelling
from askwise.io.quantities import Quantity, to_quantity
from askwise.io.spelling import BLANKS, GAPS, fold
from askwise.schema.columns import Number, distinct_cells, numbers_in
from askwise.schema.inference import count_cells, numbers, usual_spellings

_SAMPLE_ROWS = 100_000
_NOT_AVAILABLE = {"na", "n/a", "n.a.", "null"}
_YES_AND_NO = {"yes", "no", "y", "n", "true", "false", "0", "1", "positive", "negative"}


def recorded(cells: pd.Series) -> Bools:
    """The rows whose target is not empty. "NA" is empty among quantities, and beside yes and no."""
    if (values := numbers_in(cells, codes=False)) is not None:
        return ~np.isnan(values)
    positions, distinct = distinct_cells(cells)
    words = [fold(value) for value in distinct]
    blanks = set(BLANKS)
    if others := set(words) - GAPS:
        if others <= _YES_AND_NO and len(others) > 1:
            blanks |= _NOT_AVAILABLE
        elif (GAPS - BLANKS).intersection(words) and looks_numeric(cells):
            blanks |= GAPS
    return np.array([*(word not in blanks for word in words), False])[positions]


def looks_numeric(cells: pd.Series) -> bool:
    """Whether the target is a quantity: it has fractions, a unit, or many distinct numbers."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    counts = _given(cells[:_SAMPLE_ROWS])
    if any(map(spelling.is_code, counts)):
        return False
    found = _quantities(counts)
    unit = numbers.unit_of(str(cells.name), found, counts)
    amounts = [each.amount for each in found.values() if unit or not each.unit]
    distinct = {next(iter(spelling.readings(amount).values())) for amount in amounts}
    words = len(counts) - len(amounts)
    if 2 * len(distinct) <= words or all(each.limit for each in found.values()):
        return False
    many = len(distinct) > min(20, max(5, len(cells) / 2))
    return many or (not words and not all(number.is_integer() for number in distinct))


def quantities(cells: pd.Series, name: str) -> Floats:
    """The target as numbers, NaN where it is empty. 11.5% is 11.5."""
    unit: str | None = ""
    if numbers_in(cells, codes=False) is None:
        counts = _given(cells)
        unit = numbers.unit_of(name, _quantities(counts), counts)
    try:
        return numbers.read_quantities(Number(name, unit=unit or ""), cells)[0]
    except AskwiseError as error:
        raise AskwiseError(f"{error} If the target is classes, use classification.") from None


def class_spellings(cells: pd.Series, name: str) -> list[Any]:
    """The usual spelling of each class."""
    labels = usual_spellings(name, count_cells(cells))
    for label in labels:
        if fold(label) in _NOT_AVAILABLE | {"unk", "-99", "-999", "999"}:
            warn(
                f"{label!r} is read as a class of {name!r}. "
                f"If it means that the outcome is not known, give --missing '{name}={label}'."
            )
    return labels


def _given(cells: pd.Series) -> dict[Any, int]:
    return {value: count for value, count in count_cells(cells).items() if fold(value) not in GAPS}


def _quantities(counts: Mapping[Any, int]) -> dict[Any, Quantity]:
    return {cell: quantity for cell in counts if (quantity := to_quantity(cell))}
