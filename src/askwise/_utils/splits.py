"""Folds that keep the spread of the target, and keep each group of rows together."""

from typing import Any

import numpy as np

from askwise._utils.arrays import Floats, Ints


def class_folds(target: Ints, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
    """Each row's fold. Rows are dealt like cards, class by class, so that rare classes are shared out.

    A group is dealt as one card, of the rarest class among its rows.
    """
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        rank = np.bincount(target).argsort(kind="stable").argsort()
        rarest = np.full(group.max() + 1, len(rank))
        np.minimum.at(rarest, group, rank[target])
        return class_folds(rarest, count, rng)[group]
    fold = np.empty(len(target), int)
    fold[_sorted_rows(target, rng)] = np.arange(len(target)) % count
    return fold


def number_folds(target: Floats, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
    """Each row's fold. In the order of the target, each run of `count` rows is shared out at random.

    A group counts as one row, with the mean of its targets.
    """
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        means = np.bincount(group, target) / np.bincount(group)
        return number_folds(means, count, rng)[group]
    rows = _sorted_rows(target, rng)
    runs = rng.permuted(np.tile(np.arange(count), (len(target) // count, 1)), axis=1)
    fold = np.empty(len(target), int)
    fold[rows] = np.r_[runs.ravel(), np.arange(len(target) % count)]
    return fold


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """`count` rows, by systematic resampling: each comes within one of the times that its weight asks for."""
    shuffled = rng.permutation(len(weights))
    ends = np.cumsum(weights[shuffled])
    marks = (np.arange(count) + rng.random()) / count * ends[-1]
    return shuffled[np.searchsorted(ends, marks)]


def _sorted_rows(target: Any, rng: np.random.Generator) -> Ints:
    """The rows in the order of their targets, with ties shuffled."""
    shuffled = rng.permutation(len(target))
    return shuffled[np.argsort(target[shuffled], kind="stable")]
