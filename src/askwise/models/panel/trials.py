"""Quick boosted models on a sample of the rows, by which the selection compares items."""

from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Bools, Floats, Record
from askwise.models._trees import boosting
from askwise.models.base import Problem
from askwise.models.panel.linear import linear_start
from askwise.models.panel.stage import MANY_CLASSES
from askwise.tasks import Task

_SMALL = 4000
_MOST_DIRECTIONS = 6
_MOST_LOG_LOSS = -np.log(1e-4)


class TrialResult(NamedTuple):
    loss: float
    """On the held-out rows, summed over the targets by their weights."""
    residual: Floats
    """(held-out rows, outputs)."""


class Trials:
    def __init__(self, problem: Problem) -> None:
        self.layout = problem.layout
        self.seed = problem.seed
        task = problem.task
        rng = np.random.default_rng(problem.seed)
        classes = max(part.class_count for part in task.parts)
        many_classes = classes > MANY_CLASSES
        scale = min(1.0, problem.effort) ** 0.5

        count = max(500, int(scale * (5000 if many_classes else 10_000)))
        rows = rng.permutation(len(problem.target))[:count]
        self.values = problem.values[rows]
        self.targets = task.split_target(problem.target[rows])
        self.weights = None if problem.weights is None else problem.weights[rows]

        # A case with many classes or targets tells more, so that fewer held-out rows are enough.
        is_small = len(rows) * len(task.parts) < _SMALL
        uses_every_fold = is_small or (classes <= 2 and not task.is_several)
        fold = problem.folds(min(3, len(rows)), rng, rows)
        self.held_folds = [fold == number for number in (np.unique(fold) if uses_every_fold else [0])]
        self.scored = np.flatnonzero(np.any(self.held_folds, axis=0))

        self.rounds = max(5, int(scale * (10 if many_classes else 25)))
        self.settings: Record = {
            "learning_rate": 0.3 if many_classes else 0.2,
            "num_leaves": 6 if len(rows) < _SMALL else 12,
            "min_data_in_leaf": int(np.clip(len(rows) // 15, 2, 20)),
            "max_bin": 63,
        }
        self.every_column = boosting.dataset(
            self.values[self.scored],
            np.zeros(len(self.scored)),
            self.layout.levels,
            weight=self._weights_of(self.scored),
        )

    def run(self, items: Bools) -> TrialResult:
        """Fit and score models on the columns of `items`."""
        task = self.layout.task
        columns = self.layout.catalog.columns_of(items[None])[0]
        loss = 0.0
        residuals = []
        for part, target, weight in zip(task.parts, self.targets, task.weights, strict=True):
            outputs = self._held_out_outputs(part, target, columns)[self.scored]
            truth = target[self.scored]
            losses = part.loss(outputs, truth)
            losses = losses if part.is_numeric else losses.clip(max=_MOST_LOG_LOSS)
            loss += weight * np.average(losses, weights=self._weights_of(self.scored))
            residuals.append(np.sqrt(weight) * (part.outputs(truth) - outputs))
        return TrialResult(float(loss), np.hstack(residuals))

    def importance(self, chosen: Bools, residual: Floats) -> Floats:
        """(items,): how much of `residual` each item explains, in a small forest on all columns.

        There is a forest for each of the residual's main directions.
        """
        catalog = self.layout.catalog
        rank = sum(max(1, part.class_count - 1) for part in self.layout.task.parts)
        directions = np.linalg.svd(residual, full_matrices=False).Vh[: min(rank, _MOST_DIRECTIONS)]
        # Sampling at each node finds more, but costs as much as trying every column.
        sampling = "feature_fraction" if catalog.width > boosting.WIDE else "feature_fraction_bynode"
        forest = self.settings | {"learning_rate": 0.02, "num_leaves": 8, sampling: 0.3}
        settings = boosting.settings(0, 0, **forest)
        trees = max(10, 40 // len(directions))

        by_column = np.zeros(catalog.width)
        for direction in directions:
            data = self.every_column.set_label(residual @ direction)
            by_column += lgb.train(settings, data, trees).feature_importance("gain")
        by_column[catalog.columns_of(chosen[None])[0]] = 0.0
        return np.array([by_column[list(item.columns)].sum() for item in catalog.items])

    def _held_out_outputs(self, part: Task, target: Any, columns: Bools) -> Floats:
        """(rows, outputs): each held-out row's prediction, by a model of the other rows."""
        prior = part.expected_outputs(part.prior(target, self.weights))
        outputs = np.tile(prior, (len(target), 1))
        if not columns.any():
            return outputs
        values = self.values[:, columns]
        levels = self.layout.levels[columns]
        settings = boosting.settings(part.class_count, self.seed, **self.settings)
        for held in self.held_folds:
            weights = self._weights_of(~held)
            start = linear_start(part, values[~held], target[~held], levels, weights)
            offset = np.zeros(len(values)) if start is None else start.predict(values)
            data = boosting.dataset(values[~held], (target - offset)[~held], levels, weight=weights)
            booster = lgb.train(settings, data, self.rounds)
            outputs[held] = boosting.outputs(booster, values[held], part.class_count) + offset[held, None]
        return outputs

    def _weights_of(self, rows: Any) -> Floats | None:
        return None if self.weights is None else self.weights[rows]
