"""Keeps a model from learning anything from whether a cell was recorded.

In a history, that a test was ordered often predicts the outcome, or gives away the earlier result that
led to it. Once askwise orders the tests that signal is gone, so a model that leaned on it would be wrong.
Such a column's gaps are therefore filled with draws from what was recorded in cases like them.

The draws depend on the target, so that the column keeps its worth. But what a gated column says of the
target where it was usually recorded need not hold elsewhere. That link is therefore fitted apart for each
regime of `gating`, and where the column was never recorded there is none.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from askwise._core.gating import NEVER, REGIMES, Gating
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.schema.bins import bins_of, edges_of
from askwise.tasks import Task

_SIGNIFICANCE = 0.002
_PREDICTORS = 12
_MOST_DONORS = 5000
_BINS = 10
_MOST_BINS = 50
_OUTCOME_SCALE = 2
"""A larger feature is penalised less, and the link to the target is the one that must not shrink."""


def fill_gaps(
    values: Floats,
    levels: Ints,
    gaps: Bools,
    gating: Mapping[int, Gating],
    task: Task,
    target: Any,
    rng: np.random.Generator,
) -> Floats:
    """`values`, with the `gaps` filled in the columns that are gated or whose gaps go with the target."""
    recorded = ~np.isnan(values)
    strata = [part.strata(column) for part, column in zip(task.parts, task.split_target(target), strict=True)]
    to_fill = [
        column
        for column in np.flatnonzero(gaps.any(axis=0) & recorded.any(axis=0))
        if column in gating or _goes_with(gaps[:, column], recorded[:, column], strata)
    ]
    if not to_fill:
        return values
    scores = np.column_stack([_scores(column) for column in values.T])
    outcome = _outcome_features(task, target)
    # Without the target's own best predictors, a filled column would seem to add what they already tell.
    relevance = np.abs(scores.T @ (outcome - outcome.mean(axis=0))).max(axis=1)
    filled = values.copy()
    ready = np.setdiff1d(np.arange(values.shape[1]), to_fill)
    # Fullest first, and each from those before it, so that tests ordered together stay alike.
    for column in sorted(to_fill, key=lambda column: -recorded[:, column].sum()):
        donors = rng.permutation(np.flatnonzero(recorded[:, column]))[:_MOST_DONORS]
        empty = np.flatnonzero(gaps[:, column])
        own_scores = scores[donors, column]
        likeness = np.abs(scores[donors].T @ (own_scores - own_scores.mean()))
        predictors = np.union1d(_best(ready, likeness), _best(ready, relevance))
        link = _by_regime(outcome, gating[int(column)].regime) if column in gating else outcome
        features = np.c_[scores[:, predictors], _OUTCOME_SCALE * link]
        filled[empty, column] = _draw(
            values[donors, column], levels[column], features[donors], features[empty], rng
        )
        scores[:, column] = _scores(filled[:, column])
        ready = np.append(ready, column)
    return filled


def _goes_with(gaps: Bools, recorded: Bools, strata: list[Ints]) -> bool:
    """Whether the share of gaps differs between the `strata` of any target, by a chi-squared test."""
    for stratum in strata:
        table = np.array([np.bincount(stratum, weights=gaps), np.bincount(stratum, weights=recorded)])
        if stats.chi2_contingency(table[:, table.any(axis=0)]).pvalue < _SIGNIFICANCE / len(strata):
            return True
    return False


def _scores(column: Floats) -> Floats:
    """Ranks with mean 0 and variance about 1, and 0 where empty."""
    ranks = stats.rankdata(column, nan_policy="omit")
    share = (ranks - 0.5) / max(1, (~np.isnan(column)).sum())
    return np.nan_to_num((share - 0.5) * 12**0.5).astype(np.float32)


def _outcome_features(task: Task, target: Any) -> Floats:
    """(rows, features): an indicator for each class, or each number and its rank."""
    if task.is_numeric:
        return np.column_stack([*map(_scores, task.split_target(target)), target])
    return task.outputs(target).astype(np.float32)


def _best(columns: Ints, merit: Floats) -> Ints:
    return columns[np.argsort(-merit[columns])[:_PREDICTORS]]


def _by_regime(outcome: Floats, regime: Ints) -> Floats:
    """For each regime that has donors, its indicator and the outcome about its mean there. Elsewhere 0."""
    blocks = []
    for kind in REGIMES:
        inside = regime == kind
        if kind != NEVER and inside.any():
            centred = outcome - outcome[inside].mean(axis=0)
            blocks += [inside, inside[:, None] * centred]
    return np.column_stack(blocks)


def _draw(recorded: Floats, levels: int, donors: Floats, gaps: Floats, rng: np.random.Generator) -> Floats:
    """For each row of `gaps`, draw a bin from a multinomial regression, then any recorded value in that bin.

    `donors` and `gaps` are the features of the rows where the column is `recorded`, and where it is not.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    bins = np.unique(bins_of(recorded, edges_of(recorded, levels, _BINS)), return_inverse=True)[1]
    counts = np.bincount(bins)
    if not 1 < len(counts) <= min(_MOST_BINS, len(recorded) // 4):
        return rng.choice(recorded, len(gaps))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = LogisticRegression(C=0.1, max_iter=40).fit(donors, bins).predict_proba(gaps)
    drawn = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(gaps), 1))).sum(axis=1)
    last_in_bin = counts.cumsum()[drawn] - 1
    return np.sort(recorded)[last_in_bin - rng.integers(counts[drawn])]
