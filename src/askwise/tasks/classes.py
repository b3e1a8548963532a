"""A target that is one of several classes."""

from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.splits import class_folds
from askwise.catalog.name_lists import join_names
from askwise.data import spelling
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema.columns import Boolean, Category
from askwise.schema.inference import count_cells
from askwise.schema.target_cells import class_spellings
from askwise.tasks.base import MARGIN, Task, as_series, check_filled

_LEAST_PROBABILITY = 1e-12
_RARE = 0.4
"""A class is rare below this part of an equal share: 20% of the cases, where there are two classes."""


def has_rare_class(totals: Floats) -> bool:
    """Whether one class has most of the cases, and another so few that accuracy would overlook it."""
    present = totals[totals > 0]
    return bool(2 * present.max() > present.sum() and present.min() < _RARE * present.mean())


def _auroc(score: Floats, positive: Floats, weights: Floats) -> Floats:
    """For each row of `weights`. `positive` is each case's chance of being one, and ties count half."""
    order = np.argsort(score)
    starts = np.unique(score[order], return_index=True)[1]
    positives = np.add.reduceat((weights * positive)[:, order], starts, axis=1)
    negatives = np.add.reduceat((weights * (1 - positive))[:, order], starts, axis=1)
    pairs = positives.sum(axis=1) * negatives.sum(axis=1)
    won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return np.divide(won, pairs, out=np.full(len(won), 0.5), where=pairs > 0)


def prediction_sets(proba: Floats, least: Any) -> Bools:
    """(cases, classes): those with a probability of at least `least`, and always the likeliest."""
    return (proba >= least) | (proba == proba.max(axis=1, keepdims=True))


class ClassTask(Task):
    is_numeric = False
    classes: NDArray[Any]

    def __init__(self, name: str, classes: NDArray[Any]) -> None:
        self.name = name
        self.classes = classes
        self._labels = [spelling.as_json(label) for label in classes]

    @classmethod
    def infer(cls, cells: pd.Series, name: str, dtype: np.dtype[Any]) -> Self:
        """From cells that are all filled in. The classes keep `dtype`."""
        if any(isinstance(label, float) and not label.is_integer() for label in count_cells(cells)):
            raise AskwiseError(
                f"Unknown label type: the target {name!r} is continuous, so it has no classes. "
                "Use askwise.Regressor, or --task regression."
            )
        labels = class_spellings(cells, name)
        if len(labels) == 1:
            raise AskwiseError(
                f"The target {name!r} has only one class, {listing(labels)}, so there is nothing to tell "
                "apart. Add rows of another class, or name another target."
            )
        if len(labels) > limits.CLASSES:
            raise AskwiseError(
                f"The target {name!r} has {len(labels):,} classes, and the limit is {limits.CLASSES:,}. "
                "Group the rare ones; or if it is a quantity, use askwise.Regressor or --task regression."
            )
        if any(isinstance(label, str) for label in labels):
            return cls(name, np.unique(np.array([str(label) for label in labels], dtype=dtype)))
        return cls(name, np.unique(np.array(labels, dtype=None if dtype.kind == "O" else dtype)))

    @property
    def labels(self) -> list[Any]:
        return self._labels

    @property
    def width(self) -> int:
        return len(self.classes)

    def outputs(self, target: Any) -> Floats:
        return np.eye(self.width)[target]

    def expected_outputs(self, prediction: Floats) -> Floats:
        return prediction

    def prior(self, target: Any, weights: Floats | None = None) -> Floats:
        counts = np.bincount(target, weights, minlength=self.width)
        return counts / counts.sum()

    def loss(self, prediction: Floats, target: Any) -> Floats:
        of_truth = prediction[np.arange(len(target)), target]
        return -np.log(of_truth.clip(_LEAST_PROBABILITY))

    def uncertainty(self, prediction: Floats) -> Floats:
        return special.entr(prediction).sum(axis=-1)

    def expected_error(self, prediction: Floats) -> Floats:
        return 1 - self.confidence(prediction)

    def confidence(self, prediction: Floats) -> Floats:
        return prediction.max(axis=-1)

    def strata(self, target: Any) -> Ints:
        return target

    def folds(self, target: Any, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
        return class_folds(target, count, rng, groups)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy", "auroc")

    def default_metric(self, target: Any, weights: Floats | None) -> str:
        return "auroc" if has_rare_class(self.prior(target, weights)) else "accuracy"

    def quality(
        self, metric: str, prediction: Floats, outputs: Floats, weights: Floats, belief: Floats | None = None
    ) -> Floats:
        if metric == "accuracy":
            return weights @ outputs[np.arange(len(outputs)), self.decide(prediction)] / weights.sum(axis=1)
        ranked = [1] if self.width == 2 else np.flatnonzero(outputs.any(axis=0))
        return np.mean([_auroc(prediction[:, each], outputs[:, each], weights) for each in ranked], axis=0)

    def wrong_prediction(self, target: Any, positive: int) -> Floats:
        return self.outputs(np.where(target == positive, (positive + 1) % self.width, positive))

    def encode(self, y: Any) -> NDArray[Any]:
        cells = as_series(y)
        numbers, filled = self._column.read_all(cells)
        check_filled(self.name, filled)
        unknown = np.isnan(numbers)
        if unknown.any():
            raise self._unknown(cells.iloc[unknown.argmax()])
        return numbers.astype(np.int64)

    def decode(self, target: Any) -> NDArray[Any]:
        return self.classes[target]

    def decide(self, prediction: Floats) -> NDArray[Any]:
        return prediction.argmax(axis=-1)

    def result_columns(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        decision = self.decide(prediction) if decision is None else decision
        probabilities = {f"p_{label}": prediction[:, number] for number, label in enumerate(self.labels)}
        return {"prediction": self.decode(decision)} | probabilities

    def result_fields(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        decision = self.decide(prediction) if decision is None else decision
        proba = dict(zip(self.labels, prediction[0].tolist(), strict=True))
        return {"prediction": self.labels[decision[0]], "proba": proba}

    def ranges(self, prediction: Floats, size: Any) -> list[list[Any]]:
        return [list(compress(self.labels, members)) for members in prediction_sets(prediction, size)]

    def nonconformity(self, prediction: Floats, target: Any) -> Floats:
        """Minus the true class's probability. The likeliest class is in every set, so it gets -1."""
        proba = prediction[np.arange(len(target)), target]
        return np.where(proba == prediction.max(axis=1), -1.0, -proba)

    def size_holding(self, nonconformity: Any) -> Any:
        return abs(nonconformity) * (1 - MARGIN)

    def holds(self, prediction: Floats, size: Any, target: Any) -> Bools:
        return np.take_along_axis(prediction_sets(prediction, size), target[:, None], axis=1)

    def mean_width(self, prediction: Floats, size: Any) -> float:
        return float(prediction_sets(prediction, size).sum(axis=1).mean())

    def range_columns(self, prediction: Floats, size: Any) -> dict[str, Any]:
        return {"prediction_set": [join_names(map(str, labels)) for labels in self.ranges(prediction, size)]}

    def class_number(self, label: Any, field: tuple[str, ...] = ()) -> int:
        try:
            number = self._column.read(label)
        except AskwiseError as error:
            raise AskwiseError(str(error), field) from None
        if number is None or np.isnan(number):
            raise self._unknown(label, field)
        return int(number)

    def to_record(self) -> Record:
        return {"name": self.name, "labels": self.labels, "dtype": self.classes.dtype.str}

    @lazy
    def _column(self) -> Category:
        """Reads the classes in any of the spellings that a column's categories may have."""
        is_boolean = all(isinstance(label, bool) for label in self.labels)
        return Boolean(self.name) if is_boolean else Category(self.name, self.labels)

    def _unknown(self, label: Any, field: tuple[str, ...] = ()) -> AskwiseError:
        choices = suggestion(label, map(str, self.labels))
        return AskwiseError(
            f"{listing([label])} is not a class of {self.name!r} that training saw. {choices}", field
        )
