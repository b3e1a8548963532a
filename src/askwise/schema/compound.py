"""Cells that hold several values, such as "cough;rash" or "116/65". Each value becomes a column."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.data.reading import MissingCodes
from askwise.data.spelling import GAPS, LONGEST_SPELLING, category_key, cell_text, fold, is_null
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema.columns import AnswerError, distinct_cells
from askwise.schema.nonanswers import REFUSALS

_PAIR = re.compile(r"([1-9]\d{0,2}(?:\.\d+)?) ?/ ?([1-9]\d{0,2}(?:\.\d+)?)( ?[^\W\d_].*)?")


@dataclass(frozen=True)
class Compound:
    """How one column of the table becomes several. With no `choices`, it holds pairs of numbers."""

    source: str
    separator: str = "/"
    choices: list[str] = field(default_factory=list)
    """Each gets a column of true and false."""
    missing: list[str] = field(default_factory=list)
    question: str = ""
    labels: list[str] = field(default_factory=list)
    """For coded choices, the codebook's label of each."""

    @lazy
    def names(self) -> list[str]:
        if self.choices:
            return [f"{self.source}: {label}" for label in self.labels or self.choices]
        return [f"{self.source} (first)", f"{self.source} (second)"]

    def parts(self, cell: Any) -> list[Any]:
        """The cell of each of `names`."""
        if not types.is_list_like(cell):
            key = category_key(cell)
            if key in REFUSALS:
                return [cell] * len(self.names)
            if key not in self._positions and self._is_empty(cell):
                return [None] * len(self.names)
        if not self.choices:
            return self._pair(cell)
        ticked = {self._positions.get(category_key(choice)) for choice in self._ticked(cell)}
        return [position in ticked for position in range(len(self.choices))]

    def columns(self, cells: pd.Series, first_row: int = 0) -> dict[str, pd.Series]:
        """The cells of each of `names`."""
        positions, distinct = distinct_cells(joined(cells, self.separator))
        table = np.full((len(distinct) + 1, len(self.names)), None, object)  # The last row is for the nulls.
        for number, cell in enumerate(distinct):
            try:
                table[number] = self.parts(cell)
            except AskwiseError as error:
                row = first_row + int(np.argmax(positions == number)) + 1
                raise AskwiseError(f"Row {row:,} of the data: {error}") from None
        return {name: pd.Series(table[positions, at], name=name) for at, name in enumerate(self.names)}

    def unseen_choice(self, cell: Any) -> str | None:
        """The first choice in `cell` that training never saw."""
        if not self.choices or not isinstance(self.parts(cell)[0], bool):
            return None
        known = {*self._positions, "none"}
        return next((choice for choice in self._ticked(cell) if category_key(choice) not in known), None)

    def unseen(self, choice: str) -> str:
        choices = suggestion(choice, self.labels or self.choices)
        return f"{listing([choice])} is not a choice of {self.source!r} that training saw. {choices}"

    def describe(self, name: str) -> Record:
        """What the description of one of `names` says of its source."""
        if not self.choices:
            return {"source": self.source}
        return {"source": self.source, "choice": (self.labels or self.choices)[self.names.index(name)]}

    @lazy
    def _positions(self) -> dict[str, int]:
        spellings = (self.labels, self.choices)
        return {category_key(choice): at for choices in spellings for at, choice in enumerate(choices)}

    @lazy
    def _missing_codes(self) -> MissingCodes:
        return MissingCodes(self.missing)

    def _is_empty(self, cell: Any) -> bool:
        if self.choices and fold(cell) == "none":
            return False
        return is_null(cell) or fold(cell) in GAPS or self._missing_codes.holds(cell)

    def _ticked(self, cell: Any) -> list[str]:
        if types.is_list_like(cell):
            return [cell_text(choice) for choice in cell]
        ticked = []
        for choice in cut(cell_text(cell), self.separator):
            # A person may type another separator than the training table had.
            known = category_key(choice) in self._positions
            ticked += [choice] if known else cut(re.sub("[;|]", ",", choice), ",")
        return ticked

    def _pair(self, cell: Any) -> list[Any]:
        match = match_pair(cell)
        if match is None:
            raise AnswerError(
                f"{self.source!r} takes two numbers such as 120/80, but got {listing([cell])}.", "pair"
            )
        unit = match[3] or ""
        return [match[1] + unit, match[2] + unit]


def match_pair(cell: Any) -> re.Match[str] | None:
    text = cell_text(cell)
    return _PAIR.fullmatch(text) if len(text) <= LONGEST_SPELLING else None


def cut(text: str, separator: str) -> list[str]:
    """The choices in a cell, which may be written as a list in JSON or Python: ["cough", "rash"]."""
    if text.startswith("[") and text.endswith("]"):
        parts = [part.strip(" '\"") for part in text[1:-1].split(",")]
    else:
        parts = [part.strip() for part in text.split(separator)]
    return [part for part in parts if part]


def joined(cells: pd.Series, separator: str) -> pd.Series:
    """A cell may also be a Python list of choices."""
    if cells.dtype != object:
        return cells
    return cells.map(
        lambda cell: separator.join(map(str, cell)) or "none" if types.is_list_like(cell) else cell
    )
