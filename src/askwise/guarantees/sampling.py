"""From weighted or grouped rows to an independent sample, which is what the exact tests need."""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Design:
    """How a table's rows were sampled."""

    weights: Floats | None = None
    groups: Ints | None = None

    def __getitem__(self, rows: Ints) -> "Design":
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Design(weights, groups)

    def independent_rows(self, count: int, seed: int, strata: Ints | None = None) -> tuple[Ints, Floats]:
        """Some of `count` rows that are independent draws from the population, and their weights.

        Each group gives one row at random. A row is then kept with a chance in proportion to its weight
        (rejection sampling), so that the rows which are left weigh the same. A claim about each of several
        `strata` apart needs equal weights only within them, which keeps every row of a case-control sample.
        """
        rng = np.random.default_rng(seed)
        rows = np.arange(count)
        if self.groups is not None:
            shuffled = rng.permutation(count)
            _, first_of_group = np.unique(self.groups[shuffled], return_index=True)
            rows = np.sort(shuffled[first_of_group])
        if self.weights is None:
            return rows, np.ones(len(rows))
        strata = np.zeros(count, int) if strata is None else strata
        largest = np.zeros(strata.max(initial=0) + 1)
        np.maximum.at(largest, strata, self.weights)
        rows = rows[rng.random(len(rows)) * largest[strata[rows]] < self.weights[rows]]
        return rows, largest[strata[rows]]
