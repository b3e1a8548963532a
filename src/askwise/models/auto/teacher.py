"""A model of the target from all columns: boosted trees and a linear model, stacked.

Its out-of-fold predictions have the same conditional mean as the labels and far less noise, so the network
learns from them. It also answers when nearly everything is known.
"""

from dataclasses import dataclass, replace
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import optimize, special

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.threads import in_threads
from askwise.models._trees import boosting
from askwise.models._trees.boosting import Folds
from askwise.models.auto.linear import LinearModel, fitted_weights
from askwise.models.base import Layout, Problem
from askwise.tasks import Task

_MOST_UNKNOWN = 0.04
"""The teacher has no say once this share of what it relies on is not known."""
_PENALTIES = (0.3, 3.0, 30.0, 300.0)


@dataclass(frozen=True)
class Teacher:
    task: Task
    booster: lgb.Booster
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
        teacher = cls(problem.task, booster, linear, stack, importance / importance.sum())
        return teacher, teacher._stacked(from_trees, from_linear)

    def readiness(self, values: Floats) -> Floats:
        """(cases,): 1 when all that matters is known, falling to 0."""
        return np.maximum(1 - np.isnan(values) @ self.importance / _MOST_UNKNOWN, 0.0)

    def outputs(self, values: Floats) -> Floats:
        return self._stacked(_margins(self.task, self.booster, values), self.linear.margins(values))

    def _stacked(self, from_trees: Floats, from_linear: Floats) -> Floats:
        return _outputs(self.task, self.stack[0] * from_trees + self.stack[1] * from_linear)

    def to_record(self) -> Record:
        return {
            "booster": boosting.packed(self.booster),
            "scaling": self.linear.scaling,
            "weights": self.linear.weights,
            "stack": self.stack,
            "importance": self.importance,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "Teacher":
        linear = LinearModel(layout.levels, record["scaling"], record["weights"])
        booster = boosting.unpacked(record["booster"])
        return cls(layout.task, booster, linear, record["stack"], record["importance"])


def _folds(problem: Problem) -> Folds:
    count = 5 if len(problem.target) < 20_000 and problem.effort >= 0.3 else 3
    fold = problem.folds(count, np.random.default_rng(problem.seed))
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in np.unique(fold)]


def _margins(task: Task, booster: lgb.Booster, values: Floats) -> Floats:
    outputs = boosting.outputs(booster, values, task.class_count)
    return outputs if task.is_numeric else np.log(outputs.clip(1e-7))


def _outputs(task: Task, margins: Floats) -> Floats:
    return margins if task.is_numeric else special.softmax(margins, axis=1)


def _loss(task: Task, margins: Floats, target: Any) -> float:
    """Bounded for each row, so that one mislabelled row cannot decide."""
    outputs = _outputs(task, margins)
    return float(task.loss(outputs if task.is_numeric else outputs.clip(1e-4), target).mean())


def _fit_trees(problem: Problem, folds: Folds, tuning_folds: Folds) -> tuple[lgb.Booster, Floats]:
    """The booster on all rows, and the out-of-fold margins."""
    values = problem.values
    classes = problem.task.class_count

    def dataset(rows: Ints) -> lgb.Dataset:
        return boosting.dataset(values[rows], problem.target[rows], problem.layout.levels)

    sampling = {"feature_fraction": 0.5} if 12 < values.shape[1] <= boosting.WIDE else {}
    settings, rounds, _ = boosting.tuned(
        dataset(np.arange(len(values))), tuning_folds, classes, problem.seed, problem.effort, **sampling
    )
    training_rows = [*(train for train, _ in folds), np.arange(len(values))]
    *of_folds, booster = in_threads(lambda rows: lgb.train(settings, dataset(rows), rounds), training_rows)
    margins = np.zeros((len(values), classes or 1))
    for of_fold, (_, held) in zip(of_folds, folds, strict=True):
        margins[held] = _margins(problem.task, of_fold, values[held])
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
    return replace(linear, weights=fitted_weights(design, target, classes, penalty)), out_of_fold(
        penalty, folds
    )


def _fit_stack(task: Task, margins: Floats, target: Any) -> Floats:
    """The weights of `margins`, (rows, outputs, 2). Their sum is free, so they also calibrate."""

    def loss(stack: Floats) -> float:
        pull_to_equal = ((stack - 0.5) ** 2).sum() / len(target)
        return float(np.log(_loss(task, margins @ stack, target) + 1e-9) + pull_to_equal)

    return optimize.minimize(loss, np.full(2, 0.5), bounds=[(0.0, 1.5)] * 2).x
