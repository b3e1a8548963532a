"""A plan is an item and the best few that would follow it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.models.base import Layout

DISCOUNT = 0.88
"""Later gains are estimates of a maximum, and so too high. Discounted, they win only by a clear margin."""
_LEEWAY = 0.85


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
