"""From the checks that fail to the columns that changed: by how much, from which case on, and what to do.

A change in one column makes the columns that are bought later look unexpected too. So each change is undone,
and a column counts as changed only if it still fails its checks once the others have been undone.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.evaluation.held_out import sample_of
from askwise.evaluation.report.wording import answer, count
from askwise.monitoring.checks import Check
from askwise.monitoring.drift import FAR, UNUSABLE, Answers, column_checks, is_of_level
from askwise.monitoring.log import Log

_MOST_ANSWERS = 5000
_SURE = 3.0
"""The answers before a change must differ from those after it by this many standard errors."""
_LASTING = 0.8
"""Far values are a lasting change, and not slips, if this share of them lies in the stretch that changed."""
_BARS = 24
_REFIT = "or fit the model again on new cases"


def changed_columns(log: Log, failed: dict[int, list[Check]], significance: float) -> list["Change"]:
    """`failed` has each column's failed checks. Far columns come first, and then those bought early."""

    def urgency(column: int) -> tuple[bool, float]:
        turns = log.turn[np.isfinite(log.turn[:, column]), column]
        return failed[column][0].measure not in (FAR, UNUSABLE), turns.mean() if len(turns) else math.inf

    def change_of(column: int, others: list[Change]) -> Change | None:
        context = undone(log, others, blank=True)
        checks = column_checks(log, column, context) if others else failed[column]
        checks = [check for check in checks if check.p_value <= significance]
        return Change.of(log, column, checks[0], context) if checks else None

    changes: list[Change] = []
    for column in sorted(failed, key=urgency):
        changes += filter(None, [change_of(column, changes)])
    # Cases buy in different orders, so a column that is usually earlier may yet follow from a later one.
    for change in changes.copy() if len(changes) > 1 else ():
        place = changes.index(change)
        again = change_of(change.column, changes[:place] + changes[place + 1 :])
        changes[place : place + 1] = filter(None, [again])
    return changes


def undone(log: Log, changes: list["Change"], blank: bool) -> Floats:
    """The log's values without `changes`. Those that cannot be undone stay, or with `blank` are emptied."""
    values = log.cases.values.copy()
    for change in changes:
        if change.has_moved:
            since = log.far[:, change.column] if change.is_scattered else slice(change.first, None)
            values[since, change.column] = change.restored(values[since, change.column])
        elif blank:
            values[change.first :, change.column] = np.nan
    return values


@dataclass(frozen=True, eq=False)
class Change:
    answers: Answers
    """All that the log holds of the column, bought or not."""
    check: Check
    """The first that failed."""
    affected: Bools
    """Which of the answers changed."""
    is_scattered: bool = False
    """Whether those are single far values among ordinary ones. Otherwise they are all from some case on."""

    @classmethod
    def of(cls, log: Log, column: int, check: Check, context: Floats) -> "Change":
        is_far = log.far[:, column]
        cases = sample_of(np.flatnonzero(log.cases.answered[:, column]), _MOST_ANSWERS)
        if check.measure == UNUSABLE:
            cases = np.union1d(cases, np.flatnonzero(log.unusable[:, column]))
            answers = Answers(log, column, cases, context)
            return cls(answers, check, log.unusable[cases, column], is_scattered=True)
        cases = np.union1d(cases[~np.isnan(log.cases.values[cases, column])], np.flatnonzero(is_far))
        answers = Answers(log, column, cases, context)
        if check.measure != FAR:
            change = cls(answers, check, _from_the_change_on(_surprise(answers, check)))
            return replace(change, affected=_from_the_change_on(change._gain)) if change.has_moved else change
        slips = cls(answers, check, is_far[cases], is_scattered=True)
        gain = slips._gain if slips.has_moved else np.where(slips.affected, 1.0, -1.0)
        lasting = np.arange(len(cases)) >= gain[::-1].cumsum()[::-1].argmax()
        is_lasting = lasting[slips.affected].mean() >= _LASTING and gain[lasting].sum() > 0
        return cls(answers, check, lasting) if is_lasting else slips

    @property
    def column(self) -> int:
        return self.answers.column

    @property
    def first(self) -> int:
        """The position in the log of the first case that changed."""
        return int(self.answers.cases[self.affected.argmax()])

    # The size of the change

    @lazy
    def _has_medians(self) -> bool:
        is_about_level = self.check.measure == FAR or is_of_level(self.check)
        return is_about_level and not self.answers.log.schema.levels[self.column]

    @lazy
    def _medians(self) -> tuple[float, float]:
        """Of the answers that changed, and of what training leads one to expect for their cases."""
        values, probabilities = self.answers.expected
        expected = values[_median_bins(probabilities[self.affected].mean(axis=0))]
        return float(np.quantile(self.answers.values[self.affected], 0.5, method="lower")), float(expected)

    @property
    def has_moved(self) -> bool:
        """Whether a column of numbers has another level, which a factor or a difference can undo."""
        is_number = self.answers.log.schema.columns[self.column].type in ("number", "duration")
        return is_number and self._has_medians and self._medians[0] != self._medians[1]

    @property
    def factor(self) -> float | None:
        """For a quantity that is never negative, the median now over that of training."""
        if not self.has_moved or min(self._medians) <= 0 or self.answers.expected[0][0] < 0:
            return None
        return self._medians[0] / self._medians[1]

    def restored(self, values: Floats) -> Floats:
        now, expected = self._medians
        return values / self.factor if self.factor else values - (now - expected)

    @property
    def _gain(self) -> Floats:
        """For each answer, how much nearer to its own expected median it comes if it is restored."""
        values, probabilities = self.answers.expected
        given = self.answers.values
        three = np.array([given, self.restored(given), values[_median_bins(probabilities)]])
        given, restored, median = np.log(three.clip(1e-300)) if self.factor else three
        return np.asarray(np.abs(given - median) - np.abs(restored - median))

    # In words and figures

    def to_record(self) -> Record:
        schema = self.answers.log.schema
        medians = (
            [schema.spell(self.column, median) for median in self._medians] if self._has_medians else None
        )
        return {
            "column": schema.names[self.column],
            "median": medians and medians[0],
            "median_in_training": medians and medians[1],
            "factor": self.factor,
            "answers": int(self.affected.sum()),
            "first": self.answers.log.identity(self.first),
            "scattered": self.is_scattered,
            "chart": self._chart(),
        }

    @property
    def sentence(self) -> str:
        identity = self.answers.log.identity(self.first)
        details = ", ".join(filter(None, [identity["id"] and f"id {identity['id']}", identity["date"]]))
        first = f"case {identity['case']:,}" + (f" ({details})" if details else "")
        answers = count(int(self.affected.sum()), "answer")
        if self.check.measure == UNUSABLE:
            remedy = f"Write them as training did, {_REFIT}."
            return f"{self.check.meaning}. The model cannot use {answers}, the first in {first}. {remedy}"
        remedy = (
            "Find out whether its unit, its method or the kind of cases has changed. Then convert it to what "
            f"training had, {_REFIT}."
        )
        if not self._has_medians or self._medians[0] == self._medians[1]:
            return f"{self.check.sentence} It began at about {first}. {remedy}"

        schema = self.answers.log.schema
        now, expected = (answer(schema.spell(self.column, median)) for median in self._medians)
        which = "these" if self.is_scattered else f"those {answers}"
        is_higher = self._medians[0] > self._medians[1]
        size = f", by a factor of about {answer(float(f'{max(f, 1 / f):.3g}'))}" if (f := self.factor) else ""
        when = f"in {answers}, the first in {first}" if self.is_scattered else f"from {first} on"
        if self.check.measure == FAR:
            remedy = (
                "Such values are far outside what training saw, perhaps in another unit. Convert them to the "
                f"unit of training, {_REFIT}."
            )
        return (
            f"{self.check.item!r} is {'higher' if is_higher else 'lower'} than expected{size}, {when}. The "
            f"median of {which} is {now}, where training had {expected} for such cases. {remedy}"
        )

    def _chart(self) -> Record | None:
        """The shares of each category, or between each two `edges`: in training, before and after."""
        if self.check.measure == UNUSABLE:
            return None
        answers = self.answers
        schema = answers.log.schema
        values, probabilities = answers.expected
        expected = probabilities.mean(axis=0)
        kind = schema.columns[self.column].type
        chart: Record
        if kind == "category" or answers.are_categories and not self.has_moved:
            chart = {"labels": [schema.spell(self.column, value) for value in values]}
            bars = answers.bins
        elif kind == "number":
            edges, is_log = _edges(np.r_[values, answers.values])
            chart = {"edges": edges.tolist(), "is_log": is_log}
            bars = np.searchsorted(edges[1:-1], answers.values, "right")
            # A bin's probability is spread from its lowest value to that of the next.
            below = np.interp(edges[1:-1], values, expected.cumsum() - expected, right=1.0)
            expected = np.diff(np.r_[0, below, 1])
        else:
            return None

        def shares(chosen: Ints) -> list[float] | None:
            return (
                (np.bincount(chosen, minlength=len(expected)) / len(chosen)).tolist() if len(chosen) else None
            )

        after = self.affected
        return chart | {
            "training": expected.tolist(),
            "before": shares(bars[~after]),
            "after": shares(bars[after]),
        }


def _median_bins(probabilities: Floats) -> Ints:
    return np.asarray((probabilities.cumsum(axis=-1) >= 0.5).argmax(axis=-1))


def _surprise(answers: Answers, check: Check) -> Floats:
    """For each answer, a number that is positive on average after the change, and negative before it."""
    probabilities = answers.expected[1]
    if answers.are_categories:
        score = np.bincount(answers.bins, minlength=probabilities.shape[1]) - probabilities.sum(axis=0)
    elif is_of_level(check):
        score = answers.ranks
    else:
        score = np.abs(answers.ranks - (probabilities @ answers.ranks)[:, None])
    observed, expected, _ = answers.scored(score)
    residuals = (observed - expected)[::-1]
    lengths = np.arange(1, len(residuals) + 1)
    means = residuals.cumsum() / lengths
    shift = means[np.abs(means * np.sqrt(lengths)).argmax()]
    return np.asarray(shift * (residuals[::-1] - shift / 2))


def _from_the_change_on(gain: Floats) -> Bools:
    """The answers from the one on which `gain` adds up to most, or all if those before are much like them."""
    start = int(gain[::-1].cumsum()[::-1].argmax())
    if start:
        error = gain.std() * math.sqrt(1 / start + 1 / (len(gain) - start))
        start *= bool(gain[start:].mean() - gain[:start].mean() > _SURE * error)
    return np.arange(len(gain)) >= start


def _edges(values: Floats) -> tuple[Floats, bool]:
    """Of the bars of a histogram. They are even in the logarithm where the values span more than a decade."""
    positive = values[values > 0]
    if values.min() >= 0 and len(positive) and positive.max() > 10 * positive.min():
        return np.geomspace(positive.min() / 1.1, positive.max() * 1.1, _BARS + 1), True
    return np.histogram_bin_edges(values, _BARS), False
