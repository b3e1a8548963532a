"""Candidate rules for flagging one class, judged on cases that are not of that class.

The test of sensitivity reads only positive cases, so negative ones are free to choose on. They also say how
many positives a rule would miss: for each negative left unflagged at probability p, a calibrated model
expects p / (1 - p) positives to be left with it. The p at which a case stops is too low where it stopped
on a chance dip, and the p from buying everything is too low where that separates the classes, so the larger
of the two sums is used. These estimates only order the rules; validity does not rest on them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats
from askwise.guarantees.sweep import Sweep, Trajectories
from askwise.policy.cutoffs import Cutoffs

FLAG_AT = np.r_[0.0, special.expit(np.arange(-16.01, 16, 0.03)), 2.0]
"""From flagging everyone to flagging no one. They are the same whatever the rows."""
_PIVOTS = special.expit(np.arange(-6.0, 3, 1.5))
_RUNGS = 36
_MOST_ODDS = 20


@dataclass(frozen=True)
class Rules:
    """Stopping rules, of which the first never stops early. Tables are (rules, `FLAG_AT`)."""

    cutoffs: list[Cutoffs]
    cost: Floats
    false_alarms: Floats
    misses: Floats
    """Expected positives, for each negative."""

    @classmethod
    def on(cls, negatives: Trajectories, positive: int) -> "Rules":
        crowd = 1 + _odds(negatives.prediction[:, :-1, positive])
        prices = np.diff(negatives.spent, axis=1) * crowd
        spent = np.c_[np.zeros(len(negatives)), prices.cumsum(axis=1)]
        last = _odds(negatives.prediction[:, -1, positive])
        cutoffs, costs, false_alarms, misses = [], [], [], []
        for pivot in _PIVOTS:
            sweep = Sweep(negatives, Cutoffs(flagged=positive, pivot=float(pivot)))
            totals = sweep.totals(spent)
            for rung in sweep.ladder(_RUNGS):
                proba = sweep.predictions(rung)[:, positive]
                cutoffs.append(sweep.at(rung))
                costs.append(totals[rung])
                count, *expected = unflagged(proba, None, _odds(proba), last) / len(proba)
                false_alarms.append(1 - count)
                misses.append(np.maximum(*expected))
        return cls(cutoffs, np.array(costs), np.array(false_alarms), np.array(misses))

    def within(self, points: float, levels: Floats) -> list[Cutoffs]:
        """At each level of misses, the cheapest rule within `points` of the first in false alarms."""
        highest = np.array([np.searchsorted(row, levels, side="right") - 1 for row in self.misses])
        false_alarms = np.take_along_axis(self.false_alarms, highest, axis=1)
        cost = np.where(false_alarms <= false_alarms[0] + points, self.cost[:, None], np.inf)
        chosen = np.where(cost == cost.min(axis=0), false_alarms, np.inf).argmin(axis=0)
        pairs = dict.fromkeys(zip(chosen, false_alarms[chosen, np.arange(len(levels))], strict=True))
        # The lowest threshold with the same false alarms can only find more.
        return [
            replace(self.cutoffs[rule], flag_at=float(FLAG_AT[np.argmax(self.false_alarms[rule] <= share)]))
            for rule, share in pairs
        ]

    def under(self, cap: float, count: int) -> list[Cutoffs]:
        """For up to `count` falling costs, the rule that misses least with false alarms at `cap`."""
        misses = self.misses[np.arange(len(self.cost)), (self.false_alarms <= cap).argmax(axis=1)]
        allowed = self.cost.min() + np.ptp(self.cost) * np.linspace(0.8, 0, count) ** 2.5
        best = [np.lexsort((-self.cost, misses, self.cost > most))[0] for most in allowed]
        return list(dict.fromkeys(self.cutoffs[rule] for rule in best))


def unflagged(proba: Floats, *weightings: Floats | None) -> Floats:
    """(weightings, `FLAG_AT`): the weight of the cases below each threshold. None counts them."""
    first = np.searchsorted(FLAG_AT, proba, side="right")
    return np.cumsum([np.bincount(first, weights, len(FLAG_AT)) for weights in weightings], axis=1)


def _odds(proba: Floats) -> Floats:
    """Bounded, so that no one case decides."""
    return np.maximum(proba, 1e-9) / np.maximum(1 - proba, 1 / _MOST_ODDS)
