"""Sets and intervals that hold the truth: split conformal prediction on the states where cases stop.

Some rows choose the stopping rule. The others set the size of the sets under that frozen rule, at the
binomial-corrected quantile, which holds at the stated level and not just on average (Vovk 2012).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats
from askwise._utils.text import amount
from askwise.guarantees import bounds
from askwise.guarantees.sweep import Sweep
from askwise.guarantees.trial import Promise, Trial, at_least, percent
from askwise.policy.cutoffs import Cutoffs

_LARGER = 1.1
"""How much larger the sets may be than those from buying everything."""
_CHOOSING = (20, 2000)
_RUNGS = 40
_MARGIN = 1e-5
"""Keeps a case that ties with the cutoff inside, whatever rounding its batch brings."""


def certify(trial: Trial) -> Promise:
    goal, rows = trial.goal, len(trial)
    rate = 1 - goal.amount
    needed = bounds.rows_needed(rate, goal.risk)
    if rows < needed:
        best = at_least(1 - bounds.proven_rate(0, rows, goal.risk))
        raise trial.refusal(
            f"a coverage of {percent(goal.amount)}",
            f"The best that {rows:,} rows can certify is {best}. "
            f"Ask for that, or give more rows: at least {needed:,} are needed.",
        )
    count = min(rows * 2 // 5, rows - needed, _CHOOSING[1])
    choosing, testing = trial.split(np.arange(rows), count if count >= _CHOOSING[0] else 0)
    misses = bounds.most_failures(len(testing), rate, goal.risk)
    cutoffs = Cutoffs()
    if len(choosing):
        cutoffs = _cheapest(
            Sweep(trial.paths()[choosing]), trial.truth[choosing], (misses + 1) / (len(testing) + 1)
        )
    outcome = trial.replay(replace(trial.policy, cutoffs=cutoffs))
    classes = trial.target.classes is not None
    limit = np.sort(_surprise(outcome.prediction[testing], trial.truth[testing], classes))[-1 - misses]
    cutoffs = replace(cutoffs, set_at=_set_at(limit, classes))
    covered = float(_covered(outcome.prediction, trial.truth, cutoffs, classes).mean())
    size = _size(outcome.prediction, cutoffs, classes) * trial.target.scale
    kind, shown = ("sets", f"of {size:.2f} classes") if classes else ("intervals", f"{amount(size)} wide")
    return Promise(
        replace(trial.policy, cutoffs=cutoffs),
        outcome,
        f"at least {percent(goal.amount)} of its prediction {kind} hold the true {trial.target.name}",
        [f"covered {covered:.1%} with {kind} {shown} on average"],
        {"coverage": covered, "set_size" if classes else "width": size},
    )


def _cheapest(sweep: Sweep, truth: Any, miss_rate: float) -> Cutoffs:
    """The last rule, going from dear to cheap, before sets of the same coverage grow too large."""
    classes, rungs = sweep.paths.classes, sweep.ladder(_RUNGS)
    # One order statistic of a few rows is noisy, so the size is averaged over the likely ones.
    shares = special.betaincinv(
        (len(truth) + 1) * (1 - miss_rate), (len(truth) + 1) * miss_rate, np.linspace(0.05, 0.95, 10)
    )
    sizes = []
    for prediction in map(sweep.predictions, rungs):
        limits = np.quantile(_surprise(prediction, truth, classes), shares, method="inverted_cdf")
        sized = [_size(prediction, Cutoffs(set_at=_set_at(limit, classes)), classes) for limit in limits]
        sizes.append(np.mean(sized))
    return sweep.at(rungs[bounds.passed_in_turn(size <= _LARGER * sizes[0] for size in sizes) - 1])


def _surprise(prediction: Floats, truth: Any, classes: bool) -> Floats:
    """The larger this is, the larger a set must be to hold the truth."""
    if not classes:
        return np.asarray(np.abs(truth - prediction[:, 0]) / np.maximum(prediction[:, 1], 1e-300))
    proba = prediction[np.arange(len(truth)), truth]
    return np.where(proba == prediction.max(axis=1), -1.0, -proba)


def _set_at(limit: float, classes: bool) -> float:
    return float(-limit * (1 - _MARGIN) if classes else limit * (1 + _MARGIN))


def _covered(prediction: Floats, truth: Any, cutoffs: Cutoffs, classes: bool) -> Bools:
    if classes:
        return cutoffs.sets(prediction)[np.arange(len(truth)), truth]
    return np.asarray(_surprise(prediction, truth, classes) <= (cutoffs.set_at or 0.0))


def _size(prediction: Floats, cutoffs: Cutoffs, classes: bool) -> float:
    if classes:
        return float(cutoffs.sets(prediction).sum() / len(prediction))
    return float(2 * (cutoffs.set_at or 0.0) * prediction[:, 1].mean())
