"""A target that is exactly a keyed sum of columns, as a questionnaire's score is.

    target = constant + sum of key[j] * column[j]

The answers given then count in full, and only the rest of the sum has to be estimated. That is done by
conditioning a Gaussian on the known columns. The method's own prediction is mixed in, since it may see what
a linear model cannot, but its share falls to 0 as the rest is pinned down.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record

_MOST_COLUMNS = 300
_MOST_ROWS = 5000
_SPARE_ROWS = 20
"""A sum is believed only if it holds in this many more rows than it has terms."""
_TOLERANCE = 1e-6
"""In standard deviations of the target."""
_RIDGE_ROWS = 20
"""The correlations are shrunk as if this many rows had shown none."""
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class KeyedSum:
    """Columns and target are standardised. The arrays are over `columns`."""

    columns: Ints
    """The terms of the sum, and other columns that help to estimate them."""
    mean: Floats
    scale: Floats
    key: Floats
    """0 for a column that is no term."""
    constant: float
    least: Floats
    most: Floats
    """The least and the most that each term added to the sum in training."""
    correlation: Floats

    @classmethod
    def find(cls, values: Floats, candidates: Bools, target: Floats, weights: Floats | None) -> Self | None:
        """The sum of `candidates` that gives `target` in every row that has all its terms, if any does."""
        sample = np.random.default_rng(0).permutation(len(target))[:_MOST_ROWS]
        weights = np.ones(len(sample)) if weights is None else weights[sample]
        columns = _related_columns(values[sample], candidates, target[sample])
        if not len(columns):
            return None
        table = np.ma.masked_invalid(values[np.ix_(sample, columns)])
        mean = np.ma.getdata(np.ma.average(table, axis=0, weights=weights))
        scale = table.std(axis=0).data
        scores = (table.filled(np.nan) - mean) / scale
        if (terms := _terms(scores, target[sample])) is None:
            return None

        all_scores = (values[:, columns[terms]] - mean[terms]) / scale[terms]
        if (slopes := _exact_fit(all_scores, target)) is None:
            return None
        key = np.zeros(len(columns))
        key[terms] = slopes[:-1]
        least = np.zeros(len(columns))
        most = np.zeros(len(columns))
        least[terms] = np.nanmin(all_scores * key[terms], axis=0)
        most[terms] = np.nanmax(all_scores * key[terms], axis=0)
        return cls(columns, mean, scale, key, float(slopes[-1]), least, most, _correlation(scores, weights))

    def apply(self, prediction: Floats, values: Floats) -> Floats:
        """(cases, 2): a method's `prediction` from `values`, corrected by the sum."""
        scores = (values[:, self.columns] - self.mean) / self.scale
        unknown = np.isnan(scores)
        given = self.constant + (np.nan_to_num(scores) * self.key).sum(axis=1)
        size = max(1, _NUMBERS_AT_ONCE // max(1, (~unknown).sum(axis=1).max(initial=0)) ** 2)
        parts = [self._rest(scores[start : start + size]) for start in range(0, max(1, len(scores)), size)]
        rest, variance = np.concatenate(parts, axis=1)

        # The method counts by the share of the spread that is left, or more if it claims to know better.
        own_variance = prediction[:, 1] ** 2
        explained = 1 - own_variance / np.maximum(variance, _TOLERANCE**2)
        share = np.maximum(np.sqrt(variance), explained).clip(0, 1)
        rest += share * (prediction[:, 0] - given - rest)
        variance += share**2 * (own_variance - variance)

        least = (unknown * self.least).sum(axis=1)
        most = (unknown * self.most).sum(axis=1)
        widest_std = (most - least) / 2
        return np.column_stack([given + rest.clip(least, most), np.minimum(np.sqrt(variance), widest_std)])

    def _rest(self, scores: Floats) -> Floats:
        """(2, cases): the mean and variance of the sum of the unknown terms u, given the known columns k.

        With c = C[k, u] key[u], the mean is c' C[k, k]^-1 x[k], and the variance is
        key[u]' C[u, u] key[u] - c' C[k, k]^-1 c.
        """
        unknown = np.isnan(scores)
        open_key = unknown * self.key
        covariance = open_key @ self.correlation

        # Each case's known columns come first. The shorter cases are padded with columns that say nothing.
        width = (~unknown).sum(axis=1).max(initial=0)
        cases = np.arange(len(scores))[:, None]
        known = unknown.argsort(axis=1, kind="stable")[:, :width]
        is_real = ~unknown[cases, known]
        among_known = self.correlation[known[:, :, None], known[:, None, :]]
        among_known = np.where(is_real[:, :, None] & is_real[:, None, :], among_known, np.eye(width))
        with_rest = covariance[cases, known] * is_real

        slopes = np.linalg.solve(among_known, with_rest[:, :, None])[:, :, 0]
        mean = (slopes * np.nan_to_num(scores[cases, known])).sum(axis=1)
        variance = (covariance * open_key).sum(axis=1) - (slopes * with_rest).sum(axis=1)
        return np.array([mean, variance.clip(0)])

    def to_record(self) -> Record:
        return dict(vars(self))


def _related_columns(values: Floats, candidates: Bools, target: Floats) -> Ints:
    """The `candidates` that correlate most with the target."""
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    usable = np.flatnonzero(candidates & varies)
    table = values[:, usable]
    scores = np.nan_to_num((table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0))
    strongest = np.argsort(-np.abs(target @ scores), kind="stable")[:_MOST_COLUMNS]
    return np.sort(usable[strongest])


def _terms(scores: Floats, target: Floats) -> Ints | None:
    """The columns of `scores` that sum to the target.

    Few rows may be complete in every column. So a rough fit ranks the columns, and the exact fit takes as
    many of the best as leave enough complete rows.
    """
    filled = np.nan_to_num(scores)
    gram = filled.T @ filled + np.eye(scores.shape[1])
    ranked = np.argsort(-np.abs(np.linalg.solve(gram, filled.T @ target)), kind="stable")
    complete_rows = np.logical_and.accumulate(~np.isnan(scores[:, ranked]), axis=1).sum(axis=0)
    tried = ranked[complete_rows > np.arange(len(ranked)) + 1 + _SPARE_ROWS]
    if not len(tried) or (slopes := _exact_fit(scores[:, tried], target)) is None:
        return None
    terms = np.sort(tried[np.abs(slopes[:-1]) > _TOLERANCE])
    return terms if len(terms) else None


def _exact_fit(scores: Floats, target: Floats) -> Floats | None:
    """The slopes and, last, the intercept that give the target in every complete row, if there are any."""
    complete = ~np.isnan(scores).any(axis=1)
    design = np.c_[scores[complete], np.ones(complete.sum())]
    slopes = np.linalg.lstsq(design, target[complete])[0]
    return slopes if np.abs(design @ slopes - target[complete]).max() < _TOLERANCE else None


def _correlation(scores: Floats, weights: Floats) -> Floats:
    """From the rows that have both columns of each pair, made positive definite."""
    root = np.sqrt(weights / weights.mean())[:, None]
    filled = np.nan_to_num(scores) * root
    known = ~np.isnan(scores) * root
    pairwise = filled.T @ filled / np.maximum(known.T @ known, 1.0)
    eigenvalues, vectors = np.linalg.eigh(pairwise)
    ridge = _RIDGE_ROWS / len(scores)
    # Gaps can make an eigenvalue negative. Its size then shows how far the small ones are to be trusted.
    trusted = eigenvalues.clip(max(0.0, -eigenvalues.min()))
    return (vectors * (trusted + ridge) / (1 + ridge)) @ vectors.T
