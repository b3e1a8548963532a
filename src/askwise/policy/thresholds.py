"""What a policy makes of a prediction: whether it is sure enough, its risk zone, and the class to name."""

from collections.abc import Collection
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.errors import AskwiseError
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


def refuse_if_met_at_once(policy: Policy, given: Collection[str], first: Floats, task: Task) -> None:
    """Refuse a threshold among the options `given` that would end cases with the same answer, unexamined.

    `first` holds the prediction from nothing, and then those of typical cases once they have had what is
    free or compulsory.
    """
    prior = first[:1]
    if "confidence" in given and task.confidence(prior)[0] >= policy.confidence:
        raise AskwiseError(
            f"Before anything is known, the likeliest class already has a probability of "
            f"{task.confidence(prior)[0]:.3g}. So a confidence of {policy.confidence:g} would buy nothing "
            "and give every case that class. To find a rare class, use rule_out and rule_in (--rule-out, "
            "--rule-in) with positive, or calibrate for a sensitivity. Otherwise give a higher confidence, "
            "or mean_cost.",
            ("confidence",),
        )
    if "max_std" in given and task.std(prior)[0] <= policy.max_std:
        raise AskwiseError(
            f"Before anything is known, the standard deviation is already {task.std(prior)[0]:.3g}. So a "
            f"max_std of {policy.max_std:g} would buy nothing and give every case the mean. Give a lower "
            "one, in the target's own unit, or mean_cost.",
            ("max_std",),
        )
    for name, zone, side in (("rule_out", LOW, "below"), ("rule_in", HIGH, "above")):
        if name in given and not policy.min_items and (zones(first, policy) == zone).all():
            raise AskwiseError(
                f"Before anything is bought, the probability of {policy.positive!r} is "
                f"{prior[0, policy.positive_class]:.3g}. So a {name} of {getattr(policy, name):g} would "
                f"put every case in the zone {ZONES[zone]}. Give a {name} {side} that probability, or let "
                "calibrate choose the zones.",
                (name,),
            )


def decide(prediction: Floats, policy: Policy, task: Task | None = None) -> Any:
    """The answer that the policy gives, as the task encodes it. Without a task, for a single class target."""
    if policy.error_costs is not None and policy.cutoffs.flagged is None:
        return least_costly(prediction, policy.error_costs)
    if task is None or policy.cutoffs.flagged is not None:
        return policy.cutoffs.decide(prediction)
    return task.decide(prediction)
