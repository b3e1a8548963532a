"""Which items and fees a case must have had, where its user gives values and does not say what was bought.

The items are the cheapest that reveal those columns. That is a weighted set cover, which is solved in bounded
time. Its `choices` hold, for each column that is to be revealed, the items that could reveal it.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy import optimize, sparse

from askwise._utils.arrays import Bools, Floats
from askwise.catalog.items import Catalog

_EXACT_ITEMS = 20
"""With up to this many items to choose among, every subset is priced. That takes about 25 ms."""
_RELAXED_PAIRS = 1500
"""With up to this many pairs of an item and a column or fee, a linear program guides the choice."""
_TIE_BREAK = 1e-7
_SOLVER_SCALE = 1e4
"""The solver's tolerance is absolute, and would swallow the tie-break of prices that are at most 1."""


def cheapest_cover(catalog: Catalog, columns: Iterable[int], path: list[int], closed: Bools) -> list[int]:
    """`path`, then the cheapest further items that reveal those of `columns` that it does not.

    Items that are `closed` are used only for a column that has no other source.
    """
    covered = {column for item in path for column in catalog.items[item].columns}
    choices = [catalog.sources[column] for column in columns if column not in covered]
    if any(len(sources) > 1 for sources in choices):
        choices = [[item for item in sources if not closed[item]] or sources for sources in choices]
    forced = {sources[0] for sources in choices if len(sources) == 1}
    open_choices = [sources for sources in choices if forced.isdisjoint(sources)]
    if open_choices:
        problem = _SetCover(catalog, open_choices, paid=[*path, *forced])
        forced |= problem.exact() if len(problem.items) <= _EXACT_ITEMS else problem.approximate()
    return path + sorted(forced)


class _SetCover:
    """The items to choose among, numbered from 0, and the fees that did not come with the items `paid`."""

    def __init__(self, catalog: Catalog, choices: list[list[int]], paid: list[int]) -> None:
        self.items = sorted({item for sources in choices for item in sources})
        number_of = {item: number for number, item in enumerate(self.items)}
        self.choices = [[number_of[item] for item in sources] for sources in choices]
        is_open = catalog.needs_fee[self.items].any(axis=0) & ~catalog.needs_fee[paid].any(axis=0)
        self.needs_fee = catalog.needs_fee[self.items][:, is_open]
        """(items, fees)."""

        # Among equal bills, fewer and earlier items win.
        prices = np.r_[catalog.costs[self.items], catalog.fee_costs[is_open]]
        tie_break = _TIE_BREAK * (1 + np.arange(len(prices)) / len(prices))
        self.prices = prices / (prices.max() or 1.0) + tie_break
        """Of the items, then of the fees."""

    def exact(self) -> set[int]:
        """Find what each set of items saves if it is left out. A set is a number with a bit for each item.

        A price is saved once all the items that carry it are left out, and leaving out all the sources of
        a column saves minus infinity. So a set's saving is a sum over its subsets, made one bit at a time.
        """
        bits = 1 << np.arange(len(self.items))
        savings = np.zeros(1 << len(self.items))
        np.add.at(savings, np.r_[bits, bits @ self.needs_fee], self.prices)
        savings[[bits[sources].sum() for sources in self.choices]] = -np.inf
        for bit in bits:
            without_and_with = savings.reshape(-1, 2, bit)
            without_and_with[:, 1] += without_and_with[:, 0]
        left_out = savings.argmax()
        return {item for item, bit in zip(self.items, bits, strict=True) if not left_out & bit}

    def approximate(self) -> set[int]:
        """Take each item that adds a column, then drop those that others have made spare, dearest first.

        Items come by their share in the linear program's solution, and then by their price for a column.
        """
        count = len(self.items)
        columns_of: list[list[int]] = [[] for _ in range(count)]
        for column, sources in enumerate(self.choices):
            for item in sources:
                columns_of[item].append(column)
        sizes = np.array([len(columns) for columns in columns_of])
        prices = self.prices[:count] + self.needs_fee @ self.prices[count:]
        shares = self._shares() if sizes.sum() + self.needs_fee.sum() <= _RELAXED_PAIRS else np.zeros(count)

        chosen = []
        times_covered: Counter[int] = Counter()
        for item in np.lexsort((prices / sizes, -shares.round(6))).tolist():
            if not all(column in times_covered for column in columns_of[item]):
                chosen.append(item)
                times_covered.update(columns_of[item])
        needed = set()
        for item in sorted(chosen, key=lambda item: -self.prices[item]):
            if all(times_covered[column] > 1 for column in columns_of[item]):
                times_covered.subtract(columns_of[item])
            else:
                needed.add(self.items[item])
        return needed

    def _shares(self) -> Floats:
        """How much of each item the cheapest cover takes, if items may be taken in part.

        The variables are the items and then the fees. Each column's items add up to 1 or more, and each fee
        is at least as large as any item that needs it.
        """
        count = len(self.items)
        covers = [dict.fromkeys(sources, 1) for sources in self.choices]
        needs = [{count + fee: 1, item: -1} for item, fee in np.argwhere(self.needs_fee)]
        rows = covers + needs
        cells = [(row, column, value) for row, terms in enumerate(rows) for column, value in terms.items()]
        row_numbers, column_numbers, values = np.array(cells, np.int32).T
        matrix = sparse.csc_array((values, (row_numbers, column_numbers)), (len(rows), len(self.prices)))
        least = np.r_[np.ones(len(covers)), np.zeros(len(needs))]
        solved = optimize.linprog(_SOLVER_SCALE * self.prices, A_ub=-matrix, b_ub=-least, bounds=(0, 1))
        return np.asarray(solved.x[:count])


def receipt_of(catalog: Catalog, path: list[int], listed: list[str], rounds: int | None) -> list[str]:
    """The items of `path` with their fees, for a case whose `bought` is `listed`.

    A fee that is due each round is paid as often as it is listed, and at least as often as it must have
    been in `rounds` rounds. With `rounds` None, each item was a round of its own.
    """
    if not catalog.repeated_fees:
        return catalog.receipt([path])
    # How many payments of each fee are still to be placed. A listed `each_round` fee keeps its own place.
    to_add = Counter({catalog.fees[fee].name: 1 for item in path for fee in catalog.fees_of[item]})
    for fee in catalog.repeated_fees:
        name = catalog.fees[fee].name
        to_add[name] = _fewest_payments(catalog, fee, path, rounds) - listed.count(name)
    listed_items = sum(name in catalog.index for name in listed)

    receipt = []
    just_paid: set[str] = set()
    for name in listed + [catalog.names[item] for item in path[listed_items:]]:
        if name in catalog.index:
            needed = [catalog.fees[fee].name for fee in catalog.fees_of[catalog.index[name]]]
            due = [fee for fee in needed if to_add[fee] > 0 and fee not in just_paid]
            receipt += [*due, name]
            to_add.subtract(due)
            just_paid.difference_update(needed)
        elif catalog.each_round[catalog.fee_index[name]]:
            receipt.append(name)
            just_paid.add(name)
        elif to_add.pop(name, 0):
            receipt.append(name)
    return receipt


def _fewest_payments(catalog: Catalog, fee: int, path: list[int], rounds: int | None) -> int:
    needs = catalog.needs_fee[path, fee]
    if rounds is None:
        return int(needs.sum())
    could_fill_a_round = ~needs & ~catalog.given_free[path] & ~catalog.immediate[path]
    return int(min(needs.sum(), max(1, rounds - could_fill_a_round.sum())))
