"""The sets of known columns that a generative method trains on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import Situation
from askwise.models._nn.sampling import on_device
from askwise.models._nn.training import random_items
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import Layout

_LONGEST_PATH = 20


class Conditioning:
    """Random sets of items, leaning to those that the policy buys once `follow` has seen it.

    A set never depends on the row that it is used for, so every conditional keeps its meaning.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        wide: float = 0.25,
        followed: float = 0.5,
        device: str = "cpu",
    ) -> None:
        """A share `wide` of the random sets goes past the horizon, and `followed` of all sets are paths."""
        self.layout = layout
        self.rng = rng
        self.wide = wide
        self.device = device
        self.has_panels = any(len(item.columns) > 1 for item in layout.catalog.items)
        self.followed = followed
        self._paths = np.zeros((0, len(layout.catalog)), bool)

    def with_target(self, cases: int, share: float) -> Tensor:
        """(cases, columns + 1). The last column, the target, is in a `share` of the sets."""
        return on_device(np.c_[self._draw(cases), self.rng.random(cases) < share], self.device)

    def _draw(self, cases: int) -> Bools:
        catalog = self.layout.catalog
        rng = self.rng
        items = random_items(rng, cases, len(catalog), self.layout.horizon, self.wide)
        kind = rng.random((cases, 1))
        if self.layout.ordered:
            # 35% of the sets hold every step up to some time, and 15% some of those steps.
            early = prefixes(rng, catalog, cases) & (items | (kind < 0.35))
            items = np.where(kind < 0.5, early, items)
        elif len(self._paths):
            paths = self._paths[rng.integers(len(self._paths), size=cases)]
            extra = rng.random(paths.shape) < 0.5 / len(catalog)
            items = np.where(kind < self.followed, paths | extra, items)
        free = catalog.given_free & (rng.random((cases, 1)) < 0.7)
        columns = catalog.columns_of(items | free)
        if self.has_panels:  # A panel can come back in part.
            columns &= (kind < 0.85) | (rng.random(columns.shape) < 0.5)
        return columns

    def follow(self, gains: Callable[[Floats, Bools], Floats], values: Floats) -> None:
        """Buy greedily, with a little noise, for a few rows of `values`, and keep each set on the way."""
        if self.layout.ordered:
            return

        def scores(known: Floats, situation: Situation, _: Ints) -> Floats:
            noise = self.rng.lognormal(0, 0.3, situation.offer.shape)
            return situation.per_cost(gains(known, situation.offer)) * noise

        steps = min(self.layout.horizon, _LONGEST_PATH)
        path = roll_out(replace(self.layout, horizon=steps), values, scores)
        sets = [after(self.layout.catalog, path, np.full(len(path), step + 1)) for step in range(steps)]
        self._paths = np.concatenate(sets)
