"""Tables with several rows for a case: one for each result, or REDCap's repeated instruments."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from askwise._utils.arrays import Ints
from askwise.data.header import check_distinct
from askwise.data.spelling import cell_text, name_key, to_quantity, unit_key
from askwise.errors import AskwiseError, listing, warn

# Tables with several rows for a case: one for each result, or REDCap's repeated instruments.

_REPEAT_COLUMNS = {
    "redcap repeat instrument",
    "redcap repeat instance",
    "repeat instrument",
    "repeat instance",
}
_EVENT_COLUMNS = {"redcap event name", "event name"}
_GAPS = ["NA", "N/A", "#N/A", "NULL", "NaN", "nan", "?", "."]
_UNIT_NAME = re.compile(r"\b(units?|uom)\b|valueuom")


class _Firsts(NamedTuple):
    cells: pd.Series
    """One for each case."""
    differ: bool
    """Whether some case has a later cell with another value."""


class _RowsOfCases:
    """Which case each row belongs to. The cases are in the order of their first rows."""

    def __init__(self, ids: pd.Series) -> None:
        self.of_row, distinct = pd.factorize(ids)
        self.count = len(distinct)
        if (self.of_row < 0).any():
            row = int(self.of_row.argmin()) + 1
            raise AskwiseError(f"Row {row:,} of the data has no {ids.name!r}, so it belongs to no case.")

    def first(self, cells: pd.Series, rows: Ints | None = None) -> _Firsts:
        """Each case's first cell that is not empty, among `rows`."""
        rows = np.arange(len(cells)) if rows is None else rows
        rows = rows[cells.iloc[rows].notna().to_numpy()]
        values, distinct = pd.factorize(cells.iloc[rows])
        # A text such as NA is taken only where a case has nothing else.
        is_gap = pd.Index(distinct, dtype=object).isin(_GAPS)[values]
        order = np.argsort(is_gap, kind="stable")
        rows = rows[order]
        values = values[order]
        cases, firsts, case_of = np.unique(self.of_row[rows], return_index=True, return_inverse=True)
        chosen = cells.iloc[rows[firsts]].set_axis(cases).reindex(range(self.count))
        differs = (values != values[firsts][case_of]) & ~is_gap[order]
        return _Firsts(chosen, bool(differs.any()))


def widened(
    frame: pd.DataFrame, id_column: Any, name_column: Any, value_column: Any
) -> tuple[pd.DataFrame, dict[str, str]]:
    """One row for each id with a column for each name, and the unit of each result that has one.

    Other columns stay if each case has one value of them.
    """
    cases = _RowsOfCases(frame[id_column])
    others = [label for label in frame.columns if label not in (name_column, value_column)]
    unit_column = next((label for label in others if _UNIT_NAME.search(name_key(label))), None)
    firsts = {label: cases.first(frame[label]) for label in others}
    columns = {label: found.cells for label, found in firsts.items() if not found.differ}
    if varying := [label for label in others if label not in columns and label != unit_column]:
        warn(f"Columns that differ between the rows of a case are left out: {listing(varying)}.")
    rows_by_name = _rows_by_name(frame[name_column])
    check_distinct([*map(str, columns), *rows_by_name], "With one column for each result, the table")
    results = {name: cases.first(frame[value_column], rows) for name, rows in rows_by_name.items()}
    _warn_of_repeats([name for name, found in results.items() if found.differ])

    units = {}
    for name, rows in rows_by_name.items():
        cells = results[name].cells
        given = pd.Series() if unit_column is None else cases.first(frame[unit_column], rows).cells
        spellings = {unit_key(unit): cell_text(unit) for unit in given.dropna().unique()}
        if len(spellings) > 1:  # Each result keeps its unit, so that they are not taken for one quantity.
            cells = cells.astype("string") + " " + given.astype("string").fillna("")
        elif spellings and _are_amounts(cells):
            (units[name],) = spellings.values()
        columns[name] = cells.infer_objects()
    return pd.DataFrame(columns), units


def record_id_of(frame: pd.DataFrame) -> Any:
    """REDCap writes it first, and calls it record_id unless the project has renamed it."""
    return next((label for label in frame.columns if name_key(label) == "record id"), frame.columns[0])


def has_repeats(frame: pd.DataFrame) -> bool:
    """Whether `frame` is an export of REDCap with repeated instruments."""
    return len(_REPEAT_COLUMNS.intersection(map(name_key, frame.columns))) == 2


def has_events(frame: pd.DataFrame) -> bool:
    """Whether `frame` is an export of REDCap with a row for each event of a record."""
    keys = [name_key(label) for label in frame.columns]
    return "redcap event name" in keys[1:] or keys[:2] == ["record id", "event name"]


def events_fit_together(frame: pd.DataFrame) -> bool:
    """Whether each field is filled in at one event only, so that joining a record's rows loses nothing."""
    return not any(found.differ for found in _record_fields(frame).values())


def records_joined(frame: pd.DataFrame) -> pd.DataFrame:
    """One row for each REDCap record."""
    fields = _record_fields(frame)
    _warn_of_repeats([label for label, found in fields.items() if found.differ])
    return pd.DataFrame({label: found.cells for label, found in fields.items()})


def _record_fields(frame: pd.DataFrame) -> dict[Any, _Firsts]:
    cases = _RowsOfCases(frame[record_id_of(frame)])
    kept = [label for label in frame.columns if name_key(label) not in _REPEAT_COLUMNS | _EVENT_COLUMNS]
    return {label: cases.first(frame[label]) for label in kept}


def _rows_by_name(names: pd.Series) -> dict[str, Ints]:
    """The rows of each result, whatever the letter case of its name."""
    positions, distinct = pd.factorize(names)
    spellings: dict[str, str] = {}
    usual = [spellings.setdefault(name_key(name), name) for name in map(cell_text, distinct)]
    named = np.array([*usual, ""], object)[positions]
    rows = pd.Series(named).groupby(named, sort=False).indices
    return {name: rows[name] for name in spellings.values() if name}


def _are_amounts(cells: pd.Series) -> bool:
    quantities = map(to_quantity, cells.dropna().unique())
    return all(quantity is not None and not quantity.unit for quantity in quantities)


def _warn_of_repeats(names: Sequence[Any]) -> None:
    if names:
        warn(f"Some cases have several different values of {listing(names)}. The first of each is used.")


# Noticing that a training table has several rows for each case.

_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 12
_MOST_COLUMNS = 30
_ID = re.compile(r"id\b|mrn|patient|subject|respondent|participant|record|accession")
_NAME = re.compile(r"test|item|analyte|variable|question|param|component|attribute|loinc")
_VALUE = re.compile(r"(value|result|answer|response|reading|measure|wert)(?! ?id)")


def warn_of_shape(frame: pd.DataFrame) -> None:
    if has_repeats(frame):
        warn(
            "The table has REDCap's repeated rows. Pass it through read_table, which joins those of a record."
        )
    elif has_events(frame):
        warn(
            "The table has a row for each REDCap event, and each row is learned as a case. "
            f"To keep the rows of a record together, give --group {record_id_of(frame)!r}."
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
