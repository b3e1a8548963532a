"""Finds the columns that were recorded only, or mostly, after certain answers to other columns.

A second test is ordered when the first is high, and smokers alone are asked how much they smoke. Every
log of a policy is gated in this way too. Only answers count as gates: that two tests are ordered together
does not make one the gate of the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.schema.bins import bins_of, edges_of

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
