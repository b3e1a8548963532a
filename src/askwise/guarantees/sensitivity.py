"""At least so many of one class found: rules are put in order on negative cases and tested on positive."""

import math
from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError, warn
from askwise.guarantees import bounds
from askwise.guarantees.alarms import FLAG_AT, Rules, unflagged
from askwise.guarantees.sweep import THRESHOLDS, Trajectories
from askwise.guarantees.trial import Promise, Trial, at_least, at_most, percent
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.step import decide

_MORE_ALARMS = 0.02
"""With no cap: how many more false alarms are accepted than from buying everything."""
_CHOOSING = 3000
_CAPPED_RULES = 20


def certify(trial: Trial) -> Promise:
    goal = trial.goal
    positive = trial.target.class_number(goal.positive)
    is_positive = trial.truth == positive
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    name = repr(trial.target.labels[positive])
    if not len(positives) or not len(negatives):
        raise _refusal(
            trial,
            f"{'Every' if len(positives) else 'No'} row is of the class {name}. Give rows of both kinds, "
            f"with at least {bounds.rows_needed(1 - goal.amount, goal.risk):,} of that class.",
        )
    choose = _uncapped if goal.max_false_alarms is None else _capped
    policy = replace(trial.policy, cutoffs=choose(trial, positive, positives, negatives))
    outcome = trial.replay(policy)
    flagged = decide(outcome.prediction, policy) == positive
    found, false_alarms = float(flagged[positives].mean()), float(flagged[negatives].mean())
    if flagged.all():
        warn(
            "This sensitivity can be certified only by flagging every case. Ask for less, or give more rows."
        )
    claim = f"it finds at least {percent(goal.amount)} of the cases whose {trial.target.name} is {name}"
    if goal.max_false_alarms is not None:
        claim += f" and flags at most {percent(goal.max_false_alarms)} of the others"
    seen = [
        f"found {found:.1%} of the {len(positives):,} positives",
        f"flagged {false_alarms:.1%} of the others",
    ]
    measured = {"sensitivity": found, "false_alarms": false_alarms, "positives": len(positives)}
    return Promise(policy, outcome, claim, seen, measured)


def _uncapped(trial: Trial, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence starts by flagging everyone, and allows ever more misses."""
    rate, risk = 1 - trial.goal.amount, trial.goal.risk
    allowed = bounds.most_failures(len(positives), rate, risk)
    if allowed < 0:
        raise _too_few_found(trial, 0, len(positives), risk)
    paths = trial.paths()
    rules = Rules.on(paths[trial.split(negatives, _CHOOSING)[0]], positive)
    levels = np.r_[0.0, rules.misses.max() * np.geomspace(1e-7, 1, 500)]
    everyone = Cutoffs(float(THRESHOLDS[-1]), positive, flag_at=0.0)
    sequence = [everyone, *rules.within(_MORE_ALARMS, levels)]
    return sequence[_passed(paths[positives], sequence, allowed) - 1]


def _capped(trial: Trial, positive: int, positives: Ints, negatives: Ints) -> Cutoffs:
    """The sequence starts by buying everything, and each rule flags as many as the cap is proven to allow.

    The risk is shared between the two halves of the promise, and the cap's share among the rules.
    """
    goal, paths = trial.goal, trial.paths()
    assert goal.max_false_alarms is not None
    alarm_risk = goal.risk * float(np.clip(len(positives) / len(trial), 0.1, 0.5))
    risk = goal.risk - alarm_risk
    choosing, testing = trial.split(negatives, min(math.ceil(len(negatives) / 5), _CHOOSING))
    first = bounds.most_failures(len(testing), goal.max_false_alarms, alarm_risk / 2)
    if first < 0:
        raise _too_few_negatives(trial, len(negatives), len(testing), alarm_risk / 2)
    later = bounds.most_failures(len(testing), goal.max_false_alarms, alarm_risk / 2 / _CAPPED_RULES)
    held = paths[testing]
    sequence = [_flagging(held, Cutoffs(flagged=positive), first)]
    if later >= 0:
        rules = Rules.on(paths[choosing], positive).under(later / len(testing), _CAPPED_RULES)
        sequence += [_flagging(held, cutoffs, later) for cutoffs in rules]
    passed = _passed(paths[positives], sequence, bounds.most_failures(len(positives), 1 - goal.amount, risk))
    if not passed:
        raise _too_few_found(trial, _missed(paths[positives], sequence[0]), len(positives), risk)
    return sequence[passed - 1]


def _flagging(negatives: Trajectories, cutoffs: Cutoffs, false_alarms: int) -> Cutoffs:
    """`cutoffs` with the lowest threshold that flags at most this many."""
    enough = unflagged(_final(negatives, cutoffs), None)[0] >= len(negatives) - false_alarms
    return replace(cutoffs, flag_at=float(FLAG_AT[enough.argmax()]))


def _passed(positives: Trajectories, sequence: list[Cutoffs], allowed: int) -> int:
    return bounds.passed_in_turn(_missed(positives, cutoffs) <= allowed for cutoffs in sequence)


def _missed(positives: Trajectories, cutoffs: Cutoffs) -> int:
    return int((_final(positives, cutoffs) < cutoffs.flag_at).sum())


def _final(paths: Trajectories, cutoffs: Cutoffs) -> Floats:
    return paths.predictions(cutoffs)[:, cutoffs.flagged]


def _too_few_found(trial: Trial, missed: int, positives: int, risk: float) -> AskwiseError:
    rate, best = 1 - trial.goal.amount, at_least(1 - bounds.proven_rate(missed, positives, risk))
    reasons = f"These rows hold {positives:,} positive cases"
    if missed:
        reasons += f", and within the cap the model misses {missed:,} of them even buying all that it may"
    reasons += f", so the best sensitivity that can be certified is {best}. "
    if missed / positives >= rate:
        return _refusal(
            trial,
            reasons + "Ask for that, or allow more false alarms: more rows alone are unlikely to be enough.",
        )
    needed = bounds.rows_needed(rate, risk, missed / positives)
    rows = math.ceil(needed * len(trial) / positives)
    return _refusal(
        trial,
        reasons
        + f"Ask for that, or give more rows: {needed:,} positives are needed, or about {rows:,} rows.",
    )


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
