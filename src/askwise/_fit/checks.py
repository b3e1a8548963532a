"""Warnings about a training table: columns that should probably not be learned from, and a row of totals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from askwise._fit.gaps import NEVER, Gating
from askwise._utils.arrays import Bools, Floats
from askwise.catalog.conditions import quoted
from askwise.catalog.items import Catalog
from askwise.data.spelling import fold
from askwise.errors import listing, warn
from askwise.schema.cases import Cases, Schema
from askwise.schema.columns import Category, Column, Number
from askwise.schema.table import TableSchema
from askwise.tasks import Task

# Tells the user of the `only_if` conditions that a history obeys and its catalog does not state.

_EXCEPTIONS = 0.01
"""The share of a column's recorded cells that may break its condition, as mistakes in data entry do."""
_MOST_CHOICES = 8
_MOST_SHOWN = 10


@dataclass(frozen=True)
class _Hint:
    text: str
    broken: Bools
    """(rows,): where it is known to be false."""


def warn_of_conditions(
    schema: Schema, catalog: Catalog, values: Floats, gating: Mapping[int, Gating]
) -> None:
    lines: dict[str, str] = {}
    for column, found in gating.items():
        item = catalog.items[catalog.sources[column][0]]
        if not item.only_if and (condition := _best_condition(schema, values, column, found)) is not None:
            lines.setdefault(item.name, f"  {item.name}: {condition}")
    if not lines:
        return
    shown = list(lines.values())[:_MOST_SHOWN]
    if len(lines) > len(shown):
        shown.append(f"  and {len(lines) - len(shown)} more")
    warn(
        "Some items were recorded only for certain answers to another column. If they must not be asked "
        "otherwise, write these conditions under only_if in the catalog:\n" + "\n".join(shown)
    )


def _best_condition(schema: Schema, values: Floats, column: int, gating: Gating) -> str | None:
    """The condition on one gate that explains the most gaps, if it covers most of those that are gated."""
    recorded = ~np.isnan(values[:, column])
    tolerated = _EXCEPTIONS * recorded.sum()
    conditions = [
        condition
        for gate in gating.gates
        for condition in _conditions(schema, gate, values[:, gate], recorded)
        if (condition.broken & recorded).sum() <= tolerated
    ]
    never = gating.regime == NEVER
    if not conditions or not never.any():
        return None
    best = max(conditions, key=lambda condition: (condition.broken & never).sum())
    return best.text if best.broken[never].mean() > 0.5 else None


def _conditions(schema: Schema, gate: int, answers: Floats, recorded: Bools) -> list[_Hint]:
    """The tightest conditions on the `answers` to `gate` that the `recorded` rows meet."""
    name = quoted(schema.names[gate])
    known = ~np.isnan(answers)
    seen, counts = np.unique(answers[known & recorded], return_counts=True)
    if not len(seen):
        return []
    distinct, totals = np.unique(answers[known], return_counts=True)
    if not schema.levels[gate] and len(distinct) > 2:
        return [
            _Hint(f"{name} >= {_written(schema, gate, seen[0])}", answers < seen[0]),
            _Hint(f"{name} <= {_written(schema, gate, seen[-1])}", answers > seen[-1]),
        ]
    rates = counts / totals[np.searchsorted(distinct, seen)]
    allowed = seen[rates > 5 * _EXCEPTIONS * rates.max()]
    if len(allowed) > _MOST_CHOICES:
        return []
    choices = "|".join(_written(schema, gate, value) for value in allowed)
    text = f"{name} {'==' if len(allowed) == 1 else 'in'} {choices}"
    return [_Hint(text, known & ~np.isin(answers, allowed))]


def _written(schema: Schema, column: int, value: float) -> str:
    answer = schema.spell(column, value)
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    return quoted(str(answer))


# Warnings about a training table: columns that should probably not be learned from, and a row of totals.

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
