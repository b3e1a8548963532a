"""Checks of a training table: conditions that it obeys, identifiers, and columns that leak the target."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._fit.gaps import NEVER, Gating
from askwise._utils.arrays import Bools, Floats
from askwise.catalog.conditions import quoted
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, listing, warn
from askwise.schema.cases import Cases, Schema
from askwise.schema.columns import Category, Column, Number
from askwise.schema.table import TableSchema
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_EXCEPTIONS = 0.01
"""The share of a column's recorded cells that may break its condition, as mistakes in data entry do."""
_MOST_CHOICES = 8
_MOST_SHOWN = 10
_FEWEST_ROWS = 20
_MOST_ROWS = 5000
_WHO = "patient|pat|person|subject|participant|respondent|customer|client|applicant|employee|student|user"
_PERSON = re.compile(
    rf"(({_WHO}|record|case|study) ?(s )?(id|no|nr|num|code|key)|({_WHO}|record|medical record) number"
    rf"|({_WHO}|first|last|full|given|family|sur|nach|vor)? ?(s )?name|id|mrn|ssn|e ?mail( address)?"
    r"|patient|participant|respondent)"
)
"""The names of columns that say who a row is about."""
_KEY = re.compile(r"(^| )(id|key|index|no|nr|number|row|unnamed \d+)$|^id ")
_LEAK_ERROR = 0.01
"""A column leaks the target if it leaves at most this share of the error of a guess."""
_FEWEST_ERRORS_BY_CHANCE = 8


@dataclass(frozen=True)
class _Hint:
    text: str
    broken: Bools
    """(rows,): where it is known to be false."""


def warn_of_conditions(
    schema: Schema, catalog: Catalog, values: Floats, gating: Mapping[int, Gating]
) -> None:
    """Tell the user of the `only_if` conditions that a history obeys and its catalog does not state."""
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


def without_identifiers(
    cases: LabelledCases, schema: TableSchema, named: Container[str]
) -> tuple[TableSchema, LabelledCases]:
    """The schema without free text, and without the identifiers that are not `named` by the user.

    Where the cases have no groups, an identifier that recurs gives them theirs.
    """
    frame = cases.data.set_axis(schema.header, axis=1)
    by_outcome = cases.target is not None and _is_sorted(cases.target)
    found = [
        source
        for source, numbers in schema.sources.items()
        if source not in named
        and _is_identifier(source, schema.columns[numbers[0]], frame[source], by_outcome)
    ]
    kept = [number for number, name in enumerate(schema.names) if schema.source_of(name) not in found]
    if not found or (not kept and all(isinstance(column, Number) for column in schema.columns)):
        return schema, cases
    if not kept:
        raise AskwiseError(
            f"The table holds only identifiers or free text, {listing(found)}, so there is nothing to learn "
            "from."
        )
    warn(
        "A column that looks like an identifier or free text says nothing about a new case, and is left "
        f"out: {listing(found)}. To keep a real one, name it in the catalog or the codebook."
    )
    for source in found if cases.groups is None else ():
        groups, people = pd.factorize(frame[source])
        if (
            _PERSON.fullmatch(_words(source))
            and groups.min() >= 0
            and _FEWEST_ROWS <= len(people) < len(groups)
        ):
            cases = replace(cases, groups=groups)
    return schema.only(kept), cases


def _words(name: str) -> str:
    """ "PatientID" and "patient_id" both become "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _is_identifier(name: str, column: Column, cells: pd.Series, by_outcome: bool) -> bool:
    """`by_outcome` says that the rows are sorted by their outcome."""
    if type(column) is Column:
        return column.empty != 1
    is_counted = isinstance(column, Number) and column.integer and not column.unit and column.name == name
    is_listed = isinstance(column, Category) and column.levels > 2
    if not (is_counted or is_listed or column.name != name):
        return False
    counts = (cells if is_counted else cells.dropna().map(str)).value_counts()
    distinct = int((counts > 0).sum())
    words = _words(name)
    if _PERSON.fullmatch(words):
        return distinct >= min(_FEWEST_ROWS, max(5, counts.sum() / 10))
    if _KEY.search(words) and distinct >= max(
        _FEWEST_ROWS, counts.sum() * (0.5 if words.endswith("id") else 0.98)
    ):
        return True
    if is_counted and isinstance(column, Number):
        return _counts_rows(column, cells, distinct, by_outcome)
    full_names = sum(_is_full_name(str(cell)) for cell in counts.index)
    return distinct >= _FEWEST_ROWS and full_names >= 0.9 * distinct and counts.median() <= _FEWEST_ROWS


def _is_full_name(text: str) -> bool:
    words = text.replace(",", " ").split()
    return "@" in text or (1 < len(words) < 5 and words[0][0].isupper() and words[-1][0].isupper())


def _is_sorted(target: Any) -> bool:
    steps = np.diff(target, axis=0)
    return bool(
        (steps >= 0).all()
        or (steps <= 0).all()
        or np.count_nonzero(steps) < min(len(np.unique(target)), _FEWEST_ROWS / 2)
    )


def _counts_rows(column: Number, cells: pd.Series, distinct: int, by_outcome: bool) -> bool:
    """Whether whole numbers lie too close together to all differ by chance, or number the rows."""
    values = column.read_all(cells)[0]
    values = values[~np.isnan(values)]
    rows = len(values)
    if distinct < max(_FEWEST_ROWS, 0.98 * rows) or column.min == column.max:
        return False
    width = column.max - column.min + 1
    usual_step = min(width / rows, np.median(np.diff(np.unique(values))) / np.log(2))
    repeats_by_chance = rows / (2 * usual_step)
    if repeats_by_chance >= _FEWEST_ERRORS_BY_CHANCE + 3 * (rows - distinct):
        return True
    # A table may be sorted by a real column too, such as an income, whose values are spread widely.
    return bool((np.diff(values) >= 0).all()) and (by_outcome or width < max(10 * rows, column.min / 10))


def warn_of_unused(schema: TableSchema) -> None:
    unused = [column for column in schema.columns if type(column) is Column]
    if empty := [column.name for column in unused if column.empty == 1]:
        warn(f"Nothing can be learned from a column that is empty in every row: {listing(empty)}.")
    if texts := [column.name for column in unused if column.empty != 1]:
        warn(f"Nothing is learned from a column whose texts are nearly all rare: {listing(texts)}.")


def warn_of_leaks(schema: TableSchema, cases: Cases, task: Task, y: Any) -> None:
    """Warn of columns that give the target `y` away.

    Such a column may be a decisive test or may be known only afterwards, and the table cannot show which.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(cases))[:_MOST_ROWS])
    target = np.asarray(y)[rows]
    for part, outcome in zip(task.parts, task.split_target(target), strict=True):
        leaks = []
        for column, values in zip(schema.columns, cases.values[rows].T, strict=True):
            known = ~np.isnan(values)
            if known.sum() >= _FEWEST_ROWS and _gives_away(column, values[known], outcome[known], part):
                leaks.append(column.name)
        if leaks:
            warn(
                f"A column gives the target {part.name!r} away, since alone it predicts almost every row "
                f"where it is recorded: {listing(leaks)}. If it is only known after the outcome (a leak), "
                "leave it out (--ignore, or drop it from X)."
            )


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
