"""Warnings about a training table: columns that should probably not be learned from, and a row of totals."""

import re
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats
from askwise.errors import listing, warn
from askwise.io.spelling import fold
from askwise.schema.cases import Cases
from askwise.schema.columns import Category, Column, Number
from askwise.schema.table import TableSchema
from askwise.tasks import Task

_FEWEST_ROWS = 20
_MOST_ROWS = 5000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number|mrn|row|unnamed: \d+)$|^id[\W_])|[a-z]I[dD]$")
_TOTALS = ("total", "totals", "total:", "grand total", "sum")
_REMOVE = "leave it out (--ignore, or drop it from X)"
_LEAK_ERROR = 0.01
"""A column leaks the target if it leaves at most this share of the error of a guess."""
_FEWEST_ERRORS_BY_CHANCE = 8


def warn_of_suspects(frame: pd.DataFrame, schema: TableSchema, cases: Cases, task: Task, y: Any) -> None:
    """Warn of columns that are empty, look like identifiers or give the target `y` away."""
    _warn_of_totals(frame)
    rows = np.sort(np.random.default_rng(0).permutation(len(cases))[:_MOST_ROWS])
    target = np.asarray(y)[rows]
    empty: list[str] = []
    identifiers: list[str] = []
    leaks: dict[str, list[str]] = {}
    for number, column in enumerate(schema.columns):
        values = cases.values[rows, number]
        known = ~np.isnan(values)
        is_unused = type(column) is Column  # Free text, or nothing at all.
        if is_unused and not cases.answered[:, number].any():
            empty.append(column.name)
        elif is_unused:
            identifiers.append(column.name)
        elif known.sum() >= _FEWEST_ROWS:
            if _counts_rows(column, values[known], len(cases)):
                identifiers.append(column.name)
            for part, outcome in zip(task.parts, task.split_target(target[known]), strict=True):
                if _gives_away(column, values[known], outcome, part):
                    leaks.setdefault(part.name, []).append(column.name)

    if empty:
        warn(f"Nothing can be learned from a column that is empty in every row: {listing(empty)}.")
    if identifiers:
        warn(
            f"A column looks like an identifier, since most rows have a value of their own: "
            f"{listing(identifiers)}. It says nothing about a new case, so {_REMOVE}."
        )
    for name, columns in leaks.items():
        warn(
            f"A column gives the target {name!r} away, since alone it predicts almost every row "
            f"where it is recorded: {listing(columns)}. If it is only known after the outcome (a leak), "
            f"{_REMOVE}."
        )


def _warn_of_totals(frame: pd.DataFrame) -> None:
    if len(frame) <= 2:
        return
    first_cells = frame.iloc[:, 0]
    if fold(first_cells.iloc[-1]) in _TOTALS and fold(first_cells.iloc[-2]) not in _TOTALS:
        warn(f"The last row starts with {first_cells.iloc[-1]!r}. If it is a row of totals, remove it.")


def _counts_rows(column: Column, values: Floats, rows: int) -> bool:
    """Whole numbers, all different, that are named like a key, lie close together or always rise."""
    if not (isinstance(column, Number) and column.integer) or column.values is not None:
        return False
    distinct = len(np.unique(values))
    if _ID_NAME.search(column.name):
        return distinct > len(values) / 2
    lie_close = column.max - column.min < 5 * rows
    always_rise = bool((np.diff(values) > 0).all())
    return distinct == len(values) and (lie_close or always_rise)


def _gives_away(column: Column, values: Floats, target: Any, task: Task) -> bool:
    """Whether a row's target is almost always that of its neighbour in the order of `values`."""
    if np.ptp(target) == 0 or np.ptp(values) == 0:
        return False
    changes = _changes_between_neighbours(column, values, target)
    if len(changes) < _FEWEST_ROWS / 2:
        return False
    if task.is_numeric:
        residual_variance = np.mean(changes**2) / 2
        correlation = np.corrcoef(values, target)[0, 1]
        return bool(min(residual_variance / target.var(), 1 - correlation**2) < _LEAK_ERROR)

    shares = np.bincount(target) / len(target)
    errors_by_chance = len(changes) * (1 - shares @ shares)
    errors = np.count_nonzero(changes)
    if len(changes) == len(target) - 1:
        errors -= np.count_nonzero(shares) - 1  # Even a perfect order changes class between the classes.
    return bool(errors_by_chance >= _FEWEST_ERRORS_BY_CHANCE and errors <= _LEAK_ERROR * errors_by_chance)


def _changes_between_neighbours(column: Column, values: Floats, target: Any) -> Floats:
    """The differences in the target along `values`. In a column of few values, only within each value."""
    # Ties are shuffled, or a table sorted by its target would make every column look telling.
    shuffled = np.random.default_rng(0).permutation(len(values))
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    changes = np.diff(target[order])
    if isinstance(column, Category) or len(np.unique(values)) < len(values) / 4:
        return changes[np.diff(values[order]) == 0]
    return changes
