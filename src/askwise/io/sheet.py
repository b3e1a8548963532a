"""The cells of one sheet of a workbook, as a person sees them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.io.header import DEPTH, find_header
from askwise.io.spelling import Names, cell_text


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
