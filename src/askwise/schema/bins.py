"""Coarse answers: each column as a few bins of about equal weight."""

import numpy as np

from askwise._utils.arrays import Floats, Ints


def edges_of(column: Floats, levels: int, most: int) -> Floats:
    """Where bins meet. A category, or one of a few distinct numbers, has a bin to itself."""
    if levels:
        return np.arange(levels - 1) + 0.5
    seen = column[~np.isnan(column)]
    distinct = np.unique(seen)
    between = distinct[:-1] / 2 + distinct[1:] / 2
    if len(distinct) <= most:
        return between
    # Where many rows share a value, the bins that it would swallow go to the other values.
    counts = np.bincount(np.searchsorted(distinct, seen))
    weight = np.minimum(counts, len(seen) / most).cumsum()
    shares = np.arange(1, most) / most
    cuts = np.searchsorted(weight, shares * weight[-1] * (1 - 1e-9))  # Rounding must not move a cut up.
    return between[np.unique(cuts.clip(max=len(between) - 1))]


def bins_of(column: Floats, edges: Floats) -> Ints:
    """Each value's bin, or -1 where it is not known."""
    return np.where(np.isnan(column), -1, np.searchsorted(edges, column))
