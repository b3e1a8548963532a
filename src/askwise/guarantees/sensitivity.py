"""A floor on sensitivity: rules are put in order on the negative cases and tested on the positive ones."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError, warn
from askwise.guarantees import bounds
from askwise.guarantees.flagging import FLAG_AT, Rules, unflagged
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.guarantees.trial import Promise, Trial, at_least, at_most, percent
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.thresholds import decide

_MORE_ALARMS = 0.02
"""With no cap: how many more false alarms are accepted than from buying everything."""
_MOST_CHOOSING = 3000
_CAPPED_RULES = 20
_PIVOTS = special.expit(np.arange(-6.0, 3, 1.5))
_FEW_PIVOTS = special.expit(np.array([-3.0, 0.0]))
"""For rounds, where each pivot takes its own replays. Both lists hold the default pivot, a half."""

Sweeps = dict[float, Sweep]
"""For some of the cases, a sweep for each `Cutoffs.pivot`."""


def certify(trial: Trial) -> Promise:
    goal = trial.goal
    positive = trial.task.class_number(goal.positive)
    positives = np.flatnonzero(trial.truth == positive)
    negatives = np.flatnonzero(trial.truth != positive)
    name = repr(trial.task.labels[positive])
    if not len(positives) or not len(negatives):
        raise _refusal(
            trial,
            f"{'Every' if len(positives) else 'No'} row is of the class {name}. Give rows of both kinds, "
            f"with at least {bounds.rows_needed(1 - goal.amount, goal.risk):,} of that class.",
        )

    choose = _uncapped if goal.max_false_alarms is None else _capped
    policy = trial.policy_with(choose(trial, positive, positives, negatives))
    outcome = trial.replay(policy)
    flagged = decide(outcome.prediction, policy) == positive
    if flagged.all():
        warn(
            "This sensitivity can be certified only by flagging every case. Ask for less, or give more rows."
        )

    found = float(flagged[positives].mean())
    false_alarms = float(flagged[negatives].mean())
    claim = f"it finds at least {percent(goal.amount)} of the cases whose {trial.task.name} is {name}"
    if goal.max_false_alarms is not None:
        claim += f" and flags at most {percent(goal.max_false_alarms)} of the others"
    observed = [
        f"found {found:.1%} of the {len(positives):,} positives",
        f"flagged {false_alarms:.1%} of the others",
    ]
    measured = {"sensitivity": found, "false_alarms": false_alarms, "positives": len(positives)}
    caveat = ""
    if trial.is_protocol:
        caveat = (
            f"The protocol's paths are unchanged, and an ending now answers {name} "
            f"if its probability of that is at least {policy.cutoffs.flag_at:.3g}."
        )
    return Promise(policy, outcome, claim, observed, measured, caveat)


def _uncapped(trial: Trial, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence of rules starts by flagging everyone, and allows ever more misses."""
    goal = trial.goal
    allowed = bounds.most_failures(len(positives), 1 - goal.amount, goal.risk)
    if allowed < 0:
        raise _too_few_found(trial, 0, len(positives), goal.risk)
    sweeps = _sweeps(trial, positive)
    choosing, _ = trial.split(negatives, _MOST_CHOOSING)
    rules = Rules.on(_of(sweeps, choosing).values(), positive)
    levels = np.r_[0.0, rules.misses.max() * np.geomspace(1e-7, 1, 500)]
    everyone = Cutoffs(float(THRESHOLDS[-1]), positive, flag_at=0.0)
    sequence = [everyone, *rules.within(_MORE_ALARMS, levels)]
    return sequence[_passed(_of(sweeps, positives), sequence, allowed) - 1]


def _capped(trial: Trial, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence starts by buying everything, and each rule flags as many as the cap is proven to allow.

    The risk is shared between sensitivity and the cap. Half of the cap's share goes to the first rule, and
    half to the others together.
    """
    goal = trial.goal
    assert goal.max_false_alarms is not None
    cap_risk = goal.risk * float(np.clip(len(positives) / len(trial), 0.1, 0.5))
    miss_risk = goal.risk - cap_risk
    choosing, testing = trial.split(negatives, min(math.ceil(len(negatives) / 5), _MOST_CHOOSING))
    first_alarms = bounds.most_failures(len(testing), goal.max_false_alarms, cap_risk / 2)
    later_alarms = bounds.most_failures(len(testing), goal.max_false_alarms, cap_risk / 2 / _CAPPED_RULES)
    if first_alarms < 0:
        raise _too_few_negatives(trial, len(negatives), len(testing), cap_risk / 2)

    sweeps = _sweeps(trial, positive)
    found = _of(sweeps, positives)
    tested = _of(sweeps, testing)
    sequence = [_flagging(tested, Cutoffs(flagged=positive), first_alarms)]
    if later_alarms >= 0:
        rules = Rules.on(_of(sweeps, choosing).values(), positive).under(
            later_alarms / len(testing), _CAPPED_RULES
        )
        sequence += [_flagging(tested, cutoffs, later_alarms) for cutoffs in rules]
    allowed = bounds.most_failures(len(positives), 1 - goal.amount, miss_risk)
    passed = _passed(found, sequence, allowed)
    if not passed:
        raise _too_few_found(trial, _missed(found, sequence[0]), len(positives), miss_risk)
    return sequence[passed - 1]


def _sweeps(trial: Trial, positive: int) -> Sweeps:
    pivots = (_FEW_PIVOTS if trial.needs_replays else _PIVOTS).tolist()
    return {pivot: trial.sweep(Cutoffs(flagged=positive, pivot=pivot)) for pivot in pivots}


def _of(sweeps: Sweeps, rows: Ints) -> Sweeps:
    return {pivot: sweep[rows] for pivot, sweep in sweeps.items()}


def _flagging(negatives: Sweeps, cutoffs: Cutoffs, false_alarms: int) -> Cutoffs:
    """`cutoffs` with the lowest threshold that flags at most this many."""
    proba = _final_proba(negatives, cutoffs)
    (cleared,) = unflagged(proba, None)
    lowest = np.argmax(cleared >= len(proba) - false_alarms)
    return replace(cutoffs, flag_at=float(FLAG_AT[lowest]))


def _passed(positives: Sweeps, sequence: list[Cutoffs], allowed: int) -> int:
    return bounds.passed_in_turn(_missed(positives, cutoffs) <= allowed for cutoffs in sequence)


def _missed(positives: Sweeps, cutoffs: Cutoffs) -> int:
    return int((_final_proba(positives, cutoffs) < cutoffs.flag_at).sum())


def _final_proba(sweeps: Sweeps, cutoffs: Cutoffs) -> Floats:
    sweep = sweeps[cutoffs.pivot]
    return sweep.predictions(sweep.index_of(cutoffs))[:, cutoffs.flagged]


def _too_few_found(trial: Trial, missed: int, positives: int, risk: float) -> AskwiseError:
    miss_rate = 1 - trial.goal.amount
    best = at_least(1 - bounds.proven_rate(missed, positives, risk))
    reasons = f"These rows hold {positives:,} positive cases"
    if missed:
        reasons += f", and within the cap the model misses {missed:,} of them even buying all that it may"
    reasons += f", so the best sensitivity that can be certified is {best}. "
    if missed / positives >= miss_rate:
        reasons += "Ask for that, or allow more false alarms: more rows alone are unlikely to be enough."
    else:
        needed = bounds.rows_needed(miss_rate, risk, missed / positives)
        rows = math.ceil(needed * len(trial) / positives)
        reasons += (
            f"Ask for that, or give more rows: {needed:,} positives are needed, or about {rows:,} rows."
        )
    return _refusal(trial, reasons)


def _too_few_negatives(trial: Trial, negatives: int, tested: int, risk: float) -> AskwiseError:
    needed = math.ceil(1.25 * bounds.rows_needed(trial.goal.max_false_alarms or 0.0, risk)) + 1
    return _refusal(
        trial,
        f"These rows hold {negatives:,} negative cases, so the lowest cap that can be certified is "
        f"{at_most(bounds.proven_rate(0, tested, risk))}. Raise the cap, or give more rows: at least "
        f"{needed:,} negatives are needed, or about {math.ceil(needed * len(trial) / negatives):,} rows.",
    )


def _refusal(trial: Trial, reasons: str) -> AskwiseError:
    cap = trial.goal.max_false_alarms
    capped = "" if cap is None else f" and at most {percent(cap)} false alarms"
    return trial.refusal(f"a sensitivity of {percent(trial.goal.amount)}{capped}", reasons)
