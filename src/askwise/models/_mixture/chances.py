"""The exact distribution of one column under a mixture, given a case's known cells.

A column's answers fall into bins. A binned column has its own, and a Gaussian one has one for each knot.
"""

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.components import Components

_NUMBERS_IN_A_BATCH = 4_000_000


def bin_chances(mixture: Components, values: Floats, column: int) -> Floats:
    """(cases, bins): the chance of each bin of `column`, which must be unknown in `values`."""
    most_known = (~np.isnan(values)).sum(axis=1).max()
    bins = len(first_of_each_bin(mixture, column))
    size = max(1, _NUMBERS_IN_A_BATCH // (mixture.log_priors.size * max((most_known + 1) ** 2, bins)))
    starts = range(0, len(values), size)
    return np.concatenate([_chances(mixture, values[start : start + size], column) for start in starts])


def bins_of_answers(mixture: Components, answers: Floats, column: int) -> Ints:
    codes = np.interp(answers, *mixture.encoding.pieces[column])
    if mixture.encoding.bins[column]:
        return np.rint(codes).astype(int)
    return np.searchsorted(_edges(mixture, column), codes)


def first_of_each_bin(mixture: Components, column: int) -> Floats:
    """(bins,): the lowest value of training in each."""
    knots, codes = mixture.encoding.pieces[column]
    return knots[np.unique(codes, return_index=True)[1]]


def _chances(mixture: Components, values: Floats, column: int) -> Floats:
    if mixture.encoding.bins[column]:
        return mixture.given(values, np.zeros(0, int)).weights @ mixture.table(column).T
    variable = mixture.variable_of[column]
    state = mixture.given(values, np.array([variable]))
    variance = mixture.variances[variable] - (state.explained[:, :, 0] ** 2).sum(axis=0)
    std = np.sqrt(variance.clip(1e-9))  # (cases, components)
    edges = np.r_[-np.inf, _edges(mixture, column), np.inf]
    below = special.ndtr((edges[:, None] - state.means) / std[:, None])  # (cases, edges, components)
    return np.diff(np.einsum("cek,ck->ce", below, state.weights), axis=1)


def _edges(mixture: Components, column: int) -> Floats:
    """Where the bins of a Gaussian column meet, as scores."""
    codes = np.unique(mixture.encoding.pieces[column][1])
    return (codes[1:] + codes[:-1]) / 2
