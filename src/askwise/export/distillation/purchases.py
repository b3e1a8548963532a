"""What a route of the protocol may buy under the catalog, the budget and the rounds, and at what cost."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.errors import AskwiseError
from askwise.models._protocol import markers_of
from askwise.policy.options import Policy

Items = tuple[int, ...]
"""What one node buys, in order."""


@dataclass(frozen=True)
class Route:
    """What the nodes above have bought. Its cost and rounds are the most that any case needs."""

    had: frozenset[int] = frozenset()
    spent: float = 0.0
    rounds: int = 0
    tested: frozenset[int] = frozenset()
    """The columns that the nodes above branch on, or that the conditions of their items name."""


class Purchases:
    def __init__(self, policy: Policy, ordered: bool) -> None:
        self.catalog = policy.catalog
        self.budget = policy.budget * (1 + 1e-12)
        self.rounds = math.inf if policy.rounds is None else policy.rounds
        self.per_round = policy.per_round if policy.in_rounds else 1
        self.ordered = ordered
        self._closed = policy.closed[0]
        self._compulsory = np.flatnonzero(self.catalog.always & ~self._closed).tolist()
        self._prerequisites = {item for items in self.catalog.prerequisites_of for item in items}
        self._has_overlaps = any(len(sources) > 1 for sources in self.catalog.sources)
        self._uses_round = ~(self.catalog.immediate | self.catalog.given_free)

    def compulsory(self, route: Route) -> Items:
        """What a node must start with. Only the first has any: later ones come with their prerequisites."""
        if route.had:
            return ()
        items = self._with_compulsory(Route(), ())
        if not self._fits(Route(), items):
            raise AskwiseError(
                "The items marked 'always' do not fit the budget or the rounds, so no protocol can obey "
                "both. Allow more, or change the catalog."
            )
        return items

    def added(self, route: Route, items: Items, item: int) -> Items | None:
        """`items`, with `item`, its prerequisites and what they make compulsory. None if not allowed."""
        if item in route.had or item in items:
            return items
        kept = tuple(other for other in items if not self._replaces(item, other))
        more = self._with_compulsory(route, self._with_prerequisites(route, kept, item))
        if self.ordered:
            more = tuple(sorted(more, key=lambda item: (not self.catalog.given_free[item], item)))
        is_allowed = not self._closed[list(more)].any() and self._fits(route, more)
        return more if is_allowed and self._can_follow(route, more) else None

    def for_columns(self, route: Route, items: Items, columns: Iterable[int]) -> Items | None:
        """`items` and the cheapest further ones that reveal `columns`. None if they are not allowed."""
        for column in columns:
            sources = self.catalog.sources[column]
            if any(item in route.had or item in items for item in sources):
                continue
            choices = [self.added(route, items, item) for item in sources]
            allowed = [choice for choice in choices if choice is not None]
            if not allowed:
                return None
            items = allowed[0] if len(allowed) == 1 else min(allowed, key=lambda more: self.cost(route, more))
        return items

    def after(self, route: Route, items: Items, tested: int) -> Route:
        """The route once a node has bought `items` and branched on the column `tested`."""
        return Route(
            had=route.had.union(items),
            spent=route.spent + self.cost(route, items),
            rounds=route.rounds + self._rounds_of(items),
            tested=route.tested.union([tested], *map(self._condition_columns, items)),
        )

    def cost(self, route: Route, items: Items, shares: Floats | None = None) -> float:
        """The most that `items` add to a bill, or the mean if only these `shares` of cases get each item."""
        catalog = self.catalog
        total = 0.0
        fee_shares: dict[int, float] = {}
        for item in items:
            share = 1.0 if shares is None else shares[item]
            total += share * catalog.costs[item]
            for fee in catalog.fees_of[item]:
                fee_shares[fee] = max(share, fee_shares.get(fee, 0.0))
        for fee, share in fee_shares.items():
            needs = catalog.needs_fee[:, fee]
            if catalog.each_round[fee]:
                payments = self._steps_with(items, needs)
            else:
                payments = 0 if needs[list(route.had)].any() else 1
            total += share * payments * catalog.fee_costs[fee]
        return float(total)

    def _fits(self, route: Route, items: Items) -> bool:
        if self.rounds < math.inf and route.rounds + self._rounds_of(items) > self.rounds:
            return False
        return route.spent + self.cost(route, items) <= self.budget

    def _rounds_of(self, items: Items) -> int:
        return self._steps_with(items, self._uses_round)

    def _steps_with(self, items: Items, counted: Bools) -> int:
        """In how many steps, at most, a case is asked for one of the `counted` among `items`.

        An item waits for the results that its condition names, so the items come in waves.
        """
        catalog = self.catalog
        wave: dict[int, int] = {}
        for item in items:
            awaited = [other for column in self._condition_columns(item) for other in catalog.sources[column]]
            after = [wave[other] + 1 for other in awaited if other in wave]
            along_with = [wave[other] for other in catalog.required_items[item] if other in wave]
            wave[item] = max(after + along_with, default=0)
        sizes = Counter(wave.values())
        counts = Counter(wave[item] for item in items if counted[item])
        per_round = self.per_round or len(items)
        return sum(min(count, math.ceil(sizes[number] / per_round)) for number, count in counts.items())

    def _replaces(self, panel: int, item: int) -> bool:
        """Whether `panel` reveals all that `item` does, and nothing else calls for `item`."""
        catalog = self.catalog
        is_covered = set(catalog.items[item].columns) <= set(catalog.items[panel].columns)
        return is_covered and not catalog.always[item] and item not in self._prerequisites

    def _condition_columns(self, item: int) -> list[int]:
        return [clause.column for clause in self.catalog.conditions.clauses_of[item]]

    def _lacking(self, had: frozenset[int], item: int) -> list[int]:
        """What `item` still needs: the items that it requires, and a source for its condition's columns."""
        catalog = self.catalog
        needed = set(catalog.required_items[item]) - had
        for column in self._condition_columns(item):
            if had.isdisjoint(catalog.sources[column]):
                needed.update(catalog.sources[column])
        return [other for other in catalog.prerequisites_of[item] if other in needed]

    def _with_prerequisites(self, route: Route, items: Items, item: int) -> Items:
        if item in route.had or item in items:
            return items
        while lacking := self._lacking(route.had.union(items), item):
            items = self._with_compulsory(route, self._with_prerequisites(route, items, lacking[0]))
        return items if item in items else (*items, item)

    def _with_compulsory(self, route: Route, items: Items) -> Items:
        for item in self._compulsory:
            had = route.had.union(items)
            if item not in had and not self._lacking(had, item):
                return self._with_compulsory(route, (*items, item))
        return items

    def _can_follow(self, route: Route, items: Items) -> bool:
        """Whether a case that is asked for `items` in turn stays on its path.

        No time step has gone by. No item reveals a column that was branched on above, which could send the
        case back to another branch. And no item looks done because a panel has revealed its columns.
        """
        catalog = self.catalog
        if self.ordered:
            last = max((item for item in route.had if not catalog.given_free[item]), default=-1)
            if any(item < last and not catalog.given_free[item] for item in items):
                return False
        if not self._has_overlaps:
            return True
        chosen = [item for item in items if not catalog.always[item]]
        if any(route.tested.intersection(catalog.items[item].columns) for item in chosen):
            return False
        had = route.had.union(items)
        markers = (column for item in had - set(self._compulsory) for column in markers_of(catalog, item))
        return all(len(had.intersection(catalog.sources[column])) == 1 for column in markers)


class ColumnPrices:
    """What each of some columns would add to the bill. It is a quick estimate, by which they are ranked."""

    def __init__(self, purchases: Purchases, columns: Ints) -> None:
        self.catalog = catalog = purchases.catalog
        self.columns = columns
        first_prices = catalog.prices(np.zeros((1, len(catalog)), bool))[0]
        cheapest = [min(catalog.sources[column], key=first_prices.__getitem__) for column in columns]
        self._bundles = catalog.with_prerequisites(np.arange(len(catalog)) == np.c_[cheapest])
        self._fees = catalog.fees_paid(self._bundles)
        self._cache: dict[frozenset[int], Floats] = {}

    def given(self, had: frozenset[int]) -> Floats:
        """(columns,): 0 for those that the items `had` have revealed."""
        if had not in self._cache:
            catalog = self.catalog
            bought = np.zeros((1, len(catalog)), bool)
            bought[0, [*had]] = True
            prices = self._bundles @ (catalog.costs * ~bought[0])
            prices += self._fees @ (catalog.fee_costs * ~catalog.fees_paid(bought)[0])
            self._cache[had] = prices * ~catalog.columns_of(bought)[0, self.columns]
        return self._cache[had]
