"""Recognising columns of numbers that are not written plainly: "1,5", "80 mg/dL", "<0.01"."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats
from askwise.data import conversion, spelling
from askwise.data.spelling import Quantity, are_stray, is_common_unit, to_quantity, unit_key
from askwise.errors import AskwiseError, listing, warn
from askwise.schema.columns import Column, Number, distinct_cells, numbers_in
from askwise.schema.columns.number import decimal_mark_of

FEW = 12
"""The most distinct numbers that a person would pick from a list."""
_AS_CATEGORIES = "--categorical (in Python, the dtype 'category')"


def infer(column: Number, cells: pd.Series, counts: Mapping[Any, int]) -> Column | None:
    """The column of numbers that the cells are, or None. `counts` holds those that are not empty."""
    name = column.name
    if any(map(spelling.is_code, counts)):
        return None
    if column.decimal == "." and conversion.may_be_ticked(counts):
        raise _two_readings(name, next(str(cell) for cell in counts if "," in str(cell)))
    quantities = {cell: quantity for cell in counts if (quantity := to_quantity(cell))}
    unit = unit_of(name, quantities, counts)
    if unit is None:
        return None
    column = replace(column, unit=unit)
    if unit and (strays := column.strays(cells)).any():
        stray_cells = set(cells[strays])
        counts = {cell: count for cell, count in counts.items() if cell not in stray_cells}
    numbers = {cell: each for cell, each in quantities.items() if unit_key(each.unit) in ("", unit_key(unit))}
    words = [cell for cell in counts if cell not in numbers]
    if all(each.limit for each in numbers.values()):  # Bands such as "<50" and ">=50" are categories.
        return None
    if not words:
        return None if are_codes(name, counts) else declared(column, cells)
    if len(numbers) > FEW >= len(words) and not conversion.twin_spellings(numbers):
        raise _text_among_numbers(name, cells, words[0])
    if sum(counts[word] for word in words) < sum(counts.values()) / 5:
        warn(
            f"{name!r} holds numbers and also {listing(words, 3)}, so it is read as categories. "
            "If it should be numbers, correct those cells, or name their text in --missing."
        )
    return None


def declared(column: Number, cells: pd.Series) -> Column:
    """A column that is known to hold numbers, with what the cells show of them."""
    if column.unit and numbers_in(cells) is None:
        cells = cells.mask(column.strays(cells))
    texts = [cell for cell in distinct_cells(cells)[1] if isinstance(cell, str)]
    decimal = "," if column.decimal == "," else decimal_mark_of(texts) or "."
    values = read_quantities(column, cells)
    if len(currencies := sorted(set("$€£¥₹").intersection("".join(texts)))) > 1:
        raise AskwiseError(
            f"{column.name!r} mixes the currencies {listing(currencies)}. Convert it to one of them."
        )
    censored = [spelling.tidy(text) for text in texts if (each := to_quantity(text)) and each.limit]
    return with_extent(replace(column, decimal=decimal, censored=sorted(censored)[:FEW]), values)


def read_quantities(column: Number, cells: pd.Series) -> Floats:
    """Read cells for which no range is known yet, by the decimal mark that they show."""
    takes_true_and_false = Number(column.name, max=1.0, integer=True, unit=column.unit)
    return takes_true_and_false.read_all(cells)[0]


def with_extent(column: Number, values: Floats) -> Column:
    """`column` with the range of `values`, and with the values themselves if they are few."""
    values = values[np.isfinite(values) & ~column.is_impossible(values)]
    if not len(values):
        return Column(column.name)
    are_few = not column.censored and len(np.unique(values[:1000])) <= FEW and len(pd.unique(values)) <= FEW
    return replace(
        column,
        min=float(values.min()),
        max=float(values.max()),
        integer=bool((values == values.round()).all()),
        values=np.sort(pd.unique(values)).tolist() if are_few else None,
    )


def unit_of(name: str, quantities: Mapping[Any, Quantity], counts: Mapping[Any, int]) -> str | None:
    """The unit of a column, or "" if it has none. None for a few answers in several units.

    What follows a number may also be part of a code, as in "2a" or "1Story". It is a unit if it is a
    common one, or if it follows many different numbers.
    """
    spellings: dict[str, Counter[str]] = {}
    distinct: Counter[str] = Counter()
    for cell, quantity in quantities.items():
        if key := unit_key(quantity.unit):
            spellings.setdefault(key, Counter())[quantity.unit] += counts[cell]
            distinct[key] += 1
    usual = {key: spelt.most_common(1)[0][0] for key, spelt in spellings.items()}
    common = [key for key in usual if is_common_unit(key)]
    if len(usual) == 1:
        (key,) = usual
        is_common = bool(common) and len(quantities) > 1
        follows_many = distinct[key] > FEW and len(key) > 1
        return usual[key] if is_common or follows_many else ""
    real = [key for key in usual if key in common or (distinct[key] > FEW and len(key) > 2)]
    if len(real) > 1 and sum(distinct[key] for key in real) > distinct.total() / 2:
        main, *others = sorted(real, key=lambda key: -spellings[key].total())
        if are_stray(sum(spellings[key].total() for key in others), sum(counts.values())):
            return usual[main]
        if len(quantities) <= FEW:  # Answers such as "1 week", "6 months" and "2 years".
            return None
        raise AskwiseError(
            f"{name!r} mixes the units {listing(usual[key] for key in [main, *others])}. Convert it to one "
            f"unit. If it holds categories, name it in {_AS_CATEGORIES}."
        )
    return usual[common[0]] if common and distinct[common[0]] > FEW else ""


def are_codes(name: str, counts: Mapping[Any, int]) -> bool:
    """Whether the cells are codes such as 250.1 and 250.10."""
    return conversion.are_decimal_codes(
        name, {cell: count for cell, count in counts.items() if type(cell) is str}
    )


def _two_readings(name: str, cell: str) -> AskwiseError:
    return AskwiseError(
        f"{cell!r} in {name!r} could be the number {cell.replace(',', '.')} or the choices "
        f"{cell.replace(',', ' and ')}. For choices give --multi {name!r}; for a number give --decimal ,"
    )


def _text_among_numbers(name: str, cells: pd.Series, word: Any) -> AskwiseError:
    positions, distinct = distinct_cells(cells)
    row = int(np.argmax(positions == distinct.index(word))) + 1
    return AskwiseError(
        f"Row {row:,} of the data: {name!r} takes a number, but got {listing([word])}. Correct it. "
        "If it means an empty cell, name it in --missing. "
        f"If the column holds codes, name the column in {_AS_CATEGORIES}."
    )
