"""Tables from files: CSV and TSV, xlsx, and Parquet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from askwise.errors import AskwiseError, listing, suggestion
from askwise.io import delimited, parquet, workbook
from askwise.io.header import check_distinct, is_unnamed
from askwise.io.reading import Reading
from askwise.io.spelling import Names

__all__ = ["Reading", "Source", "check_distinct", "estimate_rows", "find_column", "read_chunks", "read_table"]

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".zip", ".sav", ".dta", ".pdf", ".npz", ".askwise")
_PLAIN = Reading()


def read_table(
    source: Source, reading: Reading = _PLAIN, expect: Sequence[str] = (), verbatim: Sequence[str] = ()
) -> pd.DataFrame:
    """A whole table. Columns of plain numbers or of true and false get that dtype; the rest stay as typed.

    `expect` holds column names that help to find the header and the sheet. Columns in `verbatim` stay text.
    """
    if isinstance(source, pd.DataFrame):
        return source
    with _opening(source) as path:
        verbatim = [*verbatim, *reading.categorical]
        if parquet.holds(path):
            frame = parquet.read(path)
        elif workbook.holds(path):
            frame = workbook.read(path, reading, expect)
        else:
            frame = delimited.read(path, reading, expect, verbatim)
    for name in reading.categorical:
        label = find_column(frame, name)
        frame[label] = frame[label].astype("category")
    spare = [label for label in frame.columns if is_unnamed(label) and frame[label].isna().all()]
    return frame.drop(columns=spare) if spare else frame


def read_chunks(
    source: Source,
    reading: Reading = _PLAIN,
    expect: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    cells: int = 1_000_000,
) -> Iterator[pd.DataFrame]:
    """A table in order, about `cells` cells at a time, and at least one chunk even if it has no rows.

    The cells of a CSV stay text, so that what a cell means does not depend on its chunk.
    """
    if not isinstance(source, pd.DataFrame):
        with _opening(source) as path:
            if parquet.holds(path):
                yield from parquet.chunks(path, verbatim, cells)
                return
            if not workbook.holds(path):
                yield from delimited.chunks(path, reading, expect, verbatim, cells)
                return
            source = workbook.read(path, reading, expect)
    size = max(1, cells // max(1, source.shape[1]))
    yield from (source.iloc[start : start + size] for start in range(0, max(1, len(source)), size))


def estimate_rows(path: Path) -> int | None:
    """About how many rows a file has, where that is quick to tell."""
    if parquet.holds(path):
        return parquet.count_rows(path)
    return None if workbook.holds(path) else delimited.count_lines(path)


def find_column(frame: pd.DataFrame, name: object) -> Any:
    """The label in `frame` that a user means by `name`."""
    number = Names(frame.columns).find(name)
    if number is None:
        choices = suggestion(name, map(str, frame.columns))
        joined = frame.shape[1] == 1 or any(mark in str(label) for label in frame.columns for mark in ";\t")
        hint = " If its cells were not told apart, give --separator." if joined else ""
        raise AskwiseError(f"The table has no column {listing([name])}. {choices}{hint}")
    return frame.columns[number]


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
