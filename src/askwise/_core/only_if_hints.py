"""Tells the user of the `only_if` conditions that a history obeys and its catalog does not state."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from askwise._core.gating import NEVER, Gating
from askwise._utils.arrays import Bools, Floats
from askwise.catalog.condition_text import quoted
from askwise.catalog.items import Catalog
from askwise.errors import warn
from askwise.schema.cases import Schema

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
