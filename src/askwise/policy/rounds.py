"""A round: the items that a case orders together, before it sees any of their results.

The round starts with the step's item. Then the step is taken again on a few imagined results of the items
chosen so far, and the item with the best mean score joins them. So an item that repeats what the round
will already tell is passed over, and a shared fee is counted once.
"""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.state import State
from askwise.policy.step import CONFIDENT, GOING, Step, best_items

_DRAWS = 8
"""How many results are imagined for each case."""
_GROWTH = 4
"""A long round takes one more item from each assessment for every so many that it has."""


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
    items = _chosen(step) if step.policy.in_rounds else step.item[:, None]
    prices = np.take_along_axis(step.situation.price, items, axis=1)
    return Round(items, (items >= 0) & (prices > 0) & ~step.policy.catalog.immediate[items])


def _chosen(step: Step) -> Ints:
    cases = np.arange(len(step.item))
    going = step.stop == GOING
    opens_round = step.uses_round[cases, step.item]
    place = np.full(step.due.shape, np.inf)
    """Each item's place in its case's round, or infinity."""
    place[cases[going], step.item[going]] = 0
    by_protocol = going & ~step.state.audited & step.follows_protocol
    if by_protocol.any():
        place[by_protocol] = _protocol_round(step, cases[by_protocol])
    starts_due = going & ~by_protocol & ~opens_round & step.due[cases, step.item]
    place[(step.due & ~step.uses_round) & starts_due[:, None] & np.isinf(place)] = 1
    filling = cases[going & ~by_protocol & opens_round]
    if len(filling) and step.policy.per_round != 1:
        place[filling] = _immediate_first(step, filling, _filled_once_each(step, filling))
    most = min(np.isfinite(place).sum(axis=1).max(initial=1), step.policy.per_round or np.inf)
    items = np.argsort(place, axis=1, kind="stable")[:, : max(1, int(most))]
    return np.where(np.isfinite(place[cases[:, None], items]), items, -1)


def _protocol_round(step: Step, cases: Ints) -> Floats:
    """A protocol names its own round, which ends at the first item that does not fit the budget."""
    catalog = step.policy.catalog
    situation = step.situation[cases]
    assert step.assessment.wanted is not None
    waiting = step.assessment.wanted[cases] & situation.remaining
    place = np.full(waiting.shape, np.inf)
    rows = np.arange(len(cases))
    room = situation.limit.copy()
    item = step.item[cases]
    for number in range(waiting.sum(axis=1).max()):
        in_round = np.isfinite(place)
        price = catalog.prices(situation.bought | in_round, in_round)[rows, item]
        room -= np.where(catalog.always[item], 0.0, price)
        taken = waiting.any(axis=1) & ((room >= 0) | (number == 0))
        place[rows[taken], item[taken]] = number
        waiting[rows, item] = False
        item = best_items(step.score[cases], waiting)
    return place


def _immediate_first(step: Step, cases: Ints, place: Floats) -> Floats:
    """If the round would hold an item that needs no round, get that alone: its result may change the rest."""
    immediate = np.isfinite(place) & (step.situation.affordable & ~step.uses_round)[cases]
    first = np.where(immediate, place, np.inf).argmin(axis=1)
    alone = np.where(np.arange(place.shape[1]) == first[:, None], 0.0, np.inf)
    return np.where(immediate.any(axis=1, keepdims=True), alone, place)


def _filled_once_each(step: Step, cases: Ints) -> Floats:
    """Cases in the same state get the same round, so one stands for all. In a first round that is most."""
    if len(cases) == 1:
        return _Filling(step, cases).run()
    state = step.state[cases]
    if step.policy.order not in ("random", "thompson"):
        state = replace(state, seeds=np.zeros_like(state.seeds))
    parts = [
        np.ascontiguousarray(part).reshape(len(cases), -1).view(np.uint8) for part in vars(state).values()
    ]
    keys = np.concatenate(parts, axis=1)
    _, firsts, same_as = np.unique(
        keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    size = max(1, step.advisor.model.batch // _DRAWS)
    places = [
        _Filling(step, cases[firsts[start : start + size]]).run() for start in range(0, len(firsts), size)
    ]
    return np.concatenate(places)[same_as]


class _Filling:
    """The rounds of some cases of a step, as they grow. Arrays have a row for each of those cases."""

    def __init__(self, step: Step, cases: Ints) -> None:
        self.advisor = step.advisor
        self.policy = step.policy
        self.state = step.state[cases]
        self.spent_before = step.situation.spent[cases]
        self.place = np.full((len(cases), len(self.policy.catalog)), np.inf)
        self.place[np.arange(len(cases)), step.item[cases]] = 0

        simulator = self.advisor.simulator
        values = self.state.values
        self.draws = values[:, None] if simulator is None else simulator.draw(values, _DRAWS)
        """(cases, draws, columns). With no simulator there is one, in which the results stay unknown."""

        rounds = self.policy.rounds
        rounds_left = np.maximum((rounds or 2) - self.state.rounds * (rounds is not None), 1)
        self.is_last = rounds_left == 1
        self.least_need = 1 - 1 / rounds_left
        """The share of imagined results that must call for more. In the last round, any one is enough."""
        everything = (step.situation.price * step.situation.remaining)[cases].sum(axis=1)
        share = np.minimum(step.situation.left[cases], everything) / rounds_left
        self.allowance = np.where(self.is_last | self.state.audited | (rounds is None), np.inf, share)
        """An earlier round keeps to about its even share of what can still be spent."""

    def run(self) -> Floats:
        """(cases, items): each item's place in the round, or infinity."""
        most = self.policy.per_round or self.place.shape[1]
        rows = np.arange(len(self.place))
        size = 1
        while len(rows) and size < most:
            count = 1 if self.advisor.model.layout.ordered else min(max(1, size // _GROWTH), most - size)
            rows = self._add(rows, size, count)
            size += count
        return self.place

    def _add(self, rows: Ints, size: int, count: int) -> Ints:
        """Add up to `count` items to each of the rounds `rows`. Returns the rows that got any."""
        in_round = np.isfinite(self.place[rows])
        draws = self.draws.shape[1]
        step = Step(self.advisor, self._imagined(rows, in_round), self.policy, in_round.repeat(draws, axis=0))

        def by_draw(array: Floats | Bools) -> Floats:
            return array.reshape(len(rows), draws, *array.shape[1:])

        eligible = step.wanted & step.situation.affordable & (step.stop != CONFIDENT)[:, None]
        scores = np.where(eligible, step.score, 0.0)
        candidates = by_draw(eligible).any(axis=1)
        mean_score = by_draw(scores).mean(axis=1)
        need = by_draw(step.stop == GOING).mean(axis=1)
        candidates &= ((need > 0) & (need >= self.least_need[rows]))[:, None]
        if self.policy.min_gain is not None:
            # In the last round an item is bought for all the results that may come, so its mean gain counts.
            relative = scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-300)
            mean_rate = by_draw(relative * step.assessment.worth[:, None]).mean(axis=1)
            is_bound = self.is_last[rows] & ~step.must_go_on[::draws]
            candidates &= (mean_rate >= self.policy.min_gain) | ~is_bound[:, None]

        # Prices and what is due are the same in every draw, since conditions go by real answers only.
        price = step.situation.price[::draws]
        due = step.due[::draws].copy()
        room = step.situation.limit[::draws].copy()
        allowed = self.allowance[rows] - (step.situation.spent[::draws] - self.spent_before[rows])
        positions = np.arange(len(rows))
        grew = np.zeros(len(rows), bool)
        for number in range(count):
            is_due = due.any(axis=1)
            item = np.where(is_due, due.argmax(axis=1), best_items(mean_score, candidates))
            cost = np.where(is_due, 0.0, price[positions, item])
            fits = (cost / 2 <= allowed) & ((cost <= room) | (number == 0))
            taken = is_due | (candidates[positions, item] & fits)
            self.place[rows[taken], item[taken]] = size + number
            due[positions, item] = False
            candidates[positions, item] = False
            candidates &= taken[:, None]
            room -= cost
            allowed -= cost
            grew |= taken
        return rows[grew]

    def _imagined(self, rows: Ints, in_round: Bools) -> State:
        """For each of `rows` and each draw, the state once the items `in_round` have given its results."""
        catalog = self.policy.catalog
        draws = self.draws[rows]
        state = self.state[rows.repeat(draws.shape[1])]
        added = in_round.repeat(draws.shape[1], axis=0)
        revealed = catalog.columns_of(added) & ~state.answered
        state.values[revealed] = draws.reshape(state.values.shape)[revealed]
        state.payments[:] += catalog.fees_due(state.bought, added)
        state.bought[:] |= added
        return state
