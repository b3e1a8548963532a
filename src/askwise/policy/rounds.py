"""A round: the items that a case orders together, before it sees any of their results.

While rounds are put together they are held as `places`, (cases, items): each item's place in the order of
its case's round, or infinity if it is not in it.
"""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.filling import filled
from askwise.policy.step import GOING, Step, best_items


@dataclass(frozen=True)
class Round:
    items: Ints
    """(cases, most items), in the order chosen and then -1. An item comes after its prerequisites."""
    use_round: Bools
    """(cases, most items): which of them use up a round. Free items and those with a delay of 0 do not."""

    def __getitem__(self, cases: Bools) -> "Round":
        return Round(self.items[cases], self.use_round[cases])


def next_round(step: Step) -> Round:
    """What each case of `step` gets next. Without `rounds` or `per_round`, that is the step's one item."""
    policy = step.policy
    items = step.item[:, None]
    if policy.in_rounds and policy.per_round != 1:
        items = _in_order(_places(step), policy.per_round)
    prices = np.take_along_axis(step.situation.price, items, axis=1)
    return Round(items, (items >= 0) & (prices > 0) & ~policy.catalog.immediate[items])


def _places(step: Step) -> Floats:
    """Every round starts with the step's item. What joins it depends on the kind of that item."""
    cases = np.flatnonzero(step.stop == GOING)
    first = step.item[cases]
    by_protocol = step.follows_protocol & ~step.state.audited[cases]
    opens_round = step.uses_round[cases, first]

    places = np.full(step.due.shape, np.inf)
    if len(rows := cases[~opens_round & step.due[cases, first]]):
        places[rows] = np.where(step.due[rows] & ~step.uses_round[rows], 1, np.inf)
    places[cases, first] = 0
    if len(rows := cases[opens_round & ~by_protocol]):
        places[rows] = _immediate_first(step, rows, filled(step, rows))
    if len(rows := cases[by_protocol]):
        places[rows] = _protocol_round(step, rows)
    return places


def _in_order(places: Floats, most: int | None) -> Ints:
    longest = np.isfinite(places).sum(axis=1).max(initial=1)
    items = np.argsort(places, axis=1, kind="stable")[:, : min(longest, most or longest)]
    return np.where(np.isfinite(np.take_along_axis(places, items, axis=1)), items, -1)


def _immediate_first(step: Step, cases: Ints, places: Floats) -> Floats:
    """If the round would hold an item that needs no round, get that alone: its result may change the rest."""
    if not step.policy.catalog.has_delays:
        return places
    immediate = np.isfinite(places) & (step.situation.affordable & ~step.uses_round)[cases]
    first = np.where(immediate, places, np.inf).argmin(axis=1)
    alone = np.where(np.arange(places.shape[1]) == first[:, None], 0.0, np.inf)
    return np.where(immediate.any(axis=1, keepdims=True), alone, places)


def _protocol_round(step: Step, cases: Ints) -> Floats:
    """A protocol names its own round, which ends at the first item that does not fit the budget."""
    catalog = step.policy.catalog
    situation = step.situation[cases]
    assert step.assessment.wanted is not None
    waiting = step.assessment.wanted[cases] & situation.remaining
    places = np.full(waiting.shape, np.inf)
    rows = np.arange(len(cases))
    room = situation.limit.copy()
    item = step.item[cases]
    for place in range(waiting.sum(axis=1).max()):
        in_round = np.isfinite(places)
        price = catalog.prices(situation.bought | in_round, in_round)[rows, item]
        room -= np.where(catalog.always[item], 0.0, price)
        taken = waiting.any(axis=1) & ((room >= 0) | (place == 0))
        places[rows[taken], item[taken]] = place
        waiting[rows, item] = False
        item = best_items(step.score[cases], waiting)
    return places
