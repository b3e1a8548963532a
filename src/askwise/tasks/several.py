"""Several targets that one interview serves: all of them numbers, or all of them classes."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.errors import AskwiseError, listing
from askwise.tasks.base import Task


class SeveralTasks(Task):
    def __init__(self, parts: Sequence[Task], weights: Sequence[float] | None = None) -> None:
        self._parts = tuple(parts)
        self._weights = np.ones(len(parts)) if weights is None else np.array(weights, float)
        ends = accumulate((part.width for part in parts), initial=0)
        self._blocks = [slice(start, stop) for start, stop in pairwise(ends)]
        self.name = ", ".join(part.name for part in parts)
        self.is_numeric = parts[0].is_numeric

    @property
    def width(self) -> int:
        return self._blocks[-1].stop

    @property
    def parts(self) -> tuple[Task, ...]:
        return self._parts

    @property
    def weights(self) -> Floats:
        return self._weights

    def split(self, prediction: Floats) -> list[Floats]:
        return [prediction[..., block] for block in self._blocks]

    def split_target(self, target: Any) -> list[Any]:
        return [target[..., number] for number in range(len(self.parts))]

    def by_target(self, values: list[Any]) -> Any:
        return {part.name: value for part, value in zip(self.parts, values, strict=True)}

    def outputs(self, target: Any) -> Floats:
        return np.concatenate([part.outputs(column) for part, column in self._by_column(target)], axis=-1)

    def expected_outputs(self, prediction: Floats) -> Floats:
        blocks = [part.expected_outputs(block) for part, block in self.blocks(prediction)]
        return np.concatenate(blocks, axis=-1)

    def prior(self, target: Any, weights: Floats | None = None) -> Floats:
        return np.concatenate([part.prior(column, weights) for part, column in self._by_column(target)])

    def loss(self, prediction: Floats, target: Any) -> Floats:
        together = zip(self.parts, self.split(prediction), self.split_target(target), strict=True)
        return self._weighted_sum([part.loss(block, column) for part, block, column in together])

    def uncertainty(self, prediction: Floats) -> Floats:
        return self._weighted_sum([part.uncertainty(block) for part, block in self.blocks(prediction)])

    def expected_error(self, prediction: Floats) -> Floats:
        return np.max([part.expected_error(block) for part, block in self.blocks(prediction)], axis=0)

    def confidence(self, prediction: Floats) -> Floats:
        return np.min([part.confidence(block) for part, block in self.blocks(prediction)], axis=0)

    def std(self, prediction: Floats) -> Floats:
        return np.max([part.std(block) for part, block in self.blocks(prediction)], axis=0)

    def strata(self, target: Any) -> Ints:
        """Those of the target that counts most."""
        main = self.weights.argmax()
        return self.parts[main].strata(target[:, main])

    def folds(self, target: Any, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
        """Those of the target that counts most."""
        main = self.weights.argmax()
        return self.parts[main].folds(target[:, main], count, rng, groups)

    def with_keyed_sums(self, values: Floats, candidates: Bools, target: Any, weights: Floats | None) -> Task:
        parts = [
            part.with_keyed_sums(values, candidates, column, weights)
            for part, column in self._by_column(target)
        ]
        return SeveralTasks(parts, self.weights.tolist())

    def without_keyed_sums(self) -> Task:
        return SeveralTasks([part.without_keyed_sums() for part in self.parts], self.weights.tolist())

    def constrain(self, prediction: Floats, values: Floats) -> Floats:
        blocks = [part.constrain(block, values) for part, block in self.blocks(prediction)]
        return np.concatenate(blocks, axis=-1)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("relative_rmse",) if self.is_numeric else ("accuracy",)

    def quality(
        self, metric: str, prediction: Floats, outputs: Floats, weights: Floats, belief: Floats | None = None
    ) -> Floats:
        """The weighted mean over the targets."""
        widths = [part.class_count or 1 for part in self.parts]
        truths = np.split(outputs, np.cumsum(widths)[:-1], axis=1)
        beliefs = [None] * len(widths) if belief is None else self.split(belief)
        each = [
            part.quality(metric, block, truth, weights, believed)
            for (part, block), truth, believed in zip(self.blocks(prediction), truths, beliefs, strict=True)
        ]
        return np.average(each, axis=0, weights=self.weights)

    def wrong_prediction(self, target: Any, positive: int) -> Floats:
        return np.hstack([part.wrong_prediction(column, 0) for part, column in self._by_column(target)])

    def encode(self, y: Any) -> NDArray[Any]:
        """The columns of a DataFrame are found by name, and those of an array by position."""
        names = [part.name for part in self.parts]
        if isinstance(y, pd.DataFrame):
            table = y.rename(columns=str)
        elif np.ndim(y) == 2 and np.shape(y)[1] == len(names):
            table = pd.DataFrame(y, columns=names)
        else:
            raise AskwiseError(f"The targets are {listing(names)}. Give a table with a column for each.")
        if absent := [name for name in names if name not in table]:
            raise AskwiseError(f"The outcomes have no column for the target {listing(absent)}.")
        return np.stack([part.encode(table[part.name]) for part in self.parts], axis=-1)

    def decode(self, target: Any) -> NDArray[Any]:
        columns = [part.decode(column) for part, column in self._by_column(target)]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=-1, dtype=object if is_mixed else None)

    def decide(self, prediction: Floats) -> NDArray[Any]:
        return np.stack([part.decide(block) for part, block in self.blocks(prediction)], axis=-1)

    def result_columns(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        """Each part's columns with its name put in: `prediction_<target>`, `p_<target>_<class>`."""
        columns = {}
        for part, block, decided in self._with_decisions(prediction, decision):
            for name, column in part.result_columns(block, decided).items():
                start, underscore, rest = name.partition("_")
                columns[f"{start}_{part.name}{underscore}{rest}"] = column
        return columns

    def result_fields(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        """Each field is a dict by target."""
        fields: dict[str, Any] = {}
        for part, block, decided in self._with_decisions(prediction, decision):
            for name, value in part.result_fields(block, decided).items():
                fields.setdefault(name, {})[part.name] = value
        return fields

    def range_columns(self, prediction: Floats, size: Any) -> dict[str, Any]:
        return {
            f"{name}_{part.name}": column
            for part, block in self.blocks(prediction)
            for name, column in part.range_columns(block, size).items()
        }

    def class_number(self, label: Any, field: tuple[str, ...] = ()) -> int:
        raise AskwiseError(
            f"A class can be named only for a single target, and this model has {len(self.parts)}.", field
        )

    def to_record(self) -> Record:
        return {"parts": [part.to_record() for part in self.parts], "weights": self.weights.tolist()}

    def _by_column(self, target: Any) -> Iterator[tuple[Task, Any]]:
        return zip(self.parts, self.split_target(target), strict=True)

    def _with_decisions(self, prediction: Floats, decision: Any) -> Iterator[tuple[Task, Floats, Any]]:
        decision = self.decide(prediction) if decision is None else decision
        return zip(self.parts, self.split(prediction), self.split_target(decision), strict=True)

    def _weighted_sum(self, by_part: list[Floats]) -> Floats:
        return (np.stack(by_part, axis=-1) * self.weights).sum(axis=-1)
