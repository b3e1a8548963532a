"""The likely answers to an item, from a small mixture over binned columns and the target."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models.base import Problem
from askwise.schema.bins import bins_of, edges_of

_BINS = 6
_MOST = 12
_ROUNDS = 25


@dataclass(frozen=True)
class Answer:
    bins: tuple[int, ...]
    """One for each column asked about, as positions in the arrays of `Answers`."""
    chance: float


@dataclass(frozen=True)
class Answers:
    """The bins of column `c` are `starts[c]` to `starts[c + 1]`. The target comes as a last column."""

    starts: Ints
    low: Floats
    typical: Floats
    high: Floats
    """(bins,): the least, the median and the greatest value seen in each."""
    weights: Floats
    """(components,)."""
    chances: Floats
    """(bins, components): the chance of each bin within its column."""

    @classmethod
    def fit(cls, problem: Problem) -> "Answers":
        rng = np.random.default_rng(problem.seed)
        levels = [*problem.layout.levels, problem.layout.classes]
        rows = rng.permutation(len(problem.target))[: int(np.clip(300_000 // len(levels), 500, 10_000))]
        table = np.c_[problem.values[rows], problem.target[rows]].T
        edges = [edges_of(column, level, _BINS) for column, level in zip(table, levels, strict=True)]
        bins = [bins_of(column, cuts) for column, cuts in zip(table, edges, strict=True)]
        starts = np.cumsum([0, *(len(cuts) + 1 for cuts in edges)])
        spans = np.full((starts[-1], 3), np.nan)
        for column, binned, start in zip(table, bins, starts, strict=False):
            for number in np.unique(binned[binned >= 0]):
                inside = np.sort(column[binned == number])
                spans[start + number] = inside[[0, len(inside) // 2, -1]]
        which, case = np.nonzero(np.array(bins) >= 0)
        cells = case, starts[which] + np.array(bins)[which, case]
        hot = sparse.csr_array((np.ones(len(case), np.float32), cells), shape=(len(rows), starts[-1]))
        weights, chances = _mixture(hot, starts, bins[-1], rng)
        return cls(starts, spans[:, 0].copy(), spans[:, 1].copy(), spans[:, 2].copy(), weights, chances)

    def likely(self, values: Floats, columns: list[int], proba: Floats | None) -> list[Answer]:
        """The likeliest answers for `columns` in one case. Their chances add up to 1.

        With `proba`, the mixture is reweighted to agree with the model about the class.
        """
        posterior = self._posterior(values, proba)
        joint, combinations = posterior[None, :], [()]  # type: tuple[Floats, list[tuple[int, ...]]]
        for column in columns:
            seen = [
                n for n in range(self.starts[column], self.starts[column + 1]) if not np.isnan(self.low[n])
            ]
            if not seen:
                return []
            joint = (joint[:, None, :] * self.chances[seen]).reshape(-1, len(posterior))
            combinations = [(*earlier, n) for earlier in combinations for n in seen]
            best = np.sort(
                np.argsort(-joint.sum(axis=1), kind="stable")[: _MOST if len(columns) == 1 else _BINS]
            )
            joint, combinations = joint[best] / joint[best].sum(), [combinations[n] for n in best]
        return [
            Answer(bins, float(chance)) for bins, chance in zip(combinations, joint.sum(axis=1), strict=True)
        ]

    def _posterior(self, values: Floats, proba: Floats | None) -> Floats:
        evidence = np.log(self.weights.astype(float))
        for column in np.flatnonzero(~np.isnan(values)):
            span = slice(self.starts[column], self.starts[column + 1])
            away = np.maximum(self.low[span] - values[column], values[column] - self.high[span])
            evidence += np.log(self.chances[span][np.nan_to_num(away, nan=np.inf).argmin()])
        posterior = special.softmax(evidence)
        if proba is None:
            return posterior
        with_class = self.chances[self.starts[-2] :] * posterior
        return proba @ (with_class / with_class.sum(axis=1, keepdims=True))

    def to_record(self) -> Record:
        return dict(vars(self))


def _mixture(
    hot: sparse.csr_array, starts: Ints, outcome: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Expectation-maximisation, from components that each start within one outcome."""
    groups = int(outcome.max()) + 1
    each = int(np.clip(hot.shape[0] // 50, groups, max(groups, 40))) // groups
    share = np.eye(groups * each, dtype=np.float32)[outcome * each + rng.integers(each, size=len(outcome))]

    def normalised(counts: Floats) -> Floats:
        return counts / np.repeat(np.add.reduceat(counts, starts[:-1]), np.diff(starts), axis=0)

    overall = normalised(hot.sum(axis=0)[:, None] + 0.01)
    for _ in range(_ROUNDS):
        weights, chances = share.mean(axis=0) + 1e-6, normalised(hot.T @ share + overall)
        share = special.softmax(hot @ np.log(chances) + np.log(weights), axis=1)
    return weights, chances.astype(np.float32)
