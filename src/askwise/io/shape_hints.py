"""Noticing that a training table has several rows for each case."""

import re
from typing import Any

import numpy as np
import pandas as pd

from askwise.errors import warn
from askwise.io import shapes
from askwise.io.spelling import name_key

_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 12
_MOST_COLUMNS = 30
_ID = re.compile(r"id\b|mrn|patient|subject|respondent|participant|record|accession")
_NAME = re.compile(r"test|item|analyte|variable|question|param|component|attribute|loinc")
_VALUE = re.compile(r"(value|result|answer|response|reading|measure|wert)(?! ?id)")


def warn_of_shape(frame: pd.DataFrame) -> None:
    if shapes.has_repeats(frame):
        warn(
            "The table has REDCap's repeated rows. Pass it through read_table, which joins those of a record."
        )
    elif shapes.has_events(frame):
        warn(
            "The table has a row for each REDCap event, and each row is learned as a case. "
            f"To keep the rows of a record together, give --group {shapes.record_id_of(frame)!r}."
        )
    elif found := _long_columns(frame.iloc[:_SAMPLE_ROWS]):
        warn(
            "The table seems to have one row for each result, where one for each case is needed. "
            f"For one case for each {found[0]!r}, give --long '{','.join(map(str, found))}'."
        )


def _long_columns(frame: pd.DataFrame) -> tuple[Any, Any, Any] | None:
    """An id that repeats, and a name and a value that vary among the rows of an id."""
    rows = len(frame)
    if rows < _FEWEST_ROWS or not 3 <= frame.shape[1] <= _MOST_COLUMNS:
        return None
    may_be_name = [
        label
        for label, dtype in frame.dtypes.items()
        if not pd.api.types.is_numeric_dtype(dtype) or _NAME.search(name_key(label))
    ]
    if not may_be_name:
        return None
    codes = {label: pd.factorize(_hashable(cells))[0] for label, cells in frame.items()}
    counts = {label: len(np.unique(cells)) for label, cells in codes.items()}
    for id_column in frame.columns[:3]:
        if not 4 <= counts[id_column] <= 0.6 * rows:
            continue
        pairs = {label: len(np.unique(codes[id_column] * (rows + 1) + codes[label])) for label in codes}
        varying = [label for label in codes if pairs[label] > 1.2 * counts[id_column]]
        for name in [label for label in varying if label in may_be_name and counts[label] <= rows / 3]:
            values = [label for label in varying if label != name]
            named_values = [label for label in values if _VALUE.search(name_key(label))]
            is_named_so = bool(
                named_values and _ID.search(name_key(id_column)) and _NAME.search(name_key(name))
            )
            # Nearly every id has most of the names, and has each once.
            is_a_grid = pairs[name] >= max(0.97 * rows, counts[id_column] * counts[name] / 2)
            if is_named_so or (is_a_grid and (named_values or len(values) == 1)):
                return id_column, name, max(named_values or values, key=counts.__getitem__)
    return None


def _hashable(cells: pd.Series) -> pd.Series:
    """A cell may hold a list."""
    return cells.map(str) if cells.dtype == object else cells
