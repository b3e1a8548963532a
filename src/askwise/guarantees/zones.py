"""Limits on the two mistakes of risk zones: positives that end in "low", and negatives that end in "high".

A threshold that the user fixed gets the exact binomial bound on its mistakes. Otherwise the threshold is
chosen. A positive case can end in "low" only if its probability falls to `rule_out` somewhere on its path,
whatever `rule_in` is. So the lowest probabilities along the positives' paths settle `rule_out`, at the
binomial-corrected quantile, and the highest along the negatives' paths settle `rule_in`.

With rounds the thresholds change the paths, so a fixed sequence of ever wider zones is replayed instead.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools, Floats
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, Subgroup, at_most, percent, rounded_up
from askwise.policy.options import Policy
from askwise.policy.thresholds import ZONES, zones

_MARGIN = 1e-5
"""Keeps a case that ties with a threshold on its side, whatever rounding its batch brings."""
_WIDTHS = np.r_[1e-6, 1e-3, 2 ** np.arange(-5, 3.1, 0.5)]
"""The zones that are replayed, as multiples of the odds that would do for a calibrated model."""


@dataclass(frozen=True)
class Side:
    """One of the two zones in which a case can end wrongly."""

    zone: str
    option: str
    """The policy's threshold."""
    limit: str
    """The goal's limit on the share of `cases` in the zone."""
    cases: str

    def members(self, is_positive: Bools) -> Bools:
        return is_positive if self.zone == "low" else ~is_positive

    def holds(self, prediction: Floats, policy: Policy) -> Bools:
        return np.asarray(zones(prediction, policy) == ZONES.index(self.zone))


LOW = Side("low", "rule_out", "max_positives_low", "positive cases")
HIGH = Side("high", "rule_in", "max_negatives_high", "negative cases")


def certify(sample: CalibrationSample) -> Promise:
    goal = sample.goal
    sides = [
        side
        for side in (LOW, HIGH)
        if getattr(goal, side.limit) is not None or getattr(sample.policy, side.option) is not None
    ]
    risk = goal.risk / len(sides)
    is_positive = sample.truth == sample.policy.positive_class
    open_sides = [side for side in sides if getattr(sample.policy, side.option) is None]
    policy = sample.policy
    if open_sides:
        choose = _by_replays if sample.needs_replays else _by_quantiles
        policy = choose(sample, open_sides, risk)
    outcome = sample.replay(policy)

    limits = {}
    claims = []
    observed = []
    measured = {"undecided": float(np.mean(zones(outcome.prediction, policy) == ZONES.index("undecided")))}
    for side in sides:
        is_wrong = side.holds(outcome.prediction, policy)
        wrong = is_wrong[side.members(is_positive)]
        limit = getattr(goal, side.limit)
        if getattr(sample.policy, side.option) is not None:
            proven = max(_proven(sample, side, subgroup, is_wrong, risk) for subgroup in sample.subgroups)
            limit = limit or rounded_up(proven)
        limits[side.limit] = limit
        threshold = f"{side.option} {getattr(policy, side.option):.9g}"
        claims.append(
            f"at most {percent(limit)} of the {side.cases} end in the zone {side.zone} ({threshold})"
        )
        observed.append(f"sent {wrong.sum():,} of the {len(wrong):,} {side.cases} to {side.zone}")
        measured[side.limit.removeprefix("max_")] = float(wrong.mean())
    observed.append(f"left {measured['undecided']:.1%} of all cases undecided")
    meaning = f"Positive means that {sample.task.name} is {policy.positive!r}."
    return Promise(policy, outcome, " and ".join(claims), observed, measured, meaning, limits)


def _proven(sample: CalibrationSample, side: Side, subgroup: Subgroup, is_wrong: Bools, risk: float) -> float:
    """The share of mistakes that a subgroup's rows prove. It is refused if that is past the goal's limit."""
    wrong = is_wrong[_counted(sample, side, subgroup)]
    proven = bounds.proven_rate(int(wrong.sum()), len(wrong), risk)
    if proven > (getattr(sample.goal, side.limit) or proven) or proven == 1:
        raise _refusal(sample, side, subgroup, int(wrong.sum()), len(wrong), risk)
    return proven


def _counted(sample: CalibrationSample, side: Side, subgroup: Subgroup) -> Bools:
    """The cases of a subgroup for which the zone would be a mistake."""
    return side.members(sample.truth == sample.policy.positive_class) & subgroup.members


def _by_replays(sample: CalibrationSample, open_sides: list[Side], risk: float) -> Policy:
    """The last policy of the sequence before one fails its binomial tests.

    If probabilities are calibrated, the odds of a positive case ever fall to a share s of the prior odds
    with a chance of at most s (Wald 1945). The sequence is built around that, without the rows.
    """
    model = sample.advisor.model
    nothing_known = np.full_like(next(iter(sample.parts())).values[:1], np.nan)
    prior = np.clip(model.predict(nothing_known)[0, sample.policy.positive_class], 1e-6, 1 - 1e-6)
    prior_odds = {LOW: prior / (1 - prior), HIGH: (1 - prior) / prior}
    passed = None
    for width in _WIDTHS:
        policy = sample.policy
        for side in open_sides:
            odds = prior_odds[side] * min(width * getattr(sample.goal, side.limit), 0.9)
            nearest = _rounded_down(float(odds / (1 + odds)))
            threshold: dict[str, Any] = {side.option: nearest if side is LOW else round(1 - nearest, 15)}
            policy = replace(policy, **threshold)
        policy = _kept_apart(policy, open_sides)
        prediction = sample.replay(policy).prediction
        try:
            for side, subgroup in itertools.product(open_sides, sample.subgroups):
                _proven(sample, side, subgroup, side.holds(prediction, policy), risk)
        except AskwiseError:
            if passed is None:
                raise
            return passed
        passed = policy
    return policy


def _by_quantiles(sample: CalibrationSample, open_sides: list[Side], risk: float) -> Policy:
    """The sample's policy with the thresholds that the user left open."""
    policy = sample.policy
    paths = sample.paths
    proba = np.where(paths.may_stop, paths.prediction[:, :, policy.positive_class], np.nan)
    rule_out = policy.rule_out
    rule_in = policy.rule_in
    if LOW in open_sides:
        rule_out = _threshold(sample, LOW, np.nanmin(proba, axis=1), risk)
    if HIGH in open_sides:
        rule_in = round(1 - _threshold(sample, HIGH, 1 - np.nanmax(proba, axis=1), risk), 15)
    return _kept_apart(replace(policy, rule_out=rule_out, rule_in=rule_in), open_sides)


def _kept_apart(policy: Policy, open_sides: list[Side]) -> Policy:
    """Where the zones overlap, an open one gives way. Making it smaller keeps its guarantee."""
    if policy.rule_out is None or policy.rule_in is None or policy.rule_out < policy.rule_in:
        return policy
    if HIGH in open_sides:
        return replace(policy, rule_in=round(1 - _rounded_down(1 - policy.rule_out), 15))
    return replace(policy, rule_out=_rounded_down(policy.rule_in))


def _threshold(sample: CalibrationSample, side: Side, nearest: Floats, risk: float) -> float:
    """The widest the zone can be. `nearest` is how close to the wrong end of 0 to 1 each case comes."""
    widths = []
    for subgroup in sample.subgroups:
        own = np.sort(nearest[_counted(sample, side, subgroup)])
        allowed = bounds.most_failures(len(own), getattr(sample.goal, side.limit), risk)
        certain = int((own < 1e-12).sum())
        if certain > allowed:
            raise _refusal(sample, side, subgroup, certain, len(own), risk)
        widths.append(_rounded_down(float(own[allowed])))
    return min(widths)


def _rounded_down(proba: float) -> float:
    """A number of three digits that is just below `proba`."""
    digits = 2 - math.floor(math.log10(proba))
    return math.floor(proba * (1 - _MARGIN) * 10**digits) / 10**digits


def _refusal(
    sample: CalibrationSample, side: Side, subgroup: Subgroup, wrong: int, cases: int, risk: float
) -> AskwiseError:
    limit = getattr(sample.goal, side.limit)
    reasons = f"These rows hold {cases:,} {side.cases}"
    if wrong:
        reasons += f", and the policy sends {wrong:,} of them to {side.zone}"
    reasons += f", so the best that can be certified is {at_most(bounds.proven_rate(wrong, cases, risk))}. "
    if limit is not None and wrong <= limit * cases / 2:
        needed = bounds.rows_needed(limit, risk, wrong / max(cases, 1))
        reasons += f"Ask for that, or give more rows: about {needed:,} {side.cases} are needed."
    else:
        reasons += f"Ask for that, or give a stricter {side.option} or a better model."
    share = "a limit on the share" if limit is None else f"at most {percent(limit)}"
    return sample.refusal(f"{share} of {side.cases} in the zone {side.zone}", reasons, subgroup)
