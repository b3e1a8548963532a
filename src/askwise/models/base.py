"""The interface between a method and everything above it.

A batch of states is one array of `values`, (cases, columns), that holds NaN wherever a column is
not known. A category is its number. In an image a column is a patch, and `values` is
(cases, patches, numbers in a patch).

A prediction is (cases, classes) of probabilities, or for a numeric target (cases, 2) of mean and
standard deviation. Methods see a numeric target with its mean removed and its variance scaled to 1.
With several targets, their predictions lie side by side. `askwise.tasks` has the details.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.splits import resample
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.tasks import Task, unnamed_task

_MOST_GROWTH = 4
_MOST_RESAMPLED_NUMBERS = 5_000_000


@dataclass(frozen=True)
class Layout:
    """The shape of a problem, which a model keeps for life."""

    levels: Ints
    """For each column, its number of categories, or 0 if it holds numbers."""
    classes: int
    """The number of classes, or 0 for a numeric target."""
    catalog: Catalog
    """At the prices of training."""
    horizon: int
    ordered: bool = False
    task: Task = field(default=None, compare=False)  # type: ignore[assignment]
    """What is predicted. Without one, it follows from `classes`."""

    def __post_init__(self) -> None:
        if self.task is None:
            object.__setattr__(self, "task", unnamed_task(self.classes))


@dataclass(frozen=True)
class Problem:
    """All that a method is given to learn from."""

    layout: Layout
    values: Floats
    """NaN where a cell is empty. Emptiness says nothing about the target: see `_core/imputation.py`."""
    target: Any
    """(rows,) of class numbers or standardised numbers. With several targets, (rows, targets)."""
    train: Ints
    valid: Ints
    """Rows for a method's own choices. It may learn from them too, once those are made."""
    effort: float = 1.0
    seed: int = 0
    device: str = "cpu"
    options: Record = field(default_factory=dict)
    """Settings for this method alone; their names are in `Model.options`."""
    weights: Floats | None = None
    """(rows,), above 0 and with mean 1. Only a method that sets `takes_weights` is given any."""
    groups: Ints | None = None
    """(rows,): rows with the same number must stay on one side of every split. `folds` sees to that."""

    @property
    def task(self) -> Task:
        return self.layout.task

    def folds(self, count: int, rng: np.random.Generator, rows: Ints | None = None) -> Ints:
        """The fold of each of `rows`, or of every row. With fewer groups than `count`, folds are fewer."""
        chosen = slice(None) if rows is None else rows
        groups = None if self.groups is None else self.groups[chosen]
        return self.task.folds(self.target[chosen], count, rng, groups)

    def subset(self, rows: Ints) -> "Problem":
        """The problem on these `rows`, which may repeat. Each stays a training or a validation row."""
        return replace(
            self,
            values=self.values[rows],
            target=self.target[rows],
            train=np.flatnonzero(np.isin(rows, self.train)),
            valid=np.flatnonzero(np.isin(rows, self.valid)),
            weights=None if self.weights is None else self.weights[rows] / self.weights[rows].mean(),
            groups=None if self.groups is None else self.groups[rows],
        )

    def unweighted(self) -> "Problem":
        """The problem with rows repeated in proportion to their weights. A row's copies form a group.

        It grows to keep the lightest rows, such as the cases of a case-control study, within bounds.
        """
        if self.weights is None:
            return self
        count = len(self.weights)
        most = np.clip(_MOST_RESAMPLED_NUMBERS / np.prod(self.values.shape), 1, _MOST_GROWTH)
        growth = np.clip(1 / self.weights.min(), 1, most)
        rng = np.random.default_rng(self.seed)
        sides = (self.train, np.setdiff1d(self.valid, self.train))
        drawn = []
        for rows in filter(len, sides):
            drawn.append(rows[resample(self.weights[rows], round(growth * len(rows)), rng)])
        groups = np.arange(count) if self.groups is None else self.groups
        return replace(self, weights=None, groups=groups).subset(np.sort(np.concatenate(drawn)))


@dataclass(frozen=True)
class Assessment:
    """What each item is good for. Entries for items that are not on offer are ignored."""

    gain: Floats
    """(cases, items)."""
    score: Floats
    """(cases, items): the best one that fits the budget is bought."""
    worth: Floats
    """(cases,): the gain per unit of cost of the best item or plan that fits the budget."""
    outlay: Floats
    """(cases,): the cost of that item or plan."""
    wanted: Bools | None = None
    """(cases, items): the only items that the method would buy. None means any."""
    prediction: Floats | None = None
    """What `predict` would say, where it comes cheaply with the rest."""

    @classmethod
    def greedy(cls, gain: Floats, situation: Situation) -> "Assessment":
        """Rank by gain over cost."""
        score = situation.per_cost(gain)
        fitting = np.where(situation.affordable, score, 0.0)
        cases = np.arange(len(gain))
        best = fitting.argmax(axis=1)
        return cls(gain, score, worth=fitting[cases, best], outlay=situation.price[cases, best])


class Model(ABC):
    """A fitted method. It never changes, and its answer for a case does not depend on the batch."""

    options: ClassVar[Record] = {}
    """The settings that a user may give this method, with their defaults."""
    is_fixed: ClassVar[bool] = False
    """Whether every case gets the same items. Such a method is its own baseline."""
    is_protocol: ClassVar[bool] = False
    """Whether it is an exported protocol, whose `Assessment.wanted` is bought as it stands."""
    plans: ClassVar[bool] = False
    """Whether scores count what an item leads to."""
    takes_ordered: ClassVar[bool] = True
    """Whether it can work on items that come in time order."""
    takes_patches: ClassVar[bool] = False
    """Whether it reads images itself. Other methods get each patch as a panel of columns."""
    takes_weights: ClassVar[bool] = False
    """Whether it uses `Problem.weights`. Other methods get rows that are resampled by their weights."""
    takes_several: ClassVar[bool] = False
    """Whether it can predict several targets at once."""
    uses_device: ClassVar[bool] = True
    """Whether it trains on `Problem.device`. If not, PyTorch is not loaded to look for a GPU."""
    default_patch: ClassVar[int | None] = None
    batch: ClassVar[int] = 4096
    """The most cases that it should be given at once."""

    layout: Layout

    @property
    def is_slow(self) -> bool:
        """A method that takes small batches is a slow one, and may save time with single precision."""
        return self.batch <= 128

    @classmethod
    @abstractmethod
    def fit(cls, problem: Problem) -> Self: ...

    @abstractmethod
    def predict(self, values: Floats) -> Floats: ...

    @abstractmethod
    def assess(self, values: Floats, situation: Situation) -> Assessment: ...

    @abstractmethod
    def to_record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, layout: Layout) -> Self: ...


class GreedyModel(Model):
    """A method that supplies gains and leaves the ranking to gain over cost."""

    @abstractmethod
    def gains(self, values: Floats, offer: Bools) -> Floats:
        """(cases, items), never negative. Only the entries on `offer` need be computed."""

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        return Assessment.greedy(self.gains(values, situation.offer), situation)


def known_in(values: Floats) -> Bools:
    """(cases, columns): which columns are known."""
    return ~np.isnan(values if values.ndim == 2 else values[..., 0])
