"""The interface of a task.

Three kinds of array pass through it:

============  =====================  ===============================  =========================
array         classes                a number                         several targets
============  =====================  ===============================  =========================
`target`      (rows,) class numbers  (rows,) standardised numbers     (rows, targets)
`prediction`  (..., classes)         (..., 2): mean and deviation     the blocks, side by side
`outputs`     (..., classes)         (..., 1)                         the blocks, side by side
============  =====================  ===============================  =========================

Outputs are what a least-squares model would fit: one indicator for each class, or the number itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.text import amount
from askwise.errors import AskwiseError

MARGIN = 1e-5
"""Keeps a case that ties with a threshold inside its range, whatever rounding its batch brings."""


class Task(ABC):
    """What a model predicts."""

    name: str
    is_numeric: bool
    """Whether the targets are numbers. Otherwise they are classes."""
    classes: NDArray[Any] | None = None
    """For a single class target, its classes in the spelling and dtype of training, sorted."""
    mean: float = 0.0
    scale: float = 1.0
    """For a single numeric target, the mean and standard deviation by which it is standardised."""

    @property
    def kind(self) -> str:
        return "regression" if self.is_numeric else "classification"

    @property
    def labels(self) -> list[Any]:
        """`classes` as JSON types, or nothing."""
        return []

    @property
    def class_count(self) -> int:
        """The number of classes, over all targets. It is 0 for numbers."""
        return 0 if self.is_numeric else self.width

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of one case's prediction."""

    # One target or several

    @property
    def parts(self) -> tuple["Task", ...]:
        """The single tasks. A single task lists itself."""
        return (self,)

    @property
    def is_several(self) -> bool:
        return len(self.parts) > 1

    @property
    def weights(self) -> Floats:
        """(targets,): how much each target counts in a loss or a gain."""
        return np.ones(1)

    def split(self, prediction: Floats) -> list[Floats]:
        """Each part's block of `prediction`."""
        return [prediction]

    def split_target(self, target: Any) -> list[Any]:
        """Each part's column of `target`."""
        return [target]

    def blocks(self, prediction: Floats) -> Iterator[tuple["Task", Floats]]:
        """Each part with its block of `prediction`."""
        return zip(self.parts, self.split(prediction), strict=True)

    def by_target(self, values: list[Any]) -> Any:
        """One value for each part, as a user is given them: alone, or in a dict by target."""
        return values[0]

    def if_several(self, words: str) -> str:
        """Words that a sentence needs only where there are several targets."""
        return words if self.is_several else ""

    # Learning

    @abstractmethod
    def outputs(self, target: Any) -> Floats:
        """`target` as outputs."""

    @abstractmethod
    def expected_outputs(self, prediction: Floats) -> Floats:
        """The outputs that `prediction` expects: its probabilities, or its mean."""

    @abstractmethod
    def prior(self, target: Any, weights: Floats | None = None) -> Floats:
        """(width,): the prediction for a case of which nothing is known."""

    @abstractmethod
    def loss(self, prediction: Floats, target: Any) -> Floats:
        """(rows,): the log loss in nats, or the squared error. Several targets give the weighted sum."""

    def robust_loss(self, prediction: Floats, target: Any, least_probability: float = 1e-4) -> Floats:
        """`loss` with no class less likely than this, so that one wrong label cannot decide."""
        return self.loss(prediction if self.is_numeric else prediction.clip(least_probability), target)

    def margins(self, outputs: Floats) -> Floats:
        """For a single target: `outputs` on the scale on which models are added up."""
        return outputs if self.is_numeric else np.log(outputs.clip(1e-7))

    def from_margins(self, margins: Floats) -> Floats:
        return margins if self.is_numeric else special.softmax(margins, axis=1)

    def moments(self, target: Any) -> Floats:
        """(rows, width): each row's class indicators, or each of its numbers and its square."""
        outputs = self.outputs(target)
        if not self.is_numeric:
            return outputs
        return np.stack([outputs, outputs**2], axis=-1).reshape(len(outputs), self.width)

    def from_moments(self, moments: Floats) -> Floats:
        """The prediction for rows whose `moments` have this mean."""
        if not self.is_numeric:
            return np.hstack([shares / shares.sum(axis=1, keepdims=True) for shares in self.split(moments)])
        mean = moments[:, 0::2]
        variance = (moments[:, 1::2] - mean**2).clip(1e-12)
        return np.stack([mean, np.sqrt(variance)], axis=-1).reshape(moments.shape)

    @abstractmethod
    def uncertainty(self, prediction: Floats) -> Floats:
        """(...): the loss that `prediction` itself expects, which is its entropy or its variance."""

    @abstractmethod
    def expected_error(self, prediction: Floats) -> Floats:
        """(...): the chance of a wrong class, or the standardised deviation. Several give the largest."""

    @abstractmethod
    def strata(self, target: Any) -> Ints:
        """(rows,): each row's class, or the fifth of the range that its number lies in."""

    @abstractmethod
    def folds(self, target: Any, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
        """(rows,): each row's fold. Folds keep the spread of the target, and a group stays in one fold."""

    def with_keyed_sums(
        self, values: Floats, candidates: Bools, target: Any, weights: Floats | None
    ) -> "Task":
        """The task, aware of each target that is exactly a keyed sum of some of the `candidates`."""
        return self

    def without_keyed_sums(self) -> "Task":
        """The task for a model whose answers must stay as they are written down."""
        return self

    def constrain(self, prediction: Floats, values: Floats) -> Floats:
        """A method's `prediction` from `values`, corrected by a keyed sum and kept above a floor."""
        return prediction

    # Quality

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """The metrics that a policy can stop for."""

    def default_metric(self, target: Any, weights: Floats | None) -> str:
        return self.metrics[0]

    @abstractmethod
    def quality(
        self, metric: str, prediction: Floats, outputs: Floats, weights: Floats, belief: Floats | None = None
    ) -> Floats:
        """(weightings,): the metric under each row of `weights`, with a sign that makes more better.

        `outputs` are the truth's, or those that the prediction `belief` expects. Errors are standardised.
        """

    @abstractmethod
    def wrong_prediction(self, target: Any, positive: int) -> Floats:
        """(rows, width): predictions that are sure and wrong. They name `positive` where they can."""

    def error(self, decided: Any, target: Any) -> tuple[str, float, str]:
        """How wrong the answers are: the figure's name, its value, and words that follow "it"."""
        if not self.is_numeric:
            wrong = float(np.mean(decided != target))
            return "error", wrong, f"got {wrong:.1%} wrong"
        rmse = float(np.sqrt(np.mean((self.decode(decided) - self.decode(target)) ** 2, axis=0)).mean())
        return "rmse", rmse, f"had an RMSE of {amount(rmse)}"

    def errors(self, decided: Any, target: Any, weights: Floats) -> list[float]:
        """For each target, the share of wrong answers, or the RMSE in its own unit."""
        deviation = (decided - target).reshape(len(target), -1)
        if not self.is_numeric:
            return np.average(deviation != 0, axis=0, weights=weights).tolist()
        scales = np.array([part.scale for part in self.parts])
        return (scales * np.sqrt(np.average(deviation**2, axis=0, weights=weights))).tolist()

    def describe(self, target: Any) -> Record:
        """For a single target: the rows in each class, or the range of its numbers."""
        if self.is_numeric:
            return {"min": float(self.decode(target).min()), "max": float(self.decode(target).max())}
        return {"classes": self.labels, "counts": np.bincount(target).tolist()}

    def shown(self, metric: str, quality: float) -> float:
        """A `quality` as the user knows it."""
        if not self.is_numeric:
            return quality
        return -quality * (1.0 if metric == "relative_rmse" else self.scale)

    # The user's terms

    @abstractmethod
    def encode(self, y: Any) -> NDArray[Any]:
        """The user's outcomes as a `target`."""

    @abstractmethod
    def decode(self, target: Any) -> NDArray[Any]:
        """A `target` as the user's classes, or in the user's units."""

    @abstractmethod
    def decide(self, prediction: Floats) -> NDArray[Any]:
        """The `target` that `prediction` points to: the likeliest class, or the mean."""

    @abstractmethod
    def result_columns(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        """The columns of a table of results. `decision` takes the place of `decide(prediction)`."""

    @abstractmethod
    def result_fields(self, prediction: Floats, decision: Any = None) -> dict[str, Any]:
        """`prediction` with `proba` or `std`, as JSON types, for a batch of one case."""

    @property
    def range_name(self) -> str:
        """What a guarantee of coverage gives for each case."""
        return "interval" if self.is_numeric else "prediction_set"

    def ranges(self, prediction: Floats, size: Any) -> list[list[Any]]:
        """For a single target: each case's prediction set, or the two ends of its interval.

        `size` is `Cutoffs.set_at`.
        """
        raise TypeError("Each of several targets has its own ranges.")

    def nonconformity(self, prediction: Floats, target: Any) -> Floats:
        """For a single target, (cases,): how far a range must reach to hold the truth. See `size_holding`."""
        raise TypeError("Each of several targets has its own ranges.")

    def size_holding(self, nonconformity: Any) -> Any:
        """The `size` of the ranges that just hold a truth of this nonconformity."""
        return self.parts[0].size_holding(nonconformity)

    def holds(self, prediction: Floats, size: Any, target: Any) -> Bools:
        """(cases, targets): whether each range holds the truth."""
        pairs = zip(self.blocks(prediction), self.split_target(target), strict=True)
        return np.hstack([part.holds(block, size, column) for (part, block), column in pairs])

    def mean_width(self, prediction: Floats, size: Any) -> float:
        """The mean number of classes in a set, or the mean width of an interval in the target's unit."""
        return float(np.mean([part.mean_width(block, size) for part, block in self.blocks(prediction)]))

    @abstractmethod
    def range_columns(self, prediction: Floats, size: Any) -> dict[str, Any]:
        """The same, as the columns of a table of results."""

    def support_for(self, prediction: Floats, answer: Any) -> Floats:
        """For a single target, (cases,): the probability of the class `answer`, or the number in its unit."""
        if self.is_numeric:
            return prediction[:, 0] * self.scale + self.mean
        return prediction[:, answer]

    def from_predictor(self, outputs: Any, classes: Any) -> Floats:
        """For a single target: a prediction from another model's numbers, classes or probabilities.

        The columns of probabilities are those of `classes`, or else of the task's own classes.
        """
        if self.is_numeric:
            return np.c_[self.encode(outputs), np.zeros(len(outputs))]
        if outputs.ndim == 1:
            return self.outputs(self.encode(outputs))
        if outputs.shape[1] != self.width:
            raise AskwiseError(
                f"It gives {outputs.shape[1]} probabilities, and there are {self.width} classes."
            )
        return np.asarray(outputs if classes is None else outputs[:, np.argsort(self.encode(classes))], float)

    def require_classes(self, option: str, instead: str) -> None:
        """Refuse an `option` that is for classes, and say what to use `instead`."""
        if self.is_numeric:
            raise AskwiseError(
                f"{option} is for classes, and {self.name!r} is a number. Use {instead}.", (option,)
            )

    def require_one_target(self, option: str, instead: str) -> None:
        if self.is_several:
            raise AskwiseError(
                f"{option} is for a single target, and this model has {len(self.parts)}. Use {instead}.",
                (option,),
            )

    def confidence(self, prediction: Floats) -> Floats:
        """(...): the probability of the likeliest class. Several targets give the smallest."""
        raise AskwiseError(f"The target {self.name!r} is a number, so it has no confidence.")

    def std(self, prediction: Floats) -> Floats:
        """(...): the standard deviation in the target's units. Several targets give the largest."""
        raise AskwiseError(f"The target {self.name!r} is a class, so it has no standard deviation.")

    def class_number(self, label: Any, field: tuple[str, ...] = ()) -> int:
        """The number of the class that a user names."""
        raise AskwiseError(f"The target {self.name!r} is a number, so it has no classes.", field)

    @abstractmethod
    def to_record(self) -> Record: ...


def as_series(y: Any) -> pd.Series:
    """One target's cells."""
    if y is None:
        raise AskwiseError("This requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        return y
    if isinstance(y, list | tuple) and np.asarray(y).dtype.kind in "US":
        y = np.array(y, dtype=object)
    from sklearn.utils import column_or_1d  # It takes a second to load, which a quick refusal should not.

    return pd.Series(column_or_1d(y, warn=True))


def check_filled(name: str, filled: Bools) -> None:
    if not filled.all():
        raise AskwiseError(
            f"The target {name!r} is empty in row {filled.argmin() + 1:,}. Fill it in, or remove the row."
        )
