"""Sizes and training lengths, from the shape of the problem alone."""

from dataclasses import dataclass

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
    rate: float = 7e-3
    decay: float = 0.1
    spread: float = 0.15
    dropout: float = 0.1
    soft: float = 0.8
    """The teacher's share in the training target."""
    wander: float = 0.25
    """The mean standard deviation of the noise on the logarithm of a score, in training rollouts."""
    moved: float = 0.35
    """The share of training states whose items were chosen for another row."""
    stray: float = 0.15
    """The share whose items are random."""

    @classmethod
    def of(cls, problem: Problem) -> "Recipe":
        layout, rows = problem.layout, len(problem.target)
        large, wide = rows > 10_000, len(layout.catalog) > WIDE
        taught = rows >= 30 and (layout.classes <= 4 or rows * layout.classes <= 40_000)
        vast = wide and large and not taught
        steps = np.clip(0.7 * rows, 800, 3000) * (12 if vast else 3 if large and not taught else 1)
        members, width = (4, 96) if not large else (1, 192 if taught else 384 if vast else 256)
        return cls(
            teacher=taught or (rows >= 30 and problem.values.size * layout.classes <= 3e7),
            taught=taught,
            knots=4 if wide else 65 if large else 9,
            members=members,
            width=width,
            layers=2 if large else 1,
            planner=384 if vast else 128,
            depth=_depth(problem),
            candidates=6 if wide else 4,
            steps=max(24, int(steps * problem.effort)),
            spread=0.4 if large and not wide else 0.15,
            dropout=0.0 if large and taught else 0.1,
            soft=0.3 if large and not layout.classes else 0.8,
            decay=0.1 if large else 0.5,
            batch=min(256, max(32, 2 * rows)),
        )


def _depth(problem: Problem) -> int:
    layout, catalog = problem.layout, problem.layout.catalog
    if layout.ordered:
        return min(layout.horizon, 24)
    if len(catalog) > WIDE:
        return 1
    return min(len(catalog), 4)
