"""Codes that stand for an empty cell, such as -99 or UNK."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils.arrays import Bools, Floats
from askwise.io.spelling import category_key, to_number, to_range


class MissingCodes:
    """A code is a word, a number in any spelling, or a range of numbers such as "97..99"."""

    def __init__(self, codes: Iterable[object]) -> None:
        self._keys = {category_key(code) for code in codes}
        numbers = [number for key in self._keys if (number := to_number(key)) is not None]
        self._ranges = [(number, number) for number in numbers]
        self._ranges += [ends for key in self._keys if (ends := to_range(key))]

    def holds(self, cell: Any) -> bool:
        key = category_key(cell)
        if key in self._keys:
            return True
        number = to_number(key)
        return number is not None and any(low <= number <= high for low, high in self._ranges)

    def among(self, numbers: Floats) -> Bools:
        found = np.zeros(len(numbers), bool)
        for low, high in self._ranges:
            found |= (low <= numbers) & (numbers <= high)
        return found

    def emptied(self, cells: pd.Series) -> pd.Series:
        """`cells` with nulls in place of the codes."""
        if not self._keys:
            return cells
        if types.is_integer_dtype(cells.dtype) or types.is_float_dtype(cells.dtype):
            found = self.among(cells.to_numpy(float, na_value=np.nan))
        else:
            positions, distinct = pd.factorize(cells.astype("string"))
            found = np.array([*map(self.holds, distinct), False])[positions]
        if not found.any():
            return cells
        if types.is_integer_dtype(cells.dtype):
            cells = cells.convert_dtypes()  # Or the classes 0 and 1 would become 0.0 and 1.0.
        cells = cells.mask(found)
        is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        if is_categorical:
            cells = cells.cat.remove_categories([code for code in cells.cat.categories if self.holds(code)])
        return cells
