"""Forward selection by held-out loss for each unit of cost."""

from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.progress import track
from askwise._utils.threads import in_threads
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models import _boosting
from askwise.models.base import Problem
from askwise.models.panel.stage import MANY_CLASSES, linear_start
from askwise.tasks import Task

_SMALL = 4000
_MOST_DIRECTIONS = 6
_MOST_LOG_LOSS = -np.log(1e-4)


class QuickResult(NamedTuple):
    loss: float
    """On the held-out rows, summed over the targets by their weights."""
    residual: Floats
    """(held-out rows, outputs)."""


class QuickFits:
    """Small boosted models on a sample of the rows, by which the selection compares items."""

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
        self.every_column = _boosting.dataset(
            self.values[self.scored],
            np.zeros(len(self.scored)),
            self.layout.levels,
            weight=self._weights_of(self.scored),
        )

    def run(self, items: Bools) -> QuickResult:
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
        return QuickResult(float(loss), np.hstack(residuals))

    def importance(self, chosen: Bools, residual: Floats) -> Floats:
        """(items,): how much of `residual` each item explains, in a small forest on all columns.

        There is a forest for each of the residual's main directions.
        """
        catalog = self.layout.catalog
        rank = sum(max(1, part.class_count - 1) for part in self.layout.task.parts)
        directions = np.linalg.svd(residual, full_matrices=False).Vh[: min(rank, _MOST_DIRECTIONS)]
        # Sampling at each node finds more, but costs as much as trying every column.
        sampling = "feature_fraction" if catalog.width > _boosting.WIDE else "feature_fraction_bynode"
        forest = self.settings | {"learning_rate": 0.02, "num_leaves": 8, sampling: 0.3}
        settings = _boosting.settings(0, 0, **forest)
        trees = max(10, 40 // len(directions))

        by_column = np.zeros(catalog.width)
        for direction in directions:
            data = self.every_column.set_label(residual @ direction)
            by_column += _boosting.trained(settings, data, trees).feature_importance("gain")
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
        settings = _boosting.settings(part.class_count, self.seed, **self.settings)
        for held in self.held_folds:
            weights = self._weights_of(~held)
            start = linear_start(part, values[~held], target[~held], levels, weights)
            offset = np.zeros(len(values)) if start is None else start.predict(values)
            data = _boosting.dataset(values[~held], (target - offset)[~held], levels, weight=weights)
            booster = _boosting.trained(settings, data, self.rounds)
            outputs[held] = _boosting.outputs(booster, values[held], part.class_count) + offset[held, None]
        return outputs

    def _weights_of(self, rows: Any) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


def selected_length(problem: Problem) -> int:
    """How many steps the selection takes. A cascade asks its hard cases up to twice the horizon."""
    return int(problem.layout.horizon * (1 + min(1.0, problem.effort)))


def select(problem: Problem) -> tuple[Ints, Floats]:
    """Every item in the panel's order, and the drop in loss that each item brought.

    Each step tries a shortlist of promising items, each with its prerequisites. The items that are left
    at the end follow by their promise.
    """
    catalog = problem.layout.catalog
    quick_fits = QuickFits(problem)
    order = _in_turn(catalog, catalog.opening)
    chosen = catalog.opening[None]
    current = quick_fits.run(chosen[0])
    gains = np.zeros(len(catalog))
    promise = np.zeros(len(catalog))

    for step in track(range(selected_length(problem)), "Choosing the fixed panel"):
        remaining = Situation.of(catalog, catalog.columns_of(chosen), chosen).remaining[0]
        if not remaining.any():
            break
        width = _shortlist_length(problem, step)
        importance = quick_fits.importance(chosen[0], current.residual) if remaining.sum() > width else 1.0
        promise = importance / np.maximum(catalog.prices(chosen)[0], SLACK)
        shortlist = [item for item in np.argsort(-promise, kind="stable") if remaining[item]][:width]

        candidates = catalog.with_prerequisites(chosen | (np.arange(len(catalog)) == np.c_[shortlist]))
        results = in_threads(quick_fits.run, candidates)
        drops = current.loss - np.array([result.loss for result in results])
        extra_cost = np.maximum(catalog.bill(candidates) - catalog.bill(chosen), SLACK)
        best = int(np.where(drops > 0, drops / extra_cost, drops).argmax())

        added = _in_turn(catalog, candidates[best] & ~chosen[0])
        gains[shortlist] = drops.clip(0)
        gains[added] = max(0.0, drops[best]) / len(added)
        promise[shortlist] = promise.max() + (drops - drops.min()) / extra_cost
        order += added
        chosen = candidates[best][None]
        current = results[best]

    rest = [item for item in np.argsort(-promise, kind="stable") if not chosen[0, item]]
    return np.array(order + rest, int), gains


def _shortlist_length(problem: Problem, step: int) -> int:
    """The first steps matter to every case and are quick to try. Those past the horizon are neither."""
    at_full_effort = 12 if step < 3 else 8 if step < problem.layout.horizon else 2
    return max(2, int(at_full_effort * min(1.0, problem.effort) ** 0.5))


def _in_turn(catalog: Catalog, items: Bools) -> list[int]:
    """`items`, each after its prerequisites."""
    needs = {int(item): catalog.prerequisites_of[item] for item in np.flatnonzero(items)}
    return [item for item in TopologicalSorter(needs).static_order() if items[item]]
