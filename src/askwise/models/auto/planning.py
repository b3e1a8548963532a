"""From the planner's estimates to a ranking.

A plan is an item and the best few to follow it. Items rank by the gain per unit of cost of their best plan
that fits the budget, so an item that tells nothing alone wins when it leads to enough.
"""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.models.base import Assessment, Layout

_TRUST = 0.88
"""Later gains are estimates of a maximum, and so too high. Discounted, they win only by a clear margin."""
_TRUST_IN_TIME = 0.98
_LEEWAY = 0.85
"""With varied prices the later cost is a mean, and a plan is tried if this share of it fits."""
_MARGIN = 1.02
_OPENING = 0.03
"""An item opens a way if it accounts for this share of the rates of the items that follow it."""
PARTNERS = 4


@dataclass(frozen=True)
class Plans:
    """Arrays are (length, cases, items). The plan of length 1 is the item alone, and has nothing later."""

    gain: Floats
    """(cases, items)."""
    later_gain: Floats
    later_cost: Floats
    leeway: float
    counts: Bools | bool = True
    """The plans whose rate may rank an item."""

    @classmethod
    def of(cls, heads: Floats, layout: Layout) -> "Plans":
        """`heads` are the planner's outputs, at the prices of training."""
        flat = layout.catalog.is_flat
        depth = len(heads) if flat else (len(heads) + 1) // 2
        later_gain = heads[:depth].copy()
        later_gain[0] = 0.0
        if flat:
            return cls(
                heads[0], later_gain, layout.catalog.typical_cost * np.arange(depth)[:, None, None], 1.0
            )
        later_cost = heads[depth - 1 :].copy()
        later_cost[0] = 0.0
        return cls(heads[0], later_gain, later_cost, _LEEWAY)

    def best(self, situation: Situation, ordered: bool) -> tuple[Floats, Floats, Ints]:
        """For each length and case the best plan on offer: its gain, its cost and its first item."""
        gain, cost = self.gain + self.later_gain, situation.price + self.later_cost
        merit = gain if ordered else gain / np.maximum(cost, SLACK)
        item = np.where(situation.offer, merit, -1.0).argmax(axis=2)
        chosen, going = (
            (np.arange(len(gain))[:, None], np.arange(gain.shape[1]), item),
            situation.offer.any(1),
        )
        return gain[chosen] * going, cost[chosen] * going, item


@dataclass(frozen=True)
class Partners:
    """For each item, the few that it most often leads to. Their prices and presence stand for its plans'."""

    items: Ints
    shares: Floats
    """(items, PARTNERS)."""
    opens: Bools
    """(items,): whether it ever makes another item worth more. If not, its plans only put off better ones."""

    @classmethod
    def of(cls, raised: Floats, rates: Floats) -> "Partners":
        """`raised` is (items, items): how much each item raised the next one's rate, out of `rates`."""
        items, totals = np.argsort(-raised, axis=1, kind="stable")[:, :PARTNERS], raised.sum(axis=1)
        shares = np.take_along_axis(raised, items, axis=1) / (totals[:, None] + SLACK)
        return cls(items, shares, totals >= _OPENING * rates)

    def adjusted(self, plans: Plans, situation: Situation, known: Bools, layout: Layout) -> Plans:
        """`plans` less the idle ones, at the cases' own prices and with the items that they can have."""
        if situation.catalog.is_flat and not layout.ordered and not self.opens.any():
            return Plans(plans.gain, plans.later_gain[:1], plans.later_cost[:1], plans.leeway)
        counts = np.ones((len(plans.later_gain), 1, len(self.opens)), bool)
        counts[1:] = self.opens | layout.ordered
        trained = layout.catalog
        unseen = trained.touched(~known)
        lost = unseen & ~situation.remaining
        if layout.ordered:
            lost &= ~trained.passed(trained.touched(known))
        repriced = not situation.catalog.same_prices(trained)
        changed = lost.any(axis=1, keepdims=True) | repriced
        if not np.count_nonzero(changed):
            return Plans(plans.gain, plans.later_gain, plans.later_cost, plans.leeway, counts)
        then = trained.prices(situation.bought)
        # A plan that only puts off a better one, which may now be out of reach, is no reason to buy.
        gain, cost, _ = plans.best(replace(situation, offer=situation.offer | lost, price=then), False)
        leads = np.ones(plans.later_gain.shape, bool)
        best_rate = (gain / np.maximum(cost, SLACK))[:-1, :, None]
        leads[1:] = _TRUST * plans.later_gain[1:] > best_rate * plans.later_cost[1:]
        shares = self.shares * unseen[:, self.items]
        others = 1.001 - self.shares.sum(axis=1)
        kept = 1 - (shares * lost[:, self.items]).sum(axis=2) / (shares.sum(axis=2) + others)
        later_cost = plans.later_cost
        if repriced:
            now, before = (
                (shares * price[:, self.items]).sum(axis=2) + others * price.mean(axis=1, keepdims=True)
                for price in (situation.price, then)
            )
            later_cost = later_cost * now / np.maximum(before, SLACK)
        later_gain = plans.later_gain * (1.0 if layout.ordered else kept)
        return Plans(
            plans.gain, later_gain, later_cost, plans.leeway, counts & (leads | ~changed | layout.ordered)
        )


def ranked(plans: Plans, situation: Situation, ordered: bool) -> Assessment:
    if len(plans.later_gain) == 1 and situation.catalog.is_flat:
        return Assessment.greedy(plans.gain, situation)
    cases, affordable = np.arange(len(plans.gain)), situation.affordable
    gain = plans.gain + (_TRUST_IN_TIME if ordered else _TRUST) * plans.later_gain
    cost = situation.price + plans.later_cost
    need = cost if plans.leeway == 1 else situation.price + plans.leeway * plans.later_cost
    fits = need <= situation.left[:, None] + SLACK
    fits[0] = True
    counts = fits & plans.counts
    rate = gain / np.maximum(cost, SLACK) * counts
    score = rate.max(axis=0)
    first = np.where(affordable, score, -1.0).argmax(axis=1)
    worth = score[cases, first] * affordable[cases, first]
    outlay = cost[rate[:, cases, first].argmax(axis=0), cases, first]
    if ordered:
        # A late step forfeits the earlier ones, so the whole plan counts.
        # With no budget, a step must still earn a little.
        toll = np.maximum(situation.min_gain, 0.03 * worth * np.isinf(situation.left))
        score = np.where(fits, gain - toll[:, None] * cost, -np.inf).max(axis=0)
    elif (tight := _short_of_budget(situation, first, need)).size:
        net = (gain[:, tight] - situation.min_gain * cost[:, tight]) * (fits[:, tight] & affordable[tight])
        net *= counts[:, tight] | (np.arange(net.shape[2]) == first[tight, None])
        rival = _crowded_out(net, need[:, tight], first[tight], situation.price[tight], situation.left[tight])
        ahead = rival != first[tight]
        score[tight[ahead], rival[ahead]] = worth[tight[ahead]] * 1.001
    return Assessment(plans.gain, score, worth, outlay)


def _short_of_budget(situation: Situation, first: Ints, need: Floats) -> Ints:
    """The cases in which some plan would not fit after `first`."""
    if not np.count_nonzero(np.isfinite(situation.left)):
        return first[:0]
    price = situation.price[np.arange(len(first)), first]
    return (price + need.max(axis=(0, 2)) > situation.left).nonzero()[0]


def _crowded_out(net: Floats, need: Floats, first: Ints, price: Floats, left: Floats) -> Ints:
    """The start of the richest plan, where buying `first` would leave no room for it and gain less in all."""
    cases, value = np.arange(len(first)), net.max(axis=0)
    rival = value.argmax(axis=1)
    needs = [need[net[:, cases, item].argmax(axis=0), cases, item] for item in (first, rival)]
    spare = net[0] * (price <= (left - needs[0])[:, None] + SLACK)
    spare[cases, first] = 0.0
    richer = value[cases, rival] > _MARGIN * (value[cases, first] + spare.max(axis=1))
    return np.where(richer & (price[cases, first] + needs[1] > left + SLACK), rival, first)
