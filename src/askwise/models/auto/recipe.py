"""Sizes and training lengths, from the shape of the problem alone."""

from dataclasses import dataclass, replace

import numpy as np

from askwise.models.base import Problem

WIDE = 200
"""With more items than this, plans are too many to learn, and each has one item."""


@dataclass(frozen=True)
class Recipe:
    teacher: bool
    taught: bool
    """Whether the network learns from the teacher. With many classes and rows, that costs too much."""
    knots: int
    members: int
    width: int
    layers: int
    planner: int
    """The planner's width."""
    depth: int
    """The most items in a plan."""
    candidates: int
    """Items tried in each training state."""
    steps: int
    batch: int
    decay: float
    dropout: float
    spread: float
    """The size of the first layer's random start. With many rows to a column it helps to learn fine
    detail. With few it stays as noise, which looks like gain."""
    soft: float
    """The teacher's share in the training target."""
    wander: float
    """The mean standard deviation of the noise on the logarithm of a score, in training rollouts."""
    moved: float
    """The share of training states whose items were chosen for another row."""
    stray: float
    """The share whose items are random."""
    rate: float = 7e-3

    @classmethod
    def of(cls, problem: Problem) -> "Recipe":
        layout, rows = problem.layout, len(problem.target)
        large, wide = rows > 10_000, len(layout.catalog) > WIDE
        taught = rows >= 30 and (layout.classes <= 4 or rows * layout.classes <= 40_000)
        recipe = cls(
            teacher=taught or (rows >= 30 and problem.values.size * layout.classes <= 3e7),
            taught=taught,
            knots=3 if wide else 65 if large else 9,
            members=1 if large or wide else 4,
            width=192 if large or wide else 96,
            layers=2 if large else 1,
            planner=128,
            depth=_depth(problem),
            candidates=6 if wide else 4,
            steps=int(np.clip(0.7 * rows, 800, 3000)),
            batch=min(256, max(32, 2 * rows)),
            decay=0.1 if rows > 3000 else 0.5,
            dropout=0.0 if large and taught else 0.1,
            spread=float(np.clip(rows / len(layout.levels) / 4000, 0.03, 0.4)),
            soft=0.3 if large and not layout.classes else 0.8,
            wander=0.25,
            moved=0.35,
            stray=0.15,
        )
        if layout.ordered and not large and not wide:
            # Early steps leave the answer open, so the network can use more detail before it overfits.
            recipe = replace(recipe, knots=33, decay=0.1, soft=0.3, steps=max(1600, recipe.steps))
        if large and not taught:
            recipe = replace(recipe, width=256, steps=3 * recipe.steps)
        if large and not taught and wide:
            # Long paths through many items are unique to their rows, and would be learned by heart.
            recipe = replace(recipe, wander=0.15, moved=0.72, stray=0.07, dropout=0.0)
            recipe = replace(recipe, width=384, planner=384, batch=1024, steps=min(8000, rows // 6))
        return replace(recipe, steps=max(24, int(recipe.steps * problem.effort)))


def _depth(problem: Problem) -> int:
    layout, catalog = problem.layout, problem.layout.catalog
    if layout.ordered:
        return min(layout.horizon, 24)
    if len(catalog) > WIDE:
        return 1
    return min(len(catalog), 4)
