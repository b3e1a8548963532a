"""Plans: an item that tells little alone is worth buying for what it leads to.

A mixture can value three kinds of plan without following them:

- an item that tells the context, and then the best items of that context;
- the prerequisites of an item that is not yet on offer, and then that item;
- the best few items that share a fee.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from askwise._utils.arrays import Bools, Floats
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models._mixture.ensemble import Ensemble
from askwise.models._planning.plans import Plans

_MOST_FOLLOWING = 3
_CONTEXT_KNOWN = 0.05
"""The entropy, in nats, below which a case's context counts as known."""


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
