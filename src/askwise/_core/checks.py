"""Warnings about columns that should probably not be learned from."""

import re
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats
from askwise.errors import listing, warn
from askwise.io.spelling import fold
from askwise.schema.cases import Cases
from askwise.schema.columns import Column, Date, Number
from askwise.schema.table import TableSchema
from askwise.tasks import Task

_FEWEST_ROWS = 20
_MOST_ROWS = 5000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number|mrn|row|unnamed: \d+)$|^id[\W_])|[a-z]I[dD]$")
_TOTALS = ("total", "totals", "total:", "grand total", "sum")
_REMOVE = "leave it out (--ignore, or drop it from X)"


def warn_of_suspects(frame: pd.DataFrame, schema: TableSchema, cases: Cases, task: Task, y: Any) -> None:
    """Warn of columns that are empty, look like identifiers or give the target `y` away."""
    rows = np.sort(np.random.default_rng(0).permutation(len(cases))[:_MOST_ROWS])
    sample, y = cases.values[rows].T, np.asarray(y)[rows]
    empty: list[str] = []
    identifiers: list[str] = []
    leaks: dict[str, list[str]] = {}
    for number, (column, values) in enumerate(zip(schema.columns, sample, strict=True)):
        known = ~np.isnan(values)
        if type(column) is Column:
            (identifiers if cases.answered[:, number].any() else empty).append(column.name)
        elif known.sum() >= _FEWEST_ROWS:
            if _counts_rows(column, values[known], len(cases)):
                identifiers.append(column.name)
            for part, outcome in zip(task.parts, task.split_target(y[known]), strict=True):
                if _gives_away(column, values[known], outcome, part):
                    leaks.setdefault(part.name, []).append(column.name)
    if len(frame) > 2 and frame.iloc[-2:, 0].map(fold).isin(_TOTALS).tolist() == [False, True]:
        warn(f"The last row starts with {frame.iloc[-1, 0]!r}. If it is a row of totals, remove it.")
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


def _counts_rows(column: Column, values: Floats, rows: int) -> bool:
    """Whole numbers, all different, that are named like a key, lie close together or always rise."""
    if not (isinstance(column, Number) and column.integer) or column.values is not None:
        return False
    distinct = len(np.unique(values))
    if _ID_NAME.search(column.name):
        return distinct > len(values) / 2
    return distinct == len(values) and (
        column.max - column.min < 5 * rows or bool((np.diff(values) > 0).all())
    )


def _gives_away(column: Column, values: Floats, y: Any, task: Task) -> bool:
    """Whether a row's neighbour in the order of `values` has its target, with 1% of the error of chance."""
    if np.ptp(y) == 0 or np.ptp(values) == 0:
        return False
    # Ties are shuffled, or a table sorted by its target would make every column look telling.
    shuffled = np.random.default_rng(0).permutation(len(values))
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    steps = np.diff(y[order])
    if not isinstance(column, Number | Date) or len(np.unique(values)) < len(values) / 4:
        steps = steps[np.diff(values[order]) == 0]
    if len(steps) < _FEWEST_ROWS / 2:
        return False
    if task.is_numeric:
        return np.mean(steps**2) / 2 < 0.01 * y.var() or abs(np.corrcoef(values, y)[0, 1]) > 0.995
    shares = np.bincount(y) / len(y)
    borders = np.count_nonzero(shares) - 1 if len(steps) == len(y) - 1 else 0
    chance = len(steps) * (1 - shares @ shares)
    return bool(chance >= 8 and np.count_nonzero(steps) - borders <= 0.01 * chance)
