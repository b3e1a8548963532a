"""Fits and certifies in one go, on rows that are set aside for that."""

import math
from dataclasses import replace

import numpy as np

from askwise._fit.history import History
from askwise._fit.parameters import Parameters
from askwise._fit.training import fit
from askwise._store.fitted import Fitted, layout_of
from askwise._utils.arrays import Ints
from askwise.errors import AskwiseError
from askwise.guarantees import Goal, calibrate, read_policy, subgroups_of
from askwise.guarantees.bounds import rows_needed
from askwise.policy.approved import Approved
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_FOLDS = 20
_SHARES = (0.25, 0.5)
"""The least and the most of a table that is set aside for a goal."""
_AMPLE = 5
"""So many times the fewest rows leave room for the model's own errors."""
_PLENTY = 10_000
_FOR_A_REPORT = 0.2


def fit_and_certify(
    history: History, parameters: Parameters, approved: Approved | None, has_report: bool
) -> tuple[Fitted, LabelledCases]:
    """The model, certified if `parameters` have a goal, and the cases that were set aside for a report."""
    if parameters.goal is None:
        training, _, unseen = _divided(history, None, has_report, parameters.draw_seed())
        return fit(training, parameters, approved), unseen
    goal, options = Goal.with_options(parameters.goal)
    layout = layout_of(history.schema, history.task, history.catalog, 1, bool(parameters.ordered))
    read_policy(goal, options, layout, history.schema)  # A mistake in either is refused before the training.
    training, for_goal, unseen = _divided(history, goal, has_report, parameters.draw_seed())
    fitted = fit(training, parameters, approved)
    certified = calibrate(replace(fitted, seen_rows=()), for_goal, goal, options)
    return replace(certified, seen_rows=fitted.seen_rows), unseen


def _divided(
    history: History, goal: Goal | None, has_report: bool, seed: int
) -> tuple[History, LabelledCases, LabelledCases]:
    """The history to fit on, the cases to calibrate on, and those to report on. No group is parted.

    A table that is too small for the goal is refused now, before anything is trained.
    """
    cases = history.outcomes
    fold = history.task.folds(cases.target, _FOLDS, np.random.default_rng(seed), cases.groups)
    for_report = _folds_for(min(_FOR_A_REPORT, _PLENTY / len(cases))) if has_report else 0
    for_goal = 0
    if goal is not None:
        least, most = np.multiply(_SHARES, 1 - for_report / _FOLDS)
        needed = _share_needed(goal, history, cases, most)
        for_goal = _folds_for(np.clip(_AMPLE * needed, min(least, _PLENTY / len(cases)), most))
    kept = np.flatnonzero(fold >= for_report + for_goal)
    if len(np.unique(fold[kept])) < 2:
        raise AskwiseError(
            f"Only {cases.independent_count:,} independent cases have an outcome, which is too few to set "
            f"any aside. Give at least {_FOLDS} or, for figures that mean much, a few hundred."
        )
    training = cases[kept]
    if training.weights is not None:
        training = replace(training, weights=training.relative_weights)
    return (
        replace(history, values=history.values[kept], outcomes=training),
        cases[np.flatnonzero((fold >= for_report) & (fold < for_report + for_goal))],
        cases[np.flatnonzero(fold < for_report)],
    )


def _folds_for(share: float) -> int:
    return max(1, math.ceil(share * _FOLDS - 1e-9))


def _share_needed(goal: Goal, history: History, cases: LabelledCases, most: float) -> float:
    """The share of the table that the goal needs if the model never errs. Over `most`, it is refused."""
    task = history.task
    rows, _ = cases.independent_rows(0, cases.target if goal.is_per_class else None)
    shortfalls = [
        (rows_needed(rate, risk), len(subgroup.among(counted)), noun, subgroup.name)
        for rate, risk, counted, noun in _claims(goal, task, cases, rows)
        for subgroup in subgroups_of(cases, goal.by)
    ]
    if not shortfalls:
        return 0.0
    needed, found, noun, subgroup = max(shortfalls, key=lambda claim: claim[0] / max(claim[1], 0.5))
    share = needed / max(found, 0.5)
    if share > most:
        where = "" if subgroup is None else f" in the subgroup {subgroup!r}"
        raise AskwiseError(
            f"This table is too small for the goal. Even a model that never errs needs {needed:,} {noun}"
            f"{where} that it has not seen. The table has {found:,}, of which {most:.0%} can be set aside. "
            f"It would take about {math.ceil(len(cases) * share / most):,} rows, where it has "
            f"{len(cases):,}. Give more rows, or ask for less.",
            goal.field,
        )
    return share


def _claims(goal: Goal, task: Task, cases: LabelledCases, rows: Ints) -> list[tuple[float, float, Ints, str]]:
    """For each share that the goal limits: the limit, its risk, the `rows` that count, and what they are."""
    if goal.max_error is not None:
        return [(goal.max_error, goal.risk, rows, "cases")]
    if goal.coverage is not None:
        return [(1 - goal.coverage, goal.risk / (task.class_count if goal.by_class else 1), rows, "cases")]
    if goal.positive is None or goal.kind == "mean_cost":
        return []
    is_positive = cases.target[rows] == task.class_number(goal.positive)
    limits = [
        (
            goal.max_positives_low if goal.sensitivity is None else 1 - goal.sensitivity,
            is_positive,
            "positive cases",
        ),
        (goal.max_false_alarms or goal.max_negatives_high, ~is_positive, "negative cases"),
    ]
    count = sum(limit is not None for limit, _, _ in limits)
    return [(limit, goal.risk / count, rows[kind], noun) for limit, kind, noun in limits if limit is not None]
