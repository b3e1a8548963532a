"""Tables in xlsx workbooks, with each cell as a person sees it."""

import fnmatch
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from askwise._utils import limits
from askwise.data.conversion import Conventions
from askwise.data.delimited import empty_file
from askwise.data.header import DEPTH, find_header, read_header
from askwise.data.reading import Origin, Reading
from askwise.data.row_kinds import (
    MOST_FOOTNOTES,
    is_footnote,
    is_rule,
    warn_of_dashes,
    warn_of_empty_rows,
    warn_of_footnotes,
)
from askwise.data.spelling import Names, cell_text, name_key
from askwise.errors import AskwiseError, listing, suggestion

SUFFIXES = (".xlsx", ".xlsm")
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Percent:
    """A number that the sheet shows as a percentage. As text, it is what a CSV of the sheet would hold."""

    fraction: float

    def __str__(self) -> str:
        return f"{100 * self.fraction:.12g}%"


@dataclass(frozen=True)
class Sheet:
    rows: list[list[Any]]
    """All of one length, but for the empty ones, which have no cells."""
    merged: list[tuple[range, range]]
    """The rows and the columns of each merged range. Only its first cell holds the value."""


def read(
    path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str]
) -> tuple[pd.DataFrame, Origin]:
    sheet = _read_sheet(path, reading.sheet, expect)
    texts = [[cell_text(cell) for cell in row] if row else row for row in sheet.rows]
    if not any(map(_is_filled, texts)):
        raise empty_file(path)
    merged_ends = {(rows.start, columns.stop) for rows, columns in sheet.merged}
    blank = [""] * max(map(len, texts))
    header = read_header([row or blank for row in texts[:_SAMPLE_ROWS]], reading, expect, path, merged_ends)
    cases = _case_rows(texts, header.end, path)
    _fill_merged(sheet, header.end, len(header.names))
    frame = pd.DataFrame([sheet.rows[number] for number in cases], columns=header.names, dtype=object)

    kept = set(map(Names(header.names).find, verbatim))
    columns = [name for position, name in enumerate(header.names) if position not in kept]
    sample = {name: [cell for cell in frame[name] if isinstance(cell, str)] for name in columns}
    conventions = Conventions.of(
        {name: cells for name, cells in sample.items() if cells}, reading, None, path
    )
    for name in header.names:
        frame[name] = pd.Series(
            [_read(cell, name, conventions, reading) for cell in frame[name]], dtype=object
        )
    for name, label in header.tick_boxes.items():
        frame[name] = frame[name].map(cell_text) == label
    origin = Origin(
        decimal=conventions.decimal, renamed=header.renamed, codebook=header.codebook, bare_na=True
    )
    return frame.convert_dtypes(), origin


def _case_rows(texts: list[list[str]], start: int, path: Path) -> list[int]:
    """The numbers of the rows from `start` on that are neither empty, nor rules, nor notes at the end."""
    cases = [number for number in range(start, len(texts)) if _is_filled(texts[number])]
    sample = [texts[number] for number in cases[:_SAMPLE_ROWS]]
    notes: list[list[str]] = []
    while cases and len(notes) < MOST_FOOTNOTES and is_footnote(texts[cases[-1]], sample):
        notes.insert(0, texts[cases.pop()])
    warn_of_footnotes(notes, len(cases), path)
    if cases and cases[-1] - cases[0] >= len(cases):
        warn_of_empty_rows(path)
    warn_of_dashes(texts[cases[0]] if cases else (), path)
    return cases


def _fill_merged(sheet: Sheet, start: int, width: int) -> None:
    """Give each cell of a merged range its value. A range across the whole table is a heading."""
    for rows, columns in sheet.merged:
        if rows.start >= start and (len(columns) < width or len(columns) == 1):
            first, *others = sheet.rows[rows.start : rows.stop] or [[]]
            value = first[columns.start : columns.start + 1] or [None]
            for row in filter(None, [first, *others]):
                row[columns.start : columns.stop] = value * len(row[columns.start : columns.stop])


def _read(cell: Any, column: str, conventions: Conventions, reading: Reading) -> Any:
    if isinstance(cell, Percent):
        units = reading.trained.units if reading.trained else {}
        as_fraction = reading.origin.percent_is_fraction and units.get(name_key(column)) != "%"
        return cell.fraction if as_fraction else str(cell)
    if isinstance(cell, str) and (column in conventions.marks or column in conventions.dates):
        return conventions.respell(column, cell)
    return cell


def _is_filled(row: Sequence[str]) -> bool:
    return any(row) and not is_rule(row)


def _read_sheet(path: Path, title: str | None, expect: Sequence[str]) -> Sheet:
    """The sheet with that title, or else the one whose header has the most expected names."""
    if title is None:
        _check_width(path)
    with _opened(path, read_only=True) as book:
        title = _choose(book.worksheets, title, expect, path)
    # Loaded whole and with its formulas, since openpyxl's faster mode shows no merged ranges.
    with _opened(path) as book:
        page = book[title]
    # `iter_rows` would make a cell for every place up to the last one that has a style.
    filled = {place: cell for place, cell in page._cells.items() if cell.value is not None}
    if formulas := [place for place, cell in filled.items() if cell.data_type == "f"]:
        with _opened(path, data_only=True) as book:
            filled |= {place: book[title].cell(*place) for place in formulas}
        _check_calculated([filled[place] for place in formulas], path)
    merged = [
        (range(cells.min_row - 1, cells.max_row), range(cells.min_col - 1, cells.max_col))
        for cells in page.merged_cells.ranges
    ]
    width = max((column for _, column in filled), default=0)
    limits.check_columns(width, path)
    rows: list[list[Any]] = [[]] * max((row for row, _ in filled), default=0)
    for (row, column), cell in filled.items():
        rows[row - 1] = rows[row - 1] or [None] * width
        rows[row - 1][column - 1] = _value(cell)
    return Sheet(rows, merged)


def _check_width(path: Path) -> None:
    """From the first rows of the XML, since openpyxl goes through all of a sheet that omits its size."""
    with suppress(zipfile.BadZipFile, zlib.error, ElementTree.ParseError), zipfile.ZipFile(path) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                rows = (
                    element for _, element in ElementTree.iterparse(sheet) if element.tag.endswith("}row")
                )
                for row in islice(rows, DEPTH):
                    limits.check_columns(sum(len(cell) > 0 for cell in row), path)


@contextmanager
def _opened(path: Path, **options: bool) -> Iterator[Any]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            with closing(openpyxl.load_workbook(file, keep_links=False, **options)) as book:
                yield book
        except (AskwiseError, MemoryError):
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
            raise AskwiseError(
                f"{path} is damaged, locked by a password or not a workbook ({error}). Save it again as xlsx."
            ) from error


def _choose(pages: list[Any], title: str | None, expect: Sequence[str], path: Path) -> str:
    titles = [page.title for page in pages]
    if title is not None:
        if (number := Names(titles).find(title)) is None:
            raise AskwiseError(f"{path} has no sheet {title!r}. {suggestion(title, titles)}")
        pages = [pages[number]]
    merits = {page.title: merit for page in pages if (merit := _merit(page, expect))}
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise AskwiseError(
            f"In {path}, the table could be on any of the sheets {listing(best)}. Choose one with --sheet."
        )
    return best[0] if best else pages[0].title


def _merit(page: Any, expect: Sequence[str]) -> tuple[int, bool, bool] | None:
    """How many expected names a sheet has, whether it has several columns, and whether it is visible."""
    page.reset_dimensions()  # Those that a file states may be wrong.
    rows = [[cell_text(cell) for cell in row] for row in page.iter_rows(max_row=DEPTH, values_only=True)]
    if not any(map(any, rows)):
        return None
    top, matches = find_header(rows, expect)
    return matches, sum(map(bool, rows[top])) > 1, page.sheet_state == "visible"


def _check_calculated(formulas: Sequence[Any], path: Path) -> None:
    """A formula that gave empty text has the type "str"."""
    if unknown := [cell.coordinate for cell in formulas if cell.value is None and cell.data_type == "n"]:
        raise AskwiseError(
            f"{path} holds formulas that were never calculated: {listing(unknown, 3)}. "
            "Open the workbook in a spreadsheet program, and save it again."
        )


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return value.strip() or None
    if type(value) in (int, float) and _is_percent(cell.number_format):
        return Percent(value)
    return value


@lru_cache(maxsize=256)
def _is_percent(number_format: str) -> bool:
    """A per cent sign in quotes, or after a backslash, is only printed, and does not scale the number."""
    return "%" in re.sub(r'"[^"]*"|[\\_].', "", number_format)
