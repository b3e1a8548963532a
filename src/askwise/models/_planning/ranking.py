"""From plans to a ranking of items.

An item's score is the best rate among its plans that fit the budget:

    score = max over lengths of (gain + discount * later gain) / (price + later cost)

So an item that tells nothing alone wins when it leads to enough.
"""

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.models._planning.plans import DISCOUNT, Plans
from askwise.models.base import Assessment

_DISCOUNT_IN_TIME = 0.98
_LEAST_RATE_IN_TIME = 0.03
"""With no budget, a time step must still earn this share of the best rate."""
_CLEAR_MARGIN = 1.02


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

    tight = _short_of_budget(situation, leader, needed)
    if len(tight):
        is_leader = np.arange(score.shape[1]) == leader[tight, None]
        is_open = fits[:, tight] & situation.affordable[tight] & (may_rank[:, tight] | is_leader)
        net_gain = (gain[:, tight] - situation.min_gain * cost[:, tight]) * is_open
        price = situation.price[tight]
        start = _richest_start(net_gain, needed[:, tight], leader[tight], price, situation.limit[tight])
        overtakes = start != leader[tight]
        score[tight[overtakes], start[overtakes]] = worth[tight[overtakes]] * 1.001
    return Assessment(plans.gain, score, worth, outlay)


def _short_of_budget(situation: Situation, leader: Ints, needed: Floats) -> Ints:
    """The cases in which some plan would no longer fit after the `leader` is bought."""
    if not np.count_nonzero(np.isfinite(situation.left)):
        return leader[:0]
    price = situation.price[np.arange(len(leader)), leader]
    return np.flatnonzero(price + needed.max(axis=(0, 2)) > situation.left)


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
