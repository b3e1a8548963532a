"""Each item's answers, beside what the model expected from all that was known when the item was bought.

A policy buys some items only for unusual cases, so their answers in a log are unlike those of training.
But it chooses by what it knows. Given that, the answers have the same distribution as in training.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats
from askwise._utils.lazy import lazy
from askwise.evaluation.incomplete import unrecorded_in_training
from askwise.models.mixture.components import Components, bin_chances, bins_of_answers, first_of_each_bin
from askwise.monitoring.alarms import FEWEST_CASES, Finding, share_variance
from askwise.monitoring.log import Log

_MOST_ANSWERS = 60_000
"""Over all columns. Beyond that, each column is tested on an equal number of its answers."""
_TOLERANCE = 0.02
_SELECTION_TOLERANCE = 0.08
"""Added in full for an item that few cases buy, where the simulator is least exact."""
_CATEGORY_SCALE = 1.75
_DISTANCE_SCALE = 0.5
"""Tolerances are for ranks. A yes or no spreads 1.75 times as widely, and a distance half as widely."""
_UNSEEN = 0.02
_UNUSUAL = 0.01
"""Ordinary cases have a value far outside those of training less often than this."""


def findings(log: Log) -> Iterator[Finding]:
    """The columns come in the order bought, since a change in one makes later ones look wrong too."""
    catalog = log.policy.catalog
    turn = _turn_of_each_column(log)
    yield from _unseen_categories(log, np.isfinite(turn) & log.cases.answered)
    is_evidence = np.isfinite(turn) & ~np.isnan(log.cases.values)
    columns = np.flatnonzero(is_evidence.sum(axis=0) >= FEWEST_CASES)
    is_unusual = log.fitted.schema.unusual(log.cases.values)
    gaps_in_training = unrecorded_in_training(log.fitted)
    rng = np.random.default_rng(0)
    for column in sorted(columns.tolist(), key=lambda column: turn[is_evidence[:, column], column].mean()):
        buyers = np.flatnonzero(is_evidence[:, column])
        yield from _far_outside(log, column, is_unusual[buyers, column])
        if log.fitted.simulator is None:
            continue
        share = len(buyers) / len(log)
        # Where training had gaps, the cases that have the item are not all those that the simulator saw.
        gaps = gaps_in_training[catalog.sources[column]].min()
        tolerance = _TOLERANCE + _SELECTION_TOLERANCE * (1 - share) + gaps / 4
        rows = rng.permutation(buyers)[: _MOST_ANSWERS // len(columns)]
        known = np.where(turn[rows] < turn[rows, column, None], log.cases.values[rows], np.nan)
        yield from _Answers(log, column, known, log.cases.values[rows, column], tolerance, share).findings()


def _turn_of_each_column(log: Log) -> Floats:
    """(cases, columns): when each cell was revealed, or infinity. The items of a round have one turn."""
    outcome = log.outcome
    cases, steps = np.nonzero(outcome.path >= 0)
    which, columns = log.policy.catalog.cells(outcome.path[cases, steps])
    turn = np.full(log.cases.answered.shape, np.inf)
    np.minimum.at(turn, (cases[which], columns), outcome.turn[cases, steps][which])
    return turn


def _unseen_categories(log: Log, is_given: Bools) -> Iterator[Finding]:
    """An answer that training never saw is no evidence. Where people may decline, that is to be expected."""
    rows = log.fitted.settings["rows"]
    for column, facts in enumerate(log.fitted.schema.describe()):
        categories = log.fitted.schema.levels[column]
        answers = log.cases.values[is_given[:, column], column]
        if not categories or not len(answers) or facts.get("declined"):
            continue
        observed = float(np.isnan(answers).mean())
        # New answers are at most as common as those that training saw once (Good 1953).
        limit = min(_UNSEEN + float(categories) / rows, 1.0)
        yield Finding(
            kind="answers",
            item=facts["name"],
            measure="the share of answers that training never saw",
            observed=observed,
            expected=0.0,
            tolerance=limit,
            variance=share_variance(observed, limit),
            cases=len(answers),
            training_cases=rows * len(answers) / len(log),
            above=f"{facts['name']!r} has new answers, which the model cannot use",
        )


def _far_outside(log: Log, column: int, is_unusual: Bools) -> Iterator[Finding]:
    if log.fitted.schema.levels[column]:
        return
    name = log.fitted.schema.names[column]
    observed = float(is_unusual.mean())
    share = len(is_unusual) / len(log)
    # If all the unusual values of ordinary cases fell on those that buy this item.
    limit = min(_UNUSUAL / share, 1.0)
    yield Finding(
        kind="answers",
        item=name,
        measure="the share far outside the range of training",
        observed=observed,
        expected=0.0,
        tolerance=limit,
        variance=share_variance(observed, limit),
        cases=len(is_unusual),
        training_cases=log.fitted.settings["rows"] * share,
        above=f"{name!r} has values that training never saw, perhaps in another unit",
    )


@dataclass(frozen=True)
class _Answers:
    """The answers to one column. Each finding gives every answer a score from 0 to 1, and tests its mean."""

    log: Log
    column: int
    known: Floats
    """(cases, columns): what was known before."""
    answers: Floats
    tolerance: float
    share: float
    """Of all cases, those that have the column."""

    def findings(self) -> list[Finding]:
        schema = self.log.fitted.schema
        knots, _ = self._mixture.encoding.pieces[self.column]
        return self._of_categories() if schema.levels[self.column] or len(knots) <= 2 else self._of_numbers()

    def _of_categories(self) -> list[Finding]:
        """The share of each, the most changed first. Of two categories, one tells all."""
        categories = first_of_each_bin(self._mixture, self.column)
        findings = []
        for number in range(len(categories) == 2, len(categories)):
            answer = repr(self.log.fitted.schema.spell(self.column, categories[number]))
            finding = self._finding(
                np.arange(len(categories)) == number,
                f"the share that is {answer}",
                above=f"is {answer} more often",
                below=f"is {answer} less often",
                scale=_CATEGORY_SCALE,
            )
            findings.append(finding)
        return sorted(findings, key=lambda finding: -abs(finding.observed - finding.expected))

    def _of_numbers(self) -> list[Finding]:
        """By ranks among the values of training: their level, their spread, and their fit to what was known.

        The simulator blurs tight relations, so answers that fit better than expected are no cause for alarm.
        """
        nothing_known = np.full_like(self.known[:1], np.nan)
        overall = bin_chances(self._mixture, nothing_known, self.column)[0]
        rank = overall.cumsum() - overall / 2
        predicted_rank = self._chances @ rank
        return [
            self._finding(rank, "its mean rank among the values of training", "is higher", "is lower"),
            self._finding(
                np.abs(rank - 0.5),
                "the mean distance of its rank from the middle",
                above="is more spread out",
                below="is less spread out",
            ),
            self._finding(
                np.abs(rank - predicted_rank[:, None]),
                "the mean distance of its rank from the predicted one",
                above="is harder to predict",
                scale=_DISTANCE_SCALE,
            ),
        ]

    @property
    def _mixture(self) -> Components:
        assert self.log.fitted.simulator is not None
        return self.log.fitted.simulator.mixture

    @lazy
    def _chances(self) -> Floats:
        """(cases, bins)."""
        return bin_chances(self._mixture, self.known, self.column)

    def _finding(
        self, score: Floats, measure: str, above: str, below: str | None = None, scale: float = 1.0
    ) -> Finding:
        """`score` is (bins,) or (cases, bins). `scale` multiplies the tolerance."""
        name = self.log.fitted.schema.names[self.column]
        bins = bins_of_answers(self._mixture, self.answers, self.column)
        score = np.broadcast_to(score, self._chances.shape).astype(float)
        observed = score[np.arange(len(bins)), bins]
        expected = (self._chances * score).sum(axis=1)
        expected_variance = (self._chances * score**2).sum(axis=1) - expected**2
        return Finding(
            kind="answers",
            item=name,
            measure=measure,
            observed=float(observed.mean()),
            expected=float(expected.mean()),
            tolerance=float(scale * self.tolerance),
            variance=float(max((observed - expected).var(), expected_variance.mean())),
            cases=len(bins),
            training_cases=self.log.fitted.settings["rows"] * self.share,
            above=f"{name!r} {above} than expected",
            below=below and f"{name!r} {below} than expected",
        )
