"""A model of the target from all columns: boosted trees and a linear model, stacked.

Its out-of-fold predictions have the same conditional mean as the labels and far less noise, so the network
learns from them. It also answers when nearly everything is known.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import optimize, sparse

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.threads import in_threads
from askwise.models import _boosting
from askwise.models._boosting import Folds
from askwise.models.base import Layout, Problem
from askwise.tasks import Task

_MOST_UNKNOWN = 0.04
"""The teacher has no say once this share of what it relies on is not known."""
_PENALTIES = (0.3, 3.0, 30.0, 300.0)
_ABSENT_CLASS = -8.0
"""The margin of a class that a fold does not hold."""


@dataclass(frozen=True)
class LinearModel:
    """Ridge or logistic regression. Numbers are clipped and standardised. An unknown cell adds nothing."""

    levels: Ints
    scaling: Floats
    """(4, numeric columns): least, greatest, mean and standard deviation."""
    weights: Floats
    """(numeric columns + categories + 1, outputs): the last row is the intercept."""

    @classmethod
    def unfitted(cls, values: Floats, levels: Ints) -> Self:
        """With the scaling of `values`, and no weights yet."""
        seen = np.ma.masked_invalid(values[:, levels == 0].astype(float))
        statistics = seen.min(axis=0), seen.max(axis=0), seen.mean(axis=0), seen.std(axis=0)
        scaling = np.array([statistic.filled(0.0) for statistic in statistics])
        scaling[3] = np.where(scaling[3] > 0, scaling[3], 1.0)
        return cls(levels, scaling, np.zeros(0))

    def design(self, values: Floats) -> Any:
        """(cases, numeric columns + categories). It is sparse if there are categories."""
        low, high, mean, std = self.scaling
        numbers = np.nan_to_num((values[:, self.levels == 0].clip(low, high) - mean) / std)
        sizes = self.levels[self.levels > 0]
        if not len(sizes):
            return numbers
        codes = values[:, self.levels > 0]
        case, column = np.nonzero(~np.isnan(codes))
        cells = case, (sizes.cumsum() - sizes)[column] + codes[case, column].astype(int)
        indicators = sparse.csr_array((np.ones(len(case)), cells), shape=(len(values), sizes.sum()))
        return sparse.hstack([sparse.csr_array(numbers), indicators], format="csr")

    def margins(self, values: Floats) -> Floats:
        return self.design(values) @ self.weights[:-1] + self.weights[-1]

    def importance(self, values: Floats) -> Floats:
        """(columns,): the variance that each adds to the margins."""
        design = sparse.csr_array(self.design(values[:2000]))
        variance = design.power(2).mean(axis=0) - design.mean(axis=0) ** 2
        columns = np.arange(len(self.levels))
        owner = np.r_[columns[self.levels == 0], columns.repeat(self.levels)]
        return np.bincount(owner, variance * (self.weights[:-1] ** 2).sum(axis=1), len(columns)).clip(0)


def fitted_weights(design: Any, target: Any, classes: int, penalty: float) -> Floats:
    """The `weights` of a linear model with an L2 `penalty`. `classes` is 0 for a number."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if not classes:
        ridge = Ridge(penalty, solver="lsqr", tol=1e-6).fit(design, target)
        return np.r_[ridge.coef_, ridge.intercept_][:, None]
    seen = np.unique(target)
    weights = np.zeros((design.shape[1] + 1, classes))
    weights[-1] = np.where(np.isin(np.arange(classes), seen), 0.0, _ABSENT_CLASS)
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression(C=1 / penalty, max_iter=100).fit(design, target)
        weights[:, seen[1:] if len(seen) == 2 else seen] = np.c_[fitted.coef_, fitted.intercept_].T
    return weights


@dataclass(frozen=True)
class Teacher:
    task: Task
    forest: _boosting.Forest
    linear: LinearModel
    stack: Floats
    """The weights of the trees' margins and of the linear model's."""
    importance: Floats
    """(columns,), adding up to 1."""

    @classmethod
    def fit(cls, problem: Problem, every_row: bool) -> tuple["Teacher", Floats]:
        """The teacher, and its out-of-fold outputs for every row, or else for the validation rows alone."""
        folds = _folds(problem) if every_row else [(problem.train, problem.valid)]
        tuning_folds = folds if len(problem.target) < 1500 else folds[:1]
        booster, from_trees = _fit_trees(problem, folds, tuning_folds)
        linear, from_linear = _fit_linear(problem, folds, tuning_folds)

        rows = np.concatenate([held for _, held in folds])
        margins = np.stack([from_trees[rows], from_linear[rows]], axis=-1)
        stack = _fit_stack(problem.task, margins, problem.target[rows])
        importances = [booster.feature_importance("gain"), linear.importance(problem.values)]
        importance = stack @ [each / (each.sum() + 1e-12) for each in importances] + 1e-9
        teacher = cls(
            problem.task, _boosting.Forest.of(booster), linear, stack, importance / importance.sum()
        )
        return teacher, teacher._stacked(from_trees, from_linear)

    def readiness(self, values: Floats) -> Floats:
        """(cases,): 1 when all that matters is known, falling to 0."""
        return np.maximum(1 - np.isnan(values) @ self.importance / _MOST_UNKNOWN, 0.0)

    def outputs(self, values: Floats) -> Floats:
        from_trees = self.task.margins(self.forest.outputs(values, self.task.class_count))
        return self._stacked(from_trees, self.linear.margins(values))

    def _stacked(self, from_trees: Floats, from_linear: Floats) -> Floats:
        return self.task.from_margins(self.stack[0] * from_trees + self.stack[1] * from_linear)

    def to_record(self) -> Record:
        return {
            "booster": self.forest.packed,
            "scaling": self.linear.scaling,
            "weights": self.linear.weights,
            "stack": self.stack,
            "importance": self.importance,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "Teacher":
        linear = LinearModel(layout.levels, record["scaling"], record["weights"])
        forest = _boosting.Forest(record["booster"])
        return cls(layout.task, forest, linear, record["stack"], record["importance"])


def _folds(problem: Problem) -> Folds:
    count = 5 if len(problem.target) < 20_000 and problem.effort >= 0.3 else 3
    fold = problem.folds(count, np.random.default_rng(problem.seed))
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in np.unique(fold)]


def _loss(task: Task, margins: Floats, target: Any) -> float:
    return float(task.robust_loss(task.from_margins(margins), target).mean())


def _fit_trees(problem: Problem, folds: Folds, tuning_folds: Folds) -> tuple[Any, Floats]:
    """The booster on all rows, and the out-of-fold margins."""
    values = problem.values
    classes = problem.task.class_count

    def dataset(rows: Ints) -> Any:
        return _boosting.dataset(values[rows], problem.target[rows], problem.layout.levels)

    sampling = {"feature_fraction": 0.5} if 12 < values.shape[1] <= _boosting.WIDE else {}
    settings, rounds, *_ = _boosting.tuned(
        dataset(np.arange(len(values))), tuning_folds, classes, problem.seed, problem.effort, **sampling
    )
    training_rows = [*(train for train, _ in folds), np.arange(len(values))]
    *of_folds, booster = in_threads(
        lambda rows: _boosting.trained(settings, dataset(rows), rounds), training_rows
    )
    margins = np.zeros((len(values), classes or 1))
    for of_fold, (_, held) in zip(of_folds, folds, strict=True):
        margins[held] = problem.task.margins(_boosting.outputs(of_fold, values[held], classes))
    return booster, margins


def _fit_linear(problem: Problem, folds: Folds, tuning_folds: Folds) -> tuple[LinearModel, Floats]:
    """The linear model on all rows, and the out-of-fold margins."""
    target = problem.target
    classes = problem.task.class_count
    linear = LinearModel.unfitted(problem.values, problem.layout.levels)
    design = linear.design(problem.values)

    def out_of_fold(penalty: float, folds: Folds) -> Floats:
        margins = np.zeros((len(target), classes or 1))
        for train, held in folds:
            weights = fitted_weights(design[train], target[train], classes, penalty)
            margins[held] = design[held] @ weights[:-1] + weights[-1]
        return margins

    def loss(penalty: float) -> float:
        rows = np.concatenate([held for _, held in tuning_folds])
        return _loss(problem.task, out_of_fold(penalty, tuning_folds)[rows], target[rows])

    penalty = min(_PENALTIES, key=loss)
    weights = fitted_weights(design, target, classes, penalty)
    return replace(linear, weights=weights), out_of_fold(penalty, folds)


def _fit_stack(task: Task, margins: Floats, target: Any) -> Floats:
    """The weights of `margins`, (rows, outputs, 2). Their sum is free, so they also calibrate."""

    def loss(stack: Floats) -> float:
        pull_to_equal = ((stack - 0.5) ** 2).sum() / len(target)
        return float(np.log(_loss(task, margins @ stack, target) + 1e-9) + pull_to_equal)

    return optimize.minimize(loss, np.full(2, 0.5), bounds=[(0.0, 1.5)] * 2).x
