"""Keeps a model from learning anything from whether a cell was recorded.

In a history, that a test was ordered often predicts the outcome, or gives away the earlier result that
led to it. Once askwise orders the tests that signal is gone, so a model that leaned on it would be wrong.
Such a column's gaps are therefore filled with draws from what was recorded in cases like them.

A column is *gated* if it was recorded only, or mostly, after certain answers to others: a second test is
ordered when the first is high, and every log of a policy is like that. Only answers count as gates, so that
two tests are ordered together does not make one the gate of the other.

The draws depend on the target, so that the column keeps its worth. But what a gated column says of the
target where it was usually recorded need not hold elsewhere. That link is therefore fitted apart for each
regime, and where the column was never recorded there is none.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special, stats

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.schema.bins import bins_of, edges_of
from askwise.tasks import Task

USUALLY, SELDOM, NEVER = REGIMES = range(3)
"""How often a column was recorded in cases like a given one."""

_SELDOM_BELOW = 0.25
_NEVER_BELOW = 0.01
"""Shares of the rate in the cases where the column was recorded most."""
_SIGNIFICANCE = 1e-6
_BINS = 6
_MOST_GATES = 12
_MOST_LEAVES = 8
_FEWEST_ROWS = 20
_MOST_ROWS = 5000
_MOST_CELLS = 500_000
_TARGET_SIGNIFICANCE = 0.002
_PREDICTORS = 12
_MOST_DONORS = 5000
_DRAWN_BINS = 10
_MOST_BINS = 50
_OUTCOME_SCALE = 2
"""A larger feature is penalised less, and the link to the target is the one that must not shrink."""


@dataclass(frozen=True)
class Gating:
    """How the recording of one column depends on the answers to others."""

    gates: Ints
    """Those other columns, the most telling first."""
    regime: Ints
    """(rows,): one of `REGIMES`."""


def find_gating(values: Floats, levels: Ints, gaps: Bools) -> dict[int, Gating]:
    """By column, for those that are gated. `gaps` marks the empty cells that could have been recorded."""
    recorded = ~np.isnan(values)
    candidates = np.flatnonzero(gaps.sum(axis=0) >= _FEWEST_ROWS)
    if not len(candidates):
        return {}
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(values))[:_MOST_ROWS]
    screened = sample[: max(500, _MOST_CELLS // values.shape[1])]
    screen = _Screen(values[screened], levels)
    found = {}
    for column in candidates:
        possible = recorded[:, column] | gaps[:, column]
        gates = screen.gates_of(recorded[screened, column], possible[screened])
        if not len(gates):
            continue
        answers = [_as_numbers(values[:, gate], levels[gate], recorded[:, column], rng) for gate in gates]
        regime = _regimes(np.column_stack(answers), recorded[:, column], sample[possible[sample]])
        if (regime[possible] != USUALLY).any():
            found[int(column)] = Gating(gates, regime)
    return found


class _Screen:
    """Chi-squared tests of whether one column was recorded against the binned answers to every column."""

    def __init__(self, values: Floats, levels: Ints) -> None:
        edges = [edges_of(column, level, _BINS) for column, level in zip(values.T, levels, strict=True)]
        bins = np.array([bins_of(column, cuts) for column, cuts in zip(values.T, edges, strict=True)])
        self.sizes = np.array([len(cuts) + 1 for cuts in edges])
        self.starts = self.sizes.cumsum() - self.sizes
        column, row = np.nonzero(bins >= 0)
        cells = (self.starts[column] + bins[column, row], row)
        self.members = sparse.csr_array((np.ones(len(row)), cells), shape=(self.sizes.sum(), len(values)))
        """(bins of all columns, rows)."""

    def gates_of(self, recorded: Bools, possible: Bools) -> Ints:
        """The columns that pass the test on the `possible` rows, the most telling first."""
        count = self.members @ possible
        hits = self.members @ recorded
        rate = self._by_column(hits) / np.maximum(self._by_column(count), 1)
        expected = count * np.repeat(rate, self.sizes)
        variance = expected * np.repeat(1 - rate, self.sizes)
        statistic = self._by_column((hits - expected) ** 2 / np.maximum(variance, 1.0))
        freedom = np.maximum(self._by_column(count > 0) - 1, 1)
        passing = np.flatnonzero(special.chdtrc(freedom, statistic) < _SIGNIFICANCE)
        excess = (statistic - freedom)[passing]
        return passing[np.argsort(-excess, kind="stable")[:_MOST_GATES]]

    def _by_column(self, by_bin: Floats | Bools) -> Floats:
        return np.add.reduceat(by_bin, self.starts, dtype=float)


def _as_numbers(answers: Floats, levels: int, recorded: Bools, rng: np.random.Generator) -> Floats:
    """A gate's answers for a tree to split on. A category becomes its rate of `recorded`.

    An empty cell takes another row's answer, so that its emptiness tells nothing.
    """
    empty = np.isnan(answers)
    numbers = answers.copy()
    if levels:
        category = answers[~empty].astype(int)
        hits = np.bincount(category, recorded[~empty]) + recorded.mean()
        numbers[~empty] = (hits / (np.bincount(category) + 1))[category]
    numbers[empty] = rng.choice(numbers[~empty], empty.sum())
    return numbers


def _regimes(answers: Floats, recorded: Bools, rows: Ints) -> Ints:
    """Each row's regime, from a small tree on `rows` that predicts `recorded` from the gates' `answers`."""
    from sklearn.tree import DecisionTreeClassifier

    # A split must pass a likelihood-ratio test, whose statistic is 2 ln(2) x rows x the bits that it gains.
    least_bits = special.chdtri(1, _SIGNIFICANCE) / (2 * np.log(2) * len(rows))
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_LEAVES,
        min_samples_leaf=_FEWEST_ROWS,
        min_impurity_decrease=least_bits,
        random_state=0,
    )
    rate = tree.fit(answers[rows], recorded[rows]).predict_proba(answers)[:, -1]
    share = rate / rate.max()
    return np.select([share < _NEVER_BELOW, share < _SELDOM_BELOW], [NEVER, SELDOM], USUALLY)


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
        correlation = np.abs(scores[donors].T @ (own_scores - own_scores.mean()))
        predictors = np.union1d(_best(ready, correlation), _best(ready, relevance))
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
        if stats.chi2_contingency(table[:, table.any(axis=0)]).pvalue < _TARGET_SIGNIFICANCE / len(strata):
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

    bins = np.unique(bins_of(recorded, edges_of(recorded, levels, _DRAWN_BINS)), return_inverse=True)[1]
    counts = np.bincount(bins)
    if not 1 < len(counts) <= min(_MOST_BINS, len(recorded) // 4):
        return rng.choice(recorded, len(gaps))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        probabilities = LogisticRegression(C=0.1, max_iter=40).fit(donors, bins).predict_proba(gaps)
    drawn = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(gaps), 1))).sum(axis=1)
    last_in_bin = counts.cumsum()[drawn] - 1
    return np.sort(recorded)[last_in_bin - rng.integers(counts[drawn])]
