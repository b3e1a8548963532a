"""Writing a table as CSV, TSV or Parquet, a part at a time."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from askwise._utils.files import atomic
from askwise.data.parquet import SUFFIXES
from askwise.errors import AskwiseError

_ROW_GROUP = 2**17
_FORMULA = r"^([\t\r]|\s*[-+=@－＋＝＠])"
_NUMBER = r"^[-+][0-9.,]*[0-9]([eE][-+]?[0-9]+)?%?$"


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    write_tables([pa.Table.from_pandas(frame, preserve_index=False)], path)


def write_tables(tables: Iterable[pa.Table], path: str | os.PathLike[str]) -> None:
    """Write one or more tables with the same columns as one file, in the format that its suffix names."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".json", ".gz", ".zip"):
        raise AskwiseError(f"Cannot write {path}: tables are written as .csv, .tsv or .parquet. Choose one.")
    with atomic(path) as temporary, temporary.open("wb") as file:
        parts = iter(tables)
        first = next(parts)
        parts = (table.cast(first.schema) for table in chain([first], parts))
        if suffix in SUFFIXES:
            _write_parquet(parts, first.schema, file)
        else:
            _write_text(parts, first.column_names, file, "\t" if suffix == ".tsv" else ",")


def _write_parquet(tables: Iterator[pa.Table], schema: pa.Schema, file: BinaryIO) -> None:
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        group = schema.empty_table()
        for table in tables:
            group = pa.concat_tables([group, table])
            if len(group) >= _ROW_GROUP:
                writer.write_table(group)
                group = schema.empty_table()
        if len(group):
            writer.write_table(group)


def _write_text(tables: Iterator[pa.Table], names: list[str], file: BinaryIO, separator: str) -> None:
    header = io.StringIO()
    safe_names = _as_cells(pa.chunked_array([names])).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(safe_names)
    file.write(header.getvalue().encode())
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    for table in tables:
        pyarrow.csv.write_csv(pa.table([_as_cells(column) for column in table.columns], names), file, options)


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text that a spreadsheet would run as a formula gets an apostrophe first. Numbers stay numbers."""
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        texts = [str(cell) if cell else None for cell in column.to_pylist()]
        column = pa.chunked_array([texts], pa.string())
    text = column.cast(pa.string())
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
