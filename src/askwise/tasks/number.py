"""A target that is a number. Methods see it with its mean removed and its variance scaled to 1."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.splits import number_folds
from askwise.errors import AskwiseError
from askwise.schema.bins import bins_of, edges_of
from askwise.schema.columns import Number
from askwise.tasks.base import Task, as_series, check_filled

_STRATA = 5


class NumberTask(Task):
    is_numeric = True

    def __init__(self, name: str, mean: float = 0.0, scale: float = 1.0, floor: float | None = None) -> None:
        self.name = name
        self.mean = mean
        self.scale = scale
        self.floor = floor
        """No prediction is below this, in the target's units."""

    @classmethod
    def infer(cls, cells: pd.Series, name: str, weights: Floats | None = None) -> Self:
        """From cells that are all filled in."""
        if len(cells) == 1:
            raise AskwiseError(f"The target {name!r} is filled in only 1 sample. Give more rows.")
        numbers = _numbers(cells, name)
        mean, std = _mean_and_std(numbers, weights)
        floor = 0.0 if numbers.min() >= 0 else None
        return cls(name, mean, std if np.ptp(numbers) else 1.0, floor)

    @property
    def width(self) -> int:
        return 2

    def outputs(self, target: Any) -> Floats:
        return target[..., None]

    def expected_outputs(self, prediction: Floats) -> Floats:
        return prediction[..., :1]

    def prior(self, target: Any, weights: Floats | None = None) -> Floats:
        return np.array(_mean_and_std(target, weights))

    def constrain(self, prediction: Floats, values: Floats) -> Floats:
        if self.floor is None:
            return prediction
        lowest = (self.floor - self.mean) / self.scale
        return np.maximum(prediction, (lowest, 0.0))

    def loss(self, prediction: Floats, target: Any) -> Floats:
        return (prediction[..., 0] - target) ** 2

    def uncertainty(self, prediction: Floats) -> Floats:
        return prediction[..., 1] ** 2

    def expected_error(self, prediction: Floats) -> Floats:
        return prediction[..., 1]

    def std(self, prediction: Floats) -> Floats:
        return prediction[..., 1] * self.scale

    def strata(self, target: Any) -> Ints:
        return bins_of(target, edges_of(target, 0, _STRATA))

    def folds(self, target: Any, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
        return number_folds(target, count, rng, groups)

    def encode(self, y: Any) -> NDArray[Any]:
        numbers = _numbers(as_series(y), self.name)
        check_filled(self.name, ~np.isnan(numbers))
        return (numbers - self.mean) / self.scale

    def decode(self, target: Any) -> NDArray[Any]:
        numbers = target * self.scale + self.mean
        if self.floor is None:
            return numbers
        # Rounding must not take a number that is at the floor just below it.
        return np.where(np.abs(numbers - self.floor) < 1e-12 * self.scale, self.floor, numbers)

    def decide(self, prediction: Floats) -> NDArray[Any]:
        return prediction[..., 0]

    def result_columns(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        decision = self.decide(prediction) if decision is None else decision
        return {"prediction": self.decode(decision), "std": self.std(prediction)}

    def result_fields(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        return {name: float(column[0]) for name, column in self.result_columns(prediction, decision).items()}

    def to_record(self) -> Record:
        return {"name": self.name, "mean": self.mean, "scale": self.scale, "floor": self.floor}


def _mean_and_std(numbers: Floats, weights: Floats | None) -> tuple[float, float]:
    mean = np.average(numbers, weights=weights)
    variance = np.average((numbers - mean) ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance))


def _numbers(cells: pd.Series, name: str) -> Floats:
    try:
        return Number(name, max=1.0, integer=True).read_all(cells)[0]
    except AskwiseError as error:
        raise AskwiseError(f"{error} If the target is classes, use classification.") from None
