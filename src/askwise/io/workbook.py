"""Tables in xlsx workbooks."""

import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from askwise.errors import AskwiseError, listing, suggestion
from askwise.io.conventions import Conventions
from askwise.io.header import DEPTH, column_names, find_header, is_rule, warn_of_dashes, warn_of_empty_rows
from askwise.io.reading import Reading
from askwise.io.spelling import Names


def holds(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read(path: Path, reading: Reading, expect: Sequence[str]) -> pd.DataFrame:
    rows = [[_tidy(cell) for cell in row] for row in _rows(path, reading.sheet, expect)]
    if not any(map(_is_filled, rows)):
        raise AskwiseError(f"{path} is empty. It needs a header and a row for each case.")
    top, _ = find_header(rows, expect)
    width = max(map(len, rows))
    header, *body = ([*row, *[None] * (width - len(row))] for row in rows[top:])
    filled = [number for number, row in enumerate(body) if _is_filled(row)]
    if filled and filled[-1] - filled[0] >= len(filled):
        warn_of_empty_rows(path)
    warn_of_dashes(body[filled[0]] if filled else (), path)
    frame = pd.DataFrame(
        [body[number] for number in filled], columns=column_names(header, path), dtype=object
    )
    texts = {name: [cell for cell in cells if isinstance(cell, str)] for name, cells in frame.items()}
    conventions = Conventions.of(texts, reading, None, path)
    for name in conventions.columns:
        frame[name] = [
            conventions.respell(name, cell) if isinstance(cell, str) else cell for cell in frame[name]
        ]
    return frame.convert_dtypes()


def _rows(path: Path, sheet: str | None, expect: Sequence[str]) -> list[tuple[Any, ...]]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()
            return list(_choose(book.worksheets, sheet, expect, path).values)
        except AskwiseError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
            raise AskwiseError(
                f"{path} is damaged, locked by a password or not a workbook ({error}). Save it again as xlsx."
            ) from error


def _choose(pages: list[Any], sheet: str | None, expect: Sequence[str], path: Path) -> Any:
    """The sheet asked for, or the one whose header has the most expected names."""
    titles = [page.title for page in pages]
    if sheet is not None:
        if (number := Names(titles).find(sheet)) is None:
            raise AskwiseError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, titles)}")
        return pages[number]
    merits = {}
    for page in pages:
        if any(map(_is_filled, rows := list(islice(page.values, DEPTH)))):
            top, matches = find_header(rows, expect)
            merits[page] = (
                matches,
                sum(cell is not None for cell in rows[top]) > 1,
                page.sheet_state == "visible",
            )
    best = [page for page, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise AskwiseError(
            f"In {path}, the table could be on any of the sheets {listing(page.title for page in best)}. "
            "Choose one with --sheet."
        )
    return (best or pages)[0]


def _tidy(cell: Any) -> Any:
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _is_filled(row: Sequence[Any]) -> bool:
    return any(cell is not None for cell in row) and not is_rule(row)
