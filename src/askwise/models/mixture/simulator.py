"""A mixture of the training table that every model carries, to imagine results before they are bought."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints, Record
from askwise.models.base import Problem
from askwise.models.mixture.components import Components, draw_columns
from askwise.models.mixture.ensemble import batches_of, one_class_target_each
from askwise.models.mixture.estimation import EncodedRows, Hyperparameters, Moments, components
from askwise.models.mixture.tuning import column_relevance
from askwise.schema.bins import edges_of

# A mixture of the training table that every model carries, to imagine results before they are bought.

_MOST_CELLS = 500_000
_MOST_COMPONENTS = 24
_ROWS_FOR_A_COMPONENT = 60
_ANSWER_BINS = 6
_MOST_ANSWERS = 12
_ANSWER_DRAWS = 2048


@dataclass(frozen=True)
class Answer:
    """One likely answer to an item. The arrays have an entry for each column asked about."""

    low: Floats
    typical: Floats
    high: Floats
    chance: float


@dataclass(frozen=True)
class Simulator:
    mixture: Components

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        """With fixed settings and on a sample of the rows, so that it takes about a second."""
        rng = np.random.default_rng(problem.seed)
        count = int(np.clip(_MOST_CELLS / problem.values.shape[1], 500, 10_000))
        problem = one_class_target_each(problem.subset(rng.permutation(len(problem.values))[:count]))[0]
        data = EncodedRows.of(problem, "mixed", column_relevance(problem))
        rows = np.arange(len(data.classes))
        in_all = min(_MOST_COMPONENTS, len(rows) // _ROWS_FOR_A_COMPONENT)
        width = data.scores.shape[1]
        chosen = Hyperparameters(
            "mixed",
            size=max(1, in_all // data.class_count),
            focus=1.0,
            pooling=max(20.0, 2.0 * width),
            diagonal=min(0.3, width / len(rows)),
        )
        moments = Moments.of(data, [rows], data.points(), chosen, rng)
        return cls(components(data, [moments], chosen))

    def draw(self, values: Floats, count: int, seed: int = 0) -> Floats:
        """(cases, count, columns): `values`, with each unknown cell drawn among those seen in training."""
        columns = np.arange(values.shape[1])
        batches = batches_of(len(values), self.mixture.means.size + count * len(columns))
        return np.concatenate(
            [draw_columns(self.mixture, values[rows], columns, count, seed) for rows in batches]
        )

    def likely(self, values: Floats, columns: list[int], proba: Floats | None) -> list[Answer]:
        """The likeliest answers for `columns` in one case. Their chances add up to 1.

        With `proba`, the mixture is reweighed to agree with the model about the class. Of several class
        targets it knows the first.
        """
        chances = None if proba is None else proba[None]
        drawn = draw_columns(self.mixture, values[None], np.array(columns), _ANSWER_DRAWS, proba=chances)[0]
        knots = [self.mixture.encoding.pieces[column][0] for column in columns]
        edges = [self._edges(column) for column in columns]
        bins = np.stack([np.searchsorted(*pair) for pair in zip(edges, drawn.T, strict=True)], axis=1)
        answers, answer_of_draw, counts = np.unique(bins, axis=0, return_inverse=True, return_counts=True)
        most = _MOST_ANSWERS if len(columns) == 1 else _ANSWER_BINS
        kept = np.sort(np.argsort(-counts, kind="stable")[:most])
        likely = []
        for number in kept:
            spans = [
                values_seen[np.searchsorted(cuts, values_seen) == bin]
                for values_seen, cuts, bin in zip(knots, edges, answers[number], strict=True)
            ]
            inside = np.sort(drawn[answer_of_draw == number], axis=0)
            low = np.array([span[0] for span in spans])
            high = np.array([span[-1] for span in spans])
            likely.append(
                Answer(low, inside[len(inside) // 2], high, float(counts[number] / counts[kept].sum()))
            )
        return likely

    def _edges(self, column: int) -> Floats:
        """Where the column's answers meet. Each category is an answer of its own."""
        encoding = self.mixture.encoding
        knots = encoding.pieces[column][0]
        return edges_of(knots, len(knots) if encoding.is_category[column] else 0, _ANSWER_BINS)

    def to_record(self) -> Record:
        return self.mixture.to_record()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Components.from_record(record))


# What a model file of format 1 holds in place of a simulator: a mixture over binned columns.
#
# None is fitted any more. It is read so that a released model explains its advice as it did, and has rounds.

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
