"""The outcome at every stopping threshold, as a rule from one replay whose paths are cut short."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.paths import Paths
from askwise.policy.replay import Outcome

THRESHOLDS = np.r_[0.0, 10 ** np.arange(-24, 10, 1 / 32)]
"""The values of `Cutoffs.stop_at`, from never stopping early to always. They do not depend on the rows."""
_REPLAYED = 10 ** np.arange(-5.6, 0, 0.4)
"""The thresholds that are tried where each needs a replay of its own, for items of cost 1."""


@dataclass(frozen=True)
class Sweep:
    """The stopping rule of `cutoffs` at each of `THRESHOLDS`. An `index` is a position among those.

    Each case has a row of states in which it may end. The lower the threshold, the further along it gets.
    """

    prediction: Floats
    """(cases, states, width of a prediction)."""
    spent: Floats
    """(cases, states)."""
    dropped_from: Ints
    """(cases, states - 1): the first index at which the step to the next state is no longer taken."""
    cutoffs: Cutoffs
    stop_at: Floats = field(default_factory=lambda: THRESHOLDS)
    """The threshold that stands for each index."""

    @classmethod
    def cut(cls, paths: Paths, cutoffs: Cutoffs) -> "Sweep":
        least_urgency = np.minimum.accumulate(paths.urgency(cutoffs)[:, :-1], axis=1)
        dropped_from = np.searchsorted(THRESHOLDS, least_urgency, side="right")
        return cls(paths.prediction, paths.spent, dropped_from, cutoffs)

    @classmethod
    def replayed(cls, outcome_of: Callable[[Cutoffs], Outcome], cutoffs: Cutoffs, price: float) -> "Sweep":
        """For rounds, whose items depend on the threshold. The states are the ends of separate replays.

        An index that was not replayed stands for the next lower one that was. `price` is a typical item's.
        """
        last = len(THRESHOLDS) - 1
        tried = np.unique(np.r_[0, np.searchsorted(THRESHOLDS[:-1], _REPLAYED / price), last])
        outcomes = [outcome_of(_stopping_at(cutoffs, THRESHOLDS[index])) for index in tried[::-1]]
        prediction = np.stack([outcome.prediction for outcome in outcomes], axis=1)
        spent = np.stack([outcome.cost for outcome in outcomes], axis=1)
        dropped_from = np.tile(tried[:0:-1], (len(spent), 1))
        stands_for = tried[np.searchsorted(tried, np.arange(last + 1), side="right") - 1]
        return cls(prediction, spent, dropped_from, cutoffs, THRESHOLDS[stands_for])

    def __getitem__(self, rows: Ints) -> "Sweep":
        return Sweep(
            self.prediction[rows], self.spent[rows], self.dropped_from[rows], self.cutoffs, self.stop_at
        )

    def totals(self, amounts: Floats | Bools) -> Floats:
        """(thresholds,): the sum over cases of `amounts`, (cases, states), in the states where they stop.

        That is the sum in the first state, plus the change that each step brings as long as it is taken.
        """
        changes = np.diff(amounts.astype(float), axis=1)
        dropped = np.bincount(self.dropped_from.ravel(), changes.ravel(), len(THRESHOLDS) + 1)
        still_taken = dropped[::-1].cumsum()[::-1][1:]
        return np.asarray(amounts[:, 0].sum() + still_taken)

    def predictions(self, index: int) -> Floats:
        """Each case's prediction where it stops."""
        steps = (self._dropped_by_step > index).sum(axis=0, dtype=np.int32)
        return self.prediction[np.arange(len(steps)), steps]

    @lazy
    def _dropped_by_step(self) -> Ints:
        """(states - 1, cases), along which sums are several times faster."""
        return np.ascontiguousarray(self.dropped_from.T)

    def index_of(self, cutoffs: Cutoffs) -> int:
        return int(np.searchsorted(THRESHOLDS, cutoffs.stop_at or 0.0))

    def spaced(self, count: int) -> Ints:
        """Up to `count` indices from 0 on, spread over the range of costs and denser at its cheap end."""
        costs = self.totals(self.spent)
        share_of_range = (costs - costs[-1]) / max(costs[0] - costs[-1], 1e-300)
        wanted = np.linspace(1, 0, count)[1:] ** 2.5
        indices = (share_of_range > wanted[:, None]).sum(axis=1)
        return np.unique(np.r_[0, indices])

    def at(self, index: int) -> Cutoffs:
        return _stopping_at(self.cutoffs, self.stop_at[index])


def _stopping_at(cutoffs: Cutoffs, threshold: float) -> Cutoffs:
    return replace(cutoffs, stop_at=float(threshold) or None)
