"""Tables in text files, with commas, semicolons, tabs or bars between the cells.

The first rows are parsed to find the layout, and then the whole file is parsed once.
"""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from askwise.data.conventions import Conventions
from askwise.data.dialect import HEAD_BYTES, Dialect, empty_file, open_bytes
from askwise.data.header import read_header
from askwise.data.reading import Findings, Reading
from askwise.data.row_kinds import (
    MOST_FOOTNOTES,
    Row,
    is_footnote,
    is_rule,
    rules_erased,
    warn_of_dashes,
    warn_of_empty_rows,
    warn_of_footnotes,
)
from askwise.data.spelling import Names
from askwise.errors import AskwiseError

Columns = list[pa.ChunkedArray]
BAD_ROW = "\0bad row"
"""The name of a last column that says why a row cannot be read, and is null for the other rows."""
_NO_TEXT = pa.scalar("")
_MOST_EXTRA_CELLS = 12
"""A row with more than these is an error even where bad rows are marked."""


class TextFile:
    """A file whose layout is known. Its cells are read as trimmed text, with nulls for the empty ones."""

    def __init__(
        self,
        path: Path,
        reading: Reading,
        expect: Sequence[str],
        verbatim: Sequence[str],
        marks_bad_rows: bool = False,
    ) -> None:
        """With `marks_bad_rows`, a row with too many cells is no error, and is marked under `BAD_ROW`."""
        dialect = Dialect.of(path, reading)
        if not any(map(any, dialect.rows)):
            raise empty_file(path)
        header = read_header(dialect.rows, reading, expect, path)
        self._path = path
        self._marks_bad_rows = marks_bad_rows
        self._encoding = dialect.encoding
        self._separator = dialect.separator
        self._lines_above = dialect.line_counts[header.end]
        self._names = header.names
        self._tick_boxes = header.tick_boxes
        self._skipped_notes: list[Row] = []
        """Notes with fewer or more cells than a case, which Arrow passes over."""
        self._row_names = int(reading.header_rows != 0 and dialect.has_row_names(header.end))
        """How many cells of a row come before the first column."""
        self._is_from_r = not reading.is_format_1 and dialect.is_from_r(header.end)
        rows = dialect.rows[header.end :]
        self._sample = [row[self._row_names :] for row in rows if any(row) and not is_rule(row)]
        warn_of_dashes(self._sample[0] if self._sample else (), path)

        kept = set(map(Names(self._names).find, verbatim))
        columns = enumerate(zip(self._names, zip_longest(*self._sample, fillvalue=""), strict=False))
        sample = {name: cells for position, (name, cells) in columns if position not in kept}
        self._conventions = Conventions.of(sample, reading, self._separator, path)
        self.findings = Findings(
            decimal=self._conventions.decimal,
            separator=self._separator,
            bare_na=not (reading.is_format_1 or self._is_from_r or dialect.quotes_na()),
            renamed=header.renamed,
            codebook=header.codebook,
        )

    def read(self) -> pd.DataFrame:
        return _frame(pa.concat_tables(self._tables(2_000_000)))

    def chunks(self, cells: int) -> Iterator[pd.DataFrame]:
        return map(_frame, self._tables(cells))

    def _tables(self, cells: int) -> Iterator[pa.Table]:
        """Rows that look like footnotes are held back, and are cases after all if a case follows."""
        held = None
        count = 0
        for table in self._filled_rows(cells):
            table = table if held is None else pa.concat_tables([held, table])
            end = self._end_of_cases(table)
            held = table[end:]
            count += end
            cases = table[:end]
            yield pa.table({name: self._respelt(name, cases[name]) for name in cases.column_names})
        notes = [] if held is None else [_row(held, number) for number in range(len(held))]
        warn_of_footnotes([*notes, *self._skipped_notes], count, self._path)

    def _end_of_cases(self, table: pa.Table) -> int:
        end = len(table)
        earliest = max(0, end - MOST_FOOTNOTES)
        while end > earliest and is_footnote(_row(table, end - 1), self._sample):
            end -= 1
        return end

    def _respelt(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if name in self._tick_boxes:
            return pc.equal(cells, self._tick_boxes[name]).fill_null(False).cast(cells.type)
        return self._conventions.respell_all(name, cells)

    def _filled_rows(self, cells: int) -> Iterator[pa.Table]:
        """Without the empty rows, which get one warning if a case follows them."""
        count = 0
        after_empty_row = False
        warned = False
        for parsed in self._parsed(cells):
            table = self._as_table(parsed, count)
            if after_empty_row or all(column.null_count for column in table.columns):
                filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
                follows_empty_row = after_empty_row | np.logical_or.accumulate(~filled)
                if not warned and (filled & follows_empty_row).any():
                    warned = True
                    warn_of_empty_rows(self._path)
                after_empty_row = after_empty_row or not filled.all()
                table = table.filter(pa.array(filled, pa.bool_()))
            count += len(table)
            yield table

    def _as_table(self, parsed: Columns, rows_before: int) -> pa.Table:
        *columns, beyond = rules_erased([_trimmed(column) for column in parsed[self._row_names :]])
        table = pa.table(columns, self._names)
        if self._marks_bad_rows:
            reason = f"The row has more cells than the header's {len(self._names)}."
            return table.append_column(BAD_ROW, pc.if_else(beyond.is_valid(), reason, None))
        if beyond.null_count < len(beyond):
            row = rows_before + pc.index(beyond.is_valid(), True).as_py() + 1
            raise self._too_long(f"row {row:,} of the data")
        return table

    def _parsed(self, cells: int) -> Iterator[Columns]:
        """Chunks of columns, with one more column than the header for cells that should not be there."""
        width = self._row_names + len(self._names)
        try:
            parse = self._parsed_by_arrow if self._is_from_r else self._parsed_by_pandas
            yield from parse(width, cells)
        except UnicodeError:
            raise AskwiseError(
                f"{self._path} is not all {self._encoding} text. Name its encoding, as in --encoding cp1252."
            ) from None
        except pd.errors.ParserError as error:
            if line := re.search(r"fields in line (\d+)", str(error)):
                raise self._too_long(f"line {int(line[1]) + self._lines_above:,}") from None
            raise AskwiseError(
                f'{self._path} has a quote (") that is never closed. Close or remove it.'
            ) from None
        except pa.ArrowInvalid as error:
            raise AskwiseError(f"Cannot read {self._path}: {error!s:.200}") from None

    def _parsed_by_pandas(self, width: int, cells: int) -> Iterator[Columns]:
        """pandas takes rows that are shorter than the header, which Arrow refuses."""
        with io.TextIOWrapper(open_bytes(self._path), self._encoding) as text:
            for _ in range(self._lines_above):
                text.readline()
            frames = pd.read_csv(
                text,
                sep=self._separator,
                names=range(width + (_MOST_EXTRA_CELLS if self._marks_bad_rows else 1)),
                chunksize=max(1, cells // width),
                dtype="string[pyarrow]",
                na_filter=False,
                skipinitialspace=True,
            )
            for frame in frames:
                if len(frame) and not isinstance(frame.index, pd.RangeIndex):
                    raise self._too_long("the first row of the data")
                columns = pa.Table.from_pandas(frame, preserve_index=False).columns
                yield [*columns[:width], pc.max_element_wise(*columns[width:])]

    def _parsed_by_arrow(self, width: int, cells: int) -> Iterator[Columns]:
        """Arrow tells NA from "NA", which pandas cannot."""
        names = [str(position) for position in range(width)]
        batches = pyarrow.csv.open_csv(
            self._path,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._lines_above,
                encoding=self._encoding,
                block_size=max(HEAD_BYTES, 6 * cells),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, invalid_row_handler=self._pass_over_a_note
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        for batch in batches:
            yield [*pa.table(batch).columns, pa.chunked_array([pa.nulls(len(batch), pa.large_string())])]

    def _pass_over_a_note(self, line: pyarrow.csv.InvalidRow) -> str:
        is_prose = not line.text.startswith('"') or line.actual_columns == 1
        if not (is_prose and is_footnote(line.text.split(self._separator) + [""], self._sample)):
            return "error"
        self._skipped_notes.append([line.text])
        return "skip"

    def _too_long(self, where: str) -> AskwiseError:
        return AskwiseError(
            f"In {self._path}, {where} has more cells than the header's {len(self._names)}. Put quotes "
            f"around a cell that holds {self._separator!r}. If that is not the separator, give --separator."
        )


def estimate_rows(path: Path) -> int | None:
    """From the length of the first lines. None for a long compressed file, whose size says little."""
    with open_bytes(path) as file:
        head = file.read(HEAD_BYTES)
    if len(head) < HEAD_BYTES:
        return head.count(b"\n")
    with path.open("rb") as file:
        is_compressed = file.read(100) != head[:100]
    return None if is_compressed else head.count(b"\n") * path.stat().st_size // len(head)


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(cells, _NO_TEXT)
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def _row(table: pa.Table, number: int) -> list[str]:
    return [column[number].as_py() or "" for column in table.columns]


def _frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=pd.ArrowDtype)
