"""Candidate rules for flagging one class, judged on the cases that are not of that class.

The test of sensitivity reads only positive cases, so the negative ones are free for choosing rules. They also
estimate how many positives a rule would miss. For each negative case left unflagged at probability p, a
calibrated model expects p / (1 - p) positives to be left unflagged too. There are two choices of p, and each
can be too low: p where the case stopped, if it stopped on a chance dip, and p after buying everything, if
that separates the classes. So the larger of the two sums is used. These estimates only put the rules in
order, and the guarantee does not depend on them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats
from askwise.guarantees.sweep import Sweep
from askwise.policy.cutoffs import Cutoffs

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
