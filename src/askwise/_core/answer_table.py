"""What a model file of format 1 holds in place of a simulator: a mixture over binned columns.

None is fitted any more. It is read so that a released model explains its advice as it did, and has rounds.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models._mixture.simulator import Answer

_MOST_ANSWERS = 12
_MOST_JOINT_ANSWERS = 6


@dataclass(frozen=True)
class AnswerTable:
    """The bins of column `c` are `starts[c]` to `starts[c + 1]`. The target comes as a last column."""

    starts: Ints
    low: Floats
    typical: Floats
    high: Floats
    """(bins,): the least, the median and the greatest value seen in each, or NaN if there was none."""
    weights: Floats
    """(components,)."""
    chances: Floats
    """(bins, components): the chance of each bin within its column."""

    def likely(self, values: Floats, columns: list[int], proba: Floats | None) -> list[Answer]:
        """The likeliest answers for `columns` in one case. Their chances add up to 1.

        With `proba`, the mixture is reweighted to agree with the model about the class.
        """
        posterior = self._posterior(values[None])[0]
        if proba is not None:
            with_class = self.chances[self.starts[-2] :] * posterior
            posterior = proba @ (with_class / with_class.sum(axis=1, keepdims=True))
        most = _MOST_ANSWERS if len(columns) == 1 else _MOST_JOINT_ANSWERS
        joint = posterior[None, :]  # (answers, components)
        answers: list[list[int]] = [[]]
        for column in columns:
            bins = self._seen_bins(column)
            if not len(bins):
                return []
            joint = (joint[:, None, :] * self.chances[bins]).reshape(-1, len(posterior))
            answers = [[*earlier, number] for earlier in answers for number in bins]
            best = np.sort(np.argsort(-joint.sum(axis=1), kind="stable")[:most])
            joint = joint[best] / joint[best].sum()
            answers = [answers[number] for number in best]
        return [
            Answer(self.low[chosen], self.typical[chosen], self.high[chosen], float(chance))
            for chosen, chance in zip(answers, joint.sum(axis=1), strict=True)
        ]

    def draw(self, values: Floats, count: int, seed: int = 0) -> Floats:
        """(cases, count, columns): `values`, with each unknown cell set to the median of a drawn bin."""
        rng = np.random.default_rng(seed)
        strata = (np.arange(count) + 0.5) / count
        component = _inverse_cdf(self._posterior(values)[:, None, :], strata)  # (cases, count)
        drawn = np.full((len(values), count, values.shape[1]), np.nan, values.dtype)
        for column in range(values.shape[1]):
            bins = self._seen_bins(column)
            if len(bins):
                chances = self.chances[bins].T[component]  # (cases, count, bins)
                drawn[:, :, column] = self.typical[bins[_inverse_cdf(chances, rng.permutation(strata))]]
        return np.where(np.isnan(values[:, None]), drawn, values[:, None])

    def _seen_bins(self, column: int) -> Ints:
        bins = np.arange(self.starts[column], self.starts[column + 1])
        return bins[~np.isnan(self.low[bins])]

    def _posterior(self, values: Floats) -> Floats:
        """(cases, components). A known value counts as the bin that is nearest to it."""
        evidence = np.tile(np.log(self.weights.astype(float)), (len(values), 1))
        known = ~np.isnan(values)
        for column in np.flatnonzero(known.any(axis=0)):
            bins = slice(self.starts[column], self.starts[column + 1])
            cells = values[known[:, column], column, None]
            distance = np.maximum(self.low[bins] - cells, cells - self.high[bins])
            nearest = np.nan_to_num(distance, nan=np.inf).argmin(axis=1)
            evidence[known[:, column]] += np.log(self.chances[bins][nearest])
        return special.softmax(evidence, axis=1)

    def to_record(self) -> Record:
        return dict(vars(self))


def _inverse_cdf(chances: Floats, quantiles: Floats) -> Ints:
    """(cases, count): the position that each of `quantiles` reaches along the last axis of `chances`."""
    cumulative = chances.cumsum(axis=-1)
    return (cumulative < quantiles[:, None] * cumulative[..., -1:]).sum(axis=-1)
