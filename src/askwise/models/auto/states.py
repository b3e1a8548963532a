"""Training states: mostly those that the policy reaches, and enough others for any case to be read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import Situation
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.auto.recipe import WIDE, Recipe
from askwise.models.base import Assessment, Layout

_WHOLE = 0.06
"""The share of states in which anything up to everything is known."""


@dataclass(frozen=True)
class Rollouts:
    """Where a policy took some rows."""

    layout: Layout
    rows: Ints
    items: Ints

    @classmethod
    def taken(
        cls,
        layout: Layout,
        values: Floats,
        rows: Ints,
        assess: Callable[[Floats, Situation], Assessment],
        rng: np.random.Generator,
        wander: float,
    ) -> "Rollouts":
        """Half the rows have a random budget: among time steps all, and where there are no plans none."""
        catalog = layout.catalog
        budget = catalog.typical_cost * rng.integers(1, layout.horizon + 1, len(rows))
        if not catalog.is_flat:
            budget = budget * rng.uniform(0.5, 2.0, len(rows))
        if not layout.ordered:
            budget[:: 1 if len(catalog) > WIDE else 2] = np.inf
        spread = (
            wander
            * rng.standard_exponential((len(rows), 1), np.float32).clip(max=3)
            * (0.1 if layout.ordered else 1.0)
        )
        noise = rng.standard_normal((200, len(catalog)), np.float32)

        def scores(known: Floats, situation: Situation, cases: Ints) -> Floats:
            score = assess(known, situation).score
            return score * np.exp(spread[cases] * noise[rng.integers(len(noise), size=len(cases))])

        return cls(layout, rows, roll_out(layout, values[rows], scores, budget))

    def states(self, count: int, rng: np.random.Generator) -> tuple[Ints, Bools]:
        """Rows, and what each had bought at some point on its path."""
        lengths = (self.items >= 0).sum(axis=1) + 1
        spots = rng.integers(lengths.sum(), size=count)
        drawn = np.searchsorted(lengths.cumsum(), spots, side="right")
        steps = spots - (lengths.cumsum() - lengths)[drawn]
        bought = after(self.layout.catalog, self.items[drawn], steps)
        if self.layout.ordered:
            bought[::3] = prefixes(rng, self.layout.catalog, len(bought[::3]))
        return self.rows[drawn], bought

    def mixed(
        self, count: int, rows: Ints, recipe: Recipe, interest: Floats, rng: np.random.Generator
    ) -> tuple[Ints, Bools]:
        """States of which some are moved to other `rows`, some have one item more, and some are random.

        Moving is sound, because the policy chose on nothing but what the state holds.
        """
        own, bought = self.states(count, rng)
        kind, horizon = rng.random(count), self.layout.horizon
        own = np.where(kind < recipe.stray + recipe.moved, rows[rng.integers(len(rows), size=count)], own)
        stray = np.flatnonzero(kind < recipe.stray)
        sizes = rng.integers(1, horizon + 1, (len(stray), 1)) * interest
        whole = np.minimum(1.0, 1.5 * rng.random((len(stray), 1)))
        chances = np.where(kind[stray, None] < _WHOLE, whole, sizes)
        bought[stray] = rng.random(chances.shape, np.float32) < chances
        bought[stray[::2]] |= self.layout.catalog.opening
        more = np.flatnonzero(rng.random(count) < 0.3)
        bought[more, rng.choice(len(interest), len(more), p=interest)] = True
        return own, bought
