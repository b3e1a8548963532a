"""The mixture as a method, and the plans by which it ranks items.

An item that tells little alone may be worth buying for what it leads to. A mixture can value three kinds of
plan without following them:

- an item that tells the context, and then the best items of that context;
- the prerequisites of an item that is not yet on offer, and then that item;
- the best few items that share a fee.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from askwise._utils.arrays import Bools, Floats, Record
from askwise._utils.lazy import lazy
from askwise._utils.progress import stage
from askwise._utils.threads import one_thread
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models._planning import Plans, ranked
from askwise.models.base import Assessment, Layout, Model, Problem
from askwise.models.mixture.ensemble import Ensemble, one_class_target_each

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_MOST_FOLLOWING = 3
_CONTEXT_KNOWN = 0.05
"""The entropy, in nats, below which a case's context counts as known."""


@dataclass(frozen=True)
class Mixture(Model):
    plans = True
    takes_weights = True
    uses_device = False
    takes_several = True
    batch = 512

    layout: Layout
    ensembles: list[Ensemble]
    """One for each class target, or one for all numeric targets."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        return cls.fit_with_early(problem)[0]

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        """The two have the same hyperparameters."""
        # Advice needs none of SciPy's statistics, which are slow to load.
        from askwise.models.mixture.fitting import FittedEnsemble, fit_ensemble

        def fit_part(part: Problem) -> FittedEnsemble:
            return fit_ensemble(part, lambda ensemble: cls(part.layout, [ensemble]))

        with stage("Fitting mixtures"), one_thread():
            parts = [fit_part(part) for part in one_class_target_each(_sampled(problem.without_noise()))]
        layout = problem.layout
        return cls(layout, [part.final for part in parts]), cls(layout, [part.early for part in parts])

    def predict(self, values: Floats) -> Floats:
        return np.concatenate([ensemble.predict(values) for ensemble in self.ensembles], axis=1)

    def gains(self, values: Floats, offer: Bools) -> Floats:
        gain = np.zeros(offer.shape)
        for ensemble, weight in zip(self.ensembles, self._weights, strict=True):
            gain += weight * ensemble.gains(values, self.layout.catalog, offer)
        return gain

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        gain = self.gains(values, situation.remaining)
        plans = [
            plan
            for ensemble, weight in zip(self.ensembles, self._weights, strict=True)
            for plan in context_plans(ensemble, weight, values, gain, situation)
        ]
        if self.layout.catalog.has_prerequisites:
            plans.append(prerequisite_plan(self._chains, gain, situation))
        if situation.catalog.fees:
            plans += fee_plans(self._joint_gains, values, gain, situation)
        return ranked(as_plans(gain, plans), situation, ordered=False)

    @property
    def has_contexts(self) -> bool:
        return any(ensemble.by_context for ensemble in self.ensembles)

    def _joint_gains(self, values: Floats, columns: Bools) -> Floats:
        by_ensemble = [ensemble.joint_gains(values, columns) for ensemble in self.ensembles]
        return np.einsum("ec,e->c", by_ensemble, self._weights)

    @lazy
    def _weights(self) -> list[float]:
        """How much each ensemble's gain counts. That of numeric targets weighs them itself."""
        task = self.layout.task
        return [1.0] if task.is_numeric else task.weights.tolist()

    @lazy
    def _chains(self) -> sparse.csr_array:
        return prerequisite_chains(self.layout.catalog)

    def to_record(self) -> Record:
        return {"ensembles": [ensemble.to_record() for ensemble in self.ensembles]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout, [Ensemble.from_record(each) for each in record["ensembles"]])


def _sampled(problem: Problem) -> Problem:
    """With no more rows than the largest mixture can make use of."""
    count, width = problem.values.shape
    most = int(max(1.0, problem.effort) * np.clip(_MOST_CELLS / width, 2000, _MOST_ROWS))
    if count <= most:
        return problem
    return problem.subset(np.sort(np.random.default_rng(problem.seed).permutation(count)[:most]))


# Plans


@dataclass(frozen=True)
class FollowUp:
    """(cases, items): the gain and the cost of what would follow each item."""

    gain: Floats
    cost: Floats


def as_plans(gain: Floats, follow_ups: list[FollowUp]) -> Plans:
    """Each item alone, and with each of its `follow_ups`."""
    nothing = np.zeros(gain.shape)
    later_gain = np.stack([nothing, *(each.gain for each in follow_ups)])
    later_cost = np.stack([nothing, *(each.cost for each in follow_ups)])
    return Plans(gain, later_gain, later_cost, leeway=1.0)


def context_plans(
    ensemble: Ensemble, weight: float, values: Floats, gain: Floats, situation: Situation
) -> Iterator[FollowUp]:
    """Plans with one to three items after the first.

    With c the context, an item x earns the share I(c; x) / H(c) of what the best items gain once c is known.
    `weight` is how much the ensemble's target counts.
    """
    if not ensemble.by_context:
        return
    chances = ensemble.about_context.predict(values)
    entropy = special.entr(chances).sum(axis=1)
    cases = np.flatnonzero(entropy > _CONTEXT_KNOWN)
    if not len(cases):
        return
    unsure = situation[cases]
    about_context = ensemble.about_context.gains(values[cases], unsure.catalog, unsure.offer)
    share = np.zeros(gain.shape)
    share[cases] = np.minimum(about_context / entropy[cases, None], 1.0)

    following = min(_MOST_FOLLOWING, gain.shape[1])
    later_gain = np.zeros((len(gain), following))
    later_cost = np.zeros(later_gain.shape)
    for within, chance in zip(ensemble.by_context, chances[cases].T, strict=True):
        gains = within.gains(values[cases], unsure.catalog, unsure.affordable) * unsure.affordable
        best = np.argsort(-unsure.per_cost(gains), axis=1, kind="stable")[:, :following]
        later_gain[cases] += chance[:, None] * np.take_along_axis(gains, best, axis=1).cumsum(axis=1)
        later_cost[cases] += chance[:, None] * np.take_along_axis(unsure.price, best, axis=1).cumsum(axis=1)
    for added_gain, added_cost in zip(later_gain.T, later_cost.T, strict=True):
        # The chances add up to 1 only to within rounding, which must not take a plan past the budget.
        cost = np.broadcast_to(added_cost[:, None] * (1 - 1e-9), gain.shape)
        yield FollowUp(weight * share * added_gain[:, None], cost)


def prerequisite_chains(catalog: Catalog) -> sparse.csr_array:
    """(items, items): for each item with prerequisites, itself and all that must be bought before it."""
    chains = sparse.lil_array((len(catalog), len(catalog)))
    for item, needs in enumerate(catalog.prerequisites_of):
        if needs:
            alone: Bools = np.arange(len(catalog))[None] == item
            chains[item, np.flatnonzero(catalog.with_prerequisites(alone))] = 1.0
    return chains.tocsr()


def prerequisite_plan(chains: sparse.csr_array, gain: Floats, situation: Situation) -> FollowUp:
    """The best item that waits on prerequisites, as a plan that starts with any of them."""
    costs = (chains @ (situation.price * situation.remaining).T).T
    is_waiting = situation.remaining & ~situation.offer & (costs <= situation.limit[:, None])
    gains = np.where(is_waiting, gain, 0.0)
    best = np.arange(len(gain)), (gains / np.maximum(costs, SLACK)).argmax(axis=1)
    starts = (chains[best[1]].toarray() > 0) & situation.offer & is_waiting[best][:, None]
    return _rest_of_plan(starts, gains[best], costs[best], gain, situation)


def fee_plans(
    joint_gains: Callable[[Floats, Bools], Floats], values: Floats, gain: Floats, situation: Situation
) -> Iterator[FollowUp]:
    """For each fee that is not yet paid, the best few items that need it and fit the budget together."""
    catalog = situation.catalog
    cases = np.arange(len(gain))
    for needs_fee, is_paid in zip(catalog.needs_fee.T, catalog.fees_paid(situation.bought).T, strict=True):
        is_candidate = situation.affordable & needs_fee & ~is_paid[:, None]
        if is_candidate.sum(axis=1).max(initial=0) < 2:
            continue
        rate = np.where(is_candidate, gain / np.maximum(catalog.costs, SLACK), -1.0)
        chosen = np.zeros(gain.shape, bool)
        for item in np.argsort(-rate, axis=1, kind="stable").T[:_MOST_FOLLOWING]:
            chosen[cases, item] = is_candidate[cases, item]
            chosen[cases, item] &= _added_cost(situation, chosen) <= situation.limit
        chosen[chosen.sum(axis=1) < 2] = False
        together = joint_gains(values, catalog.columns_of(chosen) & np.isnan(values))
        # The plan starts with the item that gains the most.
        starts = chosen & (gain == (gain * chosen).max(axis=1, keepdims=True))
        yield _rest_of_plan(starts, together, _added_cost(situation, chosen), gain, situation)


def _rest_of_plan(
    starts: Bools, total_gain: Floats, total_cost: Floats, gain: Floats, situation: Situation
) -> FollowUp:
    """What is left of each case's plan after any of the items that it `starts` with."""
    later_gain = np.maximum(total_gain[:, None] - gain, 0.0)
    later_cost = np.maximum(total_cost[:, None] - situation.price, 0.0)
    return FollowUp(np.where(starts, later_gain, 0.0), np.where(starts, later_cost, 0.0))


def _added_cost(situation: Situation, items: Bools) -> Floats:
    catalog = situation.catalog
    return catalog.total(situation.bought | items) - catalog.total(situation.bought)
