"""Reading answers that a model may be unable to use.

In a live case that is an error, since a person can correct it. In recorded cases it is noted in `unseen`.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats
from askwise.errors import listing, warn
from askwise.schema.columns import AnswerError, Category, Column, Number, distinct_cells
from askwise.schema.compound import Compound, joined

NEW_CATEGORY = "A category that training never saw counts as no evidence"
IMPOSSIBLE = "A value outside the codebook's range counts as no evidence"
STRAY_UNIT = "A result in another unit than its column's is read as empty"
_FEWEST_ROWS = 10

Unseen = dict[str, tuple[str, str]]
"""For each column that held such an answer, the cause and the first of them."""


def warn_of_unseen(unseen: Unseen) -> None:
    for cause in (NEW_CATEGORY, IMPOSSIBLE, STRAY_UNIT):
        examples = [f"{cell} in {name!r}" for name, (why, cell) in unseen.items() if why == cause]
        if examples:
            rest = f", and in {len(examples) - 5} more columns" if len(examples) > 5 else ""
            warn(f"{cause}: {', '.join(examples[:5])}{rest}.")


def read_answer(column: Column, answer: Any, strict: bool, unseen: Unseen) -> float | None:
    """One live answer. An unseen category is an error only if `strict`."""
    _check_length(column.name, answer)
    converted = column.converted(answer) if isinstance(column, Number) else None
    value = column.read(answer if converted is None else converted)
    if value is None:
        return None
    if isinstance(column, Number):
        if column.range and column.is_impossible(value):
            raise column.impossible(answer)
    elif math.isnan(value) and isinstance(column, Category) and not column.is_declined(answer):
        if strict:
            raise AnswerError(column.unseen(answer), "choice")
        unseen[column.name] = (NEW_CATEGORY, listing([answer]))
    return value


def compound_answer(compound: Compound, answer: Any, strict: bool, unseen: Unseen) -> dict[str, Any]:
    """One live answer as the answers to its parts."""
    _check_length(compound.source, str(answer) if isinstance(answer, list | tuple) else answer)
    if (choice := compound.unseen_choice(answer)) is not None:
        if strict:
            raise AnswerError(compound.unseen(choice), "choice")
        unseen[compound.source] = (NEW_CATEGORY, listing([choice]))
    return dict(zip(compound.names, compound.parts(answer), strict=True))


def read_cells(column: Column, cells: pd.Series, first_row: int, unseen: Unseen) -> tuple[Floats, Bools]:
    """Recorded answers, and which are not empty."""
    try:
        values, answered = column.read_all(cells, first_row)
    except AnswerError:
        if not isinstance(column, Number) or not (strays := column.strays(cells)).any():
            raise
        rows = ", ".join(f"{first_row + row + 1:,}" for row in np.flatnonzero(strays)[:5])
        unseen[column.name] = (STRAY_UNIT, f"{listing([cells.iloc[strays.argmax()]])} (row {rows})")
        values, answered = column.read_all(cells.mask(strays), first_row)
    if isinstance(column, Number) and column.range and (outside := column.is_impossible(values)).any():
        unseen[column.name] = (IMPOSSIBLE, listing([cells.iloc[outside.argmax()]]))
        values = np.where(outside, np.nan, values)
    if isinstance(column, Category) and (unused := answered & np.isnan(values)).any():
        new = [cell for cell in distinct_cells(cells[unused])[1] if not column.is_declined(cell)]
        if new:
            unseen[column.name] = (NEW_CATEGORY, listing(new[:1]))
    return values, answered


def is_recoded(column: Column, cells: pd.Series, values: Floats, answered: Bools) -> bool:
    """Whether most answers are unseen or impossible, and not all one, as after a change of codes or unit."""
    unused = answered & np.isnan(values)
    if unused.sum() < max(_FEWEST_ROWS, answered.sum() / 2):
        return False
    positions, distinct = distinct_cells(cells[unused])
    unknown = np.array([not column.is_declined(cell) for cell in distinct])
    return bool(unknown.sum() > 1 and unknown[positions].sum() >= answered.sum() / 2)


def compound_cells(
    compound: Compound, cells: pd.Series, first_row: int, unseen: Unseen
) -> dict[str, pd.Series]:
    """Recorded answers as the answers to their parts."""
    distinct = distinct_cells(joined(cells, compound.separator))[1]
    if choice := next(filter(None, map(compound.unseen_choice, distinct)), None):
        unseen[compound.source] = (NEW_CATEGORY, listing([choice]))
    return compound.columns(cells, first_row)


def far_out(column: Column, value: float) -> str:
    """The warning for a value outside the column's plausible range."""
    described = column.describe()
    given = column.spell(value)
    least = described["min"]
    greatest = described["max"]
    if not isinstance(column, Number):
        return (
            f"{column.name!r} is {given}, far outside the {least} to {greatest} seen in training. Check it."
        )
    seen = f"{least:,.10g} to {greatest:,.10g} {column.unit}".strip()
    return (
        f"{column.name!r} is {given:,.10g}, far outside the {seen} seen in training. "
        "Check the value and its unit."
    )


def _check_length(name: str, answer: Any) -> None:
    if isinstance(answer, str) and len(answer) > limits.VALUE_LENGTH:
        raise AnswerError(
            f"The answer for {name!r} has {len(answer):,} characters, "
            f"and the limit is {limits.VALUE_LENGTH:,}.",
            "too_long",
        )
