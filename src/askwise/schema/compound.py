"""Cells that hold several values, such as "cough;rash" or "116/65". Each value becomes a column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils import limits
from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.data.nonanswers import REFUSALS
from askwise.data.reading import MissingCodes
from askwise.data.spelling import GAPS, LONGEST_SPELLING, category_key, cell_text, fold, is_null
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema.codebook import CodebookEntry
from askwise.schema.columns import AnswerError, distinct_cells

_PAIR = re.compile(r"([1-9]\d{0,2}(?:\.\d+)?) ?/ ?([1-9]\d{0,2}(?:\.\d+)?)( ?[^\W\d_].*)?")
_SEPARATORS = (";", "|", ",", "\n")
_RARE_SEPARATORS = ("+", "/", " ")
"""These are often part of a choice, so they are tried only in a column that was named in --multi."""
_SAMPLE_ROWS = 2000
_MOST_CHOICES = 60
"""In a column that was not named in --multi."""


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
    other: str | None = None
    """Where the rare choices were pooled, the choice that any unlisted one means."""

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
        unlisted = None if self.other is None else self._positions[category_key(self.other)]
        keys = map(category_key, self._ticked(cell))
        ticked = {self._positions.get(key, None if key == "none" else unlisted) for key in keys}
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
        if not self.choices or self.other or not isinstance(self.parts(cell)[0], bool):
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
        match = _match_pair(cell)
        if match is None:
            raise AnswerError(
                f"{self.source!r} takes two numbers such as 120/80, but got {listing([cell])}.", "pair"
            )
        unit = match[3] or ""
        return [match[1] + unit, match[2] + unit]


def _match_pair(cell: Any) -> re.Match[str] | None:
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


def infer_compound(name: str, cells: pd.Series, entry: CodebookEntry, is_multi: bool) -> Compound | None:
    """How the column is split, if it is. `is_multi` says that it was named in --multi."""
    if not is_multi and not types.is_string_dtype(cells.dtype):
        return None
    missing = entry.no_evidence
    cells = MissingCodes(missing).emptied(joined(cells, ";") if is_multi else cells)
    sample = _sample(cells)
    separator = _declared_separator(sample) if is_multi else _separator_of_choices(sample, _SEPARATORS)
    if separator is None and _are_spaced_codes(sample):
        separator = " "
    if separator is None:
        return Compound(name, missing=missing, question=entry.question) if _holds_pairs(sample) else None
    choices = [str(choice) for choice in entry.codes or entry.choices] or _choices(name, cells, separator)
    labels = entry.choices if entry.codes else []
    return Compound(name, separator, choices, missing, entry.question, labels) if choices else None


def _choices(name: str, cells: pd.Series, separator: str) -> list[str]:
    """Every choice that some cell lists: codes in their order, then words in theirs."""
    spellings: dict[str, str] = {}
    for cell in distinct_cells(cells)[1]:
        if category_key(cell) not in GAPS | REFUSALS:
            for choice in cut(cell_text(cell), separator):
                spellings.setdefault(category_key(choice), choice)
    if len(spellings) > limits.COLUMNS:
        raise AskwiseError(f"{name!r} has {len(spellings):,} choices, and the limit is {limits.COLUMNS:,}.")
    keys = sorted(spellings, key=lambda key: key.zfill(20) if key.isdigit() else key)
    return [spellings[key] for key in keys]


def _holds_pairs(sample: Sequence[str]) -> bool:
    """Whether the cells are pairs of measurements, such as blood pressures, with many values on each side.

    Scores such as 3/5 and visual acuities such as 20/40 have few, and months such as 11/23 have small ones.
    """
    texts = [text for text in sample if fold(text) not in GAPS and category_key(text) not in REFUSALS]
    matches = [match for text in texts if (match := _match_pair(text))]
    sides = [{float(match[side]) for match in matches} for side in (1, 2)]
    return 10 * len(matches) > 9 * len(texts) and all(len(side) > 3 and max(side) > 31 for side in sides)


def _declared_separator(texts: Sequence[str]) -> str:
    """For a column that is known to hold several choices."""
    present = [mark for mark in _SEPARATORS if any(mark in text for text in texts)]
    if present:
        return _separator_of_choices(texts, present) or present[0]
    if not any(map(str.isalpha, "".join(text for text in texts if fold(text) not in GAPS))):
        return next((mark for mark in _RARE_SEPARATORS if any(mark in text for text in texts)), ";")
    return _separator_of_choices(texts, _RARE_SEPARATORS) or ";"


def _separator_of_choices(texts: Sequence[str], separators: Sequence[str]) -> str | None:
    """The first of `separators` that cuts the texts into lists of choices."""
    for separator in separators:
        if sum(separator in text for text in texts) < 2:
            continue
        if separator == "," and all(map(_may_be_number, texts)):
            continue
        if _are_choices([[category_key(choice) for choice in cut(text, separator)] for text in texts]):
            return separator
    return None


def _are_choices(lists: Sequence[Sequence[str]]) -> bool:
    """Such lists differ in length, and share their choices in any place. "Bern, BE" does not."""
    counts = Counter(choice for choices in lists for choice in choices)
    recurring = sum(count > 1 for count in counts.values())
    leading = {choice for choices in lists for choice in choices[:1]}
    following = {choice for choices in lists for choice in choices[1:]}
    differ_in_length = len(set(map(len, lists))) > 1
    are_few = len(counts) <= min(_MOST_CHOICES, 1.5 * recurring)
    return differ_in_length and are_few and not leading.isdisjoint(following)


def _are_spaced_codes(texts: Sequence[str]) -> bool:
    """KoboToolbox and ODK part the codes of choices by spaces: "2 4 5", or "cough rash"."""
    lists = [text.split(" ") for text in texts if fold(text) not in GAPS]
    if not all(re.fullmatch(r"\d\d?|[a-z][a-z\d_]*", code) for codes in lists for code in codes):
        return False
    alone = {codes[0] for codes in lists}
    following = {code for codes in lists for code in codes[1:]}
    no_repeats = all(len(set(codes)) == len(codes) for codes in lists)
    return no_repeats and len(alone & following) >= max(2, len(following) / 2) and _are_choices(lists)


def _may_be_number(text: str) -> bool:
    """Then a comma may be the decimal mark or part thousands, which only --multi overrides."""
    first, *rest = text.split(",")
    if fold(text) in GAPS or not rest:
        return True
    starts_like_a_number = any(map(str.isdigit, first)) and not first.startswith("[")
    return starts_like_a_number and ", " not in text and (len(rest) == 1 or len(rest[0]) == 3)


def _sample(cells: pd.Series) -> list[str]:
    """The distinct texts among the first rows."""
    first = cells.iloc[:_SAMPLE_ROWS]
    if first.dtype != object:  # Objects may be lists, which have no distinct values.
        first = first.unique()
    return list(dict.fromkeys(cell.strip() for cell in first.tolist() if isinstance(cell, str)))
