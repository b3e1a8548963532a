"""What can be bought: items, the columns that they reveal, their fees, prerequisites and conditions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.conditions import Clause, Conditions
from askwise.catalog.incidence import Incidence
from askwise.errors import AskwiseError
from askwise.schema.cases import Schema


@dataclass(frozen=True)
class Entry:
    """An item, or a fee if it reveals no column."""

    name: str
    cost: float
    columns: tuple[int, ...] = ()
    requires: tuple[str, ...] = ()
    question: str = ""
    only_if: str = ""
    """The condition as the user wrote it."""
    clauses: tuple[Clause, ...] = ()
    """The same condition, parsed."""
    always: bool = False
    delay: float | None = None
    """How long the result takes. An item with a delay of 0 uses no round."""
    each_round: bool = False
    """For a fee: whether it is paid in every round that needs it."""

    def to_record(self) -> Record:
        return vars(self) | {"clauses": [clause.to_record() for clause in self.clauses]}

    @classmethod
    def from_record(cls, record: Record) -> "Entry":
        sequences: Record = {
            "columns": tuple(record["columns"]),
            "requires": tuple(record["requires"]),
            "clauses": tuple(map(Clause.from_record, record["clauses"])),
        }
        return cls(**record | sequences)


def required_names(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """The fees and items that each entry requires. What a fee requires passes to those that need it."""
    direct = {entry.name: entry.requires for entry in entries}
    fees = {entry.name for entry in entries if not entry.columns}
    required: dict[str, list[str]] = {}
    for name in in_order(direct, "Remove one of these from the 'requires' column."):
        names = []
        for other in direct[name]:
            names += [*required[other], other] if other in fees else [other]
        required[name] = list(dict.fromkeys(names))
    return required


def in_order(needs: Mapping[str, Sequence[str]], remedy: str) -> list[str]:
    """The names, each after those that it needs."""
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise AskwiseError(f"The catalog's prerequisites form a cycle: {cycle}. {remedy}") from None


class Catalog:
    """The entries as arrays over a batch of cases.

    Items are numbered in the order of their rows, and so are fees. No operation costs the square of
    the number of items.
    """

    def __init__(self, entries: Sequence[Entry], width: int, empty_columns: Iterable[int] = ()) -> None:
        self.entries = tuple(entries)
        self.width = width
        """The number of columns."""
        self.empty_columns = tuple(map(int, empty_columns))
        """The columns that were empty in every training row. No item is offered for their sake."""
        self.items = tuple(entry for entry in entries if entry.columns)
        self.fees = tuple(entry for entry in entries if not entry.columns)
        self.names = [item.name for item in self.items]
        self.index = {name: number for number, name in enumerate(self.names)}
        self.fee_index = {fee.name: number for number, fee in enumerate(self.fees)}
        self.costs = np.array([item.cost for item in self.items], dtype=float)
        self.fee_costs = np.array([fee.cost for fee in self.fees], dtype=float)
        self.always = np.array([item.always for item in self.items], dtype=bool)
        self.has_always = bool(self.always.any())
        self.has_free_or_always = self.has_always or not self.costs.all()
        self.each_round = np.array([fee.each_round for fee in self.fees], dtype=bool)
        self.repeated_fees: list[int] = np.flatnonzero(self.each_round).tolist()
        self.has_delays = any(entry.delay is not None for entry in self.entries)
        self._reveals = Incidence.of([item.columns for item in self.items], width)

        required = required_names(entries)
        self.fees_of = [_numbers(required[name], self.fee_index) for name in self.names]
        self.needs_fee: Bools = Incidence.of(self.fees_of, len(self.fees)).matrix.toarray() > 0
        """(items, fees)."""
        self.required_items = [_numbers(required[name], self.index) for name in self.names]
        """For each item, the items under its `requires`."""
        self._requires = Incidence.of(self.required_items, len(self))
        self.conditions = Conditions([self._clauses_of(item) for item in range(len(self))])
        self.prerequisites_of = self._with_condition_sources() if self.conditions else self.required_items
        """For each item, those that a plan must buy first: also the items behind its condition's columns."""
        self.has_prerequisites = any(self.prerequisites_of)

        self.given_free: Bools = (self.costs == 0) & ~self.needs_fee.any(axis=1)
        """Prior information. Among ordered items it stands outside time."""
        self.is_flat = not self.fees and len(set(self.costs[self.costs > 0])) <= 1
        """Whether every item that is not free has the same price."""
        self.opening: Bools = self.given_free & [not needs for needs in self.prerequisites_of]
        """The free items that every case has from the start."""

    @classmethod
    def uniform(cls, columns: Sequence[str]) -> "Catalog":
        """Each column as an item of cost 1."""
        return cls([Entry(name, 1.0, (number,)) for number, name in enumerate(columns)], len(columns))

    @classmethod
    def of_schema(cls, schema: Schema) -> "Catalog":
        """Each column of the user's table as an item of cost 1, even if it became several columns."""
        entries = [
            Entry(source, 1.0, columns, question=schema.question_of(source))
            for source, columns in schema.sources.items()
        ]
        return cls(entries, len(schema.names))

    def __len__(self) -> int:
        return len(self.items)

    def entry_named(self, name: str) -> Entry | None:
        """The item or fee with this name, or else with this name in another letter case."""
        return self._by_name.get(name) or self._by_name.get(name.strip().casefold())

    def closed_by(self, names: Sequence[str]) -> Bools:
        """(1, items): the items among `names`, and those that need a fee among them."""
        closed = np.zeros((1, len(self)), bool)
        if names:
            closed[0, [self.index[name] for name in names if name in self.index]] = True
            closed |= self.needs_fee[:, [fee.name in names for fee in self.fees]].any(axis=1)
        return closed

    @lazy
    def _by_name(self) -> dict[str, Entry]:
        folded = {entry.name.casefold(): entry for entry in self.entries}
        return folded | {entry.name: entry for entry in self.entries}

    # Columns

    def columns_of(self, items: Bools) -> Bools:
        """The columns that `items` reveal: (cases, items) to (cases, columns)."""
        return self._reveals.transposed.touched(items)

    def touched(self, columns: Bools) -> Bools:
        """The items that reveal at least one of `columns`: (cases, columns) to (cases, items)."""
        return self._reveals.touched(columns)

    def cells(self, items: Ints) -> tuple[Ints, Ints]:
        """Every column that each of `items` reveals, as its position in `items` and the column."""
        return self._reveals.cells(items)

    @lazy
    def sources(self) -> list[list[int]]:
        """For each column, the items that reveal it."""
        return self._reveals.transposed.matrix.tolil().rows.tolist()

    @lazy
    def has_overlaps(self) -> bool:
        """Whether some column is revealed by more than one item."""
        return any(len(items) > 1 for items in self.sources)

    def informative(self, known: Bools) -> Bools:
        """(cases, items): the items that would reveal a column that is not `known` and not always empty."""
        unknown = ~known
        if not self.empty_columns:
            return self.touched(unknown)
        compulsory = self.touched(unknown) & self.always
        unknown[:, list(self.empty_columns)] = False
        return self.touched(unknown) | compulsory

    # Prerequisites and conditions

    def waiting_on(self, items: Bools) -> Bools:
        """The items that directly require one of `items`."""
        return self._requires.touched(items)

    def required_by(self, items: Bools) -> Bools:
        """The items that `items` directly require."""
        return self._requires.transposed.touched(items)

    def with_prerequisites(self, items: Bools) -> Bools:
        """`items` and all that must be bought before them, to meet their conditions too."""
        while self.has_prerequisites and (more := self._planned_before.touched(items) & ~items).any():
            items = items | more
        return items

    def ruled_out(self, values: Floats) -> Bools:
        """(cases, columns): the cells that cannot be had, because a condition is known to be false."""
        items = self.conditions.refuted(values, ~np.isnan(values))
        while True:
            columns = ~self.columns_of(~items)
            more = (self.conditions.naming(columns) | self.waiting_on(items)) & ~items
            if not more.any():
                return columns
            items |= more

    def passed(self, reached: Bools) -> Bools:
        """The time steps up to and including the last one `reached`."""
        steps = reached & ~self.given_free
        return np.logical_or.accumulate(steps[:, ::-1], axis=1)[:, ::-1] & ~self.given_free

    @lazy
    def _planned_before(self) -> Incidence:
        return Incidence.of(self.prerequisites_of, len(self)).transposed

    def _with_fees(self, item: int) -> list[Entry]:
        return [self.items[item], *(self.fees[fee] for fee in self.fees_of[item])]

    def _clauses_of(self, item: int) -> list[Clause]:
        return [clause for entry in self._with_fees(item) for clause in entry.clauses]

    def _with_condition_sources(self) -> list[list[int]]:
        needs = {}
        for number, item in enumerate(self.items):
            names = [self.names[other] for other in self.required_items[number]]
            for clause in self.conditions.clauses_of[number]:
                names.append(self._usual_source(clause.column, number).name)
            needs[item.name] = list(dict.fromkeys(names))
        in_order(needs, "An item's 'only_if' cannot depend on what the item itself reveals or leads to.")
        return [_numbers(needs[name], self.index) for name in self.names]

    def _usual_source(self, column: int, conditional: int) -> Entry:
        """Among the items that reveal a column of an item's condition, the one that plans count on."""
        later = (np.arange(len(self)) == conditional)[None]
        while (more := self.waiting_on(later) & ~later).any():
            later = later | more

        def drawbacks(item: int) -> tuple[bool, bool, float]:
            return later[0, item], bool(self.conditions.clauses_of[item]), self.costs[item]

        return self.items[min(self.sources[column], key=drawbacks)]

    # Time

    @lazy
    def delays(self) -> Floats:
        """(items,): how long each result takes, with its fees. NaN where the catalog does not say."""
        delays = np.full(len(self), np.nan)
        for item in range(len(self)):
            if stated := [entry.delay for entry in self._with_fees(item) if entry.delay is not None]:
                delays[item] = max(stated)
        return delays

    @lazy
    def immediate(self) -> Bools:
        """(items,): the items with a delay of 0, which use no round."""
        return (self.delays == 0) & [item.delay is not None for item in self.items]

    # Prices

    def fees_paid(self, bought: Bools) -> Bools:
        """(cases, fees): the fees that came with `bought`."""
        return bought @ self.needs_fee

    def fees_due(self, bought: Bools, items: Bools) -> Bools:
        """(cases, fees): the fees to pay for a round of `items`, after `bought`."""
        return self.fees_paid(items) & (self.each_round | ~self.fees_paid(bought))

    def prices(self, bought: Bools, in_round: Bools | None = None) -> Floats:
        """(cases, items): what each item would add to the bill, unpaid fees included.

        A fee that is due each round counts as paid only if it came with the items `in_round`.
        """
        if not self.fees:
            return self.costs[None] if len(bought) == 1 else np.broadcast_to(self.costs, bought.shape)
        unpaid = ~self.fees_paid(bought) | self.each_round
        if in_round is not None:
            unpaid &= ~self.fees_paid(in_round)
        return self.costs + (unpaid * self.fee_costs) @ self.needs_fee.T

    def total(self, bought: Bools, payments: Ints | None = None) -> Floats:
        """(cases,): the cost of `bought`. `payments` counts how often each fee was paid, by default once."""
        if not self.fees:
            return bought @ self.costs
        times_paid = self.fees_paid(bought) if payments is None else payments
        return bought @ self.costs + times_paid @ self.fee_costs

    def bill(self, bought: Bools, payments: Ints | None = None) -> Floats:
        """The same, rounded so that sums of cents are exact."""
        return self.total(bought, payments).round(self.decimals)

    def receipt(self, rounds: Iterable[Iterable[int]]) -> list[str]:
        """The names of the items of each round. A fee comes before the item with which it is paid."""
        if not self.fees:
            return [self.names[item] for items in rounds for item in items]
        names = []
        paid: set[int] = set()
        for items in rounds:
            paid = {fee for fee in paid if not self.fees[fee].each_round}
            for item in items:
                names += [self.fees[fee].name for fee in self.fees_of[item] if fee not in paid]
                names.append(self.names[item])
                paid.update(self.fees_of[item])
        return names

    @lazy
    def typical_cost(self) -> float:
        """The mean price of the items that are not free."""
        prices = self.prices(np.zeros((1, len(self)), bool))
        return float(prices[prices > 0].mean()) if prices.any() else 1.0

    @lazy
    def median_price(self) -> float:
        """Of the items that are not free."""
        prices = self.prices(np.zeros((1, len(self)), bool))
        return float(np.median(prices[prices > 0])) if prices.any() else 1.0

    @lazy
    def least_cost(self) -> float:
        """The lowest price above 0."""
        return min((entry.cost for entry in self.entries if entry.cost > 0), default=1.0)

    @lazy
    def decimals(self) -> int:
        """The decimals to which bills are rounded: ten, or more where prices are very small."""
        return min(300, max(10, 6 - math.floor(math.log10(self.least_cost))))

    def same_prices(self, other: "Catalog") -> bool:
        return self is other or self.entries == other.entries

    def repriced(self, costs: dict[str, float]) -> "Catalog":
        entries = [replace(entry, cost=costs.get(entry.name, entry.cost)) for entry in self.entries]
        return Catalog(entries, self.width, self.empty_columns)

    def with_empty_columns(self, columns: Iterable[int]) -> "Catalog":
        return Catalog(self.entries, self.width, columns)

    # Storage

    def to_record(self) -> Record:
        entries = [entry.to_record() for entry in self.entries]
        return {"entries": entries, "width": self.width, "empty_columns": list(self.empty_columns)}

    @classmethod
    def from_record(cls, record: Record) -> "Catalog":
        entries = [Entry.from_record(row) for row in record["entries"]]
        return cls(entries, record["width"], record["empty_columns"])


def _numbers(names: Iterable[str], index: dict[str, int]) -> list[int]:
    return [index[name] for name in names if name in index]
