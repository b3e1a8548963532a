"""Tables in text files, with commas, semicolons, tabs or bars between the cells.

Python's `csv` parses them, since it takes rows of any length. The first rows show the layout, and then the
whole file is parsed in chunks.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askwise._utils import limits
from askwise.data.conversion import Conventions
from askwise.data.header import read_header
from askwise.data.reading import Origin, Reading
from askwise.data.row_kinds import (
    MOST_FOOTNOTES,
    Row,
    is_footnote,
    is_numeric,
    is_rule,
    rules_erased,
    warn_of_dashes,
    warn_of_empty_rows,
    warn_of_footnotes,
)
from askwise.data.spelling import Names
from askwise.errors import AskwiseError, warn

BAD_ROW = "\0bad row"
"""The name of a last column that says why a row cannot be read, and is null for the other rows."""
_END = "\0end"
"""A line that is added to every file. If it is not the last row, a quote was left open."""
_QUOTED_NA = "NA\0"
"""Stands for "NA" in quotes while it is parsed, since the parser does not say which cells had quotes."""
_HEAD_BYTES = 2**22
_SAMPLE_ROWS = 1000
_LONGEST_CELL = 2**24
_CELLS_AS_OBJECTS = 20_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = ",;\t|"
_ROWS = pa.large_list(pa.large_string())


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
        self._path = path
        self._marks_bad_rows = marks_bad_rows
        self._encoding = reading.encoding or _encoding_of(path)
        with open_text(path, self._encoding) as text:
            lines = list(_first_lines(text))
        if "".join(lines[:9])[:100].count("\0") > 20:
            raise _not_text(path)
        self._separator = reading.separator or _separator(lines, path)
        rows = [
            [cell.strip() for cell in row] for row in islice(_parse(lines, self._separator), _SAMPLE_ROWS)
        ]
        if not any(map(any, rows)):
            raise empty_file(path)
        header = read_header(rows, reading, expect, path)
        self._rows_above = header.end
        self._names = header.names
        self._tick_boxes = header.tick_boxes
        quotes_text = _quotes_text(lines, header.end)
        self._empties_bare_na = quotes_text and not reading.origin.na_is_word
        has_row_names = reading.header_rows != 0 and _has_row_names(
            rows, header.end, may_be_split=self._separator == "," and not quotes_text
        )
        self._row_names = int(has_row_names)
        """How many cells of a row come before the first column."""
        self._sample = [row[self._row_names :] for row in rows[header.end :] if any(row) and not is_rule(row)]
        warn_of_dashes(self._sample[0] if self._sample else (), path)

        kept = set(map(Names(self._names).find, verbatim))
        columns = enumerate(zip(self._names, zip_longest(*self._sample, fillvalue=""), strict=False))
        sample = {name: cells for position, (name, cells) in columns if position not in kept}
        self._conventions = Conventions.of(sample, reading, self._separator, path)
        self.origin = Origin(
            decimal=self._conventions.decimal,
            separator=self._separator,
            bare_na=not (reading.origin.na_is_word or any('"NA"' in line for line in lines)),
            renamed=header.renamed,
            codebook=header.codebook,
        )

    def read(self) -> pd.DataFrame:
        return _frame(pa.concat_tables(self._tables(2_000_000)))

    def chunks(self, cells: int) -> Iterator[pd.DataFrame]:
        """At least one, even if the file has no rows."""
        return (_frame(table) for number, table in enumerate(self._tables(cells)) if len(table) or not number)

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
        warn_of_footnotes(notes, count, self._path)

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

    def _parsed(self, cells: int) -> Iterator[pa.LargeListArray]:
        """The rows under the header, about `cells` cells at a time. The last chunk may be empty."""
        size = max(1, cells // len(self._names))
        step = max(1, _CELLS_AS_OBJECTS // len(self._names))
        with open_text(self._path, self._encoding) as text:
            lines = (
                (line.replace('"NA"', f'"{_QUOTED_NA}"') for line in text) if self._empties_bare_na else text
            )
            rows = filter(None, islice(_parse(chain(lines, [_END]), self._separator), self._rows_above, None))
            while True:
                chunk = islice(rows, size)
                parts = [pa.array(list(islice(chunk, step)), _ROWS) for _ in range(0, size, step)]
                parsed = pa.concat_arrays(parts)
                if not len(parsed):
                    raise _open_quote(self._path)
                if parsed[-1].as_py() == [_END]:
                    yield parsed[:-1]
                    return
                yield parsed

    def _as_table(self, rows: pa.LargeListArray, rows_before: int) -> pa.Table:
        """A short row is filled up with nulls. A long one is an error, unless its extra cells are empty."""
        cells = self._cleaned(rows.flatten())
        lengths = rows.value_lengths().to_numpy()
        starts = lengths.cumsum() - lengths
        width = self._row_names + len(self._names)
        positions = [pa.array(starts + at, mask=lengths <= at) for at in range(self._row_names, width)]
        extra = np.full(len(rows), -1)
        if lengths.max(initial=0) > width:
            row_of = np.repeat(np.arange(len(rows)), lengths)
            is_extra = np.arange(len(cells)) - starts[row_of] >= width
            filled = np.flatnonzero(is_extra & np.asarray(cells.is_valid()))
            extra[row_of[filled]] = filled
        positions.append(pa.array(extra, mask=extra < 0))
        *columns, beyond = rules_erased([pa.chunked_array([cells.take(each)]) for each in positions])
        table = pa.table(columns, self._names)
        if self._marks_bad_rows:
            reason = f"The row has more cells than the header's {len(self._names)}."
            return table.append_column(BAD_ROW, pc.if_else(beyond.is_valid(), reason, None))
        if beyond.null_count < len(beyond):
            row = rows_before + pc.index(beyond.is_valid(), True).as_py() + 1
            raise AskwiseError(
                f"In {self._path}, row {row:,} of the data has more cells than the header's "
                f"{len(self._names)}. Put quotes around a cell that holds {self._separator!r}. If that is "
                "not the separator, give --separator."
            )
        return table

    def _cleaned(self, cells: pa.Array) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        empty = pc.is_in(cells, pa.array(["", "NA"] if self._empties_bare_na else [""], cells.type))
        cells = pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells
        return pc.utf8_rtrim(cells, "\0")  # Fixed-width exports pad with it too.


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """The lines of a file, which may be compressed."""
    encoding = encoding or _encoding_of(path)
    try:
        with io.TextIOWrapper(_open_bytes(path), encoding) as text:
            yield chain([text.readline().removeprefix("\ufeff")], text)
    except UnicodeError:
        raise AskwiseError(
            f"{path} is not all {encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
    except csv.Error:  # The quote has swallowed more than the longest cell.
        raise _open_quote(path) from None


def estimate_rows(path: Path) -> int | None:
    """From the length of the first lines. None for a long compressed file, whose size says little."""
    with _open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    if len(head) < _HEAD_BYTES:
        return head.count(b"\n")
    with path.open("rb") as file:
        is_compressed = file.read(100) != head[:100]
    return None if is_compressed else head.count(b"\n") * path.stat().st_size // len(head)


def empty_file(path: Path) -> AskwiseError:
    return AskwiseError(f"{path} is empty. It needs a header and a row for each case.")


def _open_quote(path: Path) -> AskwiseError:
    return AskwiseError(f'{path} has a quote (") that is never closed. Close or remove it.')


def _not_text(path: Path) -> AskwiseError:
    return AskwiseError(f"{path} does not look like text. Save it as CSV in UTF-8, or give --encoding.")


def _open_bytes(path: Path) -> io.BufferedReader:
    return io.BufferedReader(pa.input_stream(path, compression="detect"))


def _encoding_of(path: Path) -> str:
    import charset_normalizer

    with _open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
        rest_of_line = file.readline(_HEAD_BYTES)
    head += rest_of_line[: len(rest_of_line) // 2 * 2]  # Ends between two characters, in UTF-16 too.
    # A table has too little prose to judge by, so all that counts is whether the bytes decode.
    match = charset_normalizer.from_bytes(head, steps=1, chunk_size=4, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise _not_text(path)
    if match.encoding == "cp1252":
        warn(
            f"{path} is not Unicode, and is read as Western European. If letters look wrong, give --encoding."
        )
    return match.encoding


def _first_lines(text: Iterable[str]) -> Iterator[str]:
    length = 0
    for line in islice(text, 10 * _SAMPLE_ROWS):
        yield line
        if (length := length + len(line)) > _HEAD_BYTES:
            return


def _parse(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str], path: Path) -> str:
    if re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):  # R's write.table.
        return " "
    lines = lines[:60]
    usual_length = statistics.median_low(map(len, lines))
    # Detection is slow, so a table that is too wide must not reach it.
    if names := next((line for line in lines if len(line) > limits.COLUMNS), ""):
        limits.check_columns(len(next(_parse([names], max(_SEPARATORS, key=names.count)))), path)
    # It gets about 20,000 characters, and no line with a very long cell.
    lines = [line for line in lines if len(line) <= max(5000, 4 * usual_length)]
    count = max(8, 20_000 // max(1, *map(len, lines)))
    sample = "".join(lines[:count]).replace("\0", "")
    others = [mark for mark in _SEPARATORS[1:] if mark in sample]
    if not others:
        return ","
    import clevercsv  # It takes 0.3 s to load.

    dialect = clevercsv.Detector().detect(sample, delimiters=[",", *others])
    return (dialect and dialect.delimiter) or ","


def _quotes_text(lines: Sequence[str], header_end: int) -> bool:
    """Whether the names and the texts under them are in quotes. NA without them is then an empty cell."""
    names = lines[header_end - 1].strip() if header_end else '""'
    return names.startswith('"') and names.endswith('"') and any('"' in line for line in lines[header_end:])


def _has_row_names(rows: Sequence[Row], end: int, may_be_split: bool) -> bool:
    """Whether each row from `end` on starts with a name that the header has no cell for, as R writes.

    With `may_be_split`, a decimal comma with no quotes could have made each row longer instead.
    """
    cases = [row for row in rows[end:] if len(row) > 1 and any(row)]
    if not end or len(cases) < 2 or not any(row[-1] for row in cases):
        return False
    if any(len(row) != len(rows[end - 1]) + 1 for row in cases[:-1]):
        return False
    names = [row[0] for row in cases]
    if len(set(names)) < len(names) or not all(names):
        return False
    are_counted = all(map(str.isdecimal, names)) and all(int(a) + 1 == int(b) for a, b in pairwise(names))
    return not may_be_split or are_counted or not any(map(is_numeric, names))


def _row(table: pa.Table, number: int) -> list[str]:
    return [column[number].as_py() or "" for column in table.columns]


def _frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=pd.ArrowDtype)
