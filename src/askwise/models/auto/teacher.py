"""A model of the target from all columns: boosted trees and a linear model, stacked.

Its out-of-fold predictions have the same conditional mean as the labels and far less noise, so the network
learns from them. It also answers when nearly everything is known.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import optimize, sparse, special

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.splits import folds_of
from askwise._utils.threads import in_threads
from askwise.models._trees import boosting
from askwise.models._trees.boosting import Folds
from askwise.models.base import Problem

_MISSABLE = 0.04
"""The teacher has no say once this share of what it relies on is not known."""


@dataclass(frozen=True)
class Linear:
    """Numbers are clipped to their range and standardised. An unknown cell adds nothing."""

    levels: Ints
    scaling: Floats
    """(4, numeric columns): least, greatest, mean and standard deviation."""
    weights: Floats
    """(numeric columns + categories + 1, outputs): the last row is the intercept."""

    @staticmethod
    def scaling_of(values: Floats, levels: Ints) -> Floats:
        seen = np.ma.masked_invalid(values[:, levels == 0].astype(float))
        parts = seen.min(axis=0), seen.max(axis=0), seen.mean(axis=0), seen.std(axis=0)
        low, high, mean, spread = (part.filled(0.0) for part in parts)
        return np.array([low, high, mean, np.where(spread > 0, spread, 1.0)])

    def design(self, values: Floats) -> Any:
        low, high, mean, spread = self.scaling
        numbers = np.nan_to_num((values[:, self.levels == 0].clip(low, high) - mean) / spread)
        sizes, codes = self.levels[self.levels > 0], values[:, self.levels > 0]
        if not len(sizes):
            return numbers
        case, column = np.nonzero(codes == codes)
        cells = case, (sizes.cumsum() - sizes)[column] + codes[case, column].astype(int)
        hot = sparse.csr_array((np.ones(len(case)), cells), shape=(len(values), sizes.sum()))
        return sparse.hstack([sparse.csr_array(numbers), hot], format="csr")

    def margins(self, values: Floats) -> Floats:
        return self.design(values) @ self.weights[:-1] + self.weights[-1]

    def importance(self, values: Floats) -> Floats:
        """The variance that each column adds."""
        design = sparse.csr_array(self.design(values[:2000]))
        variance = design.power(2).mean(axis=0) - design.mean(axis=0) ** 2
        columns = np.arange(len(self.levels))
        owner = np.r_[columns[self.levels == 0], columns.repeat(self.levels)]
        return np.bincount(owner, variance * (self.weights[:-1] ** 2).sum(axis=1), len(columns)).clip(0)


@dataclass(frozen=True)
class Teacher:
    classes: int
    booster: lgb.Booster
    linear: Linear
    stack: Floats
    """The weights of the two."""
    importance: Floats
    """(columns,), adding up to 1."""

    @classmethod
    def fit(cls, problem: Problem, every_row: bool) -> tuple["Teacher", Floats]:
        """The teacher, and its out-of-fold answers for every row, or else for the validation rows."""
        values, target, classes = problem.values, problem.target, problem.layout.classes
        count = 5 if len(target) < 20_000 and problem.effort >= 0.3 else 3
        fold = folds_of(target, classes, count, np.random.default_rng(problem.seed))
        folds: Folds = [
            (np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(count)
        ]
        folds = folds if every_row else [(problem.train, problem.valid)]
        tuning = folds if len(target) < 1500 else folds[:1]
        booster, from_trees = _trees(problem, folds, tuning)
        linear, from_line = _line(problem, folds, tuning)
        rows = np.concatenate([held for _, held in folds])
        stack = _stack(np.stack([from_trees[rows], from_line[rows]], axis=-1), target[rows], classes)
        shares = [booster.feature_importance("gain"), linear.importance(values)]
        importance = stack @ [share / (share.sum() + 1e-12) for share in shares] + 1e-9
        teacher = cls(classes, booster, linear, stack, importance / importance.sum())
        return teacher, teacher._stacked(from_trees, from_line)

    def readiness(self, values: Floats) -> Floats:
        """(cases,): 1 when all that matters is known, falling to 0."""
        return np.maximum(1 - np.isnan(values) @ self.importance / _MISSABLE, 0.0)

    def outputs(self, values: Floats) -> Floats:
        return self._stacked(_margins(self.booster, values, self.classes), self.linear.margins(values))

    def _stacked(self, trees: Floats, line: Floats) -> Floats:
        margins = self.stack[0] * trees + self.stack[1] * line
        return special.softmax(margins, axis=1) if self.classes else margins

    def to_record(self) -> Record:
        arrays = {"scaling": self.linear.scaling, "weights": self.linear.weights}
        return arrays | {
            "booster": boosting.packed(self.booster),
            "stack": self.stack,
            "importance": self.importance,
        }

    @classmethod
    def from_record(cls, record: Record, levels: Ints, classes: int) -> "Teacher":
        linear = Linear(levels, record["scaling"], record["weights"])
        return cls(
            classes, boosting.unpacked(record["booster"]), linear, record["stack"], record["importance"]
        )


def _margins(booster: lgb.Booster, values: Floats, classes: int) -> Floats:
    outputs = boosting.outputs(booster, values, classes)
    return np.log(outputs.clip(1e-7)) if classes else outputs


def _trees(problem: Problem, folds: Folds, tuning: Folds) -> tuple[lgb.Booster, Floats]:
    values, target, layout = problem.values, problem.target, problem.layout
    data = boosting.dataset(values, target, layout.levels)
    more = {"feature_fraction": 0.5} if 12 < values.shape[1] <= boosting.WIDE else {}
    settings, rounds, _ = boosting.tuned(data, tuning, layout.classes, problem.seed, problem.effort, **more)

    def fitted(rows: Ints) -> lgb.Booster:
        return lgb.train(settings, boosting.dataset(values[rows], target[rows], layout.levels), rounds)

    *partial, booster = in_threads(fitted, [*(train for train, _ in folds), np.arange(len(target))])
    held = np.zeros((len(target), layout.classes or 1))
    for each, (_, rows) in zip(partial, folds, strict=True):
        held[rows] = _margins(each, values[rows], layout.classes)
    return booster, held


def _line(problem: Problem, folds: Folds, tuning: Folds) -> tuple[Linear, Floats]:
    levels, classes, target = problem.layout.levels, problem.layout.classes, problem.target
    scaling = Linear.scaling_of(problem.values, levels)
    design = Linear(levels, scaling, np.zeros(0)).design(problem.values)

    def held_out(penalty: float, folds: Folds) -> Floats:
        margins = np.zeros((len(target), classes or 1))
        for train, rows in folds:
            weights = _regression(design[train], target[train], classes, penalty)
            margins[rows] = design[rows] @ weights[:-1] + weights[-1]
        return margins

    def loss(penalty: float) -> float:
        rows = np.concatenate([held for _, held in tuning])
        return _loss(held_out(penalty, tuning)[rows], target[rows], classes)

    penalty = min((0.3, 3.0, 30.0, 300.0), key=loss)
    return Linear(levels, scaling, _regression(design, target, classes, penalty)), held_out(penalty, folds)


def _regression(design: Any, target: Any, classes: int, penalty: float) -> Floats:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if not classes:
        ridge = Ridge(penalty, solver="lsqr", tol=1e-6).fit(design, target)
        return np.r_[ridge.coef_, ridge.intercept_][:, None]
    weights, seen = np.zeros((design.shape[1] + 1, classes)), np.unique(target)
    weights[-1] = np.where(np.isin(np.arange(classes), seen), 0.0, -8.0)
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(C=1 / penalty, max_iter=100).fit(design, target)
        weights[:, seen[1:] if len(seen) == 2 else seen] = np.c_[fitted.coef_, fitted.intercept_].T
    return weights


def _loss(margins: Floats, target: Any, classes: int) -> float:
    return float(
        boosting.losses(special.softmax(margins, axis=1) if classes else margins, target, classes).mean()
    )


def _stack(margins: Floats, target: Any, classes: int) -> Floats:
    """Their sum is free, so the weights also calibrate."""

    def loss(stack: Floats) -> float:
        return np.log(_loss(margins @ stack, target, classes) + 1e-9) + ((stack - 0.5) ** 2).sum() / len(
            target
        )

    return optimize.minimize(loss, np.full(2, 0.5), bounds=[(0.0, 1.5)] * 2).x
