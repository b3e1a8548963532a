"""How a mixture sees each column: as a Gaussian score, or as one of a few bins."""

from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models.base import MANY_CATEGORIES
from askwise.schema.bins import edges_of

Style = Literal["standard", "normal", "mixed", "binned"]
"""
standard  Every column that can be is Gaussian, with mean 0 and variance 1.
normal    The same columns, as normal scores of their ranks.
mixed     Normal scores, but for categories and for numbers of which half are one value. Those are binned.
binned    Every column is binned.
"""

_QUANTILES = 64
"""A number's scores are linear between about this many of its values."""
_MOST_CATEGORIES = 64
"""The rarer categories of a column share its last bin."""
_PRIOR_ROWS = 10
"""A category's mean target is shrunk as if this many average rows had been added."""
_ROWS_FOR_A_MEAN = 50
"""With fewer rows for each of many categories, their mean targets would hold the rows' own outcomes."""


@dataclass(frozen=True)
class Encoding:
    """Each column's code is linear between its knots. Those of column `c` are `starts[c]:starts[c + 1]`."""

    starts: Ints
    knots: Floats
    """Values that occurred in training, in ascending order."""
    codes: Floats
    """The score or the bin number of each knot."""
    bins: Ints
    """(columns,): the number of bins, or 0 for a Gaussian column."""

    @classmethod
    def fit(
        cls,
        values: Floats,
        levels: Ints,
        style: Style,
        may_be_gaussian: Ints,
        bins: int,
        outcome: Floats | None,
    ) -> Self:
        """With an `outcome` for each row, a category can be Gaussian too, by its rows' mean outcome."""
        allowed = set(may_be_gaussian.tolist()) if style != "binned" else set()
        knots, codes, counts = [], [], []
        for column, categories in enumerate(levels):
            is_known = ~np.isnan(values[:, column])
            seen = values[is_known, column].astype(float)
            column_knots = np.arange(categories, dtype=float) if categories else _quantile_knots(seen)
            if column in allowed and _can_be_gaussian(seen, categories, style, outcome is not None):
                effects = None if outcome is None else outcome[is_known]
                codes.append(_scores(seen, column_knots, categories, style, effects))
                counts.append(0)
            else:
                binned = _category_bins(seen, categories) if categories else _bins(seen, column_knots, bins)
                codes.append(binned.astype(float))
                counts.append(int(binned.max()) + 1)
            knots.append(column_knots)
        starts = np.cumsum([0, *map(len, knots)])
        return cls(starts, np.concatenate(knots), np.concatenate(codes), np.array(counts))

    @lazy
    def gaussian(self) -> Ints:
        """The columns that are Gaussian."""
        return np.flatnonzero(self.bins == 0)

    @lazy
    def binned(self) -> Ints:
        return np.flatnonzero(self.bins > 0)

    @lazy
    def variable_of(self) -> Ints:
        """(columns,): each column's position among the Gaussian ones, or -1."""
        return np.where(self.bins == 0, np.cumsum(self.bins == 0) - 1, -1)

    @lazy
    def first_bin(self) -> Ints:
        """(columns + 1,): where each column's bins start among those of all columns, then their total."""
        return np.r_[0, self.bins.cumsum()]

    @lazy
    def pieces(self) -> list[tuple[Floats, Floats]]:
        """Each column's knots and their codes."""
        cuts = self.starts[1:-1]
        return list(zip(np.split(self.knots, cuts), np.split(self.codes, cuts), strict=True))

    def column_totals(self, by_bin: Floats) -> Floats:
        """(..., bins): for each bin, the sum of `by_bin` over the bins of its column."""
        totals = np.add.reduceat(by_bin, self.first_bin[self.binned], axis=-1)
        return totals.repeat(self.bins[self.binned], axis=-1)

    def encode(self, values: Floats) -> Floats:
        """(cases, columns): scores and bin numbers, NaN where a value is not known."""
        is_known = ~np.isnan(values)
        coded = np.empty(values.shape)
        for column in np.flatnonzero(is_known.any(axis=0)).tolist():
            coded[:, column] = np.interp(values[:, column], *self.pieces[column])
        coded = np.where(is_known, coded, np.nan)
        return np.where(self.bins > 0, np.rint(coded), coded)

    def code_edges(self, column: int) -> Floats:
        """The midpoints between the column's distinct codes."""
        codes = np.unique(self.pieces[column][1])
        return (codes[1:] + codes[:-1]) / 2

    def to_record(self) -> Record:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _quantile_knots(seen: Floats) -> Floats:
    """Quantiles. A value that many rows share gets its neighbours too, so that it stands apart."""
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) <= _QUANTILES:
        return distinct if len(distinct) else np.zeros(1)
    weight = np.minimum(counts, len(seen) / _QUANTILES).cumsum()
    shares = special.betainc(1.5, 1.5, np.linspace(0, 1, _QUANTILES))
    quantiles = np.searchsorted(weight, shares * weight[-1])
    shared = np.flatnonzero(counts > len(seen) / 10)
    chosen = np.r_[quantiles, shared - 1, shared, shared + 1].clip(0, len(distinct) - 1)
    return distinct[np.unique(chosen)]


def _can_be_gaussian(seen: Floats, categories: int, style: Style, has_outcome: bool) -> bool:
    counts = np.unique(seen, return_counts=True)[1]
    if len(counts) < 2:
        return False
    if style == "mixed":
        return not categories and counts.max() < len(seen) / 2
    is_sparse = categories > MANY_CATEGORIES and len(seen) < _ROWS_FOR_A_MEAN * len(counts)
    return categories <= 2 or (has_outcome and not is_sparse)


def _scores(seen: Floats, knots: Floats, categories: int, style: Style, outcome: Floats | None) -> Floats:
    """The knots' scores, scaled so that those of the rows have mean 0 and variance 1."""
    if categories > 2 and outcome is not None:
        category = seen.astype(int)
        totals = np.bincount(category, outcome - outcome.mean(), categories)
        scores = totals / (np.bincount(category, minlength=categories) + _PRIOR_ROWS)
    elif style == "standard":
        scores = knots / np.abs(knots).max()
    else:
        ordered = np.sort(seen)
        middle_rank = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        scores = special.ndtri((middle_rank + 0.5) / (len(seen) + 1))
    of_rows = np.interp(seen, knots, scores)
    return (scores - of_rows.mean()) / (of_rows.std() or 1.0)


def _bins(seen: Floats, knots: Floats, most: int) -> Ints:
    bins = np.searchsorted(edges_of(seen, 0, most), knots)
    return np.unique(bins, return_inverse=True)[1]


def _category_bins(seen: Floats, categories: int) -> Ints:
    counts = np.bincount(seen.astype(int), minlength=categories)
    if np.count_nonzero(counts) < 2:
        return np.zeros(categories, int)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank, _MOST_CATEGORIES - 1)
