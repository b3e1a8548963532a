"""Tables in xlsx workbooks."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from askwise.data.conventions import Conventions
from askwise.data.dialect import empty_file
from askwise.data.header import DEPTH, find_header, read_header
from askwise.data.reading import Findings, Reading
from askwise.data.row_kinds import (
    MOST_FOOTNOTES,
    is_footnote,
    is_rule,
    warn_of_dashes,
    warn_of_empty_rows,
    warn_of_footnotes,
)
from askwise.data.spelling import Names, cell_text, name_key
from askwise.errors import AskwiseError, listing, suggestion, warn

# The cells of one sheet of a workbook, as a person sees them.


@dataclass(frozen=True)
class Percent:
    """A number that the sheet shows as a percentage. As text, it is what a CSV of the sheet would hold."""

    fraction: float

    def __str__(self) -> str:
        return f"{100 * self.fraction:.12g}%"


@dataclass(frozen=True)
class Sheet:
    rows: list[list[Any]]
    """All of one length."""
    merged: list[tuple[range, range]]
    """The rows and the columns of each merged range. Only its first cell holds the value."""


def read_sheet(path: Path, title: str | None, expect: Sequence[str]) -> Sheet:
    """The sheet with that title, or else the one whose header has the most expected names."""
    # Loaded whole and with its formulas, since openpyxl's faster modes show neither those nor merged ranges.
    page = _choose(_load(path, values=False).worksheets, title, expect, path)
    merged = [
        (range(cells.min_row - 1, cells.max_row), range(cells.min_col - 1, cells.max_col))
        for cells in page.merged_cells.ranges
    ]
    formulas = [cell.coordinate for row in page.iter_rows() for cell in row if cell.data_type == "f"]
    if formulas:
        page = _load(path, values=True)[page.title]
        # A formula that gave empty text has the type "str".
        unknown = [at for at in formulas if page[at].value is None and page[at].data_type == "n"]
        if unknown:
            warn(
                f"{path} holds formulas that were never calculated, and they are read as empty: "
                f"{listing(unknown, 3)}. Open the workbook in a spreadsheet program, and save it again."
            )
    return Sheet([[_value(cell) for cell in row] for row in page.iter_rows()], merged)


def _load(path: Path, values: bool) -> Any:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return openpyxl.load_workbook(file, data_only=values, keep_links=False)
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
            raise AskwiseError(
                f"{path} is damaged, locked by a password or not a workbook ({error}). Save it again as xlsx."
            ) from error


def _choose(pages: list[Any], title: str | None, expect: Sequence[str], path: Path) -> Any:
    titles = [page.title for page in pages]
    if title is not None:
        if (number := Names(titles).find(title)) is None:
            raise AskwiseError(f"{path} has no sheet {title!r}. {suggestion(title, titles)}")
        return pages[number]
    merits = {page: merit for page in pages if (merit := _merit(page, expect))}
    best = [page for page, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise AskwiseError(
            f"In {path}, the table could be on any of the sheets {listing(page.title for page in best)}. "
            "Choose one with --sheet."
        )
    return (best or pages)[0]


def _merit(page: Any, expect: Sequence[str]) -> tuple[int, bool, bool] | None:
    """How many expected names a sheet has, whether it has several columns, and whether it is visible."""
    first_rows = page.iter_rows(max_row=min(DEPTH, page.max_row), values_only=True)
    rows = [[cell_text(cell) for cell in row] for row in first_rows]
    if not any(map(any, rows)):
        return None
    top, matches = find_header(rows, expect)
    return matches, sum(map(bool, rows[top])) > 1, page.sheet_state == "visible"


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


# Tables in xlsx workbooks.

SUFFIXES = (".xlsx", ".xlsm")
_SAMPLE_ROWS = 1000


def read(
    path: Path, reading: Reading, expect: Sequence[str], verbatim: Sequence[str]
) -> tuple[pd.DataFrame, Findings]:
    sheet = read_sheet(path, reading.sheet, expect)
    texts = [[cell_text(cell) for cell in row] for row in sheet.rows]
    if not any(map(_is_filled, texts)):
        raise empty_file(path)
    merged_ends = {(rows.start, columns.stop) for rows, columns in sheet.merged}
    header = read_header(texts[:_SAMPLE_ROWS], reading, expect, path, merged_ends)
    cases = _case_rows(texts, header.end, path)
    if not reading.is_format_1:
        _fill_merged(sheet, header.end)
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
    findings = Findings(
        decimal=conventions.decimal, renamed=header.renamed, codebook=header.codebook, bare_na=True
    )
    return frame.convert_dtypes(), findings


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


def _fill_merged(sheet: Sheet, start: int) -> None:
    """Give each cell of a merged range its value. A range across the whole table is a heading."""
    for rows, columns in sheet.merged:
        if rows.start >= start and (len(columns) < len(sheet.rows[0]) or len(columns) == 1):
            value = sheet.rows[rows.start][columns.start]
            for row in sheet.rows[rows.start : rows.stop]:
                row[columns.start : columns.stop] = [value] * len(columns)


def _read(cell: Any, column: str, conventions: Conventions, reading: Reading) -> Any:
    if isinstance(cell, Percent):
        units = reading.trained.units if reading.trained else {}
        as_fraction = reading.is_format_1 and units.get(name_key(column)) != "%"
        return cell.fraction if as_fraction else str(cell)
    if isinstance(cell, str) and (column in conventions.marks or column in conventions.dates):
        return conventions.respell(column, cell)
    return cell


def _is_filled(row: Sequence[str]) -> bool:
    return any(row) and not is_rule(row)
