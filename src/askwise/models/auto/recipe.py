"""The network's sizes and training lengths. They vary smoothly with the table's shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise.models.base import Layout, Problem

_MOST_PLANS = 800
"""Items times plan lengths. The planner has an output for each, and more cannot be learned in the time."""
_LONGEST_PLAN = 4
_LONGEST_PLAN_IN_TIME = 24
_FEWEST_ROWS_FOR_TEACHER = 30
_MOST_TEACHER_WORK = 3e7
"""Cells times classes."""


@dataclass(frozen=True)
class Recipe:
    has_teacher: bool
    teacher_share: float
    """The teacher's share in the training target. Above 0, it must predict every row out of fold."""
    knots: int
    members: int
    width: int
    layers: int
    planner_width: int
    plan_length: int
    """The most items in a plan."""
    candidates: int
    """Items tried in each training state."""
    steps: int
    batch: int
    weight_decay: float
    dropout: float
    initial_scale: float
    """Of the first layer's random start. With many rows to a column it helps to learn fine detail.
    With few it stays as noise, which looks like gain."""
    exploration: float
    """The mean standard deviation of the noise on the logarithm of a score, in training rollouts."""
    moved_share: float
    """The share of training states whose items were chosen for another row."""
    random_share: float
    """The share of training states whose items are random."""
    learning_rate: float

    @classmethod
    def of(cls, problem: Problem) -> Self:
        layout = problem.layout
        task = layout.task
        rows, columns = problem.values.shape

        # Each of these runs from 0 to 1.
        many_rows = ramp(rows, 6000, 15_000)
        many_items = ramp(len(layout.catalog), 120, 400)
        many_rows_for_a_column = ramp(rows / columns, 250, 1600)
        # Trees for many classes take too long to grow in every fold, and the network must learn more itself.
        hard_labels = ramp(rows * max(task.class_count - 3, 0), 15_000, 40_000)
        large = max(many_rows, many_items)
        long_training = many_rows * hard_labels
        # Long paths through many items are unique to their rows, and would be learned by heart.
        unique_paths = long_training * many_items

        has_teacher = (
            rows >= _FEWEST_ROWS_FOR_TEACHER
            and not task.is_several
            and (hard_labels < 1 or rows * columns * task.class_count <= _MOST_TEACHER_WORK)
        )
        teacher_share = between(0.8, 0.3, many_rows * task.is_numeric) * (1 - hard_labels) * has_teacher
        steps = np.clip(0.35 * rows, 600, 1800) * between(1, 2.5, long_training) * between(1, 2, unique_paths)
        return cls(
            has_teacher=has_teacher,
            teacher_share=teacher_share,
            knots=round(between(between(9, 65, many_rows_for_a_column), 3, many_items)),
            members=round(between(2, 1, large)),
            width=_layer_size(between(96, 192, large) + 64 * long_training + 128 * unique_paths),
            layers=1 + round(many_rows),
            planner_width=_layer_size(between(128, 384, unique_paths)),
            plan_length=_plan_length(layout),
            candidates=round(between(4, 6, many_items)),
            steps=max(24, int(steps * max(problem.effort, problem.effort**0.7))),
            batch=_layer_size(min(2 * rows, between(256, 1024, unique_paths))),
            weight_decay=between(0.5, 0.1, ramp(rows, 2000, 4000)),
            dropout=0.1 * (1 - many_rows) + 0.1 * (long_training - unique_paths),
            initial_scale=float(np.clip(rows / columns / 4000, 0.03, 0.4)),
            exploration=between(0.25, 0.15, unique_paths),
            moved_share=between(0.35, 0.72, unique_paths),
            random_share=between(0.15, 0.07, unique_paths),
            learning_rate=between(between(0.014, 0.01, large), 0.007, long_training),
        )


def ramp(size: float, low: float, high: float) -> float:
    """0 up to `low` and 1 from `high`, and straight between them on a logarithmic scale."""
    return float(np.log(np.clip(size, low, high) / low) / np.log(high / low))


def between(start: float, end: float, share: float) -> float:
    """The point `share` of the way from `start` to `end`, on a logarithmic scale."""
    return float(start * (end / start) ** share)


def _layer_size(size: float) -> int:
    """The nearest multiple of 32, which processors multiply fastest."""
    return 32 * max(1, round(size / 32))


def _plan_length(layout: Layout) -> int:
    items = len(layout.catalog)
    if layout.ordered:
        return min(layout.horizon, _LONGEST_PLAN_IN_TIME)
    return max(1, min(items, _LONGEST_PLAN, _MOST_PLANS // items))
