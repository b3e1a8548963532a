"""A floor on sensitivity: rules are put in order on the negative cases and tested on the positive ones.

The test reads only positive cases, so the negative ones are free for choosing rules. They also estimate how
many positives a rule would miss. For each negative case left unflagged at probability p, a calibrated model
expects p / (1 - p) positives to be left unflagged too. There are two choices of p, and each can be too low:
p where the case stopped, if it stopped on a chance dip, and p after buying everything, if that separates the
classes. So the larger of the two sums is used. These estimates only put the rules in order, and the guarantee
does not depend on them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError, warn
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, Subgroup, at_least, at_most, percent
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.thresholds import decide

FLAG_AT = np.r_[0.0, special.expit(np.arange(-16.01, 16, 0.03)), 2.0]
"""The values of `Cutoffs.flag_at`, from flagging everyone to no one. They do not depend on the rows."""
_THRESHOLDS_PER_PIVOT = 36
_MOST_ODDS = 20


@dataclass(frozen=True)
class Rules:
    """Stopping rules, of which the first never stops early."""

    cutoffs: list[Cutoffs]
    cost: Floats
    """(rules,)."""
    false_alarms: Floats
    """(rules, `FLAG_AT`)."""
    misses: Floats
    """(rules, `FLAG_AT`): the expected number of missed positives for each negative case."""

    @classmethod
    def on(cls, negatives: Iterable[Sweep], positive: int) -> "Rules":
        """From a sweep over the negative cases for each pivot."""
        cutoffs = []
        costs = []
        false_alarms = []
        misses = []
        for sweep in negatives:
            odds = _odds(sweep.prediction[:, :, positive])
            # A negative case pays for itself, and stands for the positives that would be in the same state.
            prices = np.diff(sweep.spent, axis=1) * (1 + odds[:, :-1])
            totals = sweep.totals(np.c_[np.zeros(len(odds)), prices.cumsum(axis=1)])
            for index in sweep.spaced(_THRESHOLDS_PER_PIVOT):
                proba = sweep.predictions(index)[:, positive]
                cleared, *expected = unflagged(proba, None, _odds(proba), odds[:, -1]) / len(proba)
                cutoffs.append(sweep.at(index))
                costs.append(totals[index])
                false_alarms.append(1 - cleared)
                misses.append(np.maximum(*expected))
        return cls(cutoffs, np.array(costs), np.array(false_alarms), np.array(misses))

    def within(self, margin: float, levels: Floats) -> list[Cutoffs]:
        """At each level of misses, the cheapest rule whose false alarms are within `margin` of the first."""
        highest_flag = np.array([np.searchsorted(row, levels, side="right") - 1 for row in self.misses])
        false_alarms = np.take_along_axis(self.false_alarms, highest_flag, axis=1)  # (rules, levels)
        cost = np.where(false_alarms <= false_alarms[0] + margin, self.cost[:, None], np.inf)
        rules = np.where(cost == cost.min(axis=0), false_alarms, np.inf).argmin(axis=0)
        shares = false_alarms[rules, np.arange(len(levels))]
        chosen = []
        for rule, share in dict.fromkeys(zip(rules, shares, strict=True)):
            # The lowest threshold with the same false alarms can only find more positives.
            lowest = np.argmax(self.false_alarms[rule] <= share)
            chosen.append(replace(self.cutoffs[rule], flag_at=float(FLAG_AT[lowest])))
        return chosen

    def under(self, cap: float, count: int) -> list[Cutoffs]:
        """For up to `count` falling costs, the rule that misses least with its false alarms at `cap`."""
        lowest_flag = (self.false_alarms <= cap).argmax(axis=1)
        misses = self.misses[np.arange(len(self.cost)), lowest_flag]
        limits = self.cost.min() + np.ptp(self.cost) * np.linspace(0.8, 0, count) ** 2.5
        best = [np.lexsort((-self.cost, misses, self.cost > limit))[0] for limit in limits]
        return list(dict.fromkeys(self.cutoffs[rule] for rule in best))


def unflagged(proba: Floats, *weightings: Floats | None) -> Floats:
    """(weightings, `FLAG_AT`): the weight of the cases below each threshold. None counts them."""
    first = np.searchsorted(FLAG_AT, proba, side="right")
    return np.cumsum([np.bincount(first, weights, len(FLAG_AT)) for weights in weightings], axis=1)


def _odds(proba: Floats) -> Floats:
    """p / (1 - p), with a limit so that no single case decides."""
    return np.maximum(proba, 1e-9) / np.maximum(1 - proba, 1 / _MOST_ODDS)


_MORE_ALARMS = 0.02
"""With no cap: how many more false alarms are accepted than from buying everything."""
_MOST_CHOOSING = 3000
_CAPPED_RULES = 20
_PIVOTS = special.expit(np.arange(-6.0, 3, 1.5))
_FEW_PIVOTS = special.expit(np.array([-3.0, 0.0]))
"""For rounds, where each pivot takes its own replays. Both lists hold the default pivot, a half."""

Sweeps = dict[float, Sweep]
"""For some of the cases, a sweep for each `Cutoffs.pivot`."""


def certify(sample: CalibrationSample) -> Promise:
    goal = sample.goal
    positive = sample.task.class_number(goal.positive)
    positives = np.flatnonzero(sample.truth == positive)
    negatives = np.flatnonzero(sample.truth != positive)
    name = repr(sample.task.labels[positive])
    if not len(positives) or not len(negatives):
        raise _refusal(
            sample,
            f"{'Every' if len(positives) else 'No'} row is of the class {name}. Give rows of both kinds, "
            f"with at least {bounds.rows_needed(1 - goal.amount, goal.risk):,} of that class.",
        )

    choose = _uncapped if goal.max_false_alarms is None else _capped
    policy = sample.policy_with(choose(sample, positive, positives, negatives))
    outcome = sample.replay(policy)
    flagged = decide(outcome.prediction, policy) == positive
    if flagged.all():
        advice = "only by flagging every case. Ask for less, or give more rows."
        if sample.incomplete_share:
            raise _refusal(sample, f"It could be kept {advice}")
        warn(f"This sensitivity can be certified {advice}")

    found = float(flagged[positives].mean())
    false_alarms = float(flagged[negatives].mean())
    claim = f"it finds at least {percent(goal.amount)} of the cases whose {sample.task.name} is {name}"
    if goal.max_false_alarms is not None:
        claim += f" and flags at most {percent(goal.max_false_alarms)} of the others"
    observed = [
        f"found {found:.1%} of the {len(positives):,} positives",
        f"flagged {false_alarms:.1%} of the others",
    ]
    measured = {"sensitivity": found, "false_alarms": false_alarms, "positives": len(positives)}
    caveat = ""
    if sample.is_protocol:
        caveat = (
            f"The protocol's paths are unchanged, and an ending now answers {name} "
            f"if its probability of that is at least {policy.cutoffs.flag_at:.3g}."
        )
    return Promise(policy, outcome, claim, observed, measured, caveat)


def _uncapped(sample: CalibrationSample, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence of rules starts by flagging everyone, and allows ever more misses."""
    goal = sample.goal
    for subgroup in sample.subgroups:
        if bounds.most_failures(count := len(subgroup.among(positives)), 1 - goal.amount, goal.risk) < 0:
            raise _too_few_found(sample, subgroup, 0, count, goal.risk)
    sweeps = _sweeps(sample, positive)
    choosing, _ = sample.split(negatives, _MOST_CHOOSING)
    rules = Rules.on(_of(sweeps, choosing).values(), positive)
    levels = np.r_[0.0, rules.misses.max() * np.geomspace(1e-7, 1, 500)]
    everyone = Cutoffs(float(THRESHOLDS[-1]), positive, flag_at=0.0)
    sequence = [everyone, *rules.within(_MORE_ALARMS, levels)]
    return _last_passed(sample, sweeps, positives, sequence, goal.risk)


def _capped(sample: CalibrationSample, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence starts by buying everything, and each rule flags as many as the cap is proven to allow.

    The risk is shared between sensitivity and the cap. Half of the cap's share goes to the first rule, and
    half to the others together.
    """
    goal = sample.goal
    assert goal.max_false_alarms is not None
    cap_risk = goal.risk * float(np.clip(len(positives) / len(sample), 0.1, 0.5))
    miss_risk = goal.risk - cap_risk
    choosing, testing = sample.split(negatives, min(math.ceil(len(negatives) / 5), _MOST_CHOOSING))
    tested = [subgroup.among(testing) for subgroup in sample.subgroups]
    first_alarms, later_alarms = (
        [bounds.most_failures(len(rows), goal.max_false_alarms, risk) for rows in tested]
        for risk in (cap_risk / 2, cap_risk / 2 / _CAPPED_RULES)
    )
    for subgroup, rows, allowed in zip(sample.subgroups, tested, first_alarms, strict=True):
        if allowed < 0:
            raise _too_few_negatives(
                sample, subgroup, len(subgroup.among(negatives)), len(rows), cap_risk / 2
            )

    sweeps = _sweeps(sample, positive)
    of_tested = [_of(sweeps, rows) for rows in tested]
    sequence = [_flagging(of_tested, Cutoffs(flagged=positive), first_alarms)]
    if min(later_alarms) >= 0:
        cap = min(allowed / len(rows) for allowed, rows in zip(later_alarms, tested, strict=True))
        rules = Rules.on(_of(sweeps, choosing).values(), positive).under(cap, _CAPPED_RULES)
        sequence += [_flagging(of_tested, cutoffs, later_alarms) for cutoffs in rules]
    return _last_passed(sample, sweeps, positives, sequence, miss_risk)


def _sweeps(sample: CalibrationSample, positive: int) -> Sweeps:
    pivots = (_FEW_PIVOTS if sample.needs_replays else _PIVOTS).tolist()
    return {pivot: sample.sweep(Cutoffs(flagged=positive, pivot=pivot)) for pivot in pivots}


def _of(sweeps: Sweeps, rows: Ints) -> Sweeps:
    return {pivot: sweep[rows] for pivot, sweep in sweeps.items()}


def _flagging(negatives: list[Sweeps], cutoffs: Cutoffs, false_alarms: list[int]) -> Cutoffs:
    """`cutoffs` with the lowest threshold that flags at most this many in each subgroup."""
    lowest = 0
    for sweeps, allowed in zip(negatives, false_alarms, strict=True):
        proba = _final_proba(sweeps, cutoffs)
        (cleared,) = unflagged(proba, None)
        lowest = max(lowest, int(np.argmax(cleared >= len(proba) - allowed)))
    return replace(cutoffs, flag_at=float(FLAG_AT[lowest]))


def _last_passed(
    sample: CalibrationSample, sweeps: Sweeps, positives: Ints, sequence: list[Cutoffs], risk: float
) -> Cutoffs:
    """The last rule before one misses too many of the positives of some subgroup."""
    for subgroup in sample.subgroups:
        rows = subgroup.among(positives)
        found = _of(sweeps, rows)
        allowed = bounds.most_failures(len(rows), 1 - sample.goal.amount, risk)
        passed = bounds.passed_in_turn(_missed(found, cutoffs) <= allowed for cutoffs in sequence)
        if not passed:
            raise _too_few_found(sample, subgroup, _missed(found, sequence[0]), len(rows), risk)
        sequence = sequence[:passed]
    return sequence[-1]


def _missed(positives: Sweeps, cutoffs: Cutoffs) -> int:
    return int((_final_proba(positives, cutoffs) < cutoffs.flag_at).sum())


def _final_proba(sweeps: Sweeps, cutoffs: Cutoffs) -> Floats:
    sweep = sweeps[cutoffs.pivot]
    return sweep.predictions(sweep.index_of(cutoffs))[:, cutoffs.flagged]


def _too_few_found(
    sample: CalibrationSample, subgroup: Subgroup, missed: int, positives: int, risk: float
) -> AskwiseError:
    miss_rate = 1 - sample.goal.amount
    best = at_least(1 - bounds.proven_rate(missed, positives, risk))
    reasons = f"These rows hold {positives:,} positive cases"
    if missed:
        reasons += f", and within the cap the model misses {missed:,} of them even buying all that it may"
    reasons += f", so the best sensitivity that can be certified is {best}. "
    if not positives:
        reasons += "Give rows with positive cases."
    elif missed / positives >= miss_rate:
        reasons += "Ask for that, or allow more false alarms: more rows alone are unlikely to be enough."
    else:
        needed = bounds.rows_needed(miss_rate, risk, missed / positives)
        rows = math.ceil(needed * len(sample) / positives)
        reasons += (
            f"Ask for that, or give more rows: {needed:,} positives are needed, or about {rows:,} rows."
        )
    return _refusal(sample, reasons, subgroup)


def _too_few_negatives(
    sample: CalibrationSample, subgroup: Subgroup, negatives: int, tested: int, risk: float
) -> AskwiseError:
    needed = math.ceil(1.25 * bounds.rows_needed(sample.goal.max_false_alarms or 0.0, risk)) + 1
    rows = math.ceil(needed * len(sample) / max(negatives, 1))
    return _refusal(
        sample,
        f"These rows hold {negatives:,} negative cases, so the lowest cap that can be certified is "
        f"{at_most(bounds.proven_rate(0, tested, risk))}. Raise the cap, or give more rows: at least "
        f"{needed:,} negatives are needed, or about {rows:,} rows.",
        subgroup,
    )


def _refusal(sample: CalibrationSample, reasons: str, subgroup: Subgroup | None = None) -> AskwiseError:
    cap = sample.goal.max_false_alarms
    capped = "" if cap is None else f" and at most {percent(cap)} false alarms"
    return sample.refusal(f"a sensitivity of {percent(sample.goal.amount)}{capped}", reasons, subgroup)
