"""The interface between a method and everything above it.

A batch of states is one array of `values`, (cases, columns), that holds NaN wherever a column is
not known. A category is its number. In an image a column is a patch, and `values` is
(cases, patches, numbers in a patch).

A prediction is (cases, classes) of probabilities, or for a numeric target (cases, 2) of mean and
standard deviation. Methods see a numeric target with its mean removed and its variance scaled to 1.
With several targets, their predictions lie side by side. `askwise.tasks` has the details.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.splits import resample
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.data.spelling import category_key
from askwise.schema.cases import Schema
from askwise.tasks import Task, unnamed_task

_MOST_GROWTH = 4
_MOST_RESAMPLED_NUMBERS = 5_000_000
NEAR_TIE = 1e-5
"""Scores that differ by less than this share are a tie, since their last digits depend on the batch."""
MANY_CATEGORIES = 12
_ROWS_FOR_AN_INTERACTION = 400
"""With this many rows for each category, a column may matter through others though it tells nothing alone."""
_NOISE_LEVEL = 0.01
_ROWS_FOR_A_TEST = 30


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
    """NaN where a cell is empty. Emptiness says nothing about the target: see `_fit/gaps.py`."""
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
    named_classes: Mapping[int, Ints] = field(default_factory=dict)
    """For each column whose categories are classes of the target: each category's class, or -1."""
    rivals: Callable[[], Mapping[str, tuple["Model", "Model"]]] = dict
    """Waits for the simple rivals that are being fitted on these rows anyway, and gives `fit_with_early` of
    each by its name."""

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
            rivals=dict,
        )

    def without_noise(self) -> "Problem":
        """The problem with a single category in each column of many that shows no tie to the target.

        Such a column splits the rows so finely that a method would learn their outcomes by heart.
        """
        levels = self.layout.levels
        suspects = np.flatnonzero(
            (levels > MANY_CATEGORIES) & (levels * _ROWS_FOR_AN_INTERACTION > len(self.target))
        )
        by_part = list(zip(self.task.parts, self.task.split_target(self.target), strict=True))
        noise = [
            column
            for column in suspects
            if not any(_is_related(self.values[:, column], part.outputs(target)) for part, target in by_part)
        ]
        if not noise:
            return self
        values = self.values.copy()
        values[:, noise] *= 0
        return replace(self, values=values)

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
    reach: Floats | None = None
    """(cases,): with this much of a budget left, the choice is the same as with none. None if not known."""

    @classmethod
    def greedy(cls, gain: Floats, situation: Situation) -> "Assessment":
        """Rank by gain over cost."""
        score = situation.per_cost(gain)
        fitting = np.where(situation.affordable, score, 0.0)
        cases = np.arange(len(gain))
        best = fitting.argmax(axis=1)
        outlay = situation.price[cases, best]
        return cls(gain, score, worth=fitting[cases, best], outlay=outlay, reach=outlay)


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

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        """The model, and the same before it learned from the validation rows, so that those can judge it."""
        model = cls.fit(problem)
        return model, model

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


def best_items(scores: Floats, eligible: Bools) -> Ints:
    """(cases,): the `eligible` item with the highest score. Of those that tie, the first."""
    scores = np.where(eligible, scores, -np.inf)
    best = scores.max(axis=1, keepdims=True)
    ties_with_best = scores >= best - NEAR_TIE * np.abs(best)
    return (eligible & ties_with_best).argmax(axis=1)


def known_in(values: Floats) -> Bools:
    """(cases, columns): which columns are known."""
    return ~np.isnan(values if values.ndim == 2 else values[..., 0])


def named_classes(schema: Schema, task: Task) -> dict[int, Ints]:
    """`Problem.named_classes`: for columns of which most categories are spelt as classes of the target."""
    class_of = {category_key(label): number for number, label in enumerate(task.labels)}
    named = {}
    for column in np.flatnonzero(schema.levels * len(class_of)).tolist():
        categories = (schema.spell(column, float(number)) for number in range(schema.levels[column]))
        classes = np.array([class_of.get(category_key(category), -1) for category in categories])
        if np.mean(classes >= 0) > 0.5:
            named[column] = classes
    return named


def _is_related(categories: Floats, outputs: Floats) -> bool:
    """Whether mean `outputs` differ between the categories: by a chi-squared test of all, or of any one."""
    is_known = ~np.isnan(categories)
    _, category, counts = np.unique(categories[is_known], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return False
    outputs = outputs[is_known]
    is_classes = outputs.shape[1] > 1
    spreads = outputs.mean(axis=0) if is_classes else outputs.var(axis=0)
    sums = np.zeros((len(counts), outputs.shape[1]))
    np.add.at(sums, category, outputs - outputs.mean(axis=0))
    by_category = (sums**2 / (spreads + 1e-12)).sum(axis=1) / counts
    degrees = max(1, np.count_nonzero(spreads) - is_classes)
    of_all = special.chdtrc(degrees * (len(counts) - 1), by_category.sum())
    of_one = special.chdtrc(degrees, by_category[counts >= _ROWS_FOR_A_TEST].max(initial=0)) * len(counts)
    return bool(min(of_all, of_one) < _NOISE_LEVEL / 2)
