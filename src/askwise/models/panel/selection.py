"""Forward selection by held-out loss for each unit of cost."""

from graphlib import TopologicalSorter

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.progress import track
from askwise._utils.splits import folds_of
from askwise._utils.threads import in_threads
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models._trees import boosting
from askwise.models.base import Problem

_SMALL = 4000


def select(problem: Problem) -> tuple[Ints, Floats]:
    """Every item in the panel's order, and the drop in loss that each item brought."""
    catalog, trials = problem.layout.catalog, _Trials(problem)
    order = _in_turn(catalog, catalog.opening)
    gains, promise = np.zeros((2, len(catalog)))
    chosen = np.isin(np.arange(len(catalog)), order)[None]
    loss, residual = trials.score(chosen[0])
    for _ in track(range(problem.layout.horizon), "Choosing the fixed panel"):
        remaining = Situation.of(catalog, catalog.columns_of(chosen), chosen).remaining[0]
        if not remaining.any():
            break
        price = np.maximum(catalog.prices(chosen)[0], SLACK)
        promise = trials.promise(chosen[0], residual) / price if remaining.sum() > trials.width else 1 / price
        shortlist = [item for item in np.argsort(-promise, kind="stable") if remaining[item]][: trials.width]
        bundles = catalog.with_prerequisites(chosen | (np.arange(len(catalog)) == np.c_[shortlist]))
        results = in_threads(trials.score, bundles)
        drops = loss - np.array([found for found, _ in results])
        extra = np.maximum(catalog.bill(bundles) - catalog.bill(chosen), SLACK)
        best = int(np.where(drops > 0, drops / extra, drops).argmax())
        added = _in_turn(catalog, bundles[best] & ~chosen[0])
        gains[shortlist] = drops.clip(0)
        gains[added] = max(0.0, drops[best]) / len(added)
        promise[shortlist] = promise.max() + (drops - drops.min()) / extra
        order, chosen, (loss, residual) = order + added, bundles[best][None], results[best]
    rest = [item for item in np.argsort(-promise, kind="stable") if not chosen[0, item]]
    return np.array(order + rest, int), gains


def _in_turn(catalog: Catalog, items: Bools) -> list[int]:
    """`items`, each after its prerequisites."""
    needs = {int(item): catalog.prerequisites_of[item] for item in np.flatnonzero(items)}
    return [item for item in TopologicalSorter(needs).static_order() if items[item]]


class _Trials:
    """Quick boosted models on a sample of the rows."""

    def __init__(self, problem: Problem) -> None:
        self.layout = problem.layout
        classes, rng = self.layout.classes, np.random.default_rng(problem.seed)
        thrift = min(1.0, problem.effort) ** 0.5
        rows = rng.permutation(len(problem.target))[
            : max(500, int(thrift * (5000 if classes > 5 else 10_000)))
        ]
        self.values, self.target = problem.values[rows], problem.target[rows]
        small = len(rows) < _SMALL
        fold = folds_of(self.target, classes, min(3, len(rows)), rng)
        self.held = [fold == number for number in range(fold.max() + 1 if small or classes <= 2 else 1)]
        self.scored = np.flatnonzero(np.any(self.held, axis=0))
        self.rounds = max(5, int(thrift * (10 if classes > 5 else 25)))
        self.width = max(2, int(thrift * (4 if classes > 5 else 8)))
        leaf = int(np.clip(len(rows) // 15, 2, 20))
        self.settings = boosting.settings(
            classes,
            problem.seed,
            learning_rate=0.3 if classes > 5 else 0.2,
            num_leaves=6 if small else 12,
            min_data_in_leaf=leaf,
            max_bin=63,
        )
        self.truth = np.eye(classes)[self.target] if classes else self.target[:, None]
        self.everything = boosting.dataset(
            self.values[self.scored], self.truth[self.scored, 0], self.layout.levels
        )

    def score(self, items: Bools) -> tuple[float, Floats]:
        """The held-out loss of a model on `items`, and its residuals."""
        columns, classes = self.layout.catalog.columns_of(items[None])[0], self.layout.classes
        values, predicted = self.values[:, columns], np.tile(self.truth.mean(axis=0), (len(self.truth), 1))
        for held in self.held if columns.any() else []:
            data = boosting.dataset(values[~held], self.target[~held], self.layout.levels[columns])
            predicted[held] = boosting.outputs(
                lgb.train(self.settings, data, self.rounds), values[held], classes
            )
        loss = boosting.losses(predicted, self.target, classes)[self.scored].mean()
        return float(loss), (self.truth - predicted)[self.scored]

    def promise(self, chosen: Bools, residual: Floats) -> Floats:
        """How much of the residual each item explains, in a small forest on all columns."""
        directions = np.linalg.svd(residual, full_matrices=False)[2][: np.clip(self.layout.classes - 1, 1, 6)]
        # Sampling at each node finds more, but costs as much as trying every column.
        sampled = "feature_fraction" if self.values.shape[1] > boosting.WIDE else "feature_fraction_bynode"
        more = {"learning_rate": 0.02, "num_leaves": 8, sampled: 0.3}
        forest = self.settings | boosting.settings(0, 0, num_class=1, **more)
        importance = np.zeros(self.values.shape[1])
        for direction in directions:
            data = self.everything.set_label(residual @ direction)
            importance += lgb.train(forest, data, max(10, 40 // len(directions))).feature_importance("gain")
        importance[self.layout.catalog.columns_of(chosen[None])[0]] = 0.0
        return np.array([importance[list(item.columns)].sum() for item in self.layout.catalog.items])
