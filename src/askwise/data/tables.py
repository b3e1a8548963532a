"""Tables from frames, arrays and files: CSV, TSV, xlsx, Parquet, ARFF, and those of SPSS, Stata and SAS."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from askwise.data import delimited, parquet, row_kinds, shapes, statistical, workbook
from askwise.data.conversion import as_arrow, typed
from askwise.data.delimited import BAD_ROW
from askwise.data.header import check_distinct, is_unnamed
from askwise.data.reading import MissingCodes, Origin, Reading
from askwise.data.spelling import Names, misspelling, name_key
from askwise.errors import AskwiseError, listing, suggestion

__all__ = ["BAD_ROW", "Reading", "check_distinct", "read_table"]

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
BY_POSITION = "position"
"""The name of the header of a frame that was made from an array."""
_FOREIGN = [
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".json",
    ".zip",
    ".rds",
    ".rdata",
    ".pdf",
    ".npz",
    ".askwise",
]
_NOT_DELIMITED = (*workbook.SUFFIXES, *statistical.SUFFIXES)
_TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".md", ".gz", ".bz2", ".zst")
_STORED = ("missing", "header_rows", "multi", "long", "repeats")
_PLAIN = Reading()


def read_table(
    source: Source, reading: Reading = _PLAIN, expect: Sequence[str] = (), verbatim: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a whole table, with one row for each case.

    Parameters
    ----------
    source : path or DataFrame
        Of `reading`, a DataFrame gets the options `missing`, `multi`, `long`, `repeats` and `decimal`.
    reading : Reading
        The options that settle what the file leaves open.
    expect : list of str
        Names of columns, which help to find the header and the sheet.
    verbatim : list of str
        Columns that stay text.

    Returns
    -------
    DataFrame
        Columns of plain numbers, or of true and false, get that dtype. The rest stay as they were typed.
        The options and the file's own labels are in its `attrs`, from where `fit` takes them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from askwise.data.tables import read_table
    >>> _ = Path("doses.csv").write_text("Ward 3\\n\\npatient;dose\\n007;1,5\\n012;2\\n")
    >>> read_table("doses.csv").to_dict("list")
    {'patient': ['007', '012'], 'dose': [1.5, 2.0]}
    """
    if is_source(source) and not isinstance(source, str | os.PathLike):
        source = _in_pandas(source)
    if isinstance(source, pd.DataFrame):
        has_options = reading.missing or reading.multi or reading.long or reading.repeats or reading.decimal
        if not has_options and not _has_records_to_join(source, reading):
            return shapes.without_unopened_forms(source)
        frame, origin = _as_cases(source.copy(deep=False), Origin.of(source), reading)
    else:
        frame, origin = _read_file(source, reading, expect, _verbatim(reading, verbatim))
    given = {name: value for name in _STORED if (value := getattr(reading, name)) not in (None, ())}
    decimal = reading.decimal or origin.decimal
    replace(origin, options=origin.options | given, decimal=decimal).attach_to(frame)
    return frame


def read_chunks(
    source: Source,
    reading: Reading = _PLAIN,
    expect: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    cells: int = 1_000_000,
    marks_bad_rows: bool = False,
) -> Iterator[pd.DataFrame]:
    """A table in order, about `cells` cells at a time, and at least one chunk even if it has no rows.

    The cells of a CSV stay text, so that what a cell means does not depend on its chunk. Only a CSV or
    Parquet with one row for each case is never held whole. With `marks_bad_rows`, a row of a CSV
    that has too many cells keeps its place, and a last column `BAD_ROW` gives the reason.
    """
    if isinstance(source, pd.DataFrame):
        yield from _slices(read_table(source, reading), cells)
        return
    with _opening(source) as path:
        if parquet.holds(path):
            chunks = parquet.chunks(path, verbatim, cells)
        elif _is_delimited(path):
            file = delimited.TextFile(path, reading, expect, _verbatim(reading, verbatim), marks_bad_rows)
            chunks = file.chunks(cells)
        else:
            chunks = iter([_load(path, reading, expect, _verbatim(reading, verbatim))[0]])
        for chunk in chunks:
            if _is_long(chunk, reading) or _has_records_to_join(chunk, reading):
                chunk = pd.concat([chunk, *chunks], ignore_index=True)
            chunk = row_kinds.without_rows(chunk, row_kinds.preview_rows(chunk))
            yield from _slices(_as_cases(chunk, Origin(), reading, untouched=verbatim)[0], cells)


def is_source(source: Any) -> bool:
    """Whether `read_table` takes it: a path, or a frame of pandas, Polars or Arrow."""
    is_lazy = type(source).__name__ == "LazyFrame"
    return is_lazy or isinstance(source, str | os.PathLike | pd.DataFrame) or hasattr(source, "to_pandas")


def is_list_of_dicts(source: Any) -> bool:
    return isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source)


def as_frame(X: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """A frame, a path, a list of dicts, or an array whose columns get the names x0, x1, ..."""
    if is_list_of_dicts(X) and X:
        X = pd.DataFrame(list(X))
    if isinstance(X, str | os.PathLike):
        return read_table(X, expect=expect)
    if is_source(X):
        return shapes.without_unopened_forms(_in_pandas(X))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise AskwiseError("X is one dict, but a table is needed. For a single case, pass [X].")
    from sklearn.utils import check_array  # Reading a file must not wait a second for scikit-learn.

    mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
    array = check_array(np.array(X, dtype=object) if mixed else X, dtype=None, ensure_all_finite=False)
    names = pd.Index([f"x{number}" for number in range(array.shape[1])], name=BY_POSITION)
    return pd.DataFrame(array, columns=names, copy=False).infer_objects()


def rows_are_cases(header: pd.DataFrame, reading: Reading) -> bool:
    """Whether each row of a table with this header is a case as it stands, with no code to be emptied."""
    is_joined = _is_long(header, reading) or _has_records_to_join(header, reading)
    may_change = shapes.has_tick_boxes(header) or row_kinds.may_hold_previews(header)
    return not (reading.missing or is_joined or may_change)


def estimate_rows(path: Path) -> int | None:
    """About how many rows a file has, where that is quick to tell."""
    if parquet.holds(path):
        return parquet.count_rows(path)
    return delimited.estimate_rows(path) if _is_delimited(path) else None


def is_named_as_table(path: Path) -> bool:
    """Whether `path` is a folder, or has a suffix that tables have."""
    return not _is_delimited(path) or path.suffix.lower() in (*_TEXT, ".xls", ".ods", ".rds")


def find_column(frame: pd.DataFrame, name: object) -> Any:
    """The label in `frame` that a user means by `name`."""
    number = Names(frame.columns).find(name)
    if number is None:
        choices = suggestion(name, map(str, frame.columns))
        joined = frame.shape[1] == 1 or any(mark in str(label) for label in frame.columns for mark in ";\t")
        hint = " If its cells were not told apart, give --separator." if joined else ""
        raise AskwiseError(f"The table has no column {listing([name])}. {choices}{hint}")
    return frame.columns[number]


def find_fields(frame: pd.DataFrame, fields: Sequence[str], where: str) -> dict[str, Any]:
    """The label in `frame` of each of `fields` that it has. A misspelt one is an error, and not ignored."""
    names = Names(fields)
    meant = [(fields[at], label) for label in frame.columns if (at := names.find(label)) is not None]
    check_distinct([field for field, _ in meant], where)
    labels = dict(meant)
    others = [str(label) for label in frame.columns if label not in labels.values()]
    for field in fields:
        if field not in labels and (slip := misspelling(field, others)):
            raise AskwiseError(f"{where} has a column {slip!r}. Did you mean {field!r}? Rename it.")
    return {field: labels[field] for field in fields if field in labels}


def _in_pandas(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    converted = pd.DataFrame((frame.collect() if hasattr(frame, "collect") else frame).to_pandas())
    if type(frame).__module__.startswith("polars"):
        # An Enum arrives as an ordered Categorical, though it only lists what is allowed.
        for name in converted.select_dtypes("category"):
            converted[name] = converted[name].cat.as_unordered()
    return converted


def _read_file(
    source: str | os.PathLike[str], reading: Reading, expect: Sequence[str], verbatim: Sequence[str]
) -> tuple[pd.DataFrame, Origin]:
    with _opening(source) as path:
        frame, origin = _load(path, reading, [*expect, *reading.long], verbatim)
    frame = row_kinds.without_rows(frame, row_kinds.preview_rows(frame))
    frame, origin = _as_cases(frame, origin, reading)
    if _is_delimited(path):
        texts = {name: as_arrow(cells) for name, cells in frame.items()}
        del frame
        frame = _typed(texts, verbatim, origin.bare_na)
    for name in reading.categorical:
        label = find_column(frame, name)
        frame[label] = frame[label].astype("category")
    spare = [label for label in frame.columns if is_unnamed(label) and frame[label].isna().all()]
    return frame.drop(columns=spare) if spare else frame, origin


def _load(
    path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str]
) -> tuple[pd.DataFrame, Origin]:
    suffix = path.suffix.lower()
    if parquet.holds(path):
        return parquet.read(path), Origin()
    if suffix in workbook.SUFFIXES:
        return workbook.read(path, reading, expect, verbatim)
    if suffix in statistical.SUFFIXES:
        return statistical.read(path, reading)
    file = delimited.TextFile(path, reading, expect, verbatim)
    return file.read(), file.origin


def _as_cases(
    frame: pd.DataFrame, origin: Origin, reading: Reading, untouched: Sequence[str] = ()
) -> tuple[pd.DataFrame, Origin]:
    """With one row for each case, and without the missing codes. `frame` may be changed."""
    names_in_file = Names(frame.columns)
    frame = shapes.without_unopened_forms(frame)
    if _is_long(frame, reading):
        id_column, name_column, value_column = (find_column(frame, name) for name in reading.long)
        frame, units = shapes.widened(frame, id_column, name_column, value_column, reading)
        named = [{"column": name, "unit": unit} for name, unit in units.items() if not unit.isdigit()]
        origin = replace(
            origin,
            id_column=str(id_column),
            codebook=[*origin.codebook, *named],
            result_units={name_key(name): unit for name, unit in units.items()},
        )
    elif _has_records_to_join(frame, reading):
        frame = shapes.records_joined(frame, reading)
        origin = replace(origin, id_column=str(shapes.record_id_of(frame)))
    if reading.trained is None:  # A later file need not have every column that the stored options name.
        for name in reading.named_columns:
            if names_in_file.find(name) is None:
                find_column(frame, name)
    if reading.missing:
        skipped = set(map(Names(frame.columns).find, [*untouched, origin.id_column]))
        for position, label in enumerate(frame.columns):
            if position not in skipped:
                codes = MissingCodes(reading.missing_in(label))
                frame.isetitem(position, codes.emptied(frame.iloc[:, position]))
    return frame, origin


def _is_long(frame: pd.DataFrame, reading: Reading) -> bool:
    """A model that was fitted on a long table also takes a wide one."""
    if reading.long and reading.trained:
        return all(Names(frame.columns).find(name) is not None for name in reading.long[1:])
    return bool(reading.long)


def _has_records_to_join(frame: pd.DataFrame, reading: Reading) -> bool:
    if shapes.has_repeats(frame):
        return reading.origin.joins_instruments
    if shapes.has_events(frame):
        if reading.trained:
            return reading.origin.id_column is not None
        return reading.repeats is not None or shapes.events_fit_together(frame)
    return False


def _is_delimited(path: Path) -> bool:
    return not parquet.holds(path) and path.suffix.lower() not in _NOT_DELIMITED


def _verbatim(reading: Reading, others: Sequence[str]) -> list[str]:
    return [
        *others,
        *reading.categorical,
        *reading.multi,
        *(reading.trained.verbatim if reading.trained else ()),
    ]


def _typed(texts: dict[Any, pa.ChunkedArray], verbatim: Sequence[str], bare_na: bool) -> pd.DataFrame:
    """Empties `texts`, so that each column's text is freed once it is typed."""
    kept = set(map(Names(texts).find, verbatim))
    columns = {}
    for position, name in enumerate(list(texts)):
        cells = texts.pop(name)
        columns[name] = cells.to_pandas() if position in kept else typed(name, cells, bare_na)
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _slices(frame: pd.DataFrame, cells: int) -> Iterator[pd.DataFrame]:
    size = max(1, cells // max(1, frame.shape[1]))
    if len(frame) <= 2 * size:
        return iter([frame])
    return (frame.iloc[start : start + size] for start in range(0, len(frame), size))


@contextmanager
def _opening(source: str | os.PathLike[str]) -> Iterator[Path]:
    if not isinstance(source, str | os.PathLike):
        raise AskwiseError(f"A table is a DataFrame or the path of a file, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        if not path.exists():
            raise AskwiseError(f"There is no file {path}. Check its name and folder.")
        if path.suffix.lower() in _FOREIGN or not (path.is_file() or path.is_dir()):
            raise AskwiseError(
                f"{path} is not a kind of table that can be read. Save it as CSV, xlsx or Parquet."
            )
        yield path
    except OSError as error:
        raise AskwiseError(f"Cannot read {path}: {error.strerror or error}.") from error
