"""Piecewise-linear encoding, as a first layer whose cost grows only with what is known.

A known number lies between two knots of its column and a category on one, so a case is a weighted sum
of a few rows of one table. That equals a dense layer on the encoded values times the mask, and the mask.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise._utils.lazy import lazy

Bags = tuple[Ints, Ints, Floats]
"""A sparse (cases, table rows) matrix: the rows, where each case starts among them, and their weights."""


@dataclass(frozen=True)
class Knots:
    grid: Floats
    """(columns, most knots), padded with infinity. Not used for categories."""
    levels: Ints

    def __post_init__(self) -> None:
        numeric, most = self.levels == 0, self.grid.shape[1]
        sizes = np.where(numeric, 0, self.levels)
        starts = np.where(
            numeric, (numeric.cumsum() - 1) * most, numeric.sum() * most + sizes.cumsum() - sizes
        )
        last = np.where(numeric, np.isfinite(self.grid).sum(axis=1), self.levels) - 1
        vars(self).update(starts=starts, last=last, rows=int(numeric.sum() * most + sizes.sum()))

    starts = last = np.zeros(0, int)
    rows = 0

    @classmethod
    def fit(cls, values: Floats, levels: Ints, most: int) -> "Knots":
        """Knots at quantiles, a little closer together in the tails."""
        even = np.linspace(0, 1, most)
        shares = 0.002 + 0.996 * special.betainc(1.4, 1.4, even)
        grid = np.full((len(levels), most), np.inf)
        for column in np.flatnonzero(levels == 0):
            seen = values[:: 1 + len(values) // 50_000, column]
            distinct, counts = np.unique(seen[~np.isnan(seen)], return_counts=True)
            if len(distinct) > most:
                weight = np.minimum(counts, counts.sum() / most).cumsum()
                distinct = np.unique(distinct[np.searchsorted(weight, shares * weight[-1])])
            grid[column, : max(1, len(distinct))] = distinct if len(distinct) else 0.0
        return cls(grid[:, : max(2, np.isfinite(grid).sum(axis=1).max())], levels)

    def places(self, values: Floats) -> Floats:
        """Each value as a position among its column's knots, NaN where it is not known."""
        places = values.astype(np.float32)
        for column in np.flatnonzero(self.levels == 0):
            count = self.last[column] + 1
            inside = np.interp(values[:, column], self.grid[column, :count], np.arange(count))
            places[:, column] = np.where(np.isnan(places[:, column]), np.nan, inside)
        return places

    def bags(self, case: Ints, column: Ints, place: Floats, cases: int) -> Bags:
        """For cells that are listed case by case."""
        lower = place.astype(np.int64)
        part = place - lower.astype(place.dtype)
        rows = (self.starts[column] + lower).repeat(2)
        rows[1::2] += part > 0
        weights = part.repeat(2)
        weights[::2] = 1 - part
        return rows, 2 * case.searchsorted(np.arange(cases + 1)), weights

    def bags_of_places(self, places: Floats) -> Bags:
        case, column = np.nonzero(places == places)
        return self.bags(case, column, places[case, column], len(places))

    def bags_of_values(self, values: Floats) -> Bags:
        """The same as `bags_of_places(places(values))`, at a cost that grows only with the known cells."""
        case, column = (values == values).nonzero()
        value, (starts, segments) = values[case, column], self._segments
        place, low, length = segments.take(starts.searchsorted(column + 1j * value, "right") - 1, axis=1)
        return self.bags(case, column, place + (value - low) / length, len(values))

    @lazy
    def _segments(self) -> tuple[NDArray[np.complex128], Floats]:
        """Where each straight piece starts, and (3, pieces): its first place, its first value and its length.

        Complex numbers sort by their real part first, so one search finds a cell by its column and its value.
        """
        starts, segments = [], []
        for column, (row, last) in enumerate(zip(self.grid.tolist(), self.last, strict=True)):
            knots = [] if self.levels[column] else row[: last + 1]
            starts += [complex(column, start) for start in (-np.inf, *knots)]
            segments.append((0, 0.0, np.inf if knots else 1.0))
            segments += [(n, low, high - low) for n, (low, high) in enumerate(pairwise([*knots, np.inf]))]
        return np.array(starts), np.array(segments).T.copy()
