"""The prediction: a weighted mean of the network, the trees, the mixture and a simple rival, calibrated.

The teacher joins in when nearly everything is known. `stacking.py` chooses the weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models import _boosting
from askwise.models.auto.network import Network
from askwise.models.auto.states import States
from askwise.models.auto.teacher import Teacher
from askwise.models.base import Layout, Problem
from askwise.models.mixture import Mixture
from askwise.models.panel import Panel
from askwise.models.tree import Tree
from askwise.tasks import Task

_RARE = 0.01
"""A column that a smaller share of the states hold is not read."""
_MOST_TREES = 300
_LEAST_READINESS = 0.3
"""A rival that reads little of what is known is not asked, which saves its time."""
RIVALS: dict[str, type[Panel | Tree]] = {"panel": Panel, "tree": Tree}

Curve = Sequence[Sequence[float]]
"""Points, as their x and their y. It is straight between them and level outside."""
NO_SHARE: Curve = ((0.0,), (0.0,))


@dataclass(frozen=True)
class Trees:
    """Boosted trees on the finished policy's states. They find sharp edges that a network smooths over."""

    classes: int
    forest: _boosting.Forest
    columns: Ints
    """The columns that they read."""
    most_known: int
    """The most known columns in any state that they were grown on."""

    @classmethod
    def fit(cls, problem: Problem, soft_labels: Floats, train: States, valid: States) -> Self:
        """They stop growing by their loss on `valid`."""
        classes = problem.task.class_count
        share_known = train.known.mean(axis=0)
        columns = np.flatnonzero(share_known >= min(_RARE, share_known.max()))
        rng = np.random.default_rng(problem.seed)

        def dataset(states: States) -> Any:
            cells = problem.values[np.ix_(states.rows, columns)]
            labels = soft_labels[states.rows]
            # LightGBM takes no soft labels for over two classes. A row has many states, and each draws one.
            drawn = (labels.cumsum(axis=1)[:, :-1] < rng.random((len(labels), 1))).sum(axis=1)
            target = drawn if classes > 2 else labels[:, -1].copy()
            values = np.where(states.known[:, columns], cells, np.nan)
            return _boosting.dataset(values, target, problem.layout.levels[columns])

        rows = len(problem.train)
        settings = _boosting.settings(
            classes,
            problem.seed,
            learning_rate=0.25 if problem.effort < 0.5 or classes > 2 else 0.1,
            num_leaves=int(np.clip(rows // 100, 8, 127)),
            min_data_in_leaf=max(5, round(4 * len(train.rows) / rows)),
            feature_fraction=0.8,
            max_bin=int(np.clip(rows // 20, 63, 511)),
        )
        if classes == 2:
            settings["objective"] = "cross_entropy"
        rounds = _MOST_TREES * min(problem.effort, 3) / (classes / 2 if classes > 2 else 1)
        booster = _boosting.trained(settings, dataset(train), max(10, int(rounds)), dataset(valid))
        return cls(classes, _boosting.Forest.of(booster), columns, int(train.known.sum(axis=1).max()))

    def readiness(self, values: Floats) -> Floats:
        """(cases,): near 1 for a state like those that they were grown on, and near 0 for others."""
        known = ~np.isnan(values)
        count = known.sum(axis=1)
        read = known[:, self.columns].sum(axis=1)
        return ((read + 1) / (count + 1)) ** 4 * (count <= self.most_known)

    def outputs(self, values: Floats) -> Floats:
        return self.forest.outputs(values[:, self.columns], self.classes)

    def to_record(self) -> Record:
        return {"booster": self.forest.packed, "columns": self.columns, "most": self.most_known}

    @classmethod
    def from_record(cls, record: Record, classes: int) -> Self:
        return cls(classes, _boosting.Forest(record["booster"]), record["columns"], record["most"])


@dataclass(frozen=True)
class Blend:
    """The shares and the sharpness are curves over the logarithm of 1 + the number of known columns."""

    network: Network
    trees: Trees | None = None
    mixture: Mixture | None = None
    rival: Panel | Tree | None = None
    """The better of the simple rivals that `fit` builds."""
    teacher: Teacher | None = None
    tree_share: Curve = NO_SHARE
    """The trees' share against the network."""
    mixture_share: Curve = NO_SHARE
    """The mixture's share against those two together."""
    rival_share: Curve = NO_SHARE
    """The rival's share against those three, where it reads all that is known."""
    sharpness: Curve = ((0.0,), (1.0,))
    """For classes, the inverse temperature."""
    std_corrections: Sequence[Curve] = field(default_factory=list)
    """For each numeric target, what is added to the logarithm of the deviation, over that logarithm."""
    teacher_share: float = 0.0
    teacher_std: float = 1.0

    def predict(self, values: Floats, from_network: Floats | None = None) -> Floats:
        """`from_network` is the network's own mean for `values`, if it is at hand. It is overwritten."""
        task = self.network.layout.task
        size = size_of(values)
        pooled = self.network.mean(values) if from_network is None else from_network
        if self.trees is not None:
            share = _height(self.tree_share, size) * self.trees.readiness(values)
            _move_towards(self.trees.outputs, share, pooled, values)
        if self.mixture is not None:
            pooled += _height(self.mixture_share, size)[:, None] * (self.from_mixture(values) - pooled)
        if self.rival is not None:
            share = _height(self.rival_share, size) * self.rival_readiness(values)
            _move_towards(self.from_rival, share, pooled, values)
        if task.is_numeric:
            prediction = self._with_deviations(pooled)
        else:
            prediction = sharpened(task, pooled, _height(self.sharpness, size))

        if self.teacher is not None:
            readiness = self.teacher.readiness(values)
            _move_towards(self.teacher.outputs, self.teacher_share * readiness, prediction, values)
            if task.is_numeric:
                prediction[:, 1] += readiness * (self.teacher_std - prediction[:, 1])
        return prediction

    def from_mixture(self, values: Floats) -> Floats:
        """As the network's output: probabilities, or means and log-variances."""
        assert self.mixture is not None
        prediction = self.mixture.predict(values)
        if self.network.layout.task.is_numeric:
            prediction[:, 1::2] = 2 * np.log(prediction[:, 1::2])
        return prediction

    def from_rival(self, values: Floats) -> Floats:
        """Probabilities, or the mean."""
        assert self.rival is not None
        return self.network.layout.task.expected_outputs(self.rival.predict(values))

    def rival_readiness(self, values: Floats) -> Floats:
        """(cases,): 1 where the rival reads exactly the known columns, falling to 0 as the two differ."""
        assert self.rival is not None
        is_known, is_read = ~np.isnan(values), self.rival.columns_read(values)
        readiness = (((is_known & is_read).sum(axis=1) + 1) / ((is_known | is_read).sum(axis=1) + 1)) ** 2
        return readiness * (readiness >= _LEAST_READINESS)

    def _with_deviations(self, pooled: Floats) -> Floats:
        """Turn each log-variance into a corrected standard deviation, in place."""
        log_std = pooled[:, 1::2].clip(-20, 5) / 2
        for target, correction in enumerate(self.std_corrections):
            log_std[:, target] += _height(correction, log_std[:, target])
        pooled[:, 1::2] = np.exp(log_std)
        return pooled

    def to_record(self) -> Record:
        parts = {name: getattr(self, name) for name in ("network", "trees", "mixture", "teacher")}
        record = vars(self) | {name: part and part.to_record() for name, part in parts.items()}
        rival = self.rival and {"method": type(self.rival).__name__.lower(), "model": self.rival.to_record()}
        return record | {"rival": rival}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        rival = record["rival"]
        parts: Record = {
            "rival": rival and RIVALS[rival["method"]].from_record(rival["model"], layout),
            "network": Network.from_record(record["network"], layout),
            "trees": record["trees"] and Trees.from_record(record["trees"], layout.task.class_count),
            "mixture": record["mixture"] and Mixture.from_record(record["mixture"], layout),
            "teacher": record["teacher"] and Teacher.from_record(record["teacher"], layout),
        }
        return cls(**record | parts)


def size_of(values: Floats) -> Floats:
    """(cases,): the logarithm of 1 + the number of known columns."""
    return np.log1p((~np.isnan(values)).sum(axis=1))


def sharpened(task: Task, proba: Floats, sharpness: Floats) -> Floats:
    """Each case's probabilities, raised to its power and normalised for each target."""
    powers = proba ** sharpness[:, None]
    for block in task.split(powers):
        block /= block.sum(axis=1, keepdims=True)
    return powers


def _height(curve: Curve, at: Floats) -> Floats:
    return np.interp(at, curve[0], curve[1])


def _move_towards(other: Callable[[Floats], Floats], share: Floats, pooled: Floats, values: Floats) -> None:
    """Move `pooled` in place by each case's `share`. `other` is asked only about cases with a share."""
    count = np.count_nonzero(share)
    cases = slice(None) if count == len(share) else share.nonzero()[0]
    if count:
        outputs = other(values[cases])
        columns = slice(outputs.shape[1])
        pooled[cases, columns] += share[cases, None] * (outputs - pooled[cases, columns])
