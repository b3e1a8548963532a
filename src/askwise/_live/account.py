"""A case's account: what it has ordered, knows and owes, derived from its events one after another.

An event is a dict with one of the keys below. Items and fees go by name, and values by column.

=============  =======================================================================================
`order`        Items that are billed now, as one round. With `round`, they join that round instead.
`answer`       Results. They order the items that were not ordered. None takes a result back.
`know`         Values that are not billed. With `with_fees`, their one-time fees count as paid too.
`no_result`    Items that were charged for and found nothing.
`unavailable`  Items that cannot be had. They are not billed after all.
`cancel`       Items that go back on offer, as if they had never been ordered.
`confirm`      Columns whose far values a person has checked. A correction ends the confirmation.
`start`        Only as the first event: what the case had before, as the arguments of `acquire`.
=============  =======================================================================================
"""

import copy
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from askwise._live.arguments import as_mapping, columns_named, entries_named, names_in
from askwise._live.billing import cheapest_cover, receipt_of
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Record
from askwise.data.spelling import is_null
from askwise.errors import AskwiseError, listing
from askwise.models._protocol import Protocol
from askwise.policy.options import Policy
from askwise.schema.cases import Cases

EVENTS = {
    "order": ("round",),
    "answer": (),
    "know": ("with_fees",),
    "no_result": (),
    "unavailable": (),
    "cancel": (),
    "confirm": (),
    "start": (),
}
"""Each kind of event, with the further keys that it may have."""
START = ("known", "bought", "unavailable", "free", "confirmed", "round", "pending")
_MOST_ROUNDS = 10**9


class Order(NamedTuple):
    """The items that were ordered together, and any fee that was paid by name."""

    names: tuple[str, ...]
    covered: frozenset[str] = frozenset()
    """The fees that its items do not add to the bill."""
    rounds_done: int | None = None
    """For an order from before the first event: the user's own count of the rounds that are done."""


class Charges(NamedTuple):
    """What one order adds to the bill."""

    names: list[str]
    """Its items, each after the fees that came with it."""
    round: int | None
    """Its number among the rounds, or None if it used up none."""


class Account:
    """No container in it is ever changed in place, so a shallow copy is a separate account."""

    evidence: Cases
    """Every value that has been given, those that are withheld too."""
    written: Mapping[Any, Any] = {}
    """The same values as the user wrote them, the latest last."""
    orders: tuple[Order, ...] = ()
    unavailable: tuple[str, ...] = ()
    """Such an item keeps its place in its order, in case its result comes after all."""
    settled: frozenset[str] = frozenset()
    """The items from which nothing more is expected, even if they gave no value."""
    free_columns: Mapping[int, bool] = {}
    """The columns that are not billed, each with whether its one-time fees count as paid."""
    free_fees: frozenset[str] = frozenset()
    confirmed: frozenset[int] = frozenset()

    def __init__(
        self, fitted: Fitted, policy: Policy, events: Sequence[Any] = (), strict: bool = True
    ) -> None:
        """Unless it is `strict`, a category that training never saw is no evidence, and not a mistake."""
        self.fitted = fitted
        self.policy = policy
        self.catalog = policy.catalog
        self.strict = strict
        if events and kind_of(events[0]) == "start":
            self._start(events[0]["start"])
            events = events[1:]
        else:
            self.evidence = fitted.schema.case({})
        for event in events:
            self._apply(event)

    def after(self, event: Record) -> Self:
        later = copy.copy(self)
        later._apply(event)
        return later

    def _apply(self, event: Any) -> None:
        kind = kind_of(event)
        given = event[kind]
        match kind:
            case "order":
                self._order(entries_named(self.catalog, given, kind), event.get("round"))
            case "answer":
                self._answer(given)
            case "know":
                columns = dict.fromkeys(self._enter(given, kind), bool(event.get("with_fees")))
                self.free_columns = {**self.free_columns, **columns}
            case "no_result":
                names = entries_named(self.catalog, given, kind)
                self._order_late(names)
                self.settled = self.settled.union(names)
            case "unavailable":
                self._mark_unavailable(entries_named(self.catalog, given, kind))
            case "cancel":
                names = entries_named(self.catalog, given, kind)
                self._take_out(names)
                self._forget_results_of(names)
            case "confirm":
                self._confirm(given, kind)
            case "start":
                raise AskwiseError("Only the first event of a case can be its start.", ("events",))

    # What is derived

    @property
    def items(self) -> list[int]:
        """The items that are billed, in order."""
        index = self.catalog.index
        names = (name for order in self.orders for name in order.names if name not in self.unavailable)
        return [index[name] for name in names if name in index]

    def bill(self) -> tuple[list[Charges], int]:
        """The charges of each order, and the number of rounds that are done or out."""
        bill = []
        paid: set[str] = set()
        rounds = 0
        for order in self.orders:
            names = self._charged(order, paid)
            if order.rounds_done is not None:
                rounds = order.rounds_done
                bill.append(Charges(names, None))
            elif self._uses_round(names):
                rounds += 1
                bill.append(Charges(names, rounds))
            else:
                bill.append(Charges(names, None))
        return bill, rounds

    def awaited(self, items: list[int]) -> list[int]:
        """Those of the billed `items` whose results have not come."""
        catalog = self.catalog
        unsettled = [item for item in items if catalog.names[item] not in self.settled]
        if not unsettled:
            return []
        answered = self.evidence.answered[0]
        billed = set(items)

        def has_result(item: int) -> bool:
            columns = catalog.items[item].columns
            alone = [column for column in columns if len(billed.intersection(catalog.sources[column])) == 1]
            own = [column for column in alone if column not in self.free_columns]
            return any(answered[column] for column in own or columns)

        return [item for item in unsettled if not has_result(item)]

    def usable(self) -> tuple[Cases, Bools | None]:
        """The evidence without the results whose condition fails, and (1, items) those that it fails for.

        What is withheld can meet no other item's condition. A catalog with no condition gives None.
        """
        catalog = self.catalog
        values, answered = self.evidence.values, self.evidence.answered
        if not catalog.conditions:
            return self.evidence, None
        while True:
            refuted = catalog.conditions.refuted(values, self.evidence.answered)
            withheld = answered & ~catalog.columns_of(~refuted)
            if not withheld.any():
                return Cases(values, answered), refuted
            values = np.where(withheld, np.nan, values)
            answered = answered & ~withheld

    def waived(self) -> frozenset[str]:
        """The one-time fees that count as paid, though the case was not charged for them."""
        catalog = self.catalog
        fees = self.free_fees
        for column in (column for column, with_fees in self.free_columns.items() if with_fees):
            shared = set.intersection(*(set(catalog.fees_of[item]) for item in catalog.sources[column]))
            fees |= {catalog.fees[fee].name for fee in shared if not catalog.each_round[fee]}
        return fees

    def answers(self) -> dict[int, Any]:
        """The answer in each column, in one spelling. A refusal or a limit such as "<5" stays as written."""
        schema = self.fitted.schema
        answers = {}
        for key, written in self.written.items():
            for column in _columns_of_key(self.fitted, key):
                value = self.evidence.values[0, column]
                is_limit = isinstance(written, str) and written.lstrip().startswith(("<", ">", "≤", "≥"))
                if self.evidence.answered[0, column]:
                    answers[column] = (
                        written if is_limit or np.isnan(value).all() else schema.spell(column, value)
                    )
        return answers

    def _charged(self, order: Order, paid: set[str]) -> list[str]:
        """The names on the bill for one order. Its one-time fees are added to `paid`."""
        catalog = self.catalog
        # A fee that was paid before the first event stays paid, even if it cannot be had again.
        is_past = order.rounds_done is not None
        kept = [
            name
            for name in order.names
            if name not in self.unavailable or (is_past and name in catalog.fee_index)
        ]
        if not catalog.fees:
            return kept
        names: list[str] = []
        for name in kept:
            if name in catalog.index:
                needed = (catalog.fees[fee].name for fee in catalog.fees_of[catalog.index[name]])
                names += [fee for fee in needed if not (fee in order.covered or fee in paid or fee in names)]
            if name not in paid:
                names.append(name)
        paid.update(fee.name for fee in catalog.fees if not fee.each_round and fee.name in names)
        return names

    def _uses_round(self, names: list[str]) -> bool:
        """An item uses up a round unless it is immediate, or it and the fees that came with it are free."""
        catalog = self.catalog
        for item in (catalog.index[name] for name in names if name in catalog.index):
            fees = (catalog.fees[fee] for fee in catalog.fees_of[item])
            has_price = catalog.items[item].cost or any(fee.cost for fee in fees if fee.name in names)
            if has_price and not catalog.immediate[item]:
                return True
        return False

    # Orders

    def _order(self, names: list[str], round: Any = None) -> None:
        catalog = self.catalog
        billed = set(self.items)
        items = [catalog.index[name] for name in names if name in catalog.index]
        their_fees = {catalog.fees[fee].name for item in items for fee in catalog.fees_of[item]}
        new = tuple(
            name for name in names if name not in their_fees and catalog.index.get(name) not in billed
        )
        self._take_out([name for name in new if name in self.unavailable])
        place = len(self.orders) if round is None else self._place_of_round(round)
        if place < len(self.orders):
            joined = self.orders[place]._replace(names=self.orders[place].names + new)
            self.orders = (*self.orders[:place], joined, *self.orders[place + 1 :])
        elif new:
            self.orders += (Order(new, self.waived()),)

    def _place_of_round(self, round: Any) -> int:
        bill, rounds = self.bill()
        places = {charges.round: place for place, charges in enumerate(bill) if charges.round}
        places[rounds + 1] = len(bill)
        if not isinstance(round, Integral) or int(round) not in places:
            raise AskwiseError(
                f"There is no round {round!r:.40} to add to. Choose from {listing(places)}.", ("round",)
            )
        return places[int(round)]

    def _order_late(self, names: list[str]) -> None:
        """A result has come for these items. One that had been given up goes back into its own round."""
        placed = {name for order in self.orders for name in order.names}
        self.unavailable = tuple(name for name in self.unavailable if name not in names)
        self._order([name for name in names if name not in placed])

    def _take_out(self, names: list[str]) -> None:
        if names:
            orders = (
                order._replace(names=tuple(name for name in order.names if name not in names))
                for order in self.orders
            )
            self.orders = tuple(order for order in orders if order.names or order.rounds_done is not None)
            self.unavailable = tuple(name for name in self.unavailable if name not in names)

    def _mark_unavailable(self, names: list[str]) -> None:
        """A fee takes with it the items that need it and are still awaited."""
        closed = self.catalog.closed_by(names)[0]
        names = names + [self.catalog.names[item] for item in self.awaited(self.items) if closed[item]]
        self.unavailable = tuple(dict.fromkeys([*self.unavailable, *names]))
        self._forget_results_of(names)

    # Values

    def _answer(self, given: Any) -> None:
        catalog = self.catalog
        columns = self._enter(given, "answer")
        self.free_columns = {
            column: fees for column, fees in self.free_columns.items() if column not in columns
        }
        billed = self.items
        covered = {column for item in billed for column in catalog.items[item].columns}
        if unpaid := set(columns) - covered:
            ordered = (catalog.index.get(name) for order in self.orders for name in order.names)
            late = [
                item
                for item in ordered
                if item is not None and unpaid.intersection(catalog.items[item].columns)
            ]
            path = cheapest_cover(
                catalog, sorted(unpaid), billed + late, catalog.closed_by(self.unavailable)[0]
            )
            self._order_late([catalog.names[item] for item in path[len(billed) :]])

    def _enter(self, given: Any, field: str) -> list[int]:
        """Take in values, and return the columns that they answer. An empty one takes a value back."""
        given = as_mapping(given, field)
        try:
            new = self.fitted.schema.case(given, self.strict)
        except AskwiseError as error:
            raise AskwiseError(str(error), (field, *error.field[1:])) from None
        old = self.evidence
        columns = new.answered[0].nonzero()[0].tolist()
        named = {column for key in given for column in _columns_of_key(self.fitted, key)}
        self._forget(named.difference(columns))
        values = self.evidence.values.copy()
        values[new.answered] = new.values[new.answered]
        self.evidence = Cases(values, self.evidence.answered | new.answered)
        checked = [column for column in self.confirmed if old.answered[0, column]]
        self.confirmed -= {column for column in checked if (values[0, column] != old.values[0, column]).any()}
        kept = {key: value for key, value in self.written.items() if key not in given}
        self.written = kept | {key: value for key, value in given.items() if not is_null(value)}
        return columns

    def _forget_results_of(self, names: list[str]) -> None:
        """Of items that are no longer billed. A value stays if it is free, or a billed item reveals it."""
        catalog = self.catalog
        kept = {column for item in self.items for column in catalog.items[item].columns}
        own = {
            column
            for name in names
            if name in catalog.index
            for column in catalog.items[catalog.index[name]].columns
        }
        self.settled = self.settled.difference(names)
        self._forget(own.difference(kept, self.free_columns))

    def _forget(self, columns: set[int]) -> None:
        if not columns:
            return
        values, answered = self.evidence.values.copy(), self.evidence.answered.copy()
        values[0, list(columns)] = np.nan
        answered[0, list(columns)] = False
        self.evidence = Cases(values, answered)
        self.written = {
            key: value
            for key, value in self.written.items()
            if any(answered[0, column] for column in _columns_of_key(self.fitted, key))
        }
        self.free_columns = {
            column: fees for column, fees in self.free_columns.items() if column not in columns
        }
        self.confirmed -= columns

    def _confirm(self, given: Any, field: str) -> None:
        schema = self.fitted.schema
        names = dict.fromkeys(map(str, names_in(given, field, self.catalog)))
        self.confirmed |= {column for name in names for column in columns_named(schema, name, (field,))}

    # What the case had before its first event

    def _start(self, given: Any) -> None:
        if not isinstance(given, dict) or given.keys() - START:
            raise AskwiseError(f"A start is an object that may hold {listing(START)}.", ("start",))
        catalog = self.catalog
        self.written = as_mapping(given.get("known"))
        self.evidence = self.fitted.schema.case(self.written, self.strict)
        listed = entries_named(catalog, given.get("bought"), "bought")
        missing = entries_named(catalog, given.get("unavailable"), "unavailable")
        rounds = _rounds_done(given.get("round"), self.policy)
        if given.get("free") is not None:
            self._set_free(names_in(given["free"], "free", catalog), listed)
        if given.get("confirmed") is not None:
            self._confirm(given["confirmed"], "confirmed")

        path = self._items_had(listed, missing)
        receipt = receipt_of(catalog, path, listed, rounds)
        if catalog.fees:
            paid_ahead = [name for name in listed if name in catalog.fee_index and name not in receipt]
            receipt = paid_ahead + [name for name in receipt if name not in self.free_fees]
        self.orders = (Order(tuple(receipt), frozenset(catalog.fee_index), rounds or 0),)
        self.settled = frozenset(receipt)
        self.unavailable = tuple(name for name in missing if catalog.index.get(name) not in path)
        if pending := entries_named(catalog, given.get("pending"), "pending"):
            # It lists the rest of a round that has been counted, with only the fees that are still due.
            items = tuple(name for name in pending if name in catalog.index and name not in receipt)
            self.orders += (Order(items, frozenset(catalog.fee_index).difference(pending), rounds or 0),)

    def _set_free(self, names: list[Any], listed: list[str]) -> None:
        """A name stands for a fee, or else for the known columns of a column or an item."""
        catalog, schema = self.catalog, self.fitted.schema
        columns: list[int] = []
        for name in dict.fromkeys(map(str, names)):
            entry = catalog.entry_named(name)
            if entry is not None and not entry.columns:
                self.free_fees |= set() if entry.each_round or entry.name in listed else {entry.name}
            elif name in catalog.index and name not in schema.sources:
                columns += catalog.items[catalog.index[name]].columns
            else:
                columns += columns_named(schema, name, ("free",))
        self.free_columns = {column: False for column in columns if self.evidence.answered[0, column]}

    def _items_had(self, listed: list[str], missing: list[str]) -> list[int]:
        """The items that are `listed`, then those that must have revealed the other billed columns.

        These are the cheapest that could have, except that a protocol knows which it would have ordered.
        """
        catalog = self.catalog
        billed = self.evidence.answered
        if self.free_columns:
            billed = billed.copy()
            billed[0, list(self.free_columns)] = False
        path = [catalog.index[name] for name in listed if name in catalog.index]
        avoided = catalog.closed_by(missing)[0]
        if isinstance(model := self.fitted.advisor.model, Protocol):
            path, avoided = model.progress(self.evidence.values, billed, path, avoided)
        return cheapest_cover(catalog, billed.nonzero()[1].tolist(), path, avoided)


def start_of(*arguments: Any) -> Record:
    """The content of a `start` event, from the arguments of `acquire` in the order of `START`."""
    return dict(zip(START, arguments, strict=False))


def kind_of(event: Any) -> str:
    kinds = [kind for kind in event if kind in EVENTS] if isinstance(event, dict) else []
    if len(kinds) != 1 or (len(event) > 1 and not event.keys() <= {kinds[0], *EVENTS[kinds[0]]}):
        raise AskwiseError(
            f'An event has one of the keys {listing(EVENTS)}, as in {{"order": ["scan"]}}.', ("events",)
        )
    return kinds[0]


def _columns_of_key(fitted: Fitted, key: Any) -> tuple[int, ...]:
    """The columns of a key that the schema has taken. One that `fit` left out has none."""
    try:
        return columns_named(fitted.schema, key)
    except AskwiseError:
        entry = fitted.layout.catalog.entry_named(str(key))
        return () if entry is None else entry.columns


def _rounds_done(given: Any, policy: Policy) -> int | None:
    """None if the case does not go by rounds."""
    if given is None:
        return 0 if policy.in_rounds else None
    if isinstance(given, bool) or not isinstance(given, Integral) or not 0 <= int(given) <= _MOST_ROUNDS:
        raise AskwiseError(
            f"round is the number of rounds that are done: a whole number of 0 or more, not {given!r:.40}.",
            ("round",),
        )
    return int(given)
