"""Which items and fees a live case has had, given what the user says of it."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from askwise._utils.arrays import Bools
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, suggestion

_SPARE_NAMES = 1000
"""A list may repeat names, up to this many beyond what a case could need."""


def names_in(given: Any, field: str, catalog: Catalog) -> list[Any]:
    """A list of names, from a collection or from a single name."""
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if isinstance(given, list) and len(given) <= _SPARE_NAMES:
        return list(given)
    if not isinstance(given, Iterable):
        raise AskwiseError(f"{field} must be a list of names, not {given!r:.40}.", (field,))
    most = _SPARE_NAMES + catalog.width + len(catalog.entries) * (1 + len(catalog.repeated_fees))
    names = list(islice(given, most + 1))
    if len(names) > most:
        raise AskwiseError(f"{field} lists more than {most:,} names. List each one once.", (field,))
    return names


def entries_named(catalog: Catalog, given: Any, field: str) -> list[str]:
    """The catalog's own spelling of each item or fee in `given`. Only an `each_round` fee repeats."""
    found: list[str] = []
    if given is None:
        return found
    seen = set()
    for name in map(str, names_in(given, field, catalog)):
        entry = catalog.entry_named(name)
        if entry is None:
            hint = suggestion(name, (entry.name for entry in catalog.entries))
            raise AskwiseError(f"{field} names {name!r:.60}, which is not an item. {hint}", (field,))
        if entry.each_round or entry.name not in seen:
            found.append(entry.name)
            seen.add(entry.name)
    return found


def closed_by(catalog: Catalog, names: list[str]) -> Bools:
    """(1, items): the items among `names`, and those that need a fee among them."""
    closed = np.zeros((1, len(catalog)), bool)
    if names:
        closed[0, [catalog.index[name] for name in names if name in catalog.index]] = True
        closed |= catalog.needs_fee[:, [fee.name in names for fee in catalog.fees]].any(axis=1)
    return closed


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
