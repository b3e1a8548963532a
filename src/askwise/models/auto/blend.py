"""The prediction: a weighted mean of the network, the trees and the mixture, calibrated.

The teacher joins in when nearly everything is known. `stacking.py` chooses the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from askwise._utils.arrays import Floats, Record
from askwise.models.auto.network import Network
from askwise.models.auto.teacher import Teacher
from askwise.models.auto.trees import Trees
from askwise.models.base import Layout
from askwise.models.mixture import Mixture
from askwise.tasks import Task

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
        if "mixture" not in record:
            record = _from_format_1(record)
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


def _from_format_1(record: Record) -> Record:
    """That had no mixture and one target, and its weights did not depend on how much is known."""
    record = dict(record)
    record["std_corrections"] = [record.pop("widths")]
    curves = {name: [[0.0], [record[name]]] for name in ("tree_share", "sharpness")}
    return record | curves | {"mixture": None}
