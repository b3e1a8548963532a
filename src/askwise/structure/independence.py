"""Tests of conditional independence, each corrected for the number of tests that one node takes part in."""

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


def flow_test(conditionals: Conditionals, nodes: int) -> Dependence:
    """The held-out mean of log p(a | b, C) - log p(a | C), averaged with the same for b: I(a; b | C).

    The mean also carries the difference of two model errors, so it must be both significant and
    at least LEAST_NATS.
    """
    log_likelihood = lru_cache(maxsize=2048)(conditionals)
    needed = -ndtri(LEVEL / (nodes - 1))

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        one = log_likelihood(a, given | {b}) - log_likelihood(a, given)
        other = log_likelihood(b, given | {a}) - log_likelihood(b, given)
        ratios = (one + other) / 2
        ratios = ratios[np.isfinite(ratios)]
        if len(ratios) < 2:
            return 0.0
        mean = float(ratios.mean())
        return mean if mean > max(LEAST_NATS, needed * ratios.std(ddof=1) / len(ratios) ** 0.5) else 0.0

    return dependence


def gaussian_test(table: Floats) -> Dependence:
    """Fisher's z on the partial correlation. Each correlation uses the rows that have both its columns."""
    nodes, recorded = table.shape[1], (~np.isnan(table)).astype(float)
    rows = recorded.T @ recorded
    correlation = pd.DataFrame(table).corr().fillna(0.0).to_numpy(copy=True)
    np.fill_diagonal(correlation, 1.0)
    spectrum, basis = np.linalg.eigh(correlation)
    correlation = basis * spectrum.clip(min=1e-9) @ basis.T
    needed = -ndtri(LEVEL / 2 / (nodes - 1))

    @lru_cache(maxsize=1)
    def precision_of(among: tuple[int, ...]) -> Floats:
        return np.linalg.inv(correlation[np.ix_(among, among)])

    def dependence(a: int, b: int, given: frozenset[int]) -> float:
        among = tuple(sorted(given | {a, b}))
        precision, i, j = precision_of(among), among.index(a), among.index(b)
        partial = min(abs(precision[i, j]) / math.sqrt(precision[i, i] * precision[j, j]), 1 - 1e-12)
        freedom = max(0.0, rows[a, b] - len(given) - 3)
        return -0.5 * math.log1p(-(partial**2)) if math.atanh(partial) * freedom**0.5 > needed else 0.0

    return dependence
