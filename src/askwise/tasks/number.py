"""A target that is a number. Methods see it with its mean removed and its variance scaled to 1."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.splits import number_folds
from askwise.errors import AskwiseError
from askwise.schema.bins import bins_of, edges_of
from askwise.schema.target_cells import quantities
from askwise.tasks.base import MARGIN, Task, as_series, check_filled
from askwise.tasks.keyed_sum import KeyedSum

_STRATA = 5
_DIGITS = 10
_MAE_OVER_RMSE = math.sqrt(2 / math.pi)
"""For Gaussian errors."""
_FEWEST_AT_CEILING = 5


@dataclass(frozen=True, eq=False)
class NumberTask(Task):
    is_numeric = True

    name: str
    mean: float = 0.0
    scale: float = 1.0
    floor: float | None = None
    """No prediction is below this, in the target's units."""
    keyed_sum: KeyedSum | None = None
    ceiling: float | None = None
    """No prediction is above this."""

    @classmethod
    def infer(cls, cells: pd.Series, name: str, weights: Floats | None = None) -> Self:
        """From cells that are all filled in."""
        if len(cells) == 1:
            raise AskwiseError(f"The target {name!r} is filled in only 1 sample. Give more rows.")
        numbers = quantities(cells, name)
        mean, std = _mean_and_std(numbers, weights)
        floor = 0.0 if numbers.min() >= 0 else None
        return cls(name, mean, std if np.ptp(numbers) else 1.0, floor, ceiling=_ceiling(numbers))

    @property
    def width(self) -> int:
        return 2

    def outputs(self, target: Any) -> Floats:
        return target[..., None]

    def expected_outputs(self, prediction: Floats) -> Floats:
        return prediction[..., :1]

    def prior(self, target: Any, weights: Floats | None = None) -> Floats:
        return np.array(_mean_and_std(target, weights))

    def with_keyed_sums(self, values: Floats, candidates: Bools, target: Any, weights: Floats | None) -> Self:
        return replace(self, keyed_sum=KeyedSum.find(values, candidates, target, weights))

    def without_keyed_sums(self) -> Self:
        return replace(self, keyed_sum=None)

    def constrain(self, prediction: Floats, values: Floats) -> Floats:
        if self.keyed_sum is not None:
            prediction = self.keyed_sum.apply(prediction, values)
        if self.floor is not None:
            lowest_mean = (self.floor - self.mean) / self.scale
            prediction = np.maximum(prediction, (lowest_mean, 0.0))
        if self.ceiling is not None:
            prediction = np.minimum(prediction, ((self.ceiling - self.mean) / self.scale, np.inf))
        return prediction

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

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae")

    def quality(
        self, metric: str, prediction: Floats, outputs: Floats, weights: Floats, belief: Floats | None = None
    ) -> Floats:
        squares = (prediction[:, 0] - outputs[:, 0]) ** 2
        shares = weights / weights.sum(axis=1, keepdims=True)
        if belief is None and metric == "mae":
            return -shares @ np.sqrt(squares)
        rmse = np.sqrt(shares @ (squares if belief is None else squares + belief[:, 1] ** 2))
        return -rmse * (_MAE_OVER_RMSE if metric == "mae" else 1.0)

    def wrong_prediction(self, target: Any, positive: int) -> Floats:
        return np.c_[target + 1.0, np.full(len(target), 1e-30)]

    def encode(self, y: Any) -> NDArray[Any]:
        numbers = quantities(as_series(y), self.name)
        check_filled(self.name, ~np.isnan(numbers))
        return (numbers - self.mean) / self.scale

    def decode(self, target: Any) -> NDArray[Any]:
        numbers = target * self.scale + self.mean
        if self.floor is None and self.keyed_sum is None:
            return numbers
        # The error of standardising must not take an exact score, or one at a bound, just past it.
        decimals = _DIGITS - math.floor(math.log10(self.scale))
        return np.round(np.asarray(numbers, float), decimals) + 0.0

    def decide(self, prediction: Floats) -> NDArray[Any]:
        return prediction[..., 0]

    def result_columns(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        decision = self.decide(prediction) if decision is None else decision
        return {"prediction": self.decode(decision), "std": self.std(prediction)}

    def result_fields(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        return {name: float(column[0]) for name, column in self.result_columns(prediction, decision).items()}

    def ranges(self, prediction: Floats, size: Any) -> list[list[Any]]:
        return np.column_stack(list(self.range_columns(prediction, size).values())).tolist()

    def nonconformity(self, prediction: Floats, target: Any) -> Floats:
        """The error in standard deviations. No interval holds a truth beyond the floor or the ceiling."""
        numbers = self.decode(target)
        is_possible = np.clip(numbers, self.floor, self.ceiling) == numbers
        errors = np.abs(target - prediction[:, 0]) / np.maximum(prediction[:, 1], 1e-300)
        return np.where(is_possible, errors, 1e300)

    def size_holding(self, nonconformity: Any) -> Any:
        return nonconformity * (1 + MARGIN)

    def holds(self, prediction: Floats, size: Any, target: Any) -> Bools:
        return (self.nonconformity(prediction, target) <= size)[:, None]

    def mean_width(self, prediction: Floats, size: Any) -> float:
        ends = self.range_columns(prediction, size)
        return float(np.mean(ends["upper"] - ends["lower"]))

    def range_columns(self, prediction: Floats, size: Any) -> dict[str, Any]:
        """An interval reaches `size` standard deviations to each side, but not past what is possible."""
        mean = self.decode(self.decide(prediction))
        reach = self.std(prediction) * size
        return {
            "lower": np.clip(mean - reach, self.floor, None),
            "upper": np.clip(mean + reach, None, self.ceiling),
        }

    def to_record(self) -> Record:
        return vars(self) | {"keyed_sum": self.keyed_sum and self.keyed_sum.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        keyed_sum = record["keyed_sum"] and KeyedSum(**record["keyed_sum"])
        return replace(cls(**record), keyed_sum=keyed_sum)


def _ceiling(numbers: Floats) -> float | None:
    """A share or a percentage shows itself by having values that pile up at exactly 1 or 100."""
    greatest = float(numbers.max())
    piles_up = numbers.min() >= 0 and np.count_nonzero(numbers == greatest) >= _FEWEST_AT_CEILING
    return greatest if greatest in (1, 100) and piles_up else None


def _mean_and_std(numbers: Floats, weights: Floats | None) -> tuple[float, float]:
    mean = np.average(numbers, weights=weights)
    variance = np.average((numbers - mean) ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance))
