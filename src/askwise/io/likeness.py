"""Telling a case from a row of names or a note, by how well its cells fit their columns."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from askwise.errors import listing, warn
from askwise.io.spelling import GAPS, fold

Row: TypeAlias = Sequence[str]
"""Trimmed cells, with "" for an empty one."""

MOST_FOOTNOTES = 20
_SAMPLE_ROWS = 40
_SAMPLE_COLUMNS = 200


class Fit(NamedTuple):
    alike: int
    """Cells that are a number above numbers, or a word that comes again below."""
    unlike: int
    """Cells that are words above numbers, or a phrase above a few answers that it is none of."""

    @property
    def is_case(self) -> bool:
        return self.alike > self.unlike

    @property
    def is_labels(self) -> bool:
        return self.alike == 0 and self.unlike >= 2


def fit_of(row: Row, below: Sequence[Row]) -> Fit:
    alike = unlike = 0
    for cell, others in zip(row[:_SAMPLE_COLUMNS], _columns(below), strict=False):
        if fold(cell) in GAPS or not others:
            continue
        if _are_numeric(others):
            alike += is_numeric(cell)
            unlike += not any(map(str.isdigit, cell[:1] + cell[-1:])) or cell.count(" ") > 1
        elif cell in others:
            alike += 1
        else:
            unlike += " " in cell and _are_few(others)
    return Fit(alike, unlike)


def is_numeric(cell: str) -> bool:
    """Whether a cell has digits and no letters, as numbers and most dates have."""
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, re.sub(r"\d[eE][-+]?\d", "0", cell)))


def is_footnote(row: Row, cases: Sequence[Row]) -> bool:
    """Whether a row at the end of a table is a note: it is mostly empty, and its text is out of place."""
    filled = [position for position, cell in enumerate(row) if cell]
    if len(row) < 2 or not 0 < len(filled) <= max(1, (len(row) - 1) // 2):
        return False
    text = row[filled[0]]
    fuller = [case for case in cases if sum(map(bool, case)) > len(filled)]
    if is_numeric(text) or fold(text) in GAPS or 2 * len(fuller) < len(cases) - MOST_FOOTNOTES:
        return False
    others = [case[filled[0]] for case in fuller if filled[0] < len(case) and case[filled[0]]]
    if not others or fold(text) in map(fold, others):
        return False
    if _are_numeric(others):
        return not text.lstrip("<>≤≥= ")[:1].isdigit() or text.count(" ") > 1
    return text.count(" ") > max(other.count(" ") for other in others) or (len(row) > 2 and _are_few(others))


def warn_of_footnotes(notes: Sequence[Row], cases: int, where: object) -> None:
    if notes:
        texts = (next(filter(None, row)) for row in notes)
        warn(
            f"In {where}, the text from row {cases + 1:,} of the data on is taken for a note "
            f"under the table, and is left out: {listing(texts, 3)}."
        )


def _columns(rows: Sequence[Row]) -> list[list[str]]:
    columns = zip_longest(*(row[:_SAMPLE_COLUMNS] for row in rows[:_SAMPLE_ROWS]), fillvalue="")
    return [[cell for cell in column if cell.casefold() not in GAPS] for column in columns]


def _are_numeric(cells: Sequence[str]) -> bool:
    return 5 * sum(map(is_numeric, cells)) >= 4 * len(cells)


def _are_few(cells: Sequence[str]) -> bool:
    return len(set(cells)) <= min(12, len(cells) / 3)
