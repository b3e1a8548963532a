"""Sizes and training lengths, from the shape of the problem alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise.models.base import Problem


@dataclass(frozen=True)
class DimeRecipe:
    knots: int
    width: int
    initial_std: float
    """Of the first layers. With few rows to a column, a larger random start stays as noise."""
    batch: int
    steps: int
    """The most steps of joint training before the validation rows join it."""
    dropout: float
    """It makes predictions too bold, and so gains too large. Many rows to a column need none."""
    rate: float = 2e-3
    promising_tries: int = 2
    """The items tried in each state because their estimated gain is high."""
    random_share: float = 0.25
    """The share of training states whose items are random."""
    transferred_share: float = 0.35
    """The share whose items the policy chose for another row."""
    change_share: float = 0.5
    """The weight of the change in the prediction, against the drop in loss, in the value network's label."""

    @property
    def short_steps(self) -> int:
        """The steps of pretraining, and of the last stage, which trains the value network alone."""
        return self.steps // (4 if self.batch <= 256 else 12)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        rows, columns = problem.values.shape
        is_large = rows > 10_000
        is_wide = len(problem.layout.catalog) > 200
        recipe = cls(
            knots=3 if is_wide else 25 if is_large else 9,
            width=256 if is_large and problem.task.class_count > 5 else 128,
            initial_std=0.1 if rows > 50 * columns else 0.02,
            batch=min(256 if is_large else 128, 4 * len(problem.train)),
            steps=int(2000 * np.clip(len(problem.train) / 3000, 0.4, 2)),
            dropout=0.0 if rows > 500 * columns else 0.3,
        )
        if is_large and is_wide:
            # A long path through many items is unique to its row, and would be learned by heart.
            # Moving paths to other rows prevents that, and costs less capacity than dropout does.
            recipe = replace(recipe, transferred_share=0.6, random_share=0.08, dropout=0.0)
            recipe = replace(recipe, width=384, batch=1024, steps=min(4000, rows // 12), rate=6e-3)
            recipe = replace(recipe, promising_tries=4)
        return replace(recipe, steps=max(20, int(recipe.steps * problem.effort)))
