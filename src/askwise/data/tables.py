"""Tables from files: CSV and TSV, xlsx, Parquet, ARFF, and those of SPSS, Stata and SAS."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from askwise.data import arff, delimited, parquet, placeholders, shapes, statistical, workbook
from askwise.data.codes import as_arrow, typed
from askwise.data.delimited import BAD_ROW
from askwise.data.header import check_distinct, is_unnamed
from askwise.data.reading import MissingCodes, Origin, Reading
from askwise.data.spelling import Names, name_key
from askwise.errors import AskwiseError, listing, suggestion

__all__ = [
    "BAD_ROW",
    "Reading",
    "Source",
    "check_distinct",
    "estimate_rows",
    "find_column",
    "read_chunks",
    "read_table",
    "rows_are_cases",
]

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_FOREIGN = (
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
)
_NOT_DELIMITED = (*workbook.SUFFIXES, *statistical.SUFFIXES, *arff.SUFFIXES)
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
    if isinstance(source, pd.DataFrame):
        has_options = reading.missing or reading.multi or reading.long or reading.repeats or reading.decimal
        if not has_options and not _has_records_to_join(source, reading):
            return placeholders.without_unopened_forms(source)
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
            chunk = placeholders.without_test_responses(chunk)
            yield from _slices(_as_cases(chunk, Origin(), reading, untouched=verbatim)[0], cells)


def rows_are_cases(header: pd.DataFrame, reading: Reading) -> bool:
    """Whether each row of a table with this header is a case as it stands, with no code to be emptied."""
    is_joined = _is_long(header, reading) or _has_records_to_join(header, reading)
    return not (reading.missing or is_joined or placeholders.may_hold_placeholders(header))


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


def _read_file(
    source: str | os.PathLike[str], reading: Reading, expect: Sequence[str], verbatim: Sequence[str]
) -> tuple[pd.DataFrame, Origin]:
    with _opening(source) as path:
        frame, origin = _load(path, reading, [*expect, *reading.long], verbatim)
    frame, origin = _as_cases(placeholders.without_test_responses(frame), origin, reading)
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
    if suffix in arff.SUFFIXES:
        return arff.read(path, reading), Origin()
    file = delimited.TextFile(path, reading, expect, verbatim)
    return file.read(), file.origin


def _as_cases(
    frame: pd.DataFrame, origin: Origin, reading: Reading, untouched: Sequence[str] = ()
) -> tuple[pd.DataFrame, Origin]:
    """With one row for each case, and without the missing codes. `frame` may be changed."""
    names_in_file = Names(frame.columns)
    frame = placeholders.without_unopened_forms(frame)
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
