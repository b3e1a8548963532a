"""What a policy makes of a prediction: whether it is sure enough, its risk zone, and the class to name."""

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.mistakes import least_costly
from askwise.policy.options import Policy
from askwise.tasks import Task

ZONES = ("low", "undecided", "high")
LOW, UNDECIDED, HIGH = range(len(ZONES))


def confident(prediction: Floats, policy: Policy, task: Task) -> Bools:
    """Whether `confidence`, `max_std`, `rule_out` or `rule_in` is met, by every target."""
    met = np.zeros(prediction.shape[:-1], bool)
    if policy.confidence is not None:
        met |= task.confidence(prediction) >= policy.confidence
    if policy.max_std is not None:
        met |= task.std(prediction) <= policy.max_std
    if policy.has_zones:
        met |= zones(prediction, policy) != UNDECIDED
    return met


def zones(proba: Floats, policy: Policy) -> Ints:
    """Positions in `ZONES`, for a policy with `rule_out` or `rule_in`."""
    risk = proba[..., policy.positive_class]
    zone = np.full(risk.shape, UNDECIDED)
    if policy.rule_out is not None:
        zone[risk <= policy.rule_out] = LOW
    if policy.rule_in is not None:
        zone[risk >= policy.rule_in] = HIGH
    return zone


def decide(proba: Floats, policy: Policy) -> Ints:
    """The class to predict, for a single target."""
    if policy.error_costs is not None and policy.cutoffs.flagged is None:
        return least_costly(proba, policy.error_costs)
    return policy.cutoffs.decide(proba)
