"""Sets and intervals that hold the truth: split conformal prediction on the states where cases stop.

Some rows choose the stopping rule. The others set the size of the sets under that frozen rule, at the
binomial-corrected quantile, which holds at the stated level and not just on average (Vovk 2012).

Coverage may be asked of several parts. Several targets share the largest of their thresholds, which can fail
only if it fails for the hardest target. With `by_class` each class has its own threshold and an equal share
of the risk.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.text import amount
from askwise.errors import AskwiseError, listing
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, Subgroup, at_least, percent
from askwise.policy.cutoffs import Cutoffs

_LARGER = 1.1
"""How much larger the sets may be than those from buying everything."""
_FEWEST_CHOOSING = 20
_MOST_CHOOSING = 2000
_THRESHOLDS_TRIED = 40
_ENDLESS = 1e20
"""Only a case that no interval can hold lies this many standard deviations out."""
_WORDS = {
    "interval": ("intervals", "width", "{} wide"),
    "prediction_set": ("sets", "set_size", "of {} classes"),
}
_NO_INTERVAL = (
    "The intervals would have no end, since too many cases have gaps or lie beyond the bounds that the "
    "target had in training."
)
_BADLY = 0.1
"""A class is badly covered if it falls this far below the goal, and by more than chance."""


def certify(sample: CalibrationSample) -> Promise:
    goal = sample.goal
    choosing, testing = _split(sample)
    tested = [subgroup.among(testing) for subgroup in sample.subgroups]
    sizes = np.array([_part_sizes(sample, rows) for rows in tested])
    misses = np.vectorize(bounds.most_failures)(sizes, 1 - goal.amount, _risk(sample))
    cutoffs = Cutoffs()
    if len(choosing):
        cutoffs = _cheapest(sample, choosing, ((misses + 1) / (sizes + 1)).min(axis=0))

    outcome = sample.replay(sample.policy_with(cutoffs))
    limits = [
        _limits(sample, outcome.prediction, rows, each) for rows, each in zip(tested, misses, strict=True)
    ]
    if np.max(limits) > _ENDLESS:
        raise sample.refusal(f"a coverage of {percent(goal.amount)}", _NO_INTERVAL)
    cutoffs = _with_limits(sample, cutoffs, np.max(limits, axis=0))

    inside = sample.task.holds(outcome.prediction, cutoffs.set_at, sample.truth)
    coverage = float(inside.mean(axis=0).min())
    is_known = ~outcome.incomplete | outcome.incomplete.all()
    size = sample.task.mean_width(outcome.prediction[is_known], cutoffs.set_at)
    kind, figure, words = _WORDS[sample.task.range_name]
    observed = f"covered {coverage:.1%} with {kind} {words.format(amount(size))} on average"
    measured = {"coverage": coverage, figure: size}
    truth = "value of each target" if sample.task.is_several else sample.task.name
    claim = f"at least {percent(goal.amount)} of its prediction {kind} hold the true {truth}"
    if goal.by_class:
        claim += " in each class"
    caveat = _always_included(sample, misses.min(axis=0)) if goal.by_class else _badly_covered(sample, inside)
    return Promise(sample.policy_with(cutoffs), outcome, claim, [observed], measured, caveat)


def _limits(sample: CalibrationSample, prediction: Floats, rows: Ints, misses: Ints) -> list[float]:
    """For each part, the score that all but `misses` of `rows` stay within. 0 puts a class in every set."""
    scores = _scores_by_part(sample, prediction[rows], sample.truth[rows])
    pairs = zip(scores, misses, strict=True)
    return [np.sort(part)[-1 - allowed] if allowed >= 0 else 0.0 for part, allowed in pairs]


def _risk(sample: CalibrationSample) -> float:
    """The risk of each part's test."""
    return sample.goal.risk / (sample.task.class_count if sample.goal.by_class else 1)


def _part_sizes(sample: CalibrationSample, rows: Ints) -> Ints:
    """(parts,): how many of `rows` count for each class, or for each target."""
    if sample.goal.by_class:
        return np.bincount(sample.truth[rows], minlength=sample.task.class_count)
    return np.full(len(sample.task.parts), len(rows))


def _split(sample: CalibrationSample) -> tuple[Ints, Ints]:
    """The rows that choose the stopping rule, and those that size the sets, which have the first claim."""
    rows = np.arange(len(sample))
    needed = bounds.rows_needed(1 - sample.goal.amount, _risk(sample))
    parts = []
    for subgroup in sample.subgroups:
        own = [subgroup.among(rows)]
        if sample.goal.by_class:
            own = [own[0][sample.truth[own[0]] == number] for number in range(sample.task.class_count)]
        if (largest := max(map(len, own))) < needed:
            raise _refusal(sample, subgroup, largest, needed)
        parts += own
    counts = [np.clip(len(part) - needed, 0, min(len(part) * 2 // 5, _MOST_CHOOSING)) for part in parts]
    if sum(counts) < _FEWEST_CHOOSING or sample.is_protocol:
        return rows[:0], rows
    choosing, testing = zip(*map(sample.split, parts, counts), strict=True)
    return np.concatenate(choosing), np.concatenate(testing)


def _cheapest(sample: CalibrationSample, rows: Ints, miss_rates: Floats) -> Cutoffs:
    """The last rule, going from expensive to cheap, before sets of the same coverage grow too large."""
    sweep = sample.sweep(Cutoffs())[rows]
    counts = _part_sizes(sample, rows) + 1
    # One order statistic of a few rows is noisy, so the size is averaged over ten likely ones.
    levels = np.linspace(0.05, 0.95, 10)[:, None]
    quantiles = special.betaincinv(counts * (1 - miss_rates), counts * miss_rates, levels).T

    def mean_size(index: int) -> float:
        prediction = sweep.predictions(index)
        scores = _scores_by_part(sample, prediction, sample.truth[rows])
        limits = [
            np.quantile(part, at, method="inverted_cdf") if len(part) else np.zeros(len(at))
            for part, at in zip(scores, quantiles, strict=True)
        ]
        candidates = [_with_limits(sample, Cutoffs(), one_each) for one_each in np.transpose(limits)]
        return float(np.mean([sample.task.mean_width(prediction, cutoffs.set_at) for cutoffs in candidates]))

    indices = sweep.spaced(_THRESHOLDS_TRIED)
    if sample.incomplete_share:
        # The longer a path, the likelier it is to meet a gap, so the smallest sets come from a cheaper rule.
        indices = indices[np.argmin([mean_size(index) for index in indices]) :]
    largest = _LARGER * mean_size(indices[0])
    passed = bounds.passed_in_turn(mean_size(index) <= largest for index in indices)
    return sweep.at(indices[passed - 1])


def _scores_by_part(sample: CalibrationSample, prediction: Floats, truth: Any) -> list[Floats]:
    task = sample.task
    pairs = zip(task.blocks(prediction), task.split_target(truth), strict=True)
    scores = [part.nonconformity(block, column) for (part, block), column in pairs]
    if sample.goal.by_class:
        return [scores[0][truth == number] for number in range(task.class_count)]
    return scores


def _with_limits(sample: CalibrationSample, cutoffs: Cutoffs, limits: Sequence[float]) -> Cutoffs:
    """`cutoffs` with ranges that take in each part's scores up to its limit."""
    if sample.goal.by_class:
        return replace(cutoffs, set_at=tuple(sample.task.size_holding(float(limit)) for limit in limits))
    return replace(cutoffs, set_at=sample.task.size_holding(float(max(limits))))


def _badly_covered(sample: CalibrationSample, inside: Bools) -> str:
    """A sentence that names the classes which coverage over all cases leaves far short of the goal."""
    task = sample.task
    goal = sample.goal
    named = []
    for part, column, is_inside in zip(task.parts, task.split_target(sample.truth), inside.T, strict=True):
        for number, label in enumerate(part.labels):
            cases = int((column == number).sum())
            hits = int(is_inside[column == number].sum())
            is_chance = bounds.chance_of_at_least(cases - hits, cases, 1 - goal.amount) > goal.risk
            if hits < (goal.amount - _BADLY) * cases and not is_chance:
                of_target = task.if_several(f" of {part.name}")
                named.append((hits / cases, f"{hits:,} of the {cases:,} cases of {label!r}{of_target}"))
    if not named:
        return ""
    worst = [text for _, text in sorted(named)[:5]]
    others = f", and too few in {len(named) - 5:,} more classes" if len(named) > 5 else ""
    advice = "" if task.is_several else " For coverage in each class, give by_class (--by-class)."
    return f"This does not hold in each class: the sets covered only {', '.join(worst)}{others}.{advice}"


def _always_included(sample: CalibrationSample, misses: Ints) -> str:
    rare = [label for label, allowed in zip(sample.task.labels, misses, strict=True) if allowed < 0]
    if not rare:
        return ""
    needed = bounds.rows_needed(1 - sample.goal.amount, _risk(sample))
    return (
        f"Every set includes {listing(rare)}, since a class needs {needed:,} rows before it can be left out."
    )


def _refusal(sample: CalibrationSample, subgroup: Subgroup, rows: int, needed: int) -> AskwiseError:
    best = at_least(1 - bounds.proven_rate(0, rows, _risk(sample)))
    each = " of each class" if sample.goal.by_class else ""
    return sample.refusal(
        f"a coverage of {percent(sample.goal.amount)}{each}",
        f"The best that {rows:,} rows can certify is {best}. "
        f"Ask for that, or give more rows: at least {needed:,}{each} are needed.",
        subgroup,
    )
