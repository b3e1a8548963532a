"""A mixture of the training table that every model carries, to imagine results before they are bought."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.models.base import Problem
from askwise.models.mixture.components import Components
from askwise.models.mixture.ensemble import one_class_target_each
from askwise.models.mixture.estimation import EncodedRows, Hyperparameters, Moments, components
from askwise.schema.bins import edges_of

_MOST_CELLS = 500_000
_MOST_COMPONENTS = 24
_ROWS_FOR_A_COMPONENT = 60
_ANSWER_BINS = 6
_MOST_ANSWERS = 12
_ANSWER_DRAWS = 2048
_LEAST_CHANCE = 0.5 / _ANSWER_DRAWS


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
    answer_of_knot: Ints
    """For each knot of the mixture's encoding, the likely answer of its column that it belongs to."""

    @classmethod
    def of(cls, mixture: Components, is_category: Bools) -> Self:
        """Each category is an answer of its own, and a number's answers are a few ranges."""
        answers = [
            np.searchsorted(edges_of(knots, len(knots) * bool(has_categories), _ANSWER_BINS), knots)
            for (knots, _), has_categories in zip(mixture.encoding.pieces, is_category, strict=True)
        ]
        return cls(mixture, np.concatenate(answers))

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        """With fixed settings and on a sample of the rows, so that it takes about a second."""
        from askwise.models.mixture.contexts import column_relevance  # It is slow to load.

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
        return cls.of(components(data, [moments], chosen), data.is_category)

    def draw(self, values: Floats, count: int, seed: int = 0) -> Floats:
        """(cases, count, columns): `values`, with each unknown cell drawn among those seen in training."""
        return self.mixture.draw(values, np.arange(values.shape[1]), count, seed)

    def distribution(self, values: Floats, column: int) -> tuple[Floats, Floats]:
        """The lowest training value in each bin of `column`, and (cases, bins) of their exact probabilities.

        The column must not be known in `values`. A bin is a category, or a narrow range of numbers.
        """
        knots, codes = self.mixture.encoding.pieces[column]
        return knots[np.unique(codes, return_index=True)[1]], self.mixture.bin_chances(values, column)

    def bins_of(self, answers: Floats, column: int) -> Ints:
        """The bin of `distribution` for each of the column's `answers`."""
        encoding = self.mixture.encoding
        return np.searchsorted(encoding.code_edges(column), np.interp(answers, *encoding.pieces[column]))

    def likely(self, values: Floats, columns: list[int], proba: Floats | None) -> list[Answer]:
        """The likeliest answers for `columns` in one case. Their chances add up to 1.

        With `proba`, the mixture is reweighed to agree with the model about the class. Of several class
        targets it knows the first.
        """
        encoding = self.mixture.encoding
        knots = [encoding.pieces[column][0] for column in columns]
        answer_of_knot = [
            self.answer_of_knot[slice(*encoding.starts[column : column + 2])] for column in columns
        ]
        results, weights = self._results(values[None], columns, None if proba is None else proba[None])
        by_column = zip(answer_of_knot, knots, results.T, strict=True)
        parts = np.stack([answer[np.searchsorted(own, cells)] for answer, own, cells in by_column], axis=1)
        answers, answer_of_result = np.unique(parts, axis=0, return_inverse=True)
        chances = np.bincount(answer_of_result, weights)
        kept = np.sort(
            np.argsort(-chances, kind="stable")[: _MOST_ANSWERS if len(columns) == 1 else _ANSWER_BINS]
        )

        likely = []
        for number in kept[chances[kept] > _LEAST_CHANCE]:
            spans = [
                own[of_knot == part]
                for own, of_knot, part in zip(knots, answer_of_knot, answers[number], strict=True)
            ]
            inside = answer_of_result == number
            typical = np.quantile(
                results[inside], 0.5, axis=0, weights=weights[inside], method="inverted_cdf"
            )
            low, high = np.array([span[[0, -1]] for span in spans]).T
            likely.append((low, typical, high, chances[number]))
        total = sum(chance for *_, chance in likely)
        return [Answer(low, typical, high, float(chance / total)) for low, typical, high, chance in likely]

    def _results(self, values: Floats, columns: list[int], proba: Floats | None) -> tuple[Floats, Floats]:
        """(results, columns) and their chances. One column lists all its knots, and several are drawn."""
        if len(columns) > 1:
            drawn = self.mixture.draw(values, np.array(columns), _ANSWER_DRAWS, proba=proba)[0]
            return drawn, np.full(_ANSWER_DRAWS, 1 / _ANSWER_DRAWS)
        knots, _ = self.mixture.encoding.pieces[columns[0]]
        bins = self.bins_of(knots, columns[0])
        chances = self.mixture.bin_chances(values, columns[0], proba)[0]
        return knots[:, None], (chances[bins] / np.bincount(bins)[bins]).clip(0)

    def warm_up(self) -> None:
        """Compile every loop of the mixtures, or load them from Numba's cache. All mixtures share them."""
        nothing_known = np.full((1, len(self.mixture.encoding.bins)), np.nan)
        self.mixture.moments(nothing_known)
        self.mixture.column_gains(nothing_known, np.ones(len(self.mixture.targets)))
        self.distribution(nothing_known, 0)
        self.draw(nothing_known, 1)

    def to_record(self) -> Record:
        return {"mixture": self.mixture.to_record(), "answer_of_knot": self.answer_of_knot}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Components.from_record(record["mixture"]), record["answer_of_knot"])
