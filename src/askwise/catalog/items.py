"""What can be bought: items, the columns that they reveal, their fees and prerequisites."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.incidence import Incidence
from askwise.errors import AskwiseError


@dataclass(frozen=True)
class Entry:
    """One row of a catalog. An entry that reveals no column is a fee."""

    name: str
    cost: float
    columns: tuple[int, ...] = ()
    requires: tuple[str, ...] = ()
    question: str = ""


class Catalog:
    """The entries as arrays over a batch of cases.

    Items are numbered in the order of their rows, fees apart. No operation costs the square of
    the number of items.
    """

    def __init__(self, entries: Sequence[Entry], width: int) -> None:
        self.entries = tuple(entries)
        self.width = width
        self.items = tuple(entry for entry in entries if entry.columns)
        self.fees = tuple(entry for entry in entries if not entry.columns)
        self.names = [item.name for item in self.items]
        self.index = {name: number for number, name in enumerate(self.names)}
        self.costs = np.array([item.cost for item in self.items], dtype=float)
        self.fee_costs = np.array([fee.cost for fee in self.fees], dtype=float)
        self.fees_of, self.prerequisites_of = self._resolve()
        self._reveals = Incidence.of([item.columns for item in self.items], width)
        self._requires = Incidence.of(self.prerequisites_of, len(self))
        self.needs_fee: Bools = Incidence.of(self.fees_of, len(self.fees)).matrix.toarray() > 0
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

    def __len__(self) -> int:
        return len(self.items)

    def _resolve(self) -> tuple[list[list[int]], list[list[int]]]:
        """Each item's fees and real prerequisites. What a fee requires passes to the items that need it."""
        requires = {entry.name: entry.requires for entry in self.entries}
        fee_index = {fee.name: number for number, fee in enumerate(self.fees)}
        try:
            order = list(TopologicalSorter(requires).static_order())
        except CycleError as error:
            raise AskwiseError(
                f"The catalog's prerequisites form a cycle: {' -> '.join(error.args[1])}. "
                "Remove one of these from the 'requires' column."
            ) from None
        needs: dict[str, list[str]] = {}
        for name in order:
            chains = [[*needs[other], other] if other in fee_index else [other] for other in requires[name]]
            needs[name] = list(dict.fromkeys(other for chain in chains for other in chain))
        return (
            [[fee_index[other] for other in needs[name] if other in fee_index] for name in self.names],
            [[self.index[other] for other in needs[name] if other in self.index] for name in self.names],
        )

    def columns_of(self, items: Bools) -> Bools:
        """The columns that `items` reveal: (cases, items) to (cases, columns)."""
        return self._reveals.transposed.touched(items)

    def touched(self, columns: Bools) -> Bools:
        """The items that reveal at least one of `columns`: (cases, columns) to (cases, items)."""
        return self._reveals.touched(columns)

    def cells(self, items: Ints) -> tuple[Ints, Ints]:
        """Every column that each of `items` reveals, as its position in `items` and the column."""
        return self._reveals.cells(items)

    def waiting_on(self, items: Bools) -> Bools:
        """The items that have a direct prerequisite among `items`."""
        return self._requires.touched(items)

    def required_by(self, items: Bools) -> Bools:
        """The direct prerequisites of `items`."""
        return self._requires.transposed.touched(items)

    def with_prerequisites(self, items: Bools) -> Bools:
        """`items` and all that must be bought before them."""
        while self.has_prerequisites and (more := self.required_by(items) & ~items).any():
            items = items | more
        return items

    def passed(self, reached: Bools) -> Bools:
        """The time steps up to and including the last one `reached`."""
        steps = reached & ~self.given_free
        return np.logical_or.accumulate(steps[:, ::-1], axis=1)[:, ::-1] & ~self.given_free

    def fees_paid(self, bought: Bools) -> Bools:
        """(cases, fees): the fees that came with `bought`."""
        return bought @ self.needs_fee

    def prices(self, bought: Bools) -> Floats:
        """(cases, items): what each item would add to the bill, unpaid fees included."""
        if not self.fees:
            return self.costs[None] if len(bought) == 1 else np.broadcast_to(self.costs, bought.shape)
        return self.costs + (~self.fees_paid(bought) * self.fee_costs) @ self.needs_fee.T

    def bill(self, bought: Bools) -> Floats:
        """(cases,): the cost of `bought`, each fee once, rounded so that sums of cents are exact."""
        total = bought @ self.costs
        return (total + self.fees_paid(bought) @ self.fee_costs if self.fees else total).round(10)

    def receipt(self, path: Sequence[int] | Ints) -> list[str]:
        """The names of the items on `path`, each fee before the first item that needs it."""
        if not self.fees:
            return [self.names[item] for item in path]
        lines = ([*(self.fees[fee].name for fee in self.fees_of[item]), self.names[item]] for item in path)
        return list(dict.fromkeys(name for line in lines for name in line))

    @lazy
    def sources(self) -> list[list[int]]:
        """For each column, the items that reveal it."""
        return self._reveals.transposed.matrix.tolil().rows.tolist()

    @lazy
    def typical_cost(self) -> float:
        """The mean price of the items that are not free."""
        prices = self.prices(np.zeros((1, len(self)), bool))
        return float(prices[prices > 0].mean()) if prices.any() else 1.0

    def same_prices(self, other: "Catalog") -> bool:
        return self is other or self.entries == other.entries

    def repriced(self, costs: dict[str, float]) -> "Catalog":
        entries = [replace(entry, cost=costs.get(entry.name, entry.cost)) for entry in self.entries]
        return Catalog(entries, self.width)

    def to_record(self) -> Record:
        return {"entries": [asdict(entry) for entry in self.entries], "width": self.width}

    @classmethod
    def from_record(cls, record: Record) -> "Catalog":
        entries = [
            Entry(row["name"], row["cost"], tuple(row["columns"]), tuple(row["requires"]), row["question"])
            for row in record["entries"]
        ]
        return cls(entries, record["width"])
