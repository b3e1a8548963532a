"""What each case in a batch can buy next, and at what price. Training and advice share it."""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog

SLACK = 1e-9
"""A very small amount, to keep a division finite."""
_TOLERANCE = 1e-12
"""The share of a budget by which floating-point error may take a bill past it."""


@dataclass(frozen=True)
class Situation:
    """Arrays are (cases, items) unless they say otherwise."""

    catalog: Catalog
    """At today's prices."""
    bought: Bools
    remaining: Bools
    """Could still be had, now or after its prerequisites."""
    offer: Bools
    """Could be had now, whether or not it fits the budget."""
    price: Floats
    """Unpaid fees included."""
    spent: Floats
    """(cases,)."""
    left: Floats
    """(cases,): the budget left, less what is set aside for `always` items. Infinite if there is none."""
    min_gain: float = 0.0
    """The least gain per unit of cost that the user will pay for."""
    values: Floats | None = None
    """(cases, columns): the known values, and NaN elsewhere. Training may leave them out."""
    set_aside: Floats | None = None
    """The part of each price that is already set aside, as a fee shared with an `always` item."""
    pending: Bools | None = None
    """The items whose results are still to come from earlier rounds."""

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        known: Bools,
        bought: Bools,
        *,
        values: Floats | None = None,
        closed: Bools | None = None,
        given: Bools | None = None,
        payments: Ints | None = None,
        in_round: Bools | None = None,
        pending: Bools | None = None,
        budget: float | Floats = np.inf,
        ordered: bool = False,
        min_gain: float = 0.0,
    ) -> "Situation":
        """The situation of cases that know the columns `known` and have paid for the items `bought`.

        Without `values`, a condition is taken to hold once its columns are known. `closed` items cannot be
        had, and `given` ones were had without a bill. `payments` counts how often each fee was paid. The
        items `in_round` are among those bought, but their results have not come yet. Nor have those of the
        items `pending`, which are from earlier rounds.
        """
        had = bought if given is None else bought | given
        possible = ~had if closed is None else ~(had | closed)
        if ordered:
            possible &= ~catalog.passed(had)
        expected = known if in_round is None else known | catalog.columns_of(in_round)
        if pending is not None and np.count_nonzero(pending):
            expected = expected | catalog.columns_of(pending)
        remaining = possible & catalog.informative(expected)
        offer = remaining
        if catalog.has_prerequisites:
            if catalog.conditions and values is not None:
                possible &= ~catalog.conditions.refuted(values, known)
            possible = _reachable(catalog, possible, had, expected)
            remaining = _with_required(catalog, remaining & possible, possible)
            offer = remaining & ~catalog.waiting_on(~had)
            if catalog.conditions:
                offer &= ~catalog.conditions.naming(~known)

        price = catalog.prices(bought, in_round)
        total = catalog.total(bought, payments)
        left = budget - total
        set_aside = None
        if catalog.has_always:
            owed = remaining & catalog.always
            later_price = catalog.prices(bought | owed, in_round)
            new_fees = catalog.fees_paid(owed) & ~catalog.fees_paid(bought) & ~catalog.each_round
            left = left - (later_price * owed).sum(axis=1) - new_fees @ catalog.fee_costs
            set_aside = price - later_price
        spent = total.round(catalog.decimals)
        return cls(
            catalog, bought, remaining, offer, price, spent, left, min_gain, values, set_aside, pending
        )

    @lazy
    def limit(self) -> Floats:
        """(cases,): `left` with room for floating-point error. A cost fits if it is at most this."""
        return self.left + _TOLERANCE * np.abs(self.left + self.spent)

    @lazy
    def affordable(self) -> Bools:
        """On offer, and within the budget."""
        price = self.price if self.set_aside is None else self.price - self.set_aside
        return self.offer & (price <= self.limit[:, None])

    @property
    def due(self) -> Bools:
        """The free and the `always` items on offer."""
        catalog = self.catalog
        if not catalog.has_free_or_always:
            return np.zeros(self.offer.shape, bool)
        return self.offer & ((self.price == 0) | catalog.always)

    def per_cost(self, gain: Floats) -> Floats:
        """Gain over price. A free item counts as very cheap, so that its score stays finite."""
        return gain / np.maximum(self.price, min(SLACK, self.catalog.least_cost / 1000))

    def __getitem__(self, rows: Ints | Bools | slice) -> "Situation":
        return Situation(
            self.catalog,
            self.bought[rows],
            self.remaining[rows],
            self.offer[rows],
            self.price[rows],
            self.spent[rows],
            self.left[rows],
            self.min_gain,
            None if self.values is None else self.values[rows],
            None if self.set_aside is None else self.set_aside[rows],
            None if self.pending is None else self.pending[rows],
        )


def _reachable(catalog: Catalog, possible: Bools, had: Bools, known: Bools) -> Bools:
    """`possible`, less the items that need an item or a column which can no longer be had."""
    while True:
        stranded = catalog.waiting_on(~(possible | had))
        if catalog.conditions:
            stranded |= catalog.conditions.naming(~(known | catalog.columns_of(possible)))
        if not (stranded & possible).any():
            return possible
        possible = possible & ~stranded


def _with_required(catalog: Catalog, remaining: Bools, possible: Bools) -> Bools:
    """A required item stays on offer even if a panel has already revealed its columns."""
    while (required := catalog.required_by(remaining) & possible & ~remaining).any():
        remaining = remaining | required
    return remaining
