"""`panel`: one fixed order of items, with a boosted model for each length of it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import track
from askwise._utils.splits import folds_of
from askwise._utils.threads import in_threads
from askwise.catalog.situation import Situation
from askwise.models._trees import boosting
from askwise.models.base import Assessment, Layout, Model, Problem, known_in
from askwise.models.panel.selection import select

_GAP = 0.3
"""A case uses the model whose columns, of those it knows, are worth most, less this share of the rest."""


@dataclass(frozen=True)
class Panel(Model):
    is_fixed = True
    takes_ordered = False

    layout: Layout
    order: Ints
    gains: Floats
    columns: Bools
    """(stages, columns): what each stage reads. The first reads nothing."""
    boosters: list[lgb.Booster]
    """For each stage after the first."""
    errors: Floats
    """Each stage's held-out loss."""
    prior: Floats

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        layout = problem.layout
        order, gains = select(problem)
        sizes = _sizes(layout)
        columns = layout.catalog.columns_of(np.argsort(order) < np.c_[[0, *sizes]])
        rounds = np.array_split(columns[1:], math.ceil(len(sizes) / 8))
        stages = [
            stage
            for group in track(rounds, "Fitting the fixed panel")
            for stage in in_threads(lambda reads: _boosted(problem, reads), group)
        ]
        counts = np.bincount(problem.target, minlength=layout.classes) if layout.classes else None
        prior = np.zeros(1) if counts is None else counts / counts.sum()
        errors = np.array([1.0, *(error for _, error in stages)])
        return cls(layout, order, gains, columns, [booster for booster, _ in stages], errors, prior)

    @lazy
    def _worth(self) -> Floats:
        """(columns, stages): a column's share of its item's gain and a little more, where it is read.

        In whole numbers, so that sums are exact and a case's stage does not depend on its batch.
        """
        worth, gains = np.ones(self.columns.shape[1]), 1000 * self.gains / (self.gains.sum() + 1e-12)
        for item, gain in zip(self.layout.catalog.items, gains, strict=True):
            worth[list(item.columns)] += gain // len(item.columns)
        return (worth * self.columns).T

    def predict(self, values: Floats) -> Floats:
        have = known_in(values) @ self._worth
        lack = self._worth.sum(axis=0) - have
        stage = (have - _GAP * lack).argmax(axis=1)
        predicted = np.tile(self.prior, (len(values), 1))
        for number in np.unique(stage[stage > 0]):
            cases = stage == number
            reads = values[cases][:, self.columns[number]]
            predicted[cases] = boosting.outputs(self.boosters[number - 1], reads, self.layout.classes)
        if self.layout.classes:
            return predicted
        whole = len(self.columns) - 1 - (lack[:, ::-1] == 0).argmax(axis=1)
        return np.c_[predicted, np.sqrt((self.errors[stage] + self.errors[np.minimum(whole, stage)]) / 2)]

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        greedy = Assessment.greedy(np.broadcast_to(self.gains, situation.offer.shape), situation)
        return replace(greedy, score=np.broadcast_to(1 / (1 + np.argsort(self.order)), situation.offer.shape))

    def to_record(self) -> Record:
        arrays = {name: getattr(self, name) for name in ("order", "gains", "columns", "errors", "prior")}
        return arrays | {"boosters": [boosting.packed(booster) for booster in self.boosters]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        boosters: Record = {"boosters": [boosting.unpacked(array) for array in record["boosters"]]}
        return cls(layout, **record | boosters)


def _sizes(layout: Layout) -> list[int]:
    """Every length up to the horizon, then fewer and fewer, then all."""
    items, free = len(layout.catalog), int(layout.catalog.given_free.sum())
    sizes = list(range(max(1, free), min(items, free + layout.horizon) + 1))
    growth = 1.3 if items <= 32 else 2.0 if items <= 200 else 4.0
    while sizes[-1] < items:
        size = math.ceil(sizes[-1] * growth)
        sizes.append(size if size < 0.9 * items else items)
    return sizes


def _boosted(problem: Problem, columns: Bools) -> tuple[lgb.Booster, float]:
    """Choose the size and number of trees on held-out rows, then fit on all.

    Some rows come a second time with cells hidden, so that an empty cell is read as no evidence.
    """
    classes, rng = problem.layout.classes, np.random.default_rng(problem.seed)
    rows = rng.permutation(len(problem.target))[: int(60_000 * max(problem.effort, 0.1))]
    count = len(rows)
    again = rng.integers(count, size=count // 5 if columns.sum() > 1 else 0)
    source = np.r_[np.arange(count), again]
    values = problem.values[np.ix_(rows[source], columns)]
    values[count:][rng.random(values[count:].shape) < rng.uniform(0.1, 0.6, (len(again), 1))] = np.nan
    target = problem.target[rows[source]]
    fold = folds_of(target[:count], classes, min(5, count), rng)
    tried = range(fold.max() + 1 if count < 1500 else 1)
    folds = [(np.flatnonzero(fold[source] != number), np.flatnonzero(fold == number)) for number in tried]
    data = boosting.dataset(values, target, problem.layout.levels[columns])
    settings, rounds, error = boosting.tuned(data, folds, classes, problem.seed, problem.effort)
    return lgb.train(settings, data, rounds), error


METHOD = Panel
