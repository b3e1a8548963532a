"""The model of one target at one stage: boosted trees, which for a number start from a linear fit.

Trees alone would need hundreds of rounds to learn a sum.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.models import _boosting
from askwise.models.base import Problem
from askwise.tasks import Task

MANY_CLASSES = 5
_MOST_ROWS = 60_000
_FOLDS = 5
_COSTLY_EFFORT = 0.4
_ENOUGH_HELD_OUT = 400
"""Unless effort is very low, tuning uses as many folds as it takes to hold out this many rows."""
_ROWS_PER_BIN = 40
_FEW_COLUMNS = 3
_MANY_COLUMNS = 100
_ROWS_PER_COLUMN = 20
"""With fewer rows a linear fit would follow their noise, and make the trees' held-out loss look too small."""
_OUTLYING = 0.005
"""The share of values at each end that are drawn in, so that an outlier has no leverage."""


@dataclass(frozen=True)
class LinearStart:
    """intercept + sum of slope * (clip(value, low, high) - mean), where an empty cell adds nothing.

    Arrays are (columns,). A column of categories has no slope.
    """

    intercept: float
    slope: Floats
    mean: Floats
    low: Floats
    high: Floats

    def predict(self, values: Floats) -> Floats:
        centred = np.nan_to_num(values.clip(self.low, self.high) - self.mean)
        return self.intercept + (centred * self.slope).sum(axis=1)


def linear_start(
    task: Task, values: Floats, target: Any, levels: Ints, weights: Floats | None
) -> LinearStart | None:
    """A ridge regression, or None for classes and where rows are few."""
    count, width = values.shape
    if not task.is_numeric or count < _ROWS_PER_COLUMN * width:
        return None
    weights = np.ones(count) if weights is None else weights / weights.mean()
    usable = (levels <= 2) & ~np.isnan(values).all(axis=0)
    numbers = np.where(usable, values, 0.0)
    low, high = np.nanquantile(numbers, [_OUTLYING, 1 - _OUTLYING], axis=0)
    clipped = numbers.clip(low, high)
    mean = weights @ np.nan_to_num(clipped) / (weights @ ~np.isnan(clipped))
    centred = np.nan_to_num(clipped - mean) * (high > low)
    scale = np.where(high > low, centred.std(axis=0), 1.0)

    standardised = centred / scale
    weighted = standardised.T * weights
    intercept = float(np.average(target, weights=weights))
    slope = np.linalg.solve(weighted @ standardised + np.eye(width), weighted @ (target - intercept))
    return LinearStart(intercept, slope / scale, mean, low, high)


@dataclass(frozen=True)
class StagePredictor:
    forest: _boosting.Forest
    start: LinearStart | None
    """If there is one, the trees predict its residual."""
    loss: float
    """On held-out rows."""

    def outputs(self, values: Floats, task: Task) -> Floats:
        """(cases, classes) of probabilities, or (cases, 1) of means."""
        outputs = self.forest.outputs(values, task.class_count)
        return outputs if self.start is None else outputs + self.start.predict(values)[:, None]

    def to_record(self) -> Record:
        start = None if self.start is None else vars(self.start)
        return {"booster": self.forest.packed, "start": start, "loss": self.loss}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        start = None if record["start"] is None else LinearStart(**record["start"])
        return cls(_boosting.Forest(record["booster"]), start, float(record["loss"]))


def fit_predictors(problem: Problem, columns: Bools) -> list[tuple[StagePredictor, StagePredictor]]:
    """For each target, the predictor from all rows, and the one from before it saw the validation rows.

    The size and number of trees are chosen on those rows, and where they are few on further folds.
    Some rows come a second time with cells hidden, so that an empty cell is read as no evidence.
    """
    task = problem.task
    rng = np.random.default_rng(problem.seed)
    rows = rng.permutation(len(problem.target))[: int(_MOST_ROWS * max(problem.effort, 0.1))]
    count = len(rows)
    repeated = rng.integers(count, size=count // 5 if columns.sum() > 1 else 0)
    source = np.r_[np.arange(count), repeated]

    values = problem.values[np.ix_(rows[source], columns)]
    hidden_share = rng.uniform(0.1, 0.6, (len(repeated), 1))
    values[count:][rng.random(values[count:].shape) < hidden_share] = np.nan
    weights = None if problem.weights is None else problem.weights[rows[source]]
    weights_once = None if weights is None else weights[:count]
    levels = problem.layout.levels[columns]

    fold = 1 + problem.folds(min(_FOLDS, count), rng, rows)
    is_valid = np.isin(rows, problem.valid)
    fold[is_valid & ~is_valid.all()] = 0
    folds_needed = math.ceil(_ENOUGH_HELD_OUT * min(1.0, 5 * problem.effort) * (_FOLDS + 1) / count)
    held_folds = np.unique(fold)[:folds_needed]
    folds = [(np.flatnonzero(fold[source] != held), np.flatnonzero(fold == held)) for held in held_folds]

    def fit(part: Task, target: Any) -> tuple[StagePredictor, StagePredictor]:
        start = linear_start(part, values[:count], target[:count], levels, weights_once)
        residual = target if start is None else target - start.predict(values)
        data = _boosting.dataset(values, residual, levels, weight=weights)
        # Each class has trees of its own, so many classes get coarser and fewer of them.
        is_costly = part.class_count > MANY_CLASSES
        effort = problem.effort * (_COSTLY_EFFORT if is_costly else 1.0)
        bins = _bin_count(count, columns.sum(), is_costly)
        settings, rounds, loss, of_folds = _boosting.tuned(
            data, folds, part.class_count, problem.seed, effort, max_bin=bins
        )
        # More rows bear more rounds.
        final = _boosting.trained(settings, data, round(rounds * len(source) / len(folds[0][0])))
        forests = _boosting.Forest.of(final), _boosting.Forest.of(of_folds[0])
        return StagePredictor(forests[0], start, loss), StagePredictor(forests[1], start, loss)

    targets = task.split_target(problem.target[rows[source]])
    return [fit(part, target) for part, target in zip(task.parts, targets, strict=True)]


def _bin_count(rows: int, columns: int, is_costly: bool) -> int:
    """Few columns get fine bins. Otherwise the bins take most of the time, and need rows to be of use."""
    if columns <= _FEW_COLUMNS:
        return 255
    most = 31 if columns >= _MANY_COLUMNS else 63 if is_costly else 255
    return int(np.clip(rows / _ROWS_PER_BIN, 31, most))
