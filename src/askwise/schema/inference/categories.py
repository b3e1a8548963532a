"""Recognising columns of categories, and the scales among them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils import limits
from askwise.data.codes import twin_spellings
from askwise.data.spelling import BLANKS, GAPS, as_json, category_key, fold
from askwise.errors import AskwiseError, listing, warn
from askwise.schema import scales
from askwise.schema.columns import Category, Column, distinct_cells
from askwise.schema.nonanswers import REFUSALS, UNKNOWN, is_nonanswer

_LONGEST_SCALE = 30
_NO_STEP = (GAPS | UNKNOWN) - {"none", "-", "--"}
"""Beside a scale these are empty cells."""


def count_cells(cells: pd.Series) -> dict[Any, int]:
    """How often each distinct cell comes, blank ones apart."""
    positions, distinct = distinct_cells(cells)
    counts = np.bincount(positions[positions >= 0], minlength=len(distinct)).tolist()
    return {value: count for value, count in zip(distinct, counts, strict=True) if fold(value) not in BLANKS}


def usual_spellings(name: str, counts: Mapping[Any, int]) -> list[Any]:
    """The most common spelling of each category, with a warning if letter case is all that varies."""
    groups = _spellings(counts)
    for group in groups:
        texts = {str(value) for value in group}
        if len(texts) > 1 and any(map(str.isalpha, str(next(iter(group))))):
            warn(f"In {name!r}, spellings such as {listing(group)} are read as one category.")
            break
    return [_most_common(group) for group in groups]


def scale(name: str, counts: Mapping[Any, int]) -> Category | None:
    """The ordered column that the cells are, with answers such as "Don't know" set apart, or None."""
    if len(counts) > 3 * _LONGEST_SCALE:
        return None
    answers = [_most_common(group) for group in _spellings(counts)]
    declined = [answer for answer in answers if _is_declined(answer)]
    empty = [answer for answer in answers if category_key(answer) in _NO_STEP and answer not in declined]
    steps = [answer for answer in answers if answer not in declined and answer not in empty]
    grades = scales.grades(steps)
    if grades is None:
        steps = [step for step in steps if step not in ("-", "--")]
    numbers = None if grades else scales.step_numbers(steps)
    heights = grades or numbers or _word_ranks(steps)
    if not heights or len(set(heights)) < len(steps):
        return None
    usual_spellings(name, counts)  # For its warning.
    order = np.argsort(heights)
    return Category(
        name,
        [as_json(steps[at]) for at in order],
        ordered=len(steps) > 2,
        codes=sorted(numbers or []),
        missing=[str(answer) for answer in empty if category_key(answer) in UNKNOWN],
        declined={str(answer): _code_of(answer) for answer in declined},
    )


def unordered(name: str, counts: Mapping[Any, int]) -> Column:
    """Categories, or text if most cells are different."""
    if len(counts) > max(20, sum(counts.values()) / 2):
        return Column(name)
    answers = usual_spellings(name, counts)
    ranks = scales.ranks(answers)
    answers.sort(key=lambda answer: (ranks.get(fold(answer), np.inf), _sort_key(answer)))
    return _category(name, answers, ordered=False)


def declared(name: str, counts: Mapping[Any, int], dtype: pd.CategoricalDtype) -> Column:
    """A column that the user says is categories: letter case counts, and it is never an identifier."""
    if dtype.ordered:
        answers = [answer for answer in dtype.categories.tolist() if fold(answer) not in BLANKS]
        return _category(name, answers, ordered=True)
    if found := scale(name, counts):
        return found
    if scales.ranks(list(counts)) and len(counts) <= 20:
        return unordered(name, counts)
    return _category(name, sorted(counts, key=_sort_key), ordered=False)


def _category(name: str, answers: Sequence[Any], ordered: bool) -> Column:
    if len(answers) > limits.CATEGORIES:
        raise AskwiseError(
            f"{name!r} has {len(answers):,} categories, and the limit is {limits.CATEGORIES:,}. "
            "Group the rare ones, or leave the column out (--ignore)."
        )
    declined = {
        str(answer): str(answer)
        for answer in answers
        if category_key(answer) in REFUSALS or (ordered and _is_declined(answer))
    }
    categories = [as_json(answer) for answer in answers if str(answer) not in declined]
    if not categories:
        return Column(name)
    return Category(name, categories, ordered and len(categories) > 2, declined=declined)


def _spellings(counts: Mapping[Any, int]) -> list[Counter[Any]]:
    """For each category, how often it is spelt in each way. Among codes, 250.1 and 250.10 are two."""
    key_of = fold if twin_spellings(counts) else category_key
    groups: dict[str, Counter[Any]] = defaultdict(Counter)
    for value, count in counts.items():
        groups[key_of(value)][value.strip() if isinstance(value, str) else value] += count
    return list(groups.values())


def _most_common(group: Counter[Any]) -> Any:
    return min(group, key=lambda value: (-group[value], str(value)))


def _word_ranks(steps: Sequence[Any]) -> list[int] | None:
    ranks = scales.ranks(steps)
    return [ranks[fold(step)] for step in steps] if len(ranks) == len(steps) > 2 else None


def _is_declined(answer: Any) -> bool:
    step = scales.numbered(answer)
    if step is None:
        return is_nonanswer(category_key(answer))
    key = category_key(step.label)
    return is_nonanswer(key) or key in _NO_STEP


def _code_of(answer: Any) -> str:
    step = scales.numbered(answer)
    return str(step.number if step else answer)


def _sort_key(value: Any) -> tuple[float, str, str]:
    """Numbers, and answers that start with one, come first and in their order."""
    key = category_key(value)
    start = re.match(r"-?\d+(\.\d+)?", key)
    return float(start[0]) if start else np.inf, key, str(value)
