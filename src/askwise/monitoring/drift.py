"""Each column's answers, beside what the model expected from all that was known when they were bought.

A policy buys some items only for unusual cases, so their answers in a log are unlike those of training.
But it chooses by what it knows. Given that, the answers have the same distribution as in training.
"""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.evaluation.held_out import sample_of
from askwise.evaluation.practice import unrecorded_in_training
from askwise.monitoring.checks import FEWEST_CASES, Check, share_variance
from askwise.monitoring.log import Log

FAR = "the share far outside the range of training"
UNUSABLE = "the share of answers that the model cannot use"
LEVEL = "its mean rank among the values of training"
_LOWEST = "the share among the lowest 3% of training, in the latest third"
_HIGHEST = "the share among the highest 3% of training, in the latest third"
"""The measures that are told apart when a change is described."""

_MOST_ANSWERS = 60_000
"""Over all columns. Beyond that, each column is tested on an equal number of its answers."""
_TOLERANCE = 0.02
_SELECTION_TOLERANCE = 0.08
"""Added in full for an item that few cases buy, where the simulator is least exact."""
_CATEGORY_SCALE = 1.75
_DISTANCE_SCALE = 0.5
"""Tolerances are for ranks. A yes or no spreads 1.75 times as widely, and a distance half as widely."""
_TAIL = 0.03
_UNSEEN = 0.02
_FAR_CASES = 0.01
"""Ordinary cases have a far value less often than this."""
_IMPOSSIBLE_CASES = 0.001
_MOSTLY_FAR = 0.25
_BEYOND = 3
"""A value is impossible if it is this many times further out than a far one need be."""


def is_of_level(check: Check) -> bool:
    """Whether it tests that a column's numbers are higher or lower."""
    return check.measure.startswith((LEVEL, _LOWEST, _HIGHEST))


def column_checks(log: Log, column: int, values: Floats) -> list[Check]:
    """`values` are the log's own, or those with the changes of other columns undone."""
    checks = [*_unusable(log, column), *_far(log, column)]
    buyers = np.flatnonzero(log.is_evidence[:, column])
    if len(buyers) >= FEWEST_CASES:
        most = _MOST_ANSWERS // int(log.is_evidence.any(axis=0).sum())
        answers = Answers(log, column, sample_of(buyers, max(most, FEWEST_CASES)), values)
        checks += _Tests(answers, len(buyers) / len(log)).checks()
    return checks


def _unusable(log: Log, column: int) -> list[Check]:
    """New categories, and numbers outside a codebook's range."""
    facts = log.schema.columns[column].describe()
    is_unusable = log.unusable[log.cases.answered[:, column], column]
    if not len(is_unusable) or not facts.keys() & {"categories", "range"}:
        return []
    # New answers are at most as common as those that training saw once (Good 1953).
    limit = _UNSEEN + len(facts.get("categories", ())) / log.fitted.settings["rows"]
    is_number = "range" in facts
    what = "values outside its possible range, perhaps in another unit" if is_number else "new answers"
    is_certain = is_number and _are_impossible(is_unusable, is_unusable, len(log))
    return [_share_check(log, column, UNUSABLE, is_unusable, limit, f"has {what}", is_certain)]


def _far(log: Log, column: int) -> list[Check]:
    """Every value in the log counts, whether or not the policy bought it."""
    schema = log.schema
    is_known = ~np.isnan(log.cases.values[:, column])
    if schema.levels[column] or not is_known.any():
        return []
    values = log.cases.values[is_known, column]
    is_far = log.far[is_known, column]
    low, high = schema.columns[column].plausible
    margin = (_BEYOND - 1) * (high - low)
    is_impossible = is_far & (
        (values > high + margin) | (values < (low / _BEYOND if low > 0 else low - margin))
    )
    # As if all the far values of ordinary cases fell on those that have this column.
    limit = _FAR_CASES * len(log) / len(values)
    is_certain = _are_impossible(is_far, is_impossible, len(log))
    what = "has values that training never saw, perhaps in another unit"
    return [_share_check(log, column, FAR, is_far, limit, what, is_certain)]


def _are_impossible(is_far: Bools, is_impossible: Bools, cases: int) -> bool:
    """Whether a column's far values are more than a slip or a long tail could explain."""
    if is_far.mean() >= _MOSTLY_FAR and (is_far.sum() > 1 or is_impossible.any()):
        return True
    return bool(is_impossible.sum() >= max(2, _IMPOSSIBLE_CASES * cases))


def _share_check(
    log: Log, column: int, measure: str, hits: Bools, limit: float, meaning: str, is_certain: bool
) -> Check:
    name = log.schema.names[column]
    observed = float(hits.mean())
    limit = min(limit, 1.0)
    return Check(
        kind="answers",
        item=name,
        measure=measure,
        observed=observed,
        expected=0.0,
        tolerance=limit,
        variance=share_variance(observed, limit),
        cases=len(hits),
        training_cases=log.fitted.settings["rows"] * len(hits) / len(log),
        above=f"{name!r} {meaning}",
        is_certain=is_certain,
    )


@dataclass(frozen=True)
class Answers:
    """Some cases' answers to one column, and the distribution that the model expected of each."""

    log: Log
    column: int
    cases: Ints
    """Their positions in the log, from the earliest."""
    context: Floats
    """(cases of the log, columns): the values from which the earlier answers are taken."""

    @property
    def values(self) -> Floats:
        return self.log.cases.values[self.cases, self.column]

    @lazy
    def expected(self) -> tuple[Floats, Floats]:
        """A value of each bin, and (cases, bins) of probabilities given what the policy knew by then."""
        turn = self.log.turn[self.cases]
        known = np.where(turn < turn[:, [self.column]], self.context[self.cases], np.nan)
        return self.log.simulator.distribution(known, self.column)

    @lazy
    def bins(self) -> Ints:
        return self.log.simulator.bins_of(self.values, self.column)

    @lazy
    def ranks(self) -> Floats:
        """(bins,): the share of training that lies below each."""
        nothing_known = np.full_like(self.context[:1], np.nan)
        overall = self.log.simulator.distribution(nothing_known, self.column)[1][0]
        return overall.cumsum() - overall / 2

    @property
    def are_categories(self) -> bool:
        return bool(self.log.schema.levels[self.column]) or len(self.expected[0]) <= 2

    def scored(self, score: Floats | Bools) -> tuple[Floats, Floats, Floats]:
        """Each answer's `score`, its expectation and its variance. `score` is (bins,) or (cases, bins)."""
        probabilities = self.expected[1]
        scores: Floats = np.broadcast_to(score, probabilities.shape).astype(float)
        mean = (probabilities * scores).sum(axis=1)
        variance = (probabilities * scores**2).sum(axis=1) - mean**2
        return scores[np.arange(len(scores)), self.bins], mean, variance


@dataclass(frozen=True)
class _Tests:
    """Each gives every answer a score from 0 to 1, and tests the mean score."""

    answers: Answers
    share: float
    """Of all cases, those that bought the column."""

    def checks(self) -> list[Check]:
        return self._of_categories() if self.answers.are_categories else self._of_numbers()

    def _of_categories(self) -> list[Check]:
        """The share of each, the most changed first. Of two categories, one tells all."""
        categories = self.answers.expected[0]
        checks = []
        for number in range(len(categories) == 2, len(categories)):
            answer = repr(self.answers.log.schema.spell(self.answers.column, categories[number]))
            score = (np.arange(len(categories)) == number).astype(float)
            meanings = f"is {answer} more often", f"is {answer} less often"
            checks.append(self._check(score, f"the share that is {answer}", *meanings, scale=_CATEGORY_SCALE))
        return sorted(checks, key=lambda check: check.expected - check.observed)

    def _of_numbers(self) -> list[Check]:
        """By ranks among the values of training: their level, their spread, and their fit to what was known.

        The level is tested on the latest answers too, where a recent change is not diluted. A change of unit
        shows soonest in their tails. The simulator blurs tight relations, so answers that fit better than
        expected are no cause for alarm.
        """
        ranks = self.answers.ranks
        predicted = self.answers.expected[1] @ ranks
        latest = slice(2 * len(predicted) // 3, None)
        return [
            self._check(ranks, LEVEL, "is higher", "is lower"),
            self._check(ranks, f"{LEVEL}, in the latest third", "is higher", "is lower", cases=latest),
            self._check(ranks < _TAIL, _LOWEST, "is lower", scale=_CATEGORY_SCALE, cases=latest),
            self._check(ranks > 1 - _TAIL, _HIGHEST, "is higher", scale=_CATEGORY_SCALE, cases=latest),
            self._check(
                np.abs(ranks - 0.5),
                "the mean distance of its rank from the middle",
                above="is more spread out",
                below="is less spread out",
            ),
            self._check(
                np.abs(ranks - predicted[:, None]),
                "the mean distance of its rank from the predicted one",
                above="is harder to predict",
                scale=_DISTANCE_SCALE,
            ),
        ]

    @lazy
    def _tolerance(self) -> float:
        """Where training had gaps, the cases that have the item are not all those that the simulator saw."""
        log = self.answers.log
        gaps = unrecorded_in_training(log.fitted)[log.policy.catalog.sources[self.answers.column]].min()
        return float(_TOLERANCE + _SELECTION_TOLERANCE * (1 - self.share) + np.nan_to_num(gaps) / 4)

    def _check(
        self,
        score: Floats | Bools,
        measure: str,
        above: str,
        below: str | None = None,
        scale: float = 1.0,
        cases: slice = slice(None),
    ) -> Check:
        """`scale` multiplies the tolerance."""
        log = self.answers.log
        name = log.schema.names[self.answers.column]
        observed, expected, variance = (array[cases] for array in self.answers.scored(score))
        return Check(
            kind="answers",
            item=name,
            measure=measure,
            observed=float(observed.mean()),
            expected=float(expected.mean()),
            tolerance=scale * self._tolerance,
            variance=float(max((observed - expected).var(), variance.mean())),
            cases=len(observed),
            training_cases=log.fitted.settings["rows"] * self.share,
            above=f"{name!r} {above} than expected",
            below=below and f"{name!r} {below} than expected",
        )
