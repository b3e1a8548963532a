"""Telling a case from a row of names or a note, by how well its cells fit their columns."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from askwise.io.spelling import GAPS, fold

Row: TypeAlias = Sequence[str]
"""Trimmed cells, with "" for an empty one."""

_SAMPLE_ROWS = 40
SAMPLE_COLUMNS = 200
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"(?!(?<=\d)[eE][-+]?\d)[^\W\d_]")
"""Any but the e of 1e-5."""


class Likeness(NamedTuple):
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


def likeness_of(row: Row, below: Sequence[Row]) -> Likeness:
    """How much `row` is like the rows `below` it."""
    alike = 0
    unlike = 0
    for cell, others in zip(row[:SAMPLE_COLUMNS], _columns(below), strict=False):
        if fold(cell) in GAPS or not others:
            continue
        if are_numeric(others):
            has_digit_at_an_end = cell[0].isdigit() or cell[-1].isdigit()
            alike += is_numeric(cell)
            unlike += not has_digit_at_an_end or cell.count(" ") > 1
        elif cell in others:
            alike += 1
        else:
            unlike += " " in cell and are_few(others)
    return Likeness(alike, unlike)


def is_numeric(cell: str) -> bool:
    """Whether a cell has digits and no letters, as numbers and most dates have."""
    return _DIGIT.search(cell) is not None and _LETTER.search(cell) is None


def are_numeric(cells: Sequence[str]) -> bool:
    """Whether four in five of the cells are."""
    return sum(map(is_numeric, cells)) >= 0.8 * len(cells)


def are_few(cells: Sequence[str]) -> bool:
    """Whether the cells repeat a few answers."""
    return len(set(cells)) <= min(12, len(cells) / 3)


def _columns(rows: Sequence[Row]) -> list[list[str]]:
    """The cells of each column that are not empty."""
    columns = zip_longest(*(row[:SAMPLE_COLUMNS] for row in rows[:_SAMPLE_ROWS]), fillvalue="")
    return [[cell for cell in column if cell.casefold() not in GAPS] for column in columns]
