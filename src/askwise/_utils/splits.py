"""Folds that keep the spread of the target."""

from typing import Any

import numpy as np

from askwise._utils.arrays import Ints


def folds_of(target: Any, classes: int, count: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. Rows are dealt in the order of their targets, so rare classes are shared out."""
    shuffled = rng.permutation(len(target))
    dealt = shuffled[np.argsort(target[shuffled], kind="stable")]
    fold = np.empty(len(target), int)
    if classes:
        fold[dealt] = np.arange(len(target)) % count
    else:
        rounds = np.tile(np.arange(count), (len(target) // count, 1))
        fold[dealt] = np.r_[rng.permuted(rounds, axis=1).ravel(), np.arange(len(target) % count)]
    return fold
