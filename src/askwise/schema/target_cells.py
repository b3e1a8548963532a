"""The cells of a target: which are empty, codes or slips, and whether they are quantities or classes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.data import spelling
from askwise.data.nonanswers import REFUSALS, UNDECIDED, UNKNOWN
from askwise.data.reading import MissingCodes, Reading
from askwise.data.spelling import BLANKS, GAPS, Quantity, category_key, fold, to_quantity
from askwise.errors import AskwiseError
from askwise.schema import sentinels
from askwise.schema.codebook import Codebook
from askwise.schema.columns import Number, distinct_cells, numbers_in
from askwise.schema.columns.number import decimal_mark_of
from askwise.schema.inference import numbers
from askwise.schema.inference.categories import count_cells, usual_spellings

_SAMPLE_ROWS = 100_000
_NO_QUANTITY = GAPS | REFUSALS | UNDECIDED | UNKNOWN
_NO_CLASS = REFUSALS | {"n/a", "missing"}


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


def class_spellings(cells: pd.Series, name: str) -> list[Any]:
    """The usual spelling of each class."""
    return usual_spellings(name, count_cells(cells))


def without_codes(y: Any, codebook: Codebook, reading: Reading, real: Collection[str] | None = None) -> Any:
    """A target, or a table of targets, with nulls in place of missing codes and refusals.

    In training `real` is None, and a number in doubt is refused. Later it holds training's `look_alikes`.
    """
    if isinstance(y, list | tuple | np.ndarray) and np.ndim(y) in (1, 2):
        table = pd.DataFrame(y).infer_objects()
        emptied = without_codes(table.set_axis(["y"] * table.shape[1], axis=1), codebook, reading, real)
        return (
            y
            if emptied.count().sum() == table.count().sum()
            else emptied.to_numpy(object).reshape(np.shape(y))
        )
    if isinstance(y, pd.DataFrame):
        y = y.copy(deep=False)
        for position in range(y.shape[1]):
            y.isetitem(position, without_codes(y.iloc[:, position], codebook, reading, real))
    if not isinstance(y, pd.Series):
        return y
    name = "y" if y.name is None else str(y.name)
    entry = codebook.entry(name)
    y = MissingCodes([*entry.no_evidence, *reading.missing_in(name)]).emptied(y)
    if entry.range:
        return y.mask(Number(name, range=entry.range).is_impossible(_amounts(y)))
    kept = {*(real or ()), *map(category_key, [*entry.choices, *entry.codes])}
    found = _codes(y.rename(name), refuses=real is None and not entry.choices)
    codes = [code for code in found if category_key(code) not in kept]
    sentinels.warn_of({name: codes})
    return MissingCodes(codes).emptied(y)


def look_alikes(y: Any) -> list[str]:
    """The outcomes of training that a few later rows could make look like codes."""
    keys = set()
    for _, cells in pd.DataFrame(y).infer_objects().items():
        keys |= {f"{code:.10g}" for code in sentinels.NUMBERS[np.isin(sentinels.NUMBERS, _amounts(cells))]}
        if numbers_in(cells) is None:
            keys |= set(map(category_key, count_cells(cells))) & _NO_QUANTITY
    return sorted(keys)


def check_slips(cells: pd.Series, rows: Ints) -> None:
    """Refuse a quantity that one slip would spoil. `rows` are the cells' positions in the user's table."""
    if (slips := sentinels.slips(values := _amounts(cells))).any():
        others = values[~slips]
        raise AskwiseError(
            f"The target {cells.name!r} is {values[slips][0]:.10g} in row {rows[slips][0] + 1:,}, and in "
            f"nearly all other rows from {np.nanmin(others):.6g} to {np.nanmax(others):.6g}. That would "
            "spoil every prediction. Correct it, as for a lost decimal point, or empty it. If it is real, "
            "give the target a 'range' in a codebook."
        )


def _codes(cells: pd.Series, refuses: bool) -> list[str]:
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
    found = [] if is_declared else sentinels.among_numbers(str(cells.name), _amounts(cells), refuses)
    if numbers_in(cells) is None and not looks_numeric(cells):
        labels = list(count_cells(cells))
        found += [str(label) for label in labels if category_key(label) in _NO_CLASS]
        found += sentinels.among_categories(labels, bare_na=True)
    return list(dict.fromkeys(found))


def _amounts(cells: pd.Series) -> Floats:
    """The cells as numbers, whatever their units, and NaN for any other."""
    if (values := numbers_in(cells)) is not None:
        return values
    positions, distinct = distinct_cells(cells)
    found = _quantities(dict.fromkeys(distinct, 1))
    mark = decimal_mark_of(distinct) or "."
    amounts = [spelling.to_number(found[cell].amount, mark) if cell in found else None for cell in distinct]
    return np.array([*amounts, None], float)[positions]


def _given(cells: pd.Series) -> dict[Any, int]:
    return {value: count for value, count in count_cells(cells).items() if fold(value) not in _NO_QUANTITY}


def _quantities(counts: Mapping[Any, int]) -> dict[Any, Quantity]:
    return {cell: quantity for cell in counts if (quantity := to_quantity(cell))}
