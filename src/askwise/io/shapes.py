"""Tables with several rows for a case: one for each result, or REDCap's repeated instruments."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Ints
from askwise.errors import AskwiseError, listing, warn
from askwise.io.header import check_distinct
from askwise.io.quantities import unit_key
from askwise.io.spelling import cell_text, name_key

_REPEAT_COLUMNS = {
    "redcap repeat instrument",
    "redcap repeat instance",
    "repeat instrument",
    "repeat instance",
}
_EVENT_COLUMNS = {"redcap event name", "event name"}
_UNIT_NAME = re.compile(r"\b(units?|uom)\b|valueuom")
_VALUE_NAME = re.compile(r"value|result|answer|response|reading|measure|wert")
_SAMPLE_ROWS = 2000


class _Cases:
    """Which case each row belongs to. The cases are in the order of their first rows."""

    def __init__(self, ids: pd.Series) -> None:
        self.of_row, distinct = pd.factorize(ids)
        self.count = len(distinct)
        if (self.of_row < 0).any():
            row = int(self.of_row.argmin()) + 1
            raise AskwiseError(f"Row {row:,} of the data has no {ids.name!r}, so it belongs to no case.")

    def first(self, cells: pd.Series, rows: Ints | None = None) -> tuple[pd.Series, bool]:
        """Each case's first cell that is not empty, among `rows`, and whether a later one differs from it."""
        rows = np.arange(len(cells)) if rows is None else rows
        values = pd.factorize(cells.iloc[rows])[0]
        rows, values = rows[values >= 0], values[values >= 0]
        cases, firsts, case_of = np.unique(self.of_row[rows], return_index=True, return_inverse=True)
        chosen = cells.iloc[rows[firsts]].set_axis(cases).reindex(range(self.count))
        return chosen, bool((values != values[firsts][case_of]).any())


def widened(frame: pd.DataFrame, id_column: Any, name_column: Any, value_column: Any) -> pd.DataFrame:
    """One row for each id, with a column for each name. Other columns stay if constant in a case."""
    cases = _Cases(frame[id_column])
    others = [label for label in frame.columns if label not in (name_column, value_column)]
    unit_column = next((label for label in others if _UNIT_NAME.search(name_key(label))), None)
    firsts = {label: cases.first(frame[label]) for label in others}
    columns = {label: cells for label, (cells, differs) in firsts.items() if not differs}
    if varying := [label for label in others if label not in columns and label != unit_column]:
        warn(f"Columns that differ between the rows of a case are left out: {listing(varying)}.")
    results = _rows_by_name(frame[name_column])
    check_distinct([*map(str, columns), *results], "With one column for each result, the table")
    repeated = []
    for name, rows in results.items():
        cells, differs = cases.first(frame[value_column], rows)
        if unit_column is not None:
            cells = _with_mixed_units(cells, cases.first(frame[unit_column], rows)[0])
        columns[name] = cells.infer_objects()
        repeated += [name] * differs
    _warn_of_repeats(repeated)
    return pd.DataFrame(columns)


def is_redcap(frame: pd.DataFrame) -> bool:
    return len(_REPEAT_COLUMNS.intersection(map(name_key, frame.columns))) == 2


def records_joined(frame: pd.DataFrame) -> pd.DataFrame:
    """One row for each REDCap record, whose id is in the first column."""
    cases = _Cases(frame.iloc[:, 0])
    kept = [label for label in frame.columns if name_key(label) not in _REPEAT_COLUMNS | _EVENT_COLUMNS]
    firsts = {label: cases.first(frame[label]) for label in kept}
    _warn_of_repeats([label for label, (_, differs) in firsts.items() if differs])
    return pd.DataFrame({label: cells for label, (cells, _) in firsts.items()})


def warn_of_shape(frame: pd.DataFrame) -> None:
    """Warn if a training table seems to have several rows for each case."""
    if is_redcap(frame):
        warn(
            "The table has REDCap's repeated rows. Pass it through read_table, which joins those of a record."
        )
    elif 3 <= frame.shape[1] <= 30 and (found := _long_columns(frame.iloc[:_SAMPLE_ROWS])):
        warn(
            f"The table seems to have one row for each result, and each row is learned as a case. For one "
            f"case for each {found[0]!r}, give --long '{','.join(map(str, found))}'."
        )


def _long_columns(frame: pd.DataFrame) -> tuple[Any, Any, Any] | None:
    """An id that repeats, a name that seldom repeats for an id, and a value that varies with both."""
    texts = [label for label in frame.columns if not pd.api.types.is_numeric_dtype(frame[label].dtype)]
    if not texts or len(frame) < 12:
        return None
    codes = {label: pd.factorize(cells.astype("string"))[0] for label, cells in frame.items()}
    counts = {label: len(np.unique(cells)) for label, cells in codes.items()}

    def pairs(first: Any, second: Any) -> int:
        return len(np.unique(codes[first] * (len(frame) + 1) + codes[second]))

    for id_column in [label for label in frame.columns[:3] if 4 <= counts[label] <= 0.6 * len(frame)]:
        varying = [label for label in frame.columns if pairs(id_column, label) > 1.2 * counts[id_column]]
        names = [label for label in varying if label in texts and counts[label] <= len(frame) / 3]
        names = [label for label in names if pairs(id_column, label) >= 0.97 * len(frame)]
        values = [label for label in varying if label not in names[:1]]
        if len(values) > 1:
            values = [label for label in values if _VALUE_NAME.search(name_key(label))]
        if names and values:
            return id_column, names[0], max(values, key=counts.__getitem__)
    return None


def _rows_by_name(names: pd.Series) -> dict[str, Ints]:
    """The rows of each result, whatever the letter case of its name."""
    positions, distinct = pd.factorize(names)
    spellings: dict[str, str] = {}
    usual = [spellings.setdefault(name_key(name), name) for name in map(cell_text, distinct)]
    named = np.array([*usual, ""], object)[positions]
    rows = pd.Series(named).groupby(named, sort=False).indices
    return {name: rows[name] for name in spellings.values() if name}


def _with_mixed_units(cells: pd.Series, units: pd.Series) -> pd.Series:
    """Results in more than one unit carry it along, so that they are not taken for one quantity."""
    if len({unit_key(unit) for unit in units.dropna().unique()}) < 2:
        return cells
    return cells.astype("string") + " " + units.astype("string").fillna("")


def _warn_of_repeats(names: Sequence[Any]) -> None:
    if names:
        warn(f"Some cases have several different values of {listing(names)}. The first of each is used.")
