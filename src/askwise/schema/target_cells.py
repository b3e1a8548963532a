"""The cells of a target: which are filled in, and whether they are quantities or classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats
from askwise.data import spelling
from askwise.data.spelling import BLANKS, GAPS, Quantity, category_key, fold, to_quantity
from askwise.errors import AskwiseError
from askwise.schema import sentinels
from askwise.schema.columns import Number, distinct_cells, numbers_in
from askwise.schema.inference import count_cells, numbers, usual_spellings
from askwise.schema.nonanswers import REFUSALS, UNDECIDED, UNKNOWN

_SAMPLE_ROWS = 100_000
_NO_QUANTITY = GAPS | REFUSALS | UNDECIDED | UNKNOWN


def recorded(cells: pd.Series) -> Bools:
    """The rows whose target is not empty. Among quantities, "NA" and "Prefer not to say" are empty too."""
    if (values := numbers_in(cells, codes=False)) is not None:
        return ~np.isnan(values)
    positions, distinct = distinct_cells(cells)
    words = [fold(value) for value in distinct]
    blanks = BLANKS
    if (_NO_QUANTITY - BLANKS).intersection(words) and looks_numeric(cells):
        blanks = _NO_QUANTITY
    filled = [word not in blanks for word in words]
    return np.array([*filled, False])[positions]  # A null has the position -1.


def looks_numeric(cells: pd.Series) -> bool:
    """Whether the target is a quantity: it has fractions, or many distinct numbers."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    name = str(cells.name)
    counts = _given(cells.iloc[:_SAMPLE_ROWS])
    if any(map(spelling.is_code, counts)) or numbers.are_codes(name, counts):
        return False
    found = _quantities(counts)
    if all(quantity.limit for quantity in found.values()):
        return False
    has_units = numbers.unit_of(name, found, counts) != ""
    amounts = [quantity.amount for quantity in found.values() if has_units or not quantity.unit]
    distinct = {next(iter(spelling.readings(amount).values())) for amount in amounts}
    words = len(counts) - len(amounts)
    if len(distinct) <= words / 2:
        return False
    are_many = len(distinct) > min(20, max(5, len(cells) / 2))
    has_fractions = not words and not all(number.is_integer() for number in distinct)
    return are_many or has_fractions


def quantities(cells: pd.Series, name: str) -> Floats:
    """The target as numbers, NaN where it is empty. 11.5% is 11.5."""
    unit: str | None = ""
    if numbers_in(cells, codes=False) is None:
        counts = _given(cells)
        unit = numbers.unit_of(name, _quantities(counts), counts)
    try:
        return numbers.read_quantities(Number(name, unit=unit or ""), cells)
    except AskwiseError as error:
        raise AskwiseError(f"{error} If the target is classes, use classification.") from None


def warn_of_codes(values: Floats, name: str) -> None:
    """Warn of a number such as 999 among the quantities of training."""
    sentinels.warn_of({name: sentinels.among_numbers(values)})


def class_spellings(cells: pd.Series, name: str) -> list[Any]:
    """The usual spelling of each class."""
    labels = usual_spellings(name, count_cells(cells))
    refusals = [str(label) for label in labels if category_key(label) in REFUSALS]
    sentinels.warn_of({name: [*sentinels.among_categories(labels), *refusals]})
    return labels


def _given(cells: pd.Series) -> dict[Any, int]:
    return {value: count for value, count in count_cells(cells).items() if fold(value) not in _NO_QUANTITY}


def _quantities(counts: Mapping[Any, int]) -> dict[Any, Quantity]:
    return {cell: quantity for cell in counts if (quantity := to_quantity(cell))}
