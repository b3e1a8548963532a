"""A round: the items that a case orders together, before it sees any of their results.

A round starts with the step's item. Then the step is taken again on a few imagined results of the items
chosen so far, and the item with the best mean score joins them. So an item that repeats what the round
will already tell is passed over, and a shared fee is counted once. The real results play no part.

The round is full once no item is needed after enough of the imagined results:

* In the last round, any one result is enough, since there is no later chance.
* With r rounds left, it takes a share of 1 - 1/2r of them. An item that is less surely needed can wait.
* With `per_round` alone, half of them are enough, whichever item each calls for.

At the end, an earlier round lets go of the items that the rest of it makes less surely needed.

While rounds are put together they are held as `places`, (cases, items): each item's place in the order of
its case's round, or infinity if it is not in it.
"""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.models.base import best_items
from askwise.policy.step import Step
from askwise.policy.stops import CONFIDENT, GOING

_DRAWS = 8
"""How many results are imagined for each case."""
_GROWTH = 4
"""A long round takes one more item from each assessment for every so many that it has."""
_DOUBLES_FROM = 32
_USEFUL = 0.1
"""After an imagined result, an item is of use if it has this share of the best gain for the price."""
_TINY = 1e-300


@dataclass(frozen=True)
class Round:
    items: Ints
    """(cases, most items), in the order chosen and then -1. An item comes after its prerequisites."""
    use_round: Bools
    """(cases, most items): which of them use up a round. Free items and those with a delay of 0 do not."""

    @classmethod
    def of(cls, items: Ints, prices: Floats, catalog: Catalog) -> "Round":
        return cls(items, (items >= 0) & (prices > 0) & ~catalog.immediate[items])

    def __getitem__(self, cases: Bools) -> "Round":
        return Round(self.items[cases], self.use_round[cases])


def next_round(step: Step) -> Round:
    """What each case of `step` gets next. Without `rounds` or `per_round`, that is the step's one item."""
    policy = step.policy
    items = step.item[:, None]
    if policy.in_rounds and policy.per_round != 1:
        items = _in_order(_places(step), policy.per_round)
    prices = np.take_along_axis(step.situation.price, items, axis=1)
    return Round.of(items, prices, policy.catalog)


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
        places[rows] = _immediate_first(step, rows, _filled(step, rows))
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


def _filled(step: Step, cases: Ints) -> Floats:
    """(cases, items): each item's place in the round, or infinity.

    Cases in the same state get the same round, so one stands for all. In a first round that is most.
    """
    if len(cases) == 1:
        return _Filling(step, cases).run()
    state = step.state[cases]
    if step.policy.order not in ("random", "thompson"):
        state = replace(state, seeds=np.zeros_like(state.seeds))
    distinct, same_as = state.distinct()
    size = max(1, step.advisor.model.batch // _DRAWS)
    batches = [cases[distinct[start : start + size]] for start in range(0, len(distinct), size)]
    return np.concatenate([_Filling(step, batch).run() for batch in batches])[same_as]


@dataclass(frozen=True)
class _Prospects:
    """What could join some rounds. Arrays are (rounds, items) unless they say otherwise."""

    score: Floats
    """The mean over the imagined results."""
    needed: Bools
    due: Bools
    price: Floats
    limit: Floats
    """(rounds,): what is left of the budget."""
    spent: Floats
    """(rounds,): the bill with the round so far."""


class _Filling:
    """The rounds of some cases of a step, as they grow. Arrays have a row for each of those cases."""

    def __init__(self, step: Step, cases: Ints) -> None:
        self.advisor = step.advisor
        self.policy = step.policy
        self.state = step.state[cases]
        self.places = np.full((len(cases), len(self.policy.catalog)), np.inf)
        self.places[np.arange(len(cases)), step.item[cases]] = 0

        simulator = self.advisor.simulator
        values = self.state.values
        self.draws = values[:, None] if simulator is None else simulator.draw(values, _DRAWS)
        """(cases, draws, columns). With no simulator there is one, in which the results stay unknown."""

        self.rounds_left = np.full(len(cases), np.inf)
        self.bill_to_aim_at = np.full(len(cases), np.inf)
        """A round before the last keeps to about its even share of what can still be spent."""
        if self.policy.rounds is not None:
            self.rounds_left = np.maximum(self.policy.rounds - self.state.rounds, 1)
            situation = step.situation[cases]
            everything = (situation.price * situation.remaining).sum(axis=1)
            share = np.minimum(situation.left, everything) / self.rounds_left
            is_bound = (self.rounds_left > 1) & ~self.state.audited
            self.bill_to_aim_at[is_bound] = (situation.spent + share)[is_bound]

    def run(self) -> Floats:
        most = self.policy.per_round or self.places.shape[1]
        rows: Ints = np.arange(len(self.places))
        size = 1
        while len(rows) and size < most:
            count = min(self._items_at_once(size), most - size)
            prospects = self._prospects(rows, np.isfinite(self.places[rows]))
            rows = self._add(rows, prospects, range(size, size + count))
            if self.policy.catalog.has_overlaps:
                self._drop_spares(rows, size + count - 1)
            size += count
        if self.policy.has_stopping_rule and not self.advisor.model.layout.ordered:
            self._put_off()
        return self.places

    def _items_at_once(self, size: int) -> int:
        """How many items a round of `size` takes from one assessment. That bounds the time of a long one."""
        if self.advisor.model.layout.ordered:
            return 1
        return size if size >= _DOUBLES_FROM else max(1, size // _GROWTH)

    def _add(self, rows: Ints, prospects: _Prospects, places: range) -> Ints:
        """Give `places` in the rounds `rows` to the best items that fit. Returns the rows that grew."""
        positions = np.arange(len(rows))
        needed = prospects.needed.copy()
        due = prospects.due.copy()
        added_cost = np.zeros(len(rows))
        grew = np.zeros(len(rows), bool)
        for place in places:
            is_due = due.any(axis=1)
            item = np.where(is_due, due.argmax(axis=1), best_items(prospects.score, needed))
            cost = np.where(is_due, 0.0, prospects.price[positions, item])
            # The step has checked that the first item fits the budget.
            fits = (place == places.start) | (added_cost + cost <= prospects.limit)
            fits &= prospects.spent + added_cost + cost / 2 <= self.bill_to_aim_at[rows]
            taken = is_due | (needed[positions, item] & fits)
            self.places[rows[taken], item[taken]] = place
            due[positions, item] = False
            needed[positions, item] = False
            needed[~taken] = False
            added_cost += cost
            grew |= taken
        return rows[grew]

    def _drop_spares(self, rows: Ints, place: int) -> None:
        """Take out the items that reveal nothing beyond the panel that has just been given `place`."""
        catalog = self.policy.catalog
        places = self.places[rows]
        revealed = self.state.answered[rows] | catalog.columns_of(places == place)
        is_spare = self._may_leave(places) & ~catalog.touched(~revealed)
        self.places[rows] = np.where(is_spare, np.inf, places)

    def _put_off(self) -> None:
        """Take out of an earlier round the items that would not join it if they came last.

        A cheap question comes first by its gain for the price, though a test that joins later may settle
        most cases without it.
        """
        has_later_round = np.isfinite(self.rounds_left) & (self.rounds_left > 1)
        in_round = np.isfinite(self.places)
        pairs = np.argwhere(self._may_leave(self.places) & has_later_round[:, None])
        size = max(1, self.advisor.model.batch // _DRAWS)
        for start in range(0, len(pairs), size):
            rows, items = pairs[start : start + size].T
            left_out = (np.arange(len(rows)), items)
            others = in_round[rows]
            others[left_out] = False
            can_wait = ~self._prospects(rows, others).needed[left_out]
            self.places[rows[can_wait], items[can_wait]] = np.inf

    def _may_leave(self, places: Floats) -> Bools:
        """The items of each round but its last, the compulsory ones and the prerequisites of others."""
        catalog = self.policy.catalog
        in_round = np.isfinite(places)
        is_earlier = places < np.where(in_round, places, 0).max(axis=1, keepdims=True)
        return is_earlier & ~catalog.always & ~catalog.required_by(in_round)

    def _prospects(self, rows: Ints, in_round: Bools) -> _Prospects:
        draws = self.draws.shape[1]
        step = self._imagined_step(rows, in_round.repeat(draws, axis=0))
        eligible = step.wanted & step.situation.affordable & (step.stop != CONFIDENT)[:, None]
        scores = np.where(eligible, step.score, 0.0)
        # Prices and what is due are the same in every draw, since conditions go by real answers only.
        return _Prospects(
            score=self._with_static_order(rows, in_round, self._mean(scores)),
            needed=self._needed(rows, step, eligible),
            due=step.due[::draws],
            price=step.situation.price[::draws],
            limit=step.situation.limit[::draws],
            spent=step.situation.spent[::draws],
        )

    def _needed(self, rows: Ints, step: Step, eligible: Bools) -> Bools:
        """(rounds, items), by the rules at the top of this module."""
        policy = self.policy
        rounds_left = self.rounds_left[rows, None]
        goes_on = (step.stop == GOING)[:, None]
        chance_of_going_on = self._mean(goes_on)
        needed = (self._mean(eligible) > 0) & (chance_of_going_on > 0)
        if policy.rounds is None:
            return needed & (chance_of_going_on >= 0.5)
        if not policy.has_stopping_rule:
            return needed
        has_choice = ~step.must_go_on[:: self.draws.shape[1], None]
        rates = np.where(eligible, _rates(step), 0.0)
        is_useful = (rates >= _USEFUL * rates.max(axis=1, keepdims=True)) & eligible
        chance_of_use = self._mean(goes_on & is_useful)
        is_worth_it = (rounds_left == 1) | (chance_of_use >= 1 - 1 / (2 * rounds_left))
        if policy.min_gain is not None:
            # An item is paid for whatever the results turn out to be, so it is its mean gain that counts.
            is_worth_it &= self._mean(rates) >= policy.min_gain
        return needed & (is_worth_it | ~has_choice)

    def _with_static_order(self, rows: Ints, in_round: Bools, score: Floats) -> Floats:
        """Where nothing is known, the static order has the best item over hundreds of real cases.

        That holds while the round is the start of that order, at the prices for which it was fitted.
        """
        layout = self.advisor.model.layout
        order = self.advisor.static_order
        size = in_round.sum(axis=1)
        is_start = (in_round[:, order].argmin(axis=1) == size) & (size < layout.horizon)
        follows = is_start & ~self.state.answered[rows].any(axis=1)
        if not follows.any() or self.policy.order != "dynamic" or layout.ordered:
            return score
        if self.policy.catalog.same_prices(layout.catalog):
            score[follows, order[size[follows]]] = 2 * score[follows].max(axis=1) + _TINY
        return score

    def _mean(self, by_draw: Floats | Bools) -> Floats:
        """(rounds * draws, n) to (rounds, n)."""
        draws = self.draws.shape[1]
        return by_draw.reshape(-1, draws, by_draw.shape[1]).sum(axis=1) / draws

    def _imagined_step(self, rows: Ints, in_round: Bools) -> Step:
        """For each of `rows` and each draw, the step once the items `in_round` have given its results."""
        catalog = self.policy.catalog
        state = self.state[rows.repeat(self.draws.shape[1])]
        revealed = catalog.columns_of(in_round) & ~state.answered
        state.values[revealed] = self.draws[rows].reshape(state.values.shape)[revealed]
        if catalog.fees:
            state.payments[:] += catalog.fees_due(state.bought, in_round)
        state.bought[:] |= in_round
        return Step(self.advisor, state, self.policy, in_round)


def _rates(step: Step) -> Floats:
    """(cases, items): the gain per unit of cost. The item that the step takes counts for its whole plan.

    Scores would not do. Where a method plans, an idle item that is cheap scores almost as the best plan does.
    """
    rates = step.situation.per_cost(step.assessment.gain)
    going = np.flatnonzero(step.item >= 0)
    taken = (going, step.item[going])
    rates[taken] = np.maximum(rates[taken], step.assessment.worth[going])
    return rates
