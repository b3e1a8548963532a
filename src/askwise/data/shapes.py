"""Tables with several rows for a case, one for each result, and REDCap's events, instruments and forms."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats, Ints
from askwise._utils.lazy import lazy
from askwise.data import times
from askwise.data.header import check_distinct
from askwise.data.reading import Reading
from askwise.data.spelling import (
    GAPS,
    are_stray,
    cell_text,
    fold,
    fold_cells,
    in_double,
    name_key,
    readings,
    to_quantity,
    unit_key,
)
from askwise.errors import AskwiseError, listing, warn

_INSTANCE_COLUMNS = {"redcap repeat instance", "repeat instance"}
_REPEAT_COLUMNS = {"redcap repeat instrument", "repeat instrument", *_INSTANCE_COLUMNS}
_EVENT_COLUMNS = {"redcap event name", "event name"}
_TICK_BOX = re.compile(r".+___\w+|.*\(choice=.*\)", re.DOTALL)
_FORM_STATUS = re.compile(r".+_complete|complete\?( \(\d+\))?", re.IGNORECASE)
_NO_FIELD = re.compile(r"record id|redcap .*|event name|repeat inst.*|.*timestamp|survey identifier")
_UNTOUCHED = ["", "na", "0", "0.0", "unchecked", "incomplete", "false"]
_NO_RESULT = GAPS - {"none", "-", "--"}
_UNIT = re.compile(r"\b(units?|uom)\b|valueuom")
_ID = re.compile(r"id\b|mrn|patient|subject|respondent|participant|record|accession")
_NAME = re.compile(r"test|item|analyte|variable|question|param|component|attribute|loinc")
_VALUE = re.compile(r"(value|result|answer|response|reading|measure|wert)(?! ?id)")
_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 12
_MOST_COLUMNS = 30


class _Joiner:
    """Gives each case one cell of a column. The cases are in the order of their first rows."""

    def __init__(self, frame: pd.DataFrame, id_column: Any, others: Sequence[Any], reading: Reading) -> None:
        """The dates among the columns `others` order a case's rows."""
        self._frame = frame
        self._others = others
        self._repeats = reading.repeats
        self._day_first = None if reading.dates is None else reading.dates == "day-first"
        self._case_of, distinct = pd.factorize(frame[id_column])
        self._count = len(distinct)
        self.chosen_by_date: list[Any] = []
        if (self._case_of < 0).any():
            row = int(self._case_of.argmin()) + 1
            raise AskwiseError(f"Row {row:,} of the data has no {id_column!r}, so it belongs to no case.")

    def varies(self, label: Any) -> bool:
        """Whether some case has two values in this column."""
        results = self._results(label, None)
        return bool(results[~results.is_gap].groupby("case").value.nunique().gt(1).any())

    def cells(self, label: Any, rows: Ints | None = None, name: Any = None) -> pd.Series:
        """Each case's cell of the column `label`, among `rows`, which hold the result `name`."""
        results = self._results(label, rows)
        given = results[~results.is_gap]
        cells = self._frame[label]
        if given.groupby("case").value.nunique().gt(1).any():
            numbers = _numbers(cells.iloc[given.row]) if self._repeats in ("min", "max", "mean") else None
            if numbers is not None and self._repeats == "mean":
                means = pd.Series(numbers).groupby(given.case.to_numpy()).mean()
                # Rounded, so that the order of the sum leaves no trace.
                means = means.map("{:.12g}".format).astype(float).reindex(range(self._count))
                return means if pd.api.types.is_numeric_dtype(cells) else means.astype("string")
            if numbers is None:
                given = self._in_time_order(given, cells, label if name is None else name)
            else:
                given = given.iloc[np.argsort(numbers if self._repeats == "min" else -numbers, kind="stable")]
        # A text such as NA is taken only where a case has nothing else.
        chosen = pd.concat([given, results[results.is_gap]]).drop_duplicates("case")
        return cells.iloc[chosen.row].set_axis(chosen.case.to_numpy()).reindex(range(self._count))

    def _results(self, label: Any, rows: Ints | None) -> pd.DataFrame:
        """The filled cells: the row and the case of each, a number for its value, and whether it is a gap."""
        rows = np.arange(len(self._frame)) if rows is None else rows
        values, distinct = pd.factorize(self._frame[label].iloc[rows])
        is_gap = np.array(
            [isinstance(cell, str) and cell.lower() in _NO_RESULT for cell in distinct.tolist()] + [False]
        )
        results = {"row": rows, "case": self._case_of[rows], "value": values, "is_gap": is_gap[values]}
        return pd.DataFrame(results)[values >= 0]

    def _in_time_order(self, given: pd.DataFrame, cells: pd.Series, name: Any) -> pd.DataFrame:
        """With the result that counts first in each case. Only `repeats` lets the file's order decide."""
        if self._moments is None and self._repeats in ("first", "last"):
            return given if self._repeats == "first" else given.iloc[::-1]
        given = given.assign(moment=0 if self._moments is None else self._moments[given.row])
        earliest = given[given.moment == given.groupby("case").moment.transform("min")]
        counts = earliest.groupby("case").value.nunique()
        if counts.max() > 1 and self._repeats not in ("first", "last"):
            tied = earliest[earliest.case == counts.idxmax()].drop_duplicates("value")
            raise AskwiseError(
                f"Rows {tied.row.iloc[0] + 1:,} and {tied.row.iloc[1] + 1:,} of the data give one case "
                f"different values of {name!r}, and no date says which came first. Say which counts with "
                "--repeats first, last, or for numbers min, max or mean (in Python, Reading(repeats=...))."
            )
        if self._repeats is None:
            self.chosen_by_date.append(name)
        return earliest.iloc[np.argsort(cells.iloc[earliest.row].astype(str).to_numpy(), kind="stable")]

    @lazy
    def _moments(self) -> Ints | None:
        """Each row's rank by its dates, then its times, then REDCap's instance. "last" reverses it."""
        dates, clocks, instances = [], [], []
        for label in filter(self.varies, self._others):
            positions, found = pd.factorize(self._frame[label])
            distinct = found.tolist()
            if name_key(label) in _INSTANCE_COLUMNS:
                instances.append(
                    pd.to_numeric(self._frame[label].astype(object), errors="coerce").to_numpy(float)
                )
            elif times.are_dates(distinct):
                dates.append(np.array([*self._days(label, distinct), None], float)[positions])
            elif ":" in str(distinct[0]) and None not in (seconds := list(map(_seconds, distinct))):
                clocks.append(np.array([*seconds, None], float)[positions])
        if not dates + clocks + instances:
            return None
        keys = np.column_stack(dates + clocks + instances) * (-1 if self._repeats == "last" else 1)
        return np.unique(np.nan_to_num(keys, nan=np.inf), axis=0, return_inverse=True)[1].ravel()

    def _days(self, label: Any, distinct: Sequence[Any]) -> list[float | None]:
        texts = [cell for cell in distinct if isinstance(cell, str)]
        day_first = times.day_order(texts) if self._day_first is None else self._day_first
        if day_first is None and any(times.is_short_date(text) and "." not in text[:3] for text in texts):
            raise AskwiseError(
                f"The dates in {label!r} could have their day or their month first, and they decide between "
                "repeated results. Give --dates day-first or --dates month-first."
            )
        last_year = times.last_year_of(texts[:_SAMPLE_ROWS])
        return [times.to_days(cell, bool(day_first), last_year) for cell in distinct]

    def warn_of_choices(self) -> None:
        if self.chosen_by_date:
            warn(
                f"Some cases have several different values of {listing(self.chosen_by_date)}. The earliest "
                "of each counts. For another, give --repeats."
            )


def widened(
    frame: pd.DataFrame, id_column: Any, name_column: Any, value_column: Any, reading: Reading
) -> tuple[pd.DataFrame, dict[str, str]]:
    """One row for each id with a column for each name, and the unit of each result that has one.

    Other columns stay if each case has one value of them.
    """
    others = [label for label in frame.columns if label not in (name_column, value_column)]
    joiner = _Joiner(frame, id_column, others, reading)
    unit_columns = [label for label in others if _UNIT.search(name_key(label)) and frame[label].notna().any()]
    varying = list(filter(joiner.varies, others))
    columns = {label: joiner.cells(label) for label in others if label not in varying}
    if left_out := [label for label in varying if label not in unit_columns]:
        warn(f"Columns that differ between the rows of a case are left out: {listing(left_out)}.")
    rows_by_name = _rows_by_name(frame[name_column])
    check_distinct([*map(str, columns), *rows_by_name], "With one column for each result, the table")

    # OMOP gives a unit both as an id and as text, and text is what a person knows.
    unit_columns.sort(key=lambda label: cell_text(frame[label].dropna().iloc[0]).isdigit())
    units = {}
    for name, rows in rows_by_name.items():
        rows = rows[frame[value_column].iloc[rows].notna().to_numpy()]
        if unit_columns and _are_amounts(frame[value_column].iloc[rows]):
            trained = reading.origin.result_units.get(name_key(name))
            rows, units[name] = _in_one_unit(name, rows, frame[unit_columns[0]], trained)
        columns[name] = joiner.cells(value_column, rows, name).infer_objects()
    joiner.warn_of_choices()
    return pd.DataFrame(columns), {name: unit for name, unit in units.items() if unit}


def _in_one_unit(name: str, rows: Ints, units: pd.Series, trained: str | None) -> tuple[Ints, str]:
    """The `rows` of a result without the few in a stray unit, and the unit of the rest."""
    positions, distinct = pd.factorize(units.iloc[rows])
    spellings = [cell_text(unit) for unit in distinct.tolist()]
    keys = np.array([*("" if fold(unit) in GAPS else unit_key(unit) for unit in spellings), ""])[positions]
    counts = pd.Series(keys[keys != ""]).value_counts()
    if counts.empty:
        return rows, ""
    usual = trained or spellings[positions[np.argmax(keys == counts.index[0])]]
    strays = np.flatnonzero((keys != "") & (keys != unit_key(usual)))
    if len(strays):
        other = spellings[positions[strays[0]]]
        if not are_stray(len(strays), len(rows)):
            fault = (
                f"was in {usual!r} in training, and is in" if trained else f"mixes the units {usual!r} and"
            )
            raise AskwiseError(f"The result {name!r} {fault} {other!r}. Convert it all to {usual!r}.")
        numbers = ", ".join(f"{row + 1:,}" for row in rows[strays[:5]])
        warn(
            f"{name!r} is in {usual!r}, so a result in {other!r} is read as empty: row {numbers} of the data."
        )
    return np.delete(rows, strays), usual


def record_id_of(frame: pd.DataFrame) -> Any:
    """REDCap writes it first, and calls it record_id unless the project has renamed it."""
    return next((label for label in frame.columns if name_key(label) == "record id"), frame.columns[0])


def has_repeats(frame: pd.DataFrame) -> bool:
    """Whether `frame` is an export of REDCap with repeated instruments."""
    return len(_REPEAT_COLUMNS.intersection(map(name_key, frame.columns))) == 2


def has_events(frame: pd.DataFrame) -> bool:
    """Whether `frame` is an export of REDCap with a row for each event of a record."""
    keys = [name_key(label) for label in frame.columns]
    return "redcap event name" in keys[1:] or ("record id" in keys and not _EVENT_COLUMNS.isdisjoint(keys))


def records_of(table: Any) -> pd.Series | None:
    """The record of each row, where the rows of `table` are REDCap's events."""
    if not isinstance(table, pd.DataFrame) or not has_events(table):
        return None
    return table[record_id_of(table)]


def events_fit_together(frame: pd.DataFrame) -> bool:
    """Whether each field is filled in at one event only, so that joining a record's rows loses nothing."""
    joiner = _Joiner(frame, record_id_of(frame), (), Reading())
    return not any(map(joiner.varies, _fields(frame)))


def records_joined(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """One row for each REDCap record."""
    joiner = _Joiner(frame, record_id_of(frame), list(frame.columns), reading)
    joined = pd.DataFrame({label: joiner.cells(label) for label in _fields(frame)})
    joiner.warn_of_choices()
    return joined


def has_tick_boxes(frame: pd.DataFrame) -> bool:
    """Whether `frame` is an export of REDCap with a form that has tick boxes."""
    return any(_forms(frame))


def without_unopened_forms(frame: pd.DataFrame) -> pd.DataFrame:
    """REDCap writes 0 in the tick boxes of a form that was never opened. They are empty."""
    for boxes, fields, status in _forms(frame):
        untouched = [fold_cells(frame.iloc[:, at]).isin(_UNTOUCHED) for at in [*boxes, status]]
        empty = [fold_cells(frame.iloc[:, at]).isin(["", "na"]) for at in fields]
        unopened = pd.concat([*untouched, *empty], axis=1).all(axis=1).to_numpy()
        if unopened.any():
            frame = frame.copy(deep=False)
            for at in boxes:
                frame.isetitem(at, frame.iloc[:, at].convert_dtypes().mask(unopened))
    return frame


def check_rows_are_cases(frame: pd.DataFrame) -> None:
    """Refuse a training table whose rows are the parts of cases."""
    if has_repeats(frame):
        raise AskwiseError(
            "The table has REDCap's repeated rows. Pass it through askwise.data.tables.read_table, which "
            "joins those of a record. If each row is a case, give the records as groups."
        )
    if found := _long_columns(frame.iloc[:_SAMPLE_ROWS]):
        raise AskwiseError(
            "The table seems to have one row for each result, where one for each case is needed. For one "
            f"case for each {found[0]!r}, give --long '{','.join(map(str, found))}' (in Python, "
            f"Reading(long=...)). If each row is a case, give --group {found[0]!r} (groups=)."
        )


def _fields(frame: pd.DataFrame) -> list[Any]:
    return [label for label in frame.columns if name_key(label) not in _REPEAT_COLUMNS | _EVENT_COLUMNS]


def _forms(frame: pd.DataFrame) -> Iterator[tuple[list[int], list[int], int]]:
    """For each form with tick boxes: their positions, those of its other fields, and that of its status."""
    labels = list(map(str, frame.columns))
    start = 0
    for end in [at for at, label in enumerate(labels) if _FORM_STATUS.fullmatch(label)]:
        boxes = [at for at in range(start, end) if _TICK_BOX.fullmatch(labels[at])]
        # The first column is the record's id, whatever it is called.
        others = [at for at in range(max(start, 1), end) if not _NO_FIELD.fullmatch(name_key(labels[at]))]
        if boxes:
            yield boxes, [at for at in others if at not in boxes], end
        start = end + 1


def _rows_by_name(names: pd.Series) -> dict[str, Ints]:
    """The rows of each result, whatever the letter case of its name."""
    positions, distinct = pd.factorize(names)
    spellings: dict[str, str] = {}
    usual = [spellings.setdefault(name_key(name), name) for name in map(cell_text, distinct)]
    named = np.array([*usual, ""], object)[positions]
    rows = pd.Series(named).groupby(named, sort=False).indices
    return {name: rows[name] for name in spellings.values() if name}


def _are_amounts(cells: pd.Series) -> bool:
    """Whether the results are numbers with no unit of their own."""
    sample = cells.iloc[:_SAMPLE_ROWS].unique().tolist()
    quantities = [to_quantity(cell) for cell in sample if fold(cell) not in GAPS]
    return all(quantity is not None and not quantity.unit for quantity in quantities)


def _numbers(cells: pd.Series) -> Floats | None:
    """The results as numbers, if they all are numbers in one unit."""
    positions, distinct = pd.factorize(in_double(cells))
    quantities = [quantity for cell in distinct.tolist() if (quantity := to_quantity(cell))]
    if len(quantities) < len(distinct) or len({unit_key(each.unit) for each in quantities} - {""}) > 1:
        return None
    return np.array([each.beyond(next(iter(readings(each.amount).values()))) for each in quantities])[
        positions
    ]


def _seconds(cell: Any) -> float | None:
    hours = times.to_hours(cell)
    return times.to_seconds(cell) if hours is None else 3600 * hours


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
            is_a_sole_value = len(values) == 1 and _ID.search(name_key(id_column))
            if is_named_so or (is_a_grid and (named_values or is_a_sole_value)):
                return id_column, name, max(named_values or values, key=counts.__getitem__)
    return None


def _hashable(cells: pd.Series) -> pd.Series:
    """A cell may hold a list."""
    return cells.map(str) if cells.dtype == object else cells
