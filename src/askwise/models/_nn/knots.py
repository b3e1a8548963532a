"""Piecewise-linear encoding, as a first layer whose cost grows only with what is known.

A table has one row of weights for each knot of each numeric column, and then one for each category.
A known number at the place k + t, between its column's knots k and k + 1, contributes

    (1 - t) * table[k] + t * table[k + 1]

and a known category contributes its own row. A case is the sum over its known cells. That equals a dense
layer on the encoded values times the mask, and on the mask.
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
_MOST_ROWS = 50_000
"""Quantiles are taken from about this many rows."""


@dataclass(frozen=True)
class Knots:
    grid: Floats
    """(columns, most knots), padded with infinity. Not used for categories."""
    levels: Ints
    """(columns,): the number of categories, or 0 for numbers."""

    @classmethod
    def fit(cls, values: Floats, levels: Ints, most: int) -> "Knots":
        """Knots at quantiles, a little closer together in the tails.

        A column that holds a single category tells nothing, so it counts as a number with one knot.
        """
        levels = np.where(np.fmax.reduce(values) > np.fmin.reduce(values), levels, 0)
        shares = 0.002 + 0.996 * special.betainc(1.4, 1.4, np.linspace(0, 1, most))
        grid = np.full((len(levels), most), np.inf)
        for column in np.flatnonzero(levels == 0):
            cells = values[:: 1 + len(values) // _MOST_ROWS, column]
            knots, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            if len(knots) > most:
                # A value that many rows share counts no more than one knot's worth of rows.
                running = np.minimum(counts, counts.sum() / most).cumsum()
                knots = np.unique(knots[np.searchsorted(running, shares * running[-1])])
            grid[column, : max(1, len(knots))] = knots if len(knots) else 0.0
        longest = np.isfinite(grid).sum(axis=1).max()
        return cls(grid[:, : max(2, longest)], levels)

    @classmethod
    def of(cls, grid: Floats, levels: Ints) -> "Knots":
        """From a stored grid, and the levels of the layout."""
        return cls(grid, np.where(np.isfinite(grid[:, 0]), 0, levels))

    @lazy
    def starts(self) -> Ints:
        """(columns,): each column's first row in the table. The numeric columns come first."""
        is_numeric = self.levels == 0
        knots = self.grid.shape[1]
        of_numbers = (is_numeric.cumsum() - 1) * knots
        of_categories = is_numeric.sum() * knots + self.levels.cumsum() - self.levels
        return np.where(is_numeric, of_numbers, of_categories)

    @lazy
    def rows(self) -> int:
        """The number of rows in the table."""
        return int((self.levels == 0).sum() * self.grid.shape[1] + self.levels.sum())

    def knots_of(self, column: int) -> Floats:
        return self.grid[column, np.isfinite(self.grid[column])]

    def places(self, values: Floats) -> Floats:
        """Each value as a position among its column's knots, NaN where it is not known."""
        places = values.astype(np.float32)
        for column in np.flatnonzero(self.levels == 0).tolist():
            knots = self.knots_of(column)
            positions = np.interp(values[:, column], knots, np.arange(len(knots)))
            places[:, column] = np.where(np.isnan(places[:, column]), np.nan, positions)
        return places

    def bags(self, case: Ints, column: Ints, place: Floats, cases: int) -> Bags:
        """For known cells that are listed case by case. Each cell gives two entries, for k and for k + 1."""
        lower_knot = place.astype(np.int64)
        fraction = place - lower_knot.astype(place.dtype)
        rows = (self.starts[column] + lower_knot).repeat(2)
        rows[1::2] += fraction > 0
        weights = fraction.repeat(2)
        weights[::2] = 1 - fraction
        return rows, 2 * case.searchsorted(np.arange(cases + 1)), weights

    def bags_of_places(self, places: Floats) -> Bags:
        case, column = np.nonzero(~np.isnan(places))
        return self.bags(case, column, places[case, column], len(places))

    def bags_of_values(self, values: Floats) -> Bags:
        """The same as `bags_of_places(places(values))`, at a cost that grows only with the known cells."""
        case, column = np.nonzero(~np.isnan(values))
        value = values[case, column]
        keys, pieces = self._pieces
        piece = keys.searchsorted(column + 1j * value, "right") - 1
        first_place, first_value, length = pieces.take(piece, axis=1)
        return self.bags(case, column, first_place + (value - first_value) / length, len(values))

    @lazy
    def _pieces(self) -> tuple[NDArray[np.complex128], Floats]:
        """The straight pieces of every column's map from a value to its place.

        Returns a key for each piece, and (3, pieces): its first place, its first value and its length.
        A key is the column plus i times the first value. Complex numbers sort by their real part first,
        so one search finds a cell's piece by its column and its value. The outer pieces are endless, which
        makes them flat. A category has one piece, of slope 1.
        """
        keys = []
        pieces = []
        for column, categories in enumerate(self.levels):
            knots = [] if categories else self.knots_of(column).tolist()
            keys.append(complex(column, -np.inf))
            pieces.append((0, 0.0, 1.0 if categories else np.inf))
            for place, (low, high) in enumerate(pairwise([*knots, np.inf])):
                keys.append(complex(column, low))
                pieces.append((place, low, high - low))
        return np.array(keys), np.array(pieces).T.copy()
