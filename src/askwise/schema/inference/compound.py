"""Recognising columns whose cells hold several choices, or a pair of numbers."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
from pandas.api import types

from askwise._utils import limits
from askwise.errors import AskwiseError
from askwise.io.missing import MissingCodes
from askwise.io.spelling import GAPS, category_key, cell_text, fold
from askwise.schema.codebook import CodebookEntry
from askwise.schema.columns import distinct_cells
from askwise.schema.compound import Compound, cut, joined, match_pair
from askwise.schema.nonanswers import REFUSALS

_SEPARATORS = (";", "|", ",", "\n")
_RARE_SEPARATORS = ("+", "/", " ")
"""These are often part of a choice, so they are tried only in a column that was named in --multi."""
_SAMPLE_ROWS = 2000
_MOST_CHOICES = 60
"""In a column that was not named in --multi."""


def infer_compound(name: str, cells: pd.Series, entry: CodebookEntry, is_multi: bool) -> Compound | None:
    """How the column is split, if it is. `is_multi` says that it was named in --multi."""
    if not is_multi and not types.is_string_dtype(cells.dtype):
        return None
    missing = entry.no_evidence
    cells = MissingCodes(missing).emptied(joined(cells, ";") if is_multi else cells)
    sample = _sample(cells)
    separator = _declared_separator(sample) if is_multi else _separator_of_choices(sample, _SEPARATORS)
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
    matches = [match for text in texts if (match := match_pair(text))]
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
