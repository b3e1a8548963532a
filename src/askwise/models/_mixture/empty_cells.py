"""Expectation-maximisation for a Gaussian table with empty cells."""

import numpy as np

from askwise._utils.arrays import Floats, Ints

_MOST_ROUNDS = 25
_SETTLED = 2e-3
"""It ends once no covariance moves by more than this."""
_NUMBERS_AT_ONCE = 2_000_000


def expected_cells(table: Floats, classes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Fill `table` with conditional means, under a Gaussian with a mean for each class and one covariance.

    Filled cells vary less than real ones. The second result, (columns, columns), is the covariance that
    they lack, as the mean over rows.
    """
    is_empty = np.isnan(table)
    filled = np.where(is_empty, 0.0, table)
    width = table.shape[1]
    lacking = np.diag(is_empty.mean(axis=0))
    if not is_empty.any():
        return filled, lacking
    shares = weights / weights.sum()
    membership = np.eye(classes.max() + 1)[classes] * shares[:, None]
    covariance = np.zeros((width, width))
    for _ in range(_MOST_ROUNDS):
        means = (membership.T @ filled / (membership.sum(axis=0)[:, None] + 1e-12))[classes]
        residuals = filled - means
        previous, covariance = covariance, residuals.T @ (residuals * shares[:, None]) + lacking
        if np.abs(covariance - previous).max() < _SETTLED:
            break
        precision = np.linalg.inv(covariance + np.eye(width) * width / (width + len(table)) / 4)
        residuals[is_empty] = 0.0
        lacking = _expectation(residuals, is_empty, precision, shares)
        filled = means + residuals
    return filled, lacking


def _expectation(residuals: Floats, is_empty: Floats, precision: Floats, shares: Floats) -> Floats:
    """Fill the empty `residuals` in place, and return their mean conditional covariance.

    With P the precision, the empty cells e of a row have covariance inv(P_ee) and mean -inv(P_ee) P_eo x_o.
    """
    width = len(precision)
    pulls = residuals @ precision
    counts = is_empty.sum(axis=1)
    total = np.zeros(width * width)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _NUMBERS_AT_ONCE):
            columns = is_empty[rows].nonzero()[1].reshape(len(rows), count)
            pairs = columns[:, :, None] * width + columns[:, None, :]
            covariances = np.linalg.inv(precision.take(pairs))
            cells = rows[:, None], columns
            residuals[cells] = -np.einsum("rvw,rw->rv", covariances, pulls[cells])
            total += np.bincount(pairs.ravel(), (covariances * shares[rows, None, None]).ravel(), width**2)
    return total.reshape(width, width)
