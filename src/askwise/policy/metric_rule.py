"""Stopping for the user's metric: a case goes on while that promises enough for its price.

`worth` is the gain per unit of cost of the best item or plan, and `outlay` is its cost.

- **Accuracy:** the expected drop in errors for each unit of cost, as the best over runs of one to six such
  purchases of Gaussian evidence.
- **AUROC:** `worth`, times the density of other cases at this case's logit. A case is worth refining where
  it would change places with many others.
- **Squared error:** `worth` itself.

A rule may also have a floor, which is a budget that every case spends. Cases start out alike, and the first
items may promise less than later ones. So a threshold alone leaves gaps between the mean bills that it can
give, and floors fill them. With the highest floor that fits the aim, the rule is all but a plain budget.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Record
from askwise.catalog.situation import SLACK
from askwise.policy.mistakes import errors_saved
from askwise.tasks import Task

LOGITS = np.linspace(-12, 12, 49)
"""Where the density of logits is given."""
_RUNS = np.arange(1, 7)
_TIE_BREAK = 1e-9
"""Where no purchase is expected to change the class, this share of `worth` still puts cases in order."""


@dataclass(frozen=True)
class MetricRule:
    metric: str
    """ "accuracy", "auroc", or any metric of numbers."""
    usual_class: int = 0
    density: Floats | None = field(default=None, compare=False)
    """For AUROC: at `LOGITS`, the density of the logit of not being of the usual class."""
    longest: float = math.inf
    """In units: the bill at which any case stops. It keeps paths short where there are very many items."""
    unit: float = 1.0
    """The median price. Amounts are counted in it, so that a threshold carries over to other prices."""
    threshold: float = -math.inf
    """A case stops once its `priority` is below this."""
    floor: float = 0.0
    """In units: a case goes on, whatever its priority, while its next item keeps the bill within this."""

    def priority(self, prediction: Floats, worth: Floats, outlay: Floats, task: Task) -> Floats:
        """How much it matters that a case goes on. The arrays may have any shape that they share."""
        return np.log(np.maximum(self._value(prediction, worth, outlay, task) * self.unit, 1e-300))

    def limited(self, priority: Floats, price: Floats, spent: Floats) -> Floats:
        """`priority`, but infinite within the floor, and minus infinity from the longest bill on."""
        priority = np.where(spent + price <= self.floor * self.unit * (1 + SLACK), np.inf, priority)
        return np.where(spent < self.longest * self.unit, priority, -np.inf)

    def _value(self, prediction: Floats, worth: Floats, outlay: Floats, task: Task) -> Floats:
        """What the metric is expected to gain for each unit of cost, up to a constant factor."""
        if self.metric == "auroc" and self.density is not None:
            return worth * np.interp(logit_of_unusual(prediction, self.usual_class), LOGITS, self.density)
        if self.metric != "accuracy":
            return worth
        # Each target is credited with a share of the gain, in proportion to its entropy.
        share_of_entropy = worth * outlay / (task.uncertainty(prediction) + 1e-12)
        saved = sum(
            weight * errors_saved(proba, share_of_entropy, _RUNS)
            for weight, proba in zip(task.weights, task.split(prediction), strict=True)
        )
        return np.max(saved / _RUNS, axis=-1) / np.maximum(outlay, 1e-300) + _TIE_BREAK * worth

    def to_record(self) -> Record:
        return {name: value for name, value in vars(self).items() if name not in ("threshold", "floor")}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**record)


def logit_of_unusual(proba: Floats, usual_class: int) -> Floats:
    return np.asarray(-special.logit(proba[..., usual_class].clip(1e-9, 1 - 1e-9)))
