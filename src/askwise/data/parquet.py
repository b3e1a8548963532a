"""Tables in a Parquet file, or in a folder of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from askwise._utils import limits
from askwise.data.header import check_distinct
from askwise.data.spelling import Names
from askwise.errors import AskwiseError, listing

SUFFIXES = (".parquet", ".pq", ".parq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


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
        dataset = _dataset(path)
        first_row = 0
        for file in dataset.get_fragments():
            for fragment in file.split_by_row_group():
                yield Piece(fragment, dataset.schema, first_row)
                first_row += fragment.row_groups[0].num_rows


def _dataset(path: Path) -> ds.Dataset:
    """The files in the order of their numbers, part.2 before part.10, under a schema that fits them all."""
    root = path.resolve()
    # In nanoseconds, the default, INT96 dates past the year 2262 wrap around.
    found = ds.dataset(root, format=ds.ParquetFileFormat(coerce_int96_timestamp_unit="us"))
    if not found.files:
        raise AskwiseError(f"The folder {path} holds no Parquet files. Name a table, or a folder of them.")
    limits.check_columns(len(found.schema), path)
    files = sorted(found.get_fragments(), key=lambda file: _with_padded_numbers(file.path))
    check_distinct(found.schema.names, path)
    fields = _common_fields([file.physical_schema for file in files], path)
    partitions = _partitions([file.path for file in files], root, skip={field.name for field in fields})
    fields += [pa.field(key, values.type) for key, values in partitions.items()]
    return ds.FileSystemDataset.from_paths(
        [file.path for file in files],
        schema=pa.schema(fields),
        format=found.format,
        filesystem=found.filesystem,
        partitions=[_expression(partitions, number) for number in range(len(files))],
    )


def _with_padded_numbers(text: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def _common_fields(schemas: Sequence[pa.Schema], path: Path) -> list[pa.Field]:
    """Each column with the type that holds it in every file. pandas' index is left out."""
    variants: dict[str, list[pa.Field]] = {}
    for schema in schemas:
        for field in schema:
            if not re.fullmatch(r"__\w*index\w*__", field.name) and field not in variants.get(field.name, ()):
                variants.setdefault(field.name, []).append(field)
    return [fields[0] if len(fields) == 1 else _common_field(fields, path) for fields in variants.values()]


def _common_field(fields: Sequence[pa.Field], path: Path) -> pa.Field:
    """Types with no common one, such as numbers and text, are read as text, as in a CSV.

    So is single precision beside another type, which would make 5.699999809 of its 5.7.
    """
    if {field.type for field in fields} - {pa.null()} > {pa.float32()}:
        return pa.field(fields[0].name, pa.large_string())
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0]
    except pa.ArrowException:
        if any(pa.types.is_nested(field.type) for field in fields):
            types = listing(field.type for field in fields)
            raise AskwiseError(
                f"The files in {path} give {fields[0].name!r} the types {types}. Write them with one type."
            ) from None
        return pa.field(fields[0].name, pa.large_string())


def _partitions(files: Sequence[str], root: Path, skip: set[str]) -> dict[str, pa.Array]:
    """The columns that folders such as site=007 under `root` stand for, with the value for each file.

    Those in `skip` are in the files too, as Polars writes them.
    """
    keyed = []
    for file in files:
        folders = [name.partition("=") for name in Path(file).relative_to(root).parts[:-1]]
        keyed.append({unquote(key): unquote(value) for key, equals, value in folders if equals})
    partitions = {}
    for key in dict.fromkeys(key for values in keyed for key in values if key not in skip):
        texts = [None if values.get(key) == _NULL_PARTITION else values.get(key) for values in keyed]
        are_integers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts if text is not None)
        partitions[key] = pa.array(texts, pa.string()).cast(pa.int64() if are_integers else pa.string())
    return partitions


def _expression(partitions: dict[str, pa.Array], number: int) -> ds.Expression:
    expression = ds.scalar(True)
    for key, values in partitions.items():
        if values[number].is_valid:
            expression &= ds.field(key) == values[number]
    return expression


def _frame(table: pa.Table, verbatim: Sequence[str]) -> pd.DataFrame:
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True)
    for number, field in enumerate(table.schema):
        # Polars marks an Enum as ordered, though it only lists what is allowed.
        if pa.types.is_dictionary(field.type) and any(
            key.startswith(b"_PL_") for key in field.metadata or ()
        ):
            frame.isetitem(number, frame.iloc[:, number].cat.as_unordered())
    for position in map(Names(table.column_names).find, verbatim):
        if position is not None:
            frame.isetitem(position, pd.arrays.ArrowExtensionArray(table.column(position)))
    return frame


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise AskwiseError(f"Cannot read {path} as Parquet. Check that it is whole. ({cause})") from error
