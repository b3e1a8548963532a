"""Calibrates the confidence of a model of ordered items at each time step, by cross-fitting."""

import math
from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise._utils.progress import track
from askwise._utils.splits import resample
from askwise.models import Method, fit_method
from askwise.models.base import Model, Problem
from askwise.policy.step_calibration import StepCalibration

_ENOUGH_ROWS = 600
_MOST_MODELS = 3
_MOST_ROWS_IN_FOLD = 5000
_INNER_FOLDS = 6


def fit_step_calibration(method: Method, problem: Problem, fold: Ints) -> StepCalibration:
    """Further models, each fitted without one fold, predict that fold until there are rows enough."""
    count = min(_MOST_MODELS, fold.max() + 1, math.ceil(_ENOUGH_ROWS / len(problem.valid)))
    predictions = []
    targets = []
    for number in track(range(count), "Calibrating each step"):
        rng = np.random.default_rng(number)
        model = fit_method(method, _split_again(problem.subset(np.flatnonzero(fold != number)), rng))
        held_out = np.flatnonzero(fold == number)[:_MOST_ROWS_IN_FOLD]
        if problem.weights is not None:
            held_out = held_out[resample(problem.weights[held_out], len(held_out), rng)]
        predictions.append(_by_step(model, problem.values[held_out]))
        targets.append(problem.target[held_out])
    return StepCalibration.fit(np.concatenate(predictions, axis=1), np.concatenate(targets))


def _split_again(problem: Problem, rng: np.random.Generator) -> Problem:
    valid = problem.folds(_INNER_FOLDS, rng) == 0
    train = valid if valid.all() else ~valid
    return replace(problem, train=np.flatnonzero(train), valid=np.flatnonzero(valid))


def _by_step(model: Model, values: Floats) -> Floats:
    """(steps + 1, cases, classes): the prediction from each number of consecutive steps."""
    catalog = model.layout.catalog
    step_of_item = np.where(catalog.given_free, 0, np.cumsum(~catalog.given_free))
    steps = np.arange(step_of_item.max() + 1)
    predictions = []
    for known in catalog.columns_of(step_of_item <= steps[:, None]):
        seen = values.copy()
        seen[:, ~known] = np.nan
        starts = range(0, len(seen), model.batch)
        batches = [model.predict(seen[start : start + model.batch]) for start in starts]
        predictions.append(np.concatenate(batches))
    return np.stack(predictions)
