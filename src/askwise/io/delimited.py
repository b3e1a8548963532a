"""Tables in text files, with commas, semicolons, tabs or bars between the cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Self

import charset_normalizer
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askwise.errors import AskwiseError, warn
from askwise.io.conventions import Conventions
from askwise.io.header import (
    SHORTEST_RULE,
    STROKE,
    column_names,
    find_header,
    is_rule,
    warn_of_dashes,
    warn_of_empty_rows,
)
from askwise.io.reading import Reading
from askwise.io.spelling import Names, plain_numbers

_HEAD_BYTES = 2**22
_SAMPLE_ROWS = 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read(path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str]) -> pd.DataFrame:
    layout = _Layout.of(path, reading, expect, verbatim)
    table = pa.concat_tables(layout.tables(2_000_000))
    texts = dict(zip(table.column_names, table.columns, strict=True))
    del table  # So that each column's text is freed once it is typed.
    typed = {name: _typed(texts.pop(name), name in layout.verbatim) for name in list(texts)}
    frame = pd.DataFrame(typed, copy=False)
    pa.default_memory_pool().release_unused()
    return frame


def chunks(
    path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str], cells: int
) -> Iterator[pd.DataFrame]:
    for table in _Layout.of(path, reading, expect, verbatim).tables(cells):
        yield table.to_pandas(types_mapper=pd.ArrowDtype)


def count_lines(path: Path) -> int:
    with _bytes(path) as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(_HEAD_BYTES), b""))


@dataclass(frozen=True)
class _Layout:
    """What the start of a file shows of the rest."""

    path: Path
    encoding: str
    separator: str
    lines_above: int
    """Up to the first case, the header included."""
    names: list[str]
    verbatim: set[str]
    conventions: Conventions

    @classmethod
    def of(cls, path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str]) -> Self:
        with _bytes(path) as file:
            head, rest = file.read(_HEAD_BYTES), file.readline(_HEAD_BYTES)
        head += rest[: len(rest) // 2 * 2]  # Ends between two characters, in UTF-16 too.
        encoding = reading.encoding or _encoding(head, path)
        lines = io.StringIO(head.decode(encoding, "replace").removeprefix("\ufeff"), newline=None).readlines()
        if not any(line.strip() for line in lines):
            raise AskwiseError(f"{path} is empty. It needs a header and a row for each case.")
        separator = reading.separator or _separator(lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows, ends = zip(*((row, reader.line_num) for row in islice(reader, _SAMPLE_ROWS)), strict=True)
        except csv.Error as error:
            raise AskwiseError(
                f"Cannot read {path}: {error}. Look for a quote that is never closed."
            ) from None
        top, _ = find_header(rows, expect)
        names = column_names(rows[top], path)
        kept = {names[number] for number in map(Names(names).find, verbatim) if number is not None}
        if top + 1 < len(rows) and is_rule(rows[top + 1]):
            top += 1  # Part of the header, so it is skipped with no warning.
        cases = [row for row in rows[top + 1 :] if not is_rule(row)]
        warn_of_dashes(cases[0] if cases else (), path)
        columns = zip(names, zip_longest(*cases, fillvalue=""), strict=False)
        sample = {name: cells for name, cells in columns if name not in kept}
        conventions = Conventions.of(sample, reading, separator, path)
        return cls(path, encoding, separator, ends[top], names, kept, conventions)

    def tables(self, cells: int) -> Iterator[pa.Table]:
        """The rows that are not empty, as trimmed text with nulls for the empty cells."""
        rows, gap, warned = 0, False, False
        for columns in self._parsed(max(1, cells // len(self.names))):
            *columns, beyond = _rules_erased([_trimmed(column) for column in columns])
            if beyond.null_count < len(beyond):
                raise self._too_long(
                    f"row {rows + pc.index(beyond.is_valid(), True).as_py() + 1:,} of the data"
                )
            table = pa.table(
                [self._respelt(*pair) for pair in zip(self.names, columns, strict=True)], self.names
            )
            if all(column.null_count for column in columns) or gap:
                filled = pd.DataFrame({at: column.is_valid() for at, column in enumerate(columns)}).any(
                    axis=1
                )
                if not warned and (filled & ((~filled).cummax() | gap)).any():
                    warned = True
                    warn_of_empty_rows(self.path)
                gap = gap or not filled.all()
                table = table.filter(pa.array(filled, pa.bool_()))
            rows += len(table)
            yield table

    def _parsed(self, size: int) -> Iterator[list[pa.ChunkedArray]]:
        """Chunks of columns, with one more column than the header for cells that should not be there."""
        width = len(self.names) + 1
        try:
            with io.TextIOWrapper(_bytes(self.path), self.encoding) as text:
                for _ in range(self.lines_above):
                    text.readline()
                options = {"dtype": "string[pyarrow]", "na_filter": False, "skipinitialspace": True}
                for frame in pd.read_csv(
                    text, sep=self.separator, names=range(width), chunksize=size, **options
                ):
                    if not isinstance(frame.index, pd.RangeIndex) and len(frame):
                        raise self._too_long("the first row of the data")
                    yield pa.Table.from_pandas(frame, preserve_index=False).columns
        except UnicodeError:
            raise AskwiseError(
                f"{self.path} is not all {self.encoding} text. Name its encoding, as in --encoding cp1252."
            ) from None
        except pd.errors.ParserError as error:
            if line := re.search(r"fields in line (\d+)", str(error)):
                raise self._too_long(f"line {int(line[1]) + self.lines_above:,}") from None
            raise AskwiseError(
                f'{self.path} has a quote (") that is never closed. Close or remove it.'
            ) from None

    def _respelt(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if name not in self.conventions.columns:
            return cells
        if name not in self.conventions.day_first:
            simple = pc.match_substring_regex(cells, r"^-?\d+(,\d+)?$")
            if pc.all(simple).as_py():
                return pc.replace_substring(cells, ",", ".")
        distinct = cells.unique().drop_null()
        respelt = pa.array(
            [self.conventions.respell(name, cell) for cell in distinct.to_pylist()], cells.type
        )
        return pc.take(respelt, pc.index_in(cells, distinct))

    def _too_long(self, where: str) -> AskwiseError:
        return AskwiseError(
            f"In {self.path}, {where} has more cells than the header's {len(self.names)}. Put quotes "
            f"around a cell that holds {self.separator!r}; or if that is not the separator, give --separator."
        )


def _bytes(path: Path) -> io.BufferedReader:
    return io.BufferedReader(pa.input_stream(path, compression="detect"))


def _encoding(head: bytes, path: Path) -> str:
    # A table has too little prose to judge by, so all that counts is whether the bytes decode.
    match = charset_normalizer.from_bytes(head, steps=1, chunk_size=4, cp_isolation=_ENCODINGS).best()
    if match is None or str(match)[:100].count("\0") > 20:
        raise AskwiseError(f"{path} does not look like text. Save it as CSV in UTF-8, or give --encoding.")
    if match.encoding == "cp1252":
        warn(
            f"{path} is not Unicode, and is read as Western European. If letters look wrong, give --encoding."
        )
    return match.encoding


def _separator(lines: list[str]) -> str:
    sample = "".join(lines[: max(8, min(60, 20_000 // max(map(len, lines[:60]))))])
    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def _rules_erased(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """`is_rule` for a whole chunk. Few rows outlast the first column."""
    rows, longest = np.arange(len(columns[0])), np.zeros(len(columns[0]))
    for column in columns:
        cells = column.take(rows)
        drawn = np.flatnonzero(pc.match_substring_regex(cells, STROKE).fill_null(True))
        if not len(drawn):
            return columns
        rows, longest = rows[drawn], np.maximum(longest, pc.utf8_length(cells).fill_null(0))[drawn]
    ruled = pa.array(np.isin(np.arange(len(columns[0])), rows[longest >= SHORTEST_RULE]))
    return [pc.if_else(ruled, None, column) for column in columns]


def _typed(texts: pa.ChunkedArray, verbatim: bool) -> pd.Series:
    numbers = None if verbatim else plain_numbers(texts)
    if numbers is None:
        words = pc.utf8_lower(texts.unique().drop_null()).unique()
        if not verbatim and len(words) <= 2 and set(words.to_pylist()) <= {"true", "false"}:
            return _series(pc.equal(pc.utf8_lower(texts), "true"), pd.BooleanDtype())
        return texts.to_pandas()
    if numbers.null_count == len(numbers) or pc.any(pc.match_substring(texts[:100], ".")).as_py():
        return numbers.to_pandas()
    try:
        return _series(pc.cast(pc.if_else(numbers.is_valid(), texts, None), pa.int64()), pd.Int64Dtype())
    except pa.ArrowInvalid:
        return numbers.to_pandas()


def _series(values: pa.ChunkedArray, nullable: object) -> pd.Series:
    return values.to_pandas(types_mapper=lambda _: nullable if values.null_count else None)
