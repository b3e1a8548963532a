"""Plans of several items, and the ranking that follows from them. `auto` and `mixture` share both.

A plan is an item and the best few that would follow it. An item's score is the best rate among its plans that
fit the budget:

    score = max over lengths of (gain + discount * later gain) / (price + later cost)

So an item that tells nothing alone wins when it leads to enough.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.models.base import Assessment, Layout

DISCOUNT = 0.88
"""Later gains are estimates of a maximum, and so too high. Discounted, they win only by a clear margin."""
_LEEWAY = 0.85
_DISCOUNT_IN_TIME = 0.98
_LEAST_RATE_IN_TIME = 0.03
"""With no budget, a time step must still earn this share of the best rate."""
_CLEAR_MARGIN = 1.02


class BestPlans(NamedTuple):
    """(lengths, cases)."""

    gain: Floats
    cost: Floats
    first_item: Ints


@dataclass(frozen=True)
class Plans:
    """The plan of length 1 is the item alone, and has no later gain or cost."""

    gain: Floats
    """(cases, items): of the item itself."""
    later_gain: Floats
    """(lengths, cases, items): of the items that follow it."""
    later_cost: Floats
    """The same shape, or one that broadcasts to it."""
    leeway: float
    """With varied prices the later cost is a mean, so a plan is tried if this share of it fits the budget."""
    may_rank: Bools | bool = True
    """The plans by which an item may be ranked."""

    @classmethod
    def of(cls, heads: Floats, layout: Layout) -> Self:
        """`heads` are the outputs of `auto`'s planner, at the prices of training."""
        catalog = layout.catalog
        lengths = len(heads) if catalog.is_flat else (len(heads) + 1) // 2
        later_gain = heads[:lengths].copy()
        later_gain[0] = 0.0
        if catalog.is_flat:
            return cls(heads[0], later_gain, catalog.typical_cost * np.arange(lengths)[:, None, None], 1.0)
        later_cost = heads[lengths - 1 :].copy()
        later_cost[0] = 0.0
        return cls(heads[0], later_gain, later_cost, _LEEWAY)

    def best(self, situation: Situation, by_total_gain: bool) -> BestPlans:
        """The best plan of each length on offer, by its gain per unit of cost or by its total gain."""
        gain = self.gain + self.later_gain
        price = situation.price
        if not situation.catalog.fees:
            # Every case has the same prices, so one row serves for all.
            price = price[:1]
        cost = (price + self.later_cost).astype(gain.dtype, copy=False)
        merit = gain if by_total_gain else gain / np.maximum(cost, SLACK)
        item = (merit - np.where(situation.offer, 0, np.inf).astype(gain.dtype)).argmax(axis=2)
        lengths, cases = item.shape
        chosen = np.arange(lengths)[:, None], np.arange(cases), item
        has_offer = situation.offer.any(axis=1)
        return BestPlans(
            gain[chosen] * has_offer, np.broadcast_to(cost, gain.shape)[chosen] * has_offer, item
        )


def ranked(plans: Plans, situation: Situation, ordered: bool) -> Assessment:
    if len(plans.later_gain) == 1 and situation.catalog.is_flat:
        return Assessment.greedy(plans.gain, situation)

    # These are (lengths, cases, items).
    gain = plans.gain + (_DISCOUNT_IN_TIME if ordered else DISCOUNT) * plans.later_gain
    cost = situation.price + plans.later_cost
    needed = cost if plans.leeway == 1 else situation.price + plans.leeway * plans.later_cost
    fits = needed <= situation.limit[:, None]
    fits[0] = True
    may_rank = fits & plans.may_rank
    rate = gain / np.maximum(cost, SLACK) * may_rank

    cases = np.arange(len(plans.gain))
    score = rate.max(axis=0)
    leader = np.where(situation.affordable, score, -1.0).argmax(axis=1)
    worth = score[cases, leader] * situation.affordable[cases, leader]
    best_length = rate[:, cases, leader].argmax(axis=0)
    outlay = cost[best_length, cases, leader]

    if ordered:
        # A late step forfeits the earlier ones, so a plan counts by its total gain, less a charge.
        charge = np.maximum(situation.min_gain, _LEAST_RATE_IN_TIME * worth * np.isinf(situation.left))
        score = np.where(fits, gain - charge[:, None] * cost, -np.inf).max(axis=0)
        return Assessment(plans.gain, score, worth, outlay)

    # With less than `reach` left, some plan would no longer fit after the leader is bought.
    reach = situation.price[cases, leader] + needed.max(axis=(0, 2))
    tight = np.flatnonzero(reach > situation.left)
    if len(tight):
        is_leader = np.arange(score.shape[1]) == leader[tight, None]
        is_open = fits[:, tight] & situation.affordable[tight] & (may_rank[:, tight] | is_leader)
        net_gain = (gain[:, tight] - situation.min_gain * cost[:, tight]) * is_open
        price = situation.price[tight]
        start = _richest_start(net_gain, needed[:, tight], leader[tight], price, situation.limit[tight])
        overtakes = start != leader[tight]
        score[tight[overtakes], start[overtakes]] = worth[tight[overtakes]] * 1.001
    return Assessment(plans.gain, score, worth, outlay, reach=reach)


def _richest_start(net_gain: Floats, needed: Floats, leader: Ints, price: Floats, limit: Floats) -> Ints:
    """(cases,): the `leader`, or the start of the richest plan where the leader would crowd that out.

    `net_gain` and `needed` are (lengths, cases, items). The richest plan must gain more than the leader's
    best plan together with any one item that would fit beside it.
    """
    cases = np.arange(len(leader))
    best_gain = net_gain.max(axis=0)
    rival = best_gain.argmax(axis=1)

    def needed_by(item: Ints) -> Floats:
        best_length = net_gain[:, cases, item].argmax(axis=0)
        return needed[best_length, cases, item]

    fits_beside = price <= (limit - needed_by(leader))[:, None]
    fits_beside[cases, leader] = False
    with_leader = best_gain[cases, leader] + (net_gain[0] * fits_beside).max(axis=1)
    is_richer = best_gain[cases, rival] > _CLEAR_MARGIN * with_leader
    is_crowded_out = price[cases, leader] + needed_by(rival) > limit
    return np.where(is_richer & is_crowded_out, rival, leader)
