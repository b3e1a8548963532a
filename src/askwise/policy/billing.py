"""Which items a live case has had, given what the user says of it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import optimize

from askwise._utils.arrays import Bools
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, suggestion


def names_in(given: Any, field: str) -> list[Any]:
    """A list of names, from a collection or from a single name."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, Iterable):
        raise AskwiseError(f"{field} must be a list of names, not {given!r:.40}.", (field,))
    return list(given)


def entries_named(catalog: Catalog, given: Any, field: str) -> list[str]:
    """The catalog's own spelling of each item or fee in `given`, once each."""
    found = []
    for name in map(str, names_in(given, field)):
        if name not in catalog.index:
            spellings = {entry.name.casefold(): entry.name for entry in catalog.entries}
            if name.strip().casefold() not in spellings:
                hint = suggestion(name, spellings.values())
                raise AskwiseError(f"{field} names {name!r:.60}, which is not an item. {hint}", (field,))
            name = spellings[name.strip().casefold()]
        found.append(name)
    return list(dict.fromkeys(found))


def closed_by(catalog: Catalog, names: list[str]) -> Bools:
    """(1, items): the items among `names`, and those that need a fee among them."""
    closed = np.zeros((1, len(catalog)), bool)
    if names:
        closed[0, [catalog.index[name] for name in names if name in catalog.index]] = True
        closed |= catalog.needs_fee[:, [fee.name in names for fee in catalog.fees]].any(axis=1)
    return closed


def cheapest_cover(catalog: Catalog, columns: Iterable[int], path: list[int], closed: Bools) -> list[int]:
    """`path`, then the cheapest further items that reveal those of `columns` that it does not.

    Items that are `closed` are used only for a column that has no other source.
    """
    covered = {column for item in path for column in catalog.items[item].columns}
    choices = [catalog.sources[column] for column in columns if column not in covered]
    choices = [[item for item in sources if not closed[item]] or sources for sources in choices]
    forced = {sources[0] for sources in choices if len(sources) == 1}
    open_choices = [sources for sources in choices if forced.isdisjoint(sources)]
    if open_choices:
        forced |= _solve_cover(catalog, open_choices, [*path, *forced])
    return path + sorted(forced)


def _solve_cover(catalog: Catalog, choices: list[list[int]], paid: list[int]) -> set[int]:
    """Weighted set cover with shared fees, as an integer program over the items and then the fees."""
    items = sorted({item for sources in choices for item in sources})
    fee_costs = np.where(catalog.needs_fee[paid].any(axis=0), 0.0, catalog.fee_costs)
    costs = np.r_[catalog.costs[items], fee_costs]
    # Among equal bills, fewer and earlier items win.
    costs = costs / (costs.max() or 1.0) * 1e4 + 1e-3 * (1 + np.arange(len(costs)) / len(costs))
    unit = np.eye(len(costs))
    covers = [np.r_[np.isin(items, sources), np.zeros(len(fee_costs))] for sources in choices]
    needs = [
        unit[len(items) + fee] - unit[n] for n, item in enumerate(items) for fee in catalog.fees_of[item]
    ]
    constraint = optimize.LinearConstraint(np.array(covers + needs), [1] * len(covers) + [0] * len(needs))
    options = {"mip_rel_gap": 0.0}
    solved = optimize.milp(costs, integrality=1, bounds=(0, 1), constraints=constraint, options=options)
    return {item for item, share in zip(items, solved.x, strict=False) if share > 0.5}
