"""What the start of a text file shows of how it is written."""

import csv
import io
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Self

import charset_normalizer
import clevercsv
import pyarrow as pa

from askwise.data.reading import Reading
from askwise.data.row_kinds import Row, is_footnote, is_numeric
from askwise.errors import AskwiseError, warn

HEAD_BYTES = 2**22
_SAMPLE_ROWS = 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Dialect:
    encoding: str
    separator: str
    lines: list[str]
    """The first lines."""
    rows: list[list[str]]
    """The first rows, trimmed."""
    line_counts: list[int]
    """For each of `rows`, how many lines are above it. One more counts them all."""

    @classmethod
    def of(cls, path: Path, reading: Reading) -> Self:
        with open_bytes(path) as file:
            head = file.read(HEAD_BYTES)
            rest_of_line = file.readline(HEAD_BYTES)
        head += rest_of_line[: len(rest_of_line) // 2 * 2]  # Ends between two characters, in UTF-16 too.
        encoding = reading.encoding or encoding_of(head, path)
        text = head.decode(encoding, "replace").removeprefix("\ufeff")
        if not text.strip():
            raise empty_file(path)
        if text[:100].count("\0") > 20:
            raise _not_text(path)
        lines = io.StringIO(text, newline=None).readlines()
        separator = reading.separator or _separator(lines)
        return cls(encoding, separator, lines, *_first_rows(lines, separator, path))

    def has_row_names(self, end: int) -> bool:
        """Whether each row from `end` on starts with a name that the header has no cell for, as R writes."""
        cases = [row for row in self.rows[end:] if len(row) > 1 and any(row)]
        if not end or len(cases) < 2 or not any(row[-1] for row in cases):
            return False
        if any(len(row) != len(self.rows[end - 1]) + 1 for row in cases[:-1]):
            return False
        names = [row[0] for row in cases]
        if len(set(names)) < len(names) or not all(names):
            return False
        # Otherwise they could be the first column, in rows that an unquoted decimal comma made longer.
        if self.separator != "," or self.lines[self.line_counts[end]].startswith('"'):
            return True
        are_counted = all(map(str.isdecimal, names)) and all(int(a) + 1 == int(b) for a, b in pairwise(names))
        return are_counted or not any(map(is_numeric, names))

    def is_from_r(self, end: int) -> bool:
        """Whether text is quoted, and some cells from row `end` on are NA with no quotes."""
        above = self.line_counts[end]
        header = self.lines[above - 1].strip() if above else '""'
        if not header.startswith('"') or not header.endswith('"') or not _are_regular(self.rows[end:]):
            return False
        body = "".join(self.lines[above:])
        edge = re.escape(self.separator)
        return '"' in body and re.search(rf"NA(?<![^{edge}\n]NA)(?![^{edge}\n])", body) is not None

    def quotes_na(self) -> bool:
        return '"NA"' in "".join(self.lines)


def open_bytes(path: Path) -> io.BufferedReader:
    return io.BufferedReader(pa.input_stream(path, compression="detect"))


def encoding_of(head: bytes, path: Path) -> str:
    # A table has too little prose to judge by, so all that counts is whether the bytes decode.
    match = charset_normalizer.from_bytes(head, steps=1, chunk_size=4, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise _not_text(path)
    if match.encoding == "cp1252":
        warn(
            f"{path} is not Unicode, and is read as Western European. If letters look wrong, give --encoding."
        )
    return match.encoding


def empty_file(path: Path) -> AskwiseError:
    return AskwiseError(f"{path} is empty. It needs a header and a row for each case.")


def _not_text(path: Path) -> AskwiseError:
    return AskwiseError(f"{path} does not look like text. Save it as CSV in UTF-8, or give --encoding.")


def _separator(lines: list[str]) -> str:
    if re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):  # R's write.table.
        return " "
    # Detection is slow, so it gets about 20,000 characters, and no line with a very long cell.
    longest = max(5000, 4 * statistics.median_low(map(len, lines[:60])))
    lines = [line for line in lines[:60] if len(line) <= longest]
    count = max(8, 20_000 // max(map(len, lines)))
    sample = "".join(lines[:count]).replace("\0", "")
    others = [mark for mark in ";\t|" if mark in sample]
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", *others]) if others else None
    return (dialect and dialect.delimiter) or ","


def _first_rows(lines: list[str], separator: str, path: Path) -> tuple[list[list[str]], list[int]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line_counts = [0]
    usual_limit = csv.field_size_limit(4 * HEAD_BYTES)
    try:
        for row in islice(reader, _SAMPLE_ROWS):
            rows.append([cell.strip() for cell in row])
            line_counts.append(reader.line_num)
    except csv.Error as error:
        raise AskwiseError(f"Cannot read {path}: {error}. Look for a quote that is never closed.") from None
    finally:
        csv.field_size_limit(usual_limit)
    return rows, line_counts


def _are_regular(rows: Sequence[Row]) -> bool:
    """Whether the rows are all of one length, apart from notes at the end."""
    cases = [row for row in rows[: _SAMPLE_ROWS // 2] if row]
    while len(cases) > 1 and is_footnote([*cases[-1], ""], rows):
        cases.pop()
    return len(set(map(len, cases))) == 1
