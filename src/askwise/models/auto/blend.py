"""The prediction: the network, the trees and the teacher, weighed and calibrated on validation rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from askwise._utils.arrays import Floats, Record
from askwise.models._nn.knots import Knots
from askwise.models._trees import boosting
from askwise.models.auto.network import Network
from askwise.models.auto.teacher import Teacher
from askwise.models.auto.trees import Trees
from askwise.models.base import Layout

_Z90 = 1.6449
_TREES = 0.35
"""The trees' share, until validation rows say otherwise."""
_EVIDENCE = 100
"""An adjustment is made in full only as the validation rows come to outnumber these."""


@dataclass(frozen=True)
class Blend:
    network: Network
    trees: Trees | None = None
    teacher: Teacher | None = None
    tree_share: float = 0.0
    teacher_share: float = 0.0
    teacher_std: float = 1.0
    sharpness: float = 1.0
    """For classes, the inverse temperature."""
    widths: tuple[list[float], list[float]] = ([0.0], [0.0])
    """For numbers, points of the map from the logarithm of the network's std to that of its correction."""

    def predict(self, values: Floats, said: Floats | None = None) -> Floats:
        """`said` is the network's own mean for `values`, if it is already at hand."""
        found = self.network.mean(values) if said is None else said.copy()
        classes = self.network.layout.classes
        mixed = slice(None) if classes else slice(1)
        if self.trees is not None:
            _mix(found[:, mixed], self.trees, self.tree_share, values)
        if classes:
            found **= self.sharpness
            found /= found.sum(axis=1, keepdims=True)
        else:
            log_std = found[:, 1].clip(-20, 5) / 2
            found[:, 1] = np.exp(log_std + np.interp(log_std, *self.widths))
        if self.teacher is not None:
            ready = _mix(found[:, mixed], self.teacher, self.teacher_share, values)
            if not classes:
                found[:, 1] += ready * (self.teacher_std - found[:, 1])
        return found

    def tuned(self, states: Floats, target: Any, rows: int, final: Network) -> "Blend":
        """With the trees' share and the calibration that suit `states`, drawn from `rows` unseen rows.

        `final` takes the network's place afterwards. It has seen those rows and is surer of itself, so it is
        its standard deviations that are matched to the errors.
        """
        classes, trust = self.network.layout.classes, rows / (rows + _EVIDENCE)
        said = self.network.mean(states)
        blend = replace(self, teacher=None)
        if self.trees is not None:
            alone, together = (replace(blend, tree_share=share).predict(states, said) for share in (0.0, 1.0))
            share = _best_share(alone, together, target, classes)
            blend = replace(blend, tree_share=_TREES + rows / (rows + 10 * _EVIDENCE) * (share - _TREES))
        found = blend.predict(states, said)
        if classes:
            return replace(blend, teacher=self.teacher, sharpness=_sharpness(found, target) ** trust)
        std = Blend(final).predict(states)[:, 1]
        log_std, ratio = np.log(std), np.abs(found[:, 0] - target) / std / _Z90
        groups = np.array_split(np.argsort(log_std), int(np.clip(rows // 150, 1, 4)))
        centres = [float(log_std[group].mean()) for group in groups]
        corrections = [float(np.log(np.quantile(ratio[group], 0.9) + 1e-3)) for group in groups]
        return replace(blend, teacher=self.teacher, widths=(centres, corrections))

    def deferring(self, values: Floats, taught: Floats, target: Any) -> "Blend":
        """With the teacher's share for whole rows. `taught` is its out-of-fold answer for `values`."""
        classes, own = self.network.layout.classes, replace(self, teacher=None).predict(values)
        own = own if classes else own[:, :1]
        doubt = _EVIDENCE / (len(values) + _EVIDENCE)
        share = _best_share(own, taught, target, classes)
        losses = [boosting.losses(found, target, classes).mean() + 1e-12 for found in (own, taught)]
        share += doubt * (losses[0] ** 2 / (losses[0] ** 2 + losses[1] ** 2) - share)
        errors = np.abs((own + share * (taught - own))[:, 0] - target)
        return replace(
            self, teacher_share=float(share), teacher_std=float(np.quantile(errors, 0.9) / _Z90 + 1e-6)
        )

    def to_record(self) -> Record:
        return vars(self) | {
            "network": {"grid": self.network.knots.grid, "weights": self.network.stored},
            "trees": self.trees and self.trees.to_record(),
            "teacher": self.teacher and self.teacher.to_record(),
            "widths": list(self.widths),
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "Blend":
        network, trees, teacher = record["network"], record["trees"], record["teacher"]
        parts: Record = {
            "network": Network(layout, Knots(network["grid"], layout.levels), network["weights"]),
            "trees": trees and Trees.from_record(trees, layout.classes),
            "teacher": teacher and Teacher.from_record(teacher, layout.levels, layout.classes),
            "widths": tuple(record["widths"]),
        }
        return cls(**record | parts)


def _mix(found: Floats, other: Trees | Teacher, share: float, values: Floats) -> Floats:
    """Move `found` towards what `other` says, as far as it is ready to say anything."""
    ready = other.readiness(values)
    if not (count := np.count_nonzero(ready)):
        return ready
    if count == len(ready):
        found += share * ready[:, None] * (other.outputs(values) - found)
    else:
        cases = np.flatnonzero(ready)
        found[cases] += share * ready[cases, None] * (other.outputs(values[cases]) - found[cases])
    return ready


def _best_share(one: Floats, other: Floats, target: Any, classes: int) -> float:
    def loss(share: float) -> float:
        return float(boosting.losses(one + share * (other - one), target, classes).mean())

    return float(optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.002}).x)


def _sharpness(proba: Floats, target: Any) -> float:
    def loss(sharpness: float) -> float:
        powers = proba**sharpness
        return float(boosting.losses(powers / powers.sum(axis=1, keepdims=True), target, 2).mean())

    return float(optimize.minimize_scalar(loss, bounds=(0.4, 1.6), options={"xatol": 0.005}).x)
