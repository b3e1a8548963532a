"""The prediction: a weighted mean of the network, the trees and the mixture, calibrated.

The teacher joins in when nearly everything is known. `stacking.py` chooses the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import lightgbm as lgb
import numpy as np

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models import _boosting
from askwise.models.auto.network import Network
from askwise.models.auto.states import States
from askwise.models.auto.teacher import Teacher
from askwise.models.base import Layout, Problem
from askwise.models.mixture import Mixture
from askwise.tasks import Task

# Boosted trees on the finished policy's states. They find the sharp edges that a network smooths over.

_RARE = 0.01
"""A column that a smaller share of the states hold is not read."""
_MOST_TREES = 300


@dataclass(frozen=True)
class Trees:
    classes: int
    booster: lgb.Booster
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

        def dataset(states: States) -> lgb.Dataset:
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
        stopping = lgb.early_stopping(round(2 / settings["learning_rate"]), verbose=False, min_delta=2e-5)
        booster = lgb.train(
            settings, dataset(train), max(10, int(rounds)), [dataset(valid)], callbacks=[stopping]
        )
        up_to_best = lgb.Booster(model_str=booster.model_to_string())
        return cls(classes, up_to_best, columns, int(train.known.sum(axis=1).max()))

    def readiness(self, values: Floats) -> Floats:
        """(cases,): near 1 for a state like those that they were grown on, and near 0 for others."""
        known = ~np.isnan(values)
        count = known.sum(axis=1)
        read = known[:, self.columns].sum(axis=1)
        return ((read + 1) / (count + 1)) ** 4 * (count <= self.most_known)

    def outputs(self, values: Floats) -> Floats:
        return _boosting.outputs(self.booster, values[:, self.columns], self.classes)

    def to_record(self) -> Record:
        return {"booster": _boosting.packed(self.booster), "columns": self.columns, "most": self.most_known}

    @classmethod
    def from_record(cls, record: Record, classes: int) -> Self:
        return cls(classes, _boosting.unpacked(record["booster"]), record["columns"], record["most"])


# The prediction: a weighted mean of the network, the trees and the mixture, calibrated.

Curve = Sequence[Sequence[float]]
"""Points, as their x and their y. It is straight between them and level outside."""


@dataclass(frozen=True)
class Blend:
    """The shares and the sharpness are curves over the logarithm of 1 + the number of known columns."""

    network: Network
    trees: Trees | None = None
    mixture: Mixture | None = None
    teacher: Teacher | None = None
    tree_share: Curve = ((0.0,), (0.0,))
    """The trees' share against the network."""
    mixture_share: Curve = ((0.0,), (0.0,))
    """The mixture's share against those two together."""
    sharpness: Curve = ((0.0,), (1.0,))
    """For classes, the inverse temperature."""
    std_corrections: Sequence[Curve] = field(default_factory=list)
    """For each numeric target, what is added to the logarithm of the deviation, over that logarithm."""
    teacher_share: float = 0.0
    teacher_std: float = 1.0

    def predict(self, values: Floats, from_network: Floats | None = None) -> Floats:
        """`from_network` is the network's own mean for `values`, if it is already at hand."""
        task = self.network.layout.task
        pooled = self.pooled(values, from_network)
        if task.is_numeric:
            prediction = self._with_deviations(pooled)
        else:
            prediction = sharpened(task, pooled, _height(self.sharpness, size_of(values)))

        if self.teacher is not None:
            readiness = self.teacher.readiness(values)
            _move_towards(self.teacher, self.teacher_share * readiness, prediction, values)
            if task.is_numeric:
                prediction[:, 1] += readiness * (self.teacher_std - prediction[:, 1])
        return prediction

    def pooled(self, values: Floats, from_network: Floats | None = None) -> Floats:
        """The weighted mean before calibration: probabilities, or means and log-variances."""
        size = size_of(values)
        pooled = self.network.mean(values) if from_network is None else from_network.copy()
        if self.trees is not None:
            share = _height(self.tree_share, size) * self.trees.readiness(values)
            _move_towards(self.trees, share, pooled, values)
        if self.mixture is not None:
            from_mixture = as_network_output(self.network.layout.task, self.mixture.predict(values))
            pooled += _height(self.mixture_share, size)[:, None] * (from_mixture - pooled)
        return pooled

    def _with_deviations(self, pooled: Floats) -> Floats:
        """Turn each log-variance into a corrected standard deviation, in place."""
        log_std = pooled[:, 1::2].clip(-20, 5) / 2
        for target, correction in enumerate(self.std_corrections):
            log_std[:, target] += _height(correction, log_std[:, target])
        pooled[:, 1::2] = np.exp(log_std)
        return pooled

    def to_record(self) -> Record:
        parts = ("network", "trees", "mixture", "teacher")
        return vars(self) | {name: getattr(self, name) and getattr(self, name).to_record() for name in parts}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        parts: Record = {
            "network": Network.from_record(record["network"], layout),
            "trees": record["trees"] and Trees.from_record(record["trees"], layout.task.class_count),
            "mixture": record["mixture"] and Mixture.from_record(record["mixture"], layout),
            "teacher": record["teacher"] and Teacher.from_record(record["teacher"], layout),
        }
        return cls(**record | parts)


def size_of(values: Floats) -> Floats:
    """(cases,): the logarithm of 1 + the number of known columns."""
    return np.log1p((~np.isnan(values)).sum(axis=1))


def as_network_output(task: Task, prediction: Floats) -> Floats:
    """`prediction` with a log-variance in place of each standard deviation."""
    if task.is_numeric:
        prediction = prediction.copy()
        prediction[:, 1::2] = 2 * np.log(prediction[:, 1::2])
    return prediction


def sharpened(task: Task, proba: Floats, sharpness: Floats) -> Floats:
    """Each case's probabilities, raised to its power and normalised for each target."""
    powers = proba ** sharpness[:, None]
    for block in task.split(powers):
        block /= block.sum(axis=1, keepdims=True)
    return powers


def _height(curve: Curve, at: Floats) -> Floats:
    return np.interp(at, curve[0], curve[1])


def _move_towards(other: Trees | Teacher, share: Floats, pooled: Floats, values: Floats) -> None:
    """Move `pooled` in place by each case's `share`. `other` is asked only about cases with a share."""
    cases = np.flatnonzero(share)
    if len(cases):
        outputs = other.outputs(values[cases])
        columns = slice(outputs.shape[1])
        pooled[cases, columns] += share[cases, None] * (outputs - pooled[cases, columns])
