"""The sets of known columns that a generative method trains on."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from askwise.arrays import Bools, Floats
from askwise.data.situation import Situation
from askwise.models.base import Layout, known_in
from askwise.models.parts.training import random_items


class Conditioning:
    """Random sets of items, leaning to those that the policy buys once `follow` has seen it.

    A set never depends on the row that it is used for, so every conditional keeps its meaning.
    """

    def __init__(self, layout: Layout, rng: np.random.Generator, wide: float = 0.25) -> None:
        self.layout, self.rng, self.wide = layout, rng, wide
        self.has_panels = any(len(item.columns) > 1 for item in layout.catalog.items)
        self._paths = np.zeros((0, len(layout.catalog)), bool)

    def with_target(self, cases: int, share: float) -> Tensor:
        """(cases, columns + 1). The last column, the target, is in a `share` of the sets."""
        return torch.tensor(np.c_[self._draw(cases), self.rng.random(cases) < share])

    def _draw(self, cases: int) -> Bools:
        catalog, rng = self.layout.catalog, self.rng
        items = random_items(rng, cases, len(catalog), self.layout.horizon, self.wide)
        kind = rng.random((cases, 1))
        if self.layout.ordered:
            prefixes = np.arange(len(catalog)) < rng.integers(0, len(catalog) + 1, (cases, 1))
            items = np.where(kind < 0.5, prefixes & (items | (kind < 0.35)), items)
        elif len(self._paths):
            paths = self._paths[rng.integers(len(self._paths), size=cases)]
            extra = rng.random(paths.shape) < 0.5 / len(catalog)
            items = np.where(kind < 0.5, paths | extra, items)
        columns = catalog.columns_of(items | catalog.given_free & (rng.random((cases, 1)) < 0.7))
        if self.has_panels:  # which can come back in part
            columns &= (kind < 0.85) | (rng.random(columns.shape) < 0.5)
        return columns

    def follow(self, gains: Callable[[Floats, Bools], Floats], values: Floats) -> None:
        """Buy greedily for a few rows of `values`, and keep each set on the way."""
        if self.layout.ordered:
            return
        catalog = self.layout.catalog
        recorded = known_in(values)
        bought = np.zeros((len(values), len(catalog)), bool)
        paths = []
        for _ in range(min(self.layout.horizon, len(catalog), 20)):
            known = catalog.columns_of(bought) & recorded
            situation = Situation.of(catalog, known, bought, closed=~catalog.touched(recorded))
            score = situation.per_cost(gains(np.where(known, values, np.nan), situation.offer))
            noisy = np.where(situation.offer, score * self.rng.lognormal(0, 0.3, score.shape), -1.0)
            bought = bought | (np.arange(len(catalog)) == noisy.argmax(axis=1)[:, None]) & situation.offer
            paths.append(bought)
        self._paths = np.concatenate(paths)
