"""Tests of conditional independence.

A `strict` test is corrected for the number of tests that one node takes part in, so it seldom admits a false
edge. A lenient one asks only whether a node is expected to help in predicting the other on new rows.
"""

import math
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from askwise._utils.arrays import Floats
from askwise.models._generative.interface import Conditionals
from askwise.structure.grow_shrink import Dependence

LEVEL = 0.05
LEAST_NATS = 0.001


def flow_test(conditionals: Conditionals, nodes: int, strict: bool = True) -> Dependence:
    """The held-out mean of log p(a | b, C) - log p(a | C), averaged with the same for b: I(a; b | C).

    The mean also carries the difference of two model errors, so it must be at least LEAST_NATS.
    A strict test wants it to be significant too.
    """
    log_likelihood = lru_cache(maxsize=2048)(conditionals)
    least_z = -ndtri(LEVEL / (nodes - 1)) if strict else 0.0

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        for_a = log_likelihood(a, given | {b}) - log_likelihood(a, given)
        for_b = log_likelihood(b, given | {a}) - log_likelihood(b, given)
        log_ratios = (for_a + for_b) / 2
        log_ratios = log_ratios[np.isfinite(log_ratios)]
        if len(log_ratios) < 2:
            return 0.0
        mean = float(log_ratios.mean())
        standard_error = log_ratios.std(ddof=1) / len(log_ratios) ** 0.5
        return mean if mean > max(LEAST_NATS, least_z * standard_error) else 0.0

    return dependence


def gaussian_test(table: Floats, strict: bool = True) -> Dependence:
    """Fisher's z on the partial correlation. Each correlation uses the rows that have both its columns.

    The lenient test is Akaike's criterion, z > √2, with at least LEAST_NATS.
    """
    nodes = table.shape[1]
    recorded = (~np.isnan(table)).astype(float)
    shared_rows = recorded.T @ recorded
    correlation = _correlation(table)
    least_z = -ndtri(LEVEL / 2 / (nodes - 1)) if strict else math.sqrt(2)
    least_nats = 0.0 if strict else LEAST_NATS

    @lru_cache(maxsize=1)
    def precision_of(among: tuple[int, ...]) -> Floats:
        return np.linalg.inv(correlation[np.ix_(among, among)])

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        among = tuple(sorted(given | {a, b}))
        precision = precision_of(among)
        i = among.index(a)
        j = among.index(b)
        partial = min(abs(precision[i, j]) / math.sqrt(precision[i, i] * precision[j, j]), 1 - 1e-12)
        degrees_of_freedom = max(0.0, shared_rows[a, b] - len(given) - 3)
        z = math.atanh(partial) * degrees_of_freedom**0.5
        nats = -0.5 * math.log1p(-(partial**2))
        return nats if z > least_z and nats > least_nats else 0.0

    return dependence


def _correlation(table: Floats) -> Floats:
    """Pairwise correlations, made positive definite, which empty cells can keep them from being."""
    correlation = pd.DataFrame(table).corr().fillna(0.0).to_numpy(copy=True)
    np.fill_diagonal(correlation, 1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return eigenvectors * eigenvalues.clip(min=1e-9) @ eigenvectors.T
