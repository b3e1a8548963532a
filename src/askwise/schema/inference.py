"""Deciding from the training cells what type a column is."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils import limits
from askwise._utils.arrays import Floats
from askwise.errors import AskwiseError, listing, warn
from askwise.io import spelling
from askwise.io.spelling import BLANKS, GAPS, category_key, fold
from askwise.schema import scales
from askwise.schema.columns import Boolean, Category, Column, Date, Number, distinct_cells, numbers_in

FEW = 12
"""The most distinct numbers that a person would pick from a list."""
_AS_CATEGORIES = "--categorical (in Python, the dtype 'category')"


def infer_column(name: str, cells: pd.Series) -> Column:
    if (values := numbers_in(cells)) is not None:
        return _number(Number(name), values)
    if pd.api.types.is_datetime64_any_dtype(cells.dtype) and cells.notna().any():
        return _dated(Date(name), cells)
    counts = count_cells(cells)
    given = [value for value in counts if fold(value) not in GAPS]
    if given and all(fold(value) in ("true", "false") for value in given):
        return Boolean(name)
    if isinstance(cells.dtype, pd.CategoricalDtype) and counts:
        return _declared(name, counts, cells.dtype)
    if not given:
        return Column(name)
    return _dates(name, cells, given) or _numbers(name, cells, counts, given) or _categories(name, counts)


def count_cells(cells: pd.Series) -> dict[Any, int]:
    """How often each distinct cell comes, blank ones apart."""
    codes, distinct = distinct_cells(cells)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:].tolist()
    return {value: count for value, count in zip(distinct, counts, strict=True) if fold(value) not in BLANKS}


def usual_spellings(name: str, counts: Mapping[Any, int]) -> list[Any]:
    """The most common spelling of each category."""
    groups: dict[str, Counter[Any]] = defaultdict(Counter)
    for value, count in counts.items():
        groups[category_key(value)][value.strip() if isinstance(value, str) else value] += count
    cased = (group for group in groups.values() if len({str(value).swapcase() for value in group}) > 1)
    if merged := next((group for group in cased if any(map(str.isalpha, str(next(iter(group)))))), None):
        warn(f"In {name!r}, spellings such as {listing(merged)} are read as one category.")
    return [min(group, key=lambda value: (-group[value], str(value))) for group in groups.values()]


def _number(column: Number, values: Floats) -> Column:
    values = values[np.isfinite(values)]
    if not len(values):
        return Column(column.name)
    distinct = np.unique(values[:1000])
    distinct = np.unique(pd.unique(values)) if len(distinct) <= FEW else distinct
    return replace(
        column,
        min=float(values.min()),
        max=float(values.max()),
        integer=bool((values == values.round()).all()),
        values=distinct.tolist() if len(distinct) <= FEW else None,
    )


def _dates(name: str, cells: pd.Series, given: list[Any]) -> Column | None:
    sample = given[:200]
    dated = sum(
        any(spelling.to_days(value, first) is not None for first in (True, False)) for value in sample
    )
    if 2 * dated <= len(sample):
        return None
    texts = (value for value in given if isinstance(value, str))
    return _dated(Date(name, day_first=spelling.day_order(texts)), cells)


def _dated(column: Date, cells: pd.Series) -> Date:
    days, _ = column.read_all(cells)
    return replace(column, min=float(np.nanmin(days)), max=float(np.nanmax(days)))


def _numbers(name: str, cells: pd.Series, counts: Mapping[Any, int], given: list[Any]) -> Column | None:
    """A column of numbers that are not all written plainly, if that is what this is."""
    if any(map(spelling.is_code, given)):
        return None
    column = Number(name, max=1.0, integer=True, unit=_unit(given))
    words = [value for value in given if not _is_number(value, column.unit)]
    numbers = len(given) - len(words)
    if not words:
        if "none" in map(fold, counts):
            warn(f"'None' among the numbers of {name!r} is read as empty. If it means 0, write 0.")
        return _number(column, column.read_all(cells)[0])
    if numbers > FEW >= len(words):
        try:
            column.read_all(cells)
        except AskwiseError as error:
            raise AskwiseError(f"{error} If the column holds codes, name it in {_AS_CATEGORIES}.") from None
    if numbers and 5 * sum(counts[word] for word in words) < sum(counts.values()):
        warn(
            f"{name!r} holds numbers and also {listing(words, 3)}, so it is read as categories. "
            "If it should be numbers, correct or empty those cells."
        )
    return None


def _is_number(value: Any, unit: str) -> bool:
    return bool(spelling.readings(fold(value).removesuffix(unit)))


def _unit(given: list[Any]) -> str:
    """What follows the numbers in a column such as "72 kg", if it is always the same."""
    matches = (
        re.fullmatch(r"[-+]?[\d.,]*\d( [^\d\s]\S*|%|[a-z°]{2,4})", fold(value)) for value in given[:200]
    )
    units = [match[1].strip() for match in matches if match]
    return units[0] if len(units) > FEW and len(set(units)) == 1 else ""


def _categories(name: str, counts: Mapping[Any, int]) -> Column:
    if len(counts) > max(20, sum(counts.values()) / 2):
        return Column(name)
    categories = usual_spellings(name, counts)
    _check_size(name, len(categories))
    ranks = scales.ranks(categories)
    categories.sort(key=lambda value: (ranks.get(fold(value), np.inf), _sort_key(value)))
    on_scale = len(set(ranks.values())) == len(categories) > 2
    return Category(name, [spelling.as_json(value) for value in categories], on_scale)


def _declared(name: str, counts: Mapping[Any, int], dtype: pd.CategoricalDtype) -> Column:
    """A column that the user says is categories: letter case counts, and it is never an identifier."""
    _check_size(name, len(counts))
    if dtype.ordered:
        categories = [value for value in dtype.categories.tolist() if fold(value) not in BLANKS]
        return Category(name, [spelling.as_json(value) for value in categories], len(categories) > 2)
    if scales.ranks(list(counts)) and len(counts) <= 20:
        return _categories(name, counts)
    return Category(name, [spelling.as_json(value) for value in sorted(counts, key=_sort_key)])


def _sort_key(value: Any) -> tuple[float, str, str]:
    """Numbers, and answers that start with one such as "2 - Agree", come first and in their order."""
    start = re.match(r"-?\d+(\.\d+)?", key := category_key(value))
    return float(start[0]) if start else np.inf, key, str(value)


def _check_size(name: str, categories: int) -> None:
    if categories > limits.CATEGORIES:
        raise AskwiseError(
            f"{name!r} has {categories:,} categories, and the limit is {limits.CATEGORIES:,}. "
            "Group the rare ones, or leave the column out (--ignore)."
        )
