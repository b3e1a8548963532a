"""Whether rows that should be new are ones that the model was fitted on."""

import math
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import special

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats, Ints

_SAMPLED = 2000
_SIGNIFICANCE = 1e-4


def fingerprints_of(values: Floats) -> Ints:
    """A 32-bit hash of each case."""
    flat = np.nan_to_num(np.asarray(values, np.float32).reshape(len(values), -1), nan=-np.pi)
    return np.array([zlib.crc32(row.tobytes()) for row in flat], np.uint32)


def training_fingerprints(values: Any, rng: np.random.Generator) -> Ints:
    """Short hashes of a sample of the rows. They are read a hundred at a time, since images are large."""
    sample = np.sort(rng.permutation(values.shape[0])[:_SAMPLED])
    parts = np.array_split(sample, math.ceil(len(sample) / 100))
    return np.unique(np.concatenate([fingerprints_of(values[rows]) for rows in parts]))


def share_trained_on(fitted: Fitted, parts: Iterable[Any]) -> float:
    """About what share of the cases was in training; 0 unless more of them match than chance explains.

    `parts` holds their values, a batch at a time.
    """
    fingerprints = np.concatenate([fingerprints_of(values) for values in parts])
    matches = int(np.isin(fingerprints, fitted.fingerprints).sum())
    if not matches:
        return 0.0
    training_rows = fitted.settings["rows"]
    sampled = min(training_rows, _SAMPLED)
    chance = _chance_of_match(fingerprints, sampled, distinct=len(fitted.fingerprints))
    p_value = special.bdtrc(matches - 1, len(fingerprints), chance)
    if p_value > _SIGNIFICANCE:
        return 0.0
    return float(min(1.0, matches / len(fingerprints) * training_rows / sampled))


def _chance_of_match(fingerprints: Ints, sampled: int, distinct: int) -> float:
    """A bound on the chance that a new case matches one of the `sampled` training rows.

    That happens about as often as a training row has a duplicate (the Good-Turing estimate). It also happens
    at most as often as two new cases match, times the number of sampled rows.
    """
    by_duplicates = 2 * _mean_at_most(sampled - distinct) / sampled
    counts = np.unique(fingerprints, return_counts=True)[1]
    matching_pairs = special.comb(counts, 2).sum()
    all_pairs = max(math.comb(len(fingerprints), 2), 1)
    by_pairs = sampled * _mean_at_most(matching_pairs) / all_pairs
    return min(by_duplicates, by_pairs, 1.0)


def _mean_at_most(count: float) -> float:
    """A 99% upper bound on the mean of a Poisson count."""
    return float(special.gammainccinv(count + 1, 0.01))
