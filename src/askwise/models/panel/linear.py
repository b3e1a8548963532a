"""The linear fit that boosting starts from. Trees alone need hundreds of rounds to learn a sum."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.tasks import Task

_ROWS_PER_COLUMN = 20
"""With fewer rows the fit would follow their noise, and make the trees' held-out loss look too small."""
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
