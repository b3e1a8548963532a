"""Tables in a Parquet file, or in a folder of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from askwise.errors import AskwiseError
from askwise.io.header import check_distinct
from askwise.io.spelling import Names

SUFFIXES = (".parquet", ".pq", ".parq")


@dataclass(frozen=True)
class Piece:
    """One row group, which any machine that sees the same files can read."""

    fragment: ds.ParquetFileFragment
    schema: pa.Schema
    first_row: int

    def chunks(self, verbatim: Sequence[str], cells: int) -> Iterator[pd.DataFrame]:
        size = max(1, cells // len(self.schema))
        with _reading(self.fragment.path):
            for batch in self.fragment.to_batches(self.schema, batch_size=size, batch_readahead=1):
                yield _frame(pa.table(batch), verbatim)


def holds(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def read(path: Path) -> pd.DataFrame:
    with _reading(path):
        return _frame(_dataset(path).to_table(), ())


def chunks(path: Path, verbatim: Sequence[str], cells: int) -> Iterator[pd.DataFrame]:
    yield header(path, verbatim)
    for piece in pieces(path):
        yield from piece.chunks(verbatim, cells)


def header(path: Path, verbatim: Sequence[str]) -> pd.DataFrame:
    """The table without its rows."""
    with _reading(path):
        return _frame(_dataset(path).schema.empty_table(), verbatim)


def count_rows(path: Path) -> int:
    with _reading(path):
        return _dataset(path).count_rows()


def pieces(path: Path) -> Iterator[Piece]:
    with _reading(path):
        dataset, first_row = _dataset(path), 0
        for file in dataset.get_fragments():
            for fragment in file.split_by_row_group():
                yield Piece(fragment, dataset.schema, first_row)
                first_row += fragment.row_groups[0].num_rows


def _dataset(path: Path) -> ds.Dataset:
    """The files in the order of their numbers, part.2 before part.10, under a schema that fits them all."""
    found = ds.dataset(path.resolve(), format="parquet", partitioning="hive")
    if not found.files:
        raise AskwiseError(f"The folder {path} holds no Parquet files. Name a table, or a folder of them.")
    files = sorted(
        found.get_fragments(), key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.path)
    )
    check_distinct(found.schema.names, path)
    schemas = [found.schema, *(file.physical_schema for file in files)]
    fields = pa.unify_schemas(schemas, promote_options="permissive")
    schema = pa.schema([field for field in fields if not re.fullmatch(r"__\w*index\w*__", field.name)])
    return ds.FileSystemDataset(files, schema, found.format, found.filesystem)


def _frame(table: pa.Table, verbatim: Sequence[str]) -> pd.DataFrame:
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True)
    for number in map(Names(table.column_names).find, verbatim):
        if number is not None:
            frame.isetitem(number, pd.arrays.ArrowExtensionArray(table.column(number)))
    return frame


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise AskwiseError(f"Cannot read {path} as Parquet. Check that it is whole. ({cause})") from error
