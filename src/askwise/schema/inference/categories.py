"""Recognising columns of categories, and the scales among them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils import limits
from askwise._utils.arrays import Floats, Ints
from askwise.data.conversion import twin_spellings
from askwise.data.nonanswers import REFUSALS, UNKNOWN, is_nonanswer
from askwise.data.spelling import BLANKS, GAPS, as_json, category_key, fold, tidy
from askwise.errors import AskwiseError, listing, warn
from askwise.schema import scales
from askwise.schema.columns import Category, Column, distinct_cells
from askwise.schema.compound import Compound

FEW_PEOPLE = 5
"""A category that fewer gave is rare."""
_MANY = 12
"""A column with more categories has its rare ones pooled."""
_SIGNIFICANCE = 0.002
_LONGEST_SCALE = 30
_NO_STEP = (GAPS | UNKNOWN) - {"none", "-", "--"}
"""Beside a scale these are empty cells."""


def count_cells(cells: pd.Series) -> dict[Any, int]:
    """How often each distinct cell comes, blank ones apart."""
    positions, distinct = distinct_cells(cells)
    counts = np.bincount(positions[positions >= 0], minlength=len(distinct)).tolist()
    return {value: count for value, count in zip(distinct, counts, strict=True) if fold(value) not in BLANKS}


def usual_spellings(name: str, counts: Mapping[Any, int], apart: Collection[str] = ()) -> list[Any]:
    """The most common spelling of each category. Each spelling of a key in `apart` is one of its own."""
    groups = _spellings(counts, apart)
    for group in groups:
        texts = {str(value) for value in group}
        if len(texts) > 1 and any(map(str.isalpha, str(next(iter(group))))):
            warn(f"In {name!r}, spellings such as {listing(group)} are read as one category.")
            break
    return [_most_common(group) for group in groups]


def distinct_spellings(cells: pd.Series, outputs: Floats | None) -> set[str]:
    """The keys with spellings that are each common and differ in outcome, by a chi-squared test of means."""
    positions, distinct = distinct_cells(cells)
    if outputs is None or len(distinct) > limits.CATEGORIES:
        return set()
    counts = np.bincount(positions[positions >= 0], minlength=len(distinct))
    common: dict[str, dict[str, int]] = defaultdict(dict)
    for position in np.flatnonzero(counts >= FEW_PEOPLE).tolist():
        if isinstance(cell := distinct[position], str) and cell.lower() != cell.upper():
            common[category_key(cell)].setdefault(tidy(cell), position)
    tested = {key: list(spelt.values()) for key, spelt in common.items() if len(spelt) > 1}
    apart = set()
    for key, spelt in tested.items():
        together = outputs[np.isin(positions, spelt)]
        between = sum(
            counts[at] * (outputs[positions == at].mean(axis=0) - together.mean(axis=0)) ** 2 for at in spelt
        )
        statistic = (between / np.maximum(together.var(axis=0), 1e-12)).max()
        if special.chdtrc(len(spelt) - 1, statistic) < _SIGNIFICANCE / len(tested) / outputs.shape[1]:
            apart.add(key)
    return apart


def pooled(column: Category, values: Floats, people: Ints) -> Column:
    """With the categories that rest on few people joined in one, so that no model holds their names."""
    if column.levels <= _MANY:
        return column
    known = ~np.isnan(values)
    pairs = pd.DataFrame({"category": values[known].astype(int), "person": people[known]}).drop_duplicates()
    kept, other = _pool(column.categories, np.bincount(pairs.category, minlength=column.levels))
    if len(kept) == 1:
        return Column(column.name, question=column.question)
    return column if other is None else replace(column, categories=kept, other=other)


def pooled_choices(compound: Compound, cells: pd.Series, people: Ints) -> Compound:
    """As `pooled`, for a column with several choices in a cell."""
    if len(compound.choices) <= _MANY:
        return compound
    ticked = [people[flags.eq(True).to_numpy()] for flags in compound.columns(cells).values()]
    kept, other = _pool(compound.choices, [len(np.unique(rows)) for rows in ticked])
    return replace(compound, choices=kept, other=other)


def _pool(answers: Sequence[Any], people: Iterable[int]) -> tuple[list[Any], str | None]:
    """The answers that enough `people` gave, and the one that stands for any others."""
    kept = [answer for answer, count in zip(answers, people, strict=True) if count >= FEW_PEOPLE]
    if len(kept) == len(answers):
        return kept, None
    other = next((str(answer) for answer in answers if category_key(answer) == "other"), "other")
    return kept if other in kept else [*kept, other], other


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
    heights = grades or numbers or _word_ranks(steps) or scales.bands(steps)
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


def unordered(name: str, counts: Mapping[Any, int], apart: Collection[str] = ()) -> Column:
    """Categories, or text if most cells are different."""
    if len(counts) > max(20, sum(counts.values()) / 2):
        return Column(name)
    answers = usual_spellings(name, counts, apart)
    ranks = scales.ranks(answers)
    answers.sort(key=lambda answer: (ranks.get(fold(answer), np.inf), _sort_key(answer)))
    return _category(name, answers, ordered=False)


def declared(name: str, counts: Mapping[Any, int], dtype: pd.CategoricalDtype) -> Column:
    """A column that the user says is categories: letter case counts, and they may all differ."""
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


def _spellings(counts: Mapping[Any, int], apart: Collection[str] = ()) -> list[Counter[Any]]:
    """For each category, how often it is spelt in each way. Among codes, 250.1 and 250.10 are two."""
    key_of = fold if twin_spellings(counts) else category_key
    groups: dict[str, Counter[Any]] = defaultdict(Counter)
    genotypes = [fold(value) for value in counts if re.fullmatch(r"(?i)([a-z])\1", str(value))]
    apart = {*apart, *(key for key, count in Counter(genotypes).items() if count > 2)}  # AA, Aa and aa.
    for value, count in counts.items():
        groups[tidy(value) if key_of(value) in apart else key_of(value)][
            value.strip() if isinstance(value, str) else value
        ] += count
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
