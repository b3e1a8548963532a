"""What each case in a batch can buy next, and at what price. Training and advice share it."""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog

SLACK = 1e-9
"""How far floating-point error may take a bill past its budget."""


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
    """(cases,): the budget left, infinite if there is none."""
    min_gain: float = 0.0
    """The least gain per unit of cost that the user will pay for."""

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        known: Bools,
        bought: Bools,
        *,
        closed: Bools | None = None,
        given: Bools | None = None,
        budget: float | Floats = np.inf,
        ordered: bool = False,
        min_gain: float = 0.0,
    ) -> "Situation":
        """`known` marks columns. `closed` items cannot be had; `given` ones were had without a bill."""
        had = bought if given is None else bought | given
        possible = ~had if closed is None else ~(had | closed)
        if ordered:
            possible &= ~catalog.passed(had)
        remaining = offer = possible & catalog.touched(~known)
        if catalog.has_prerequisites:
            while (stranded := possible & catalog.waiting_on(~(possible | had))).any():
                possible &= ~stranded
            remaining &= possible
            # A prerequisite stays on offer even if a panel has already revealed its columns.
            while (needed := catalog.required_by(remaining) & possible & ~remaining).any():
                remaining |= needed
            offer = remaining & ~catalog.waiting_on(~had)
        spent = catalog.bill(bought)
        return cls(catalog, bought, remaining, offer, catalog.prices(bought), spent, budget - spent, min_gain)

    @lazy
    def affordable(self) -> Bools:
        """On offer, and within the budget."""
        return self.offer & (self.price <= self.left[:, None] + SLACK)

    def per_cost(self, gain: Floats) -> Floats:
        """Gain over price. A free item counts as very cheap, so that its score stays finite."""
        return gain / np.maximum(self.price, SLACK)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Situation":
        return replace(
            self,
            bought=self.bought[rows],
            remaining=self.remaining[rows],
            offer=self.offer[rows],
            price=self.price[rows],
            spent=self.spent[rows],
            left=self.left[rows],
        )
