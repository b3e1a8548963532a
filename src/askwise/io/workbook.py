"""Tables in xlsx workbooks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from askwise.io.conventions import Conventions
from askwise.io.dialect import empty_file
from askwise.io.findings import Findings
from askwise.io.footnotes import MOST_FOOTNOTES, is_footnote, warn_of_footnotes
from askwise.io.header import read_header
from askwise.io.reading import Reading
from askwise.io.rules import is_rule, warn_of_dashes, warn_of_empty_rows
from askwise.io.sheet import Percent, Sheet, read_sheet
from askwise.io.spelling import Names, cell_text, name_key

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
