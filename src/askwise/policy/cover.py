"""The cheapest items that reveal a set of columns: a weighted set cover, solved in bounded time."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy import optimize, sparse

from askwise._utils.arrays import Bools, Floats
from askwise.catalog.items import Catalog

_EXACT_ITEMS = 24
"""With up to this many items to choose among, the cover is the cheapest there is."""
_RELAXED_PAIRS = 1000
"""With up to this many pairs of a column and an item that reveals it, a linear program guides the choice."""
_SCALE = 1e4
_TIE_BREAK = 1e-7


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
        forced |= _cover(catalog, open_choices, [*path, *forced])
    return path + sorted(forced)


def _cover(catalog: Catalog, choices: list[list[int]], paid: list[int]) -> set[int]:
    """One item from each of `choices`, at a low joint price once the items `paid` have brought their fees.

    Items are taken by their share in the linear program's solution, and then by their price for a column.
    """
    columns_of: dict[int, list[int]] = {}
    for column, sources in enumerate(choices):
        for item in sources:
            columns_of.setdefault(item, []).append(column)
    items = sorted(columns_of)
    fee_costs = np.where(catalog.needs_fee[paid].any(axis=0), 0.0, catalog.fee_costs)
    prices = catalog.costs[items] + catalog.needs_fee[items] @ fee_costs
    price_per_column = prices / [len(columns_of[item]) for item in items]
    shares: Floats = np.zeros(len(items))
    if sum(map(len, choices)) <= _RELAXED_PAIRS:
        shares = _shares(catalog, items, choices, fee_costs)
    preferred = [items[at] for at in np.lexsort((price_per_column, -shares.round(6)))]
    return _without_spares(catalog, preferred, columns_of)


def _without_spares(catalog: Catalog, preferred: list[int], columns_of: dict[int, list[int]]) -> set[int]:
    """Take each item that adds a column, then drop those that others have made spare, dearest first."""
    chosen = []
    times_covered: Counter[int] = Counter()
    for item in preferred:
        if not all(column in times_covered for column in columns_of[item]):
            chosen.append(item)
            times_covered.update(columns_of[item])
    needed = set()
    for item in sorted(chosen, key=lambda item: -catalog.costs[item]):
        if all(times_covered[column] > 1 for column in columns_of[item]):
            times_covered.subtract(columns_of[item])
        else:
            needed.add(item)
    return needed


def _shares(catalog: Catalog, items: list[int], choices: list[list[int]], fee_costs: Floats) -> Floats:
    """How much of each item the cheapest cover takes: 0 or 1 among few items, and a fraction among many.

    The variables are the items and then the fees. Each column's items add up to 1 or more, and each fee is
    at least as large as any item that needs it.
    """
    prices = np.r_[catalog.costs[items], fee_costs]
    # Among equal bills, fewer and earlier items win. The solver's tolerance is absolute, hence the scale.
    tie_break = _TIE_BREAK * (1 + np.arange(len(prices)) / len(prices))
    costs = _SCALE * (prices / (prices.max() or 1.0) + tie_break)
    variable = {item: number for number, item in enumerate(items)}
    covers = [{variable[item]: 1 for item in sources} for sources in choices]
    needs = [{len(items) + fee: 1, variable[item]: -1} for item in items for fee in catalog.fees_of[item]]
    rows = covers + needs
    cells = [(row, column, value) for row, terms in enumerate(rows) for column, value in terms.items()]
    row_numbers, column_numbers, values = np.array(cells, np.int32).T
    matrix = sparse.csc_array((values, (row_numbers, column_numbers)), shape=(len(rows), len(costs)))
    solved = optimize.milp(
        costs,
        integrality=int(len(items) <= _EXACT_ITEMS),
        bounds=(0, 1),
        constraints=optimize.LinearConstraint(matrix, lb=[1] * len(covers) + [0] * len(needs)),
        options={"mip_rel_gap": 0.0},
    )
    return np.asarray(solved.x[: len(items)])
