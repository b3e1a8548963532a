"""Every stopping threshold from one replay, by cutting each case's path short."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import replay
from askwise.policy.step import Advisor, Step
from askwise.schema.cases import Cases

THRESHOLDS = np.r_[0.0, 10 ** np.arange(-24, 10, 1 / 32)]
"""From never stopping early to always stopping. They are the same whatever the rows."""


@dataclass(frozen=True)
class Trajectories:
    """Arrays of (cases, most steps + 1): each case after each number of items, then its last state again."""

    prediction: Floats
    spent: Floats
    worth: Floats
    """Of going on. Infinite where a free item comes next, since no rule stops there."""
    classes: bool

    @classmethod
    def of(cls, advisor: Advisor, parts: Iterable[Cases], policy: Policy) -> "Trajectories":
        visits: list[tuple[Ints, Ints, Floats, Floats, Floats]] = []

        def watch(step: Step, rows: Ints, taken: Ints) -> None:
            worth = np.where(step.free.any(axis=1), np.inf, step.assessment.worth)
            visits.append((rows, taken, step.prediction, step.situation.spent, worth))

        outcome = replay(advisor, parts, policy, watch=watch)
        states = outcome.path.shape[1] + 1
        prediction = np.repeat(outcome.prediction[:, None], states, axis=1)
        spent = np.repeat(outcome.cost[:, None], states, axis=1)
        worth = np.full(spent.shape, np.inf)
        for rows, taken, predicted, bill, value in visits:
            prediction[rows, taken], spent[rows, taken] = predicted, bill
            # A case that tries an empty item is asked again in the same state, and may stop at any asking.
            worth[rows, taken] = np.minimum(worth[rows, taken], value)
        return cls(prediction, spent, worth, advisor.model.layout.classes > 0)

    def __len__(self) -> int:
        return len(self.spent)

    def __getitem__(self, rows: Ints | Bools) -> "Trajectories":
        return Trajectories(self.prediction[rows], self.spent[rows], self.worth[rows], self.classes)

    def least_urgency(self, cutoffs: Cutoffs) -> Floats:
        """(cases, most steps): the highest `stop_at` under which each step is still taken."""
        stoppable = np.isfinite(self.worth)
        urgency = cutoffs.urgency(self.prediction, np.where(stoppable, self.worth, 0.0), self.classes)
        return np.minimum.accumulate(np.where(stoppable, urgency, np.inf)[:, :-1], axis=1)

    def predictions(self, cutoffs: Cutoffs) -> Floats:
        """Where each case stops under `cutoffs`."""
        return self.after((self.least_urgency(cutoffs) >= (cutoffs.stop_at or 0.0)).sum(axis=1))

    def after(self, steps: Ints) -> Floats:
        return self.prediction[np.arange(len(self)), steps]


@dataclass(frozen=True)
class Sweep:
    """The stopping rule of `cutoffs`, at each of `THRESHOLDS`. A rung is a position among those."""

    paths: Trajectories
    cutoffs: Cutoffs = Cutoffs()

    @lazy
    def _reach(self) -> Ints:
        """(cases, most steps): each step is taken on the rungs below this one."""
        return np.searchsorted(THRESHOLDS, self.paths.least_urgency(self.cutoffs), side="right")

    def totals(self, amounts: Floats | Bools) -> Floats:
        """For each rung, the sum of `amounts`, (cases, most steps + 1), at the states where cases stop."""
        changes = np.diff(amounts.astype(float), axis=1)
        by_reach = np.bincount(self._reach.ravel(), changes.ravel(), len(THRESHOLDS) + 1)
        return np.asarray(amounts[:, 0].sum() + by_reach[:0:-1].cumsum()[::-1])

    def predictions(self, rung: int) -> Floats:
        """Where each case stops."""
        return self.paths.after((self._reach > rung).sum(axis=1))

    def ladder(self, count: int) -> Ints:
        """Up to `count` rungs from the dearest to the cheapest, spaced by cost. The first is 0."""
        costs = self.totals(self.paths.spent)
        share = (costs - costs[-1]) / max(costs[0] - costs[-1], 1e-300)
        rungs = (share > np.linspace(1, 0, count)[1:, None] ** 2.5).sum(axis=1)
        return np.unique(np.r_[0, rungs])

    def at(self, rung: int) -> Cutoffs:
        return replace(self.cutoffs, stop_at=float(THRESHOLDS[rung]) or None)
