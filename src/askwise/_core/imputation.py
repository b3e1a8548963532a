"""Keeps a model from learning anything from whether a cell was recorded.

In a history, that a test was ordered often predicts the outcome. Once askwise orders the tests that
signal is gone, so a model that leaned on it would be wrong. Where emptiness goes with the target, the
empty cells are filled with draws from what was recorded in cases like them.
"""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.schema.bins import bins_of, edges_of
from askwise.tasks import Task

_SIGNIFICANCE = 0.002
_PREDICTORS = 12
_ROWS = 5000


def completed(values: Floats, levels: Ints, target: Any, task: Task, rng: np.random.Generator) -> Floats:
    """`values`, with the columns whose emptiness tells of the target filled in."""
    empty = np.isnan(values)
    groups = task.strata(target)
    partly = np.flatnonzero(empty.any(axis=0) & ~empty.all(axis=0))
    telling = [column for column in partly if _goes_with(empty[:, column], groups)]
    if not telling:
        return values
    others = np.stack([_scores(values[:, column]) for column in range(values.shape[1])], axis=1)
    outcome = task.outputs(target).astype(np.float32)
    if task.is_numeric:
        outcome = np.column_stack([*map(_scores, task.split_target(target)), target])
    # Without the target's own best predictors, a filled column would seem to add what they already tell.
    foretelling = np.abs(others.T @ (outcome - outcome.mean(axis=0))).max(axis=1)
    filled, ready = values.copy(), np.setdiff1d(np.arange(values.shape[1]), telling)
    # Fullest first, and each from those before it, so that tests ordered together stay alike.
    for column in sorted(telling, key=lambda column: empty[:, column].sum()):
        donors = rng.permutation(np.flatnonzero(~empty[:, column]))[:_ROWS]
        gaps = np.flatnonzero(empty[:, column])
        likeness = np.abs(others[donors].T @ (others[donors, column] - others[donors, column].mean()))
        related = np.unique([ready[np.argsort(-by[ready])[:_PREDICTORS]] for by in (likeness, foretelling)])
        features = np.c_[others[:, related], 2 * outcome]
        filled[gaps, column] = _draw(
            values[donors, column], levels[column], features[donors], features[gaps], rng
        )
        others[:, column], ready = _scores(filled[:, column]), np.r_[ready, column]
    return filled


def _goes_with(empty: Bools, groups: Ints) -> bool:
    total = np.bincount(groups)
    table = np.array([np.bincount(groups, weights=empty), np.bincount(groups, weights=~empty)])
    return bool(stats.chi2_contingency(table[:, total > 0]).pvalue < _SIGNIFICANCE)


def _scores(column: Floats) -> Floats:
    """Ranks with mean 0 and variance about 1, and 0 where empty."""
    ranks = stats.rankdata(column, nan_policy="omit")
    share = (ranks - 0.5) / max(1, (~np.isnan(column)).sum())
    return np.nan_to_num((share - 0.5) * 12**0.5).astype(np.float32)


def _draw(recorded: Floats, levels: int, donors: Floats, gaps: Floats, rng: np.random.Generator) -> Floats:
    """Draw a bin from a multinomial regression, then any recorded value in that bin."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    bins = np.unique(bins_of(recorded, edges_of(recorded, levels, 10)), return_inverse=True)[1]
    counts = np.bincount(bins)
    if not 1 < len(counts) <= min(50, len(recorded) // 4):
        return rng.choice(recorded, len(gaps))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = LogisticRegression(C=0.1, max_iter=40).fit(donors, bins).predict_proba(gaps)
    drawn = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(gaps), 1))).sum(axis=1)
    return np.sort(recorded)[counts.cumsum()[drawn] - 1 - rng.integers(counts[drawn])]
