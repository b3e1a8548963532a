"""A limit on the mean cost: betting tests, from the cheapest threshold to the most expensive."""

from dataclasses import replace

import numpy as np

from askwise._utils.text import amount
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, largest_bill
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.thresholds import decide

_ROWS_PER_MEAN = 30
"""A few rows cannot rule out rare, expensive cases. So one case may spend at most the mean, times the
number of rows over this."""


def certify(sample: CalibrationSample) -> Promise:
    policies = _protocol(sample) if sample.is_protocol else [*_within_budget(sample), *_adaptive(sample)]
    if not policies:
        raise _refusal(sample)
    tried = [(policy, sample.replay(policy)) for policy in policies]
    policy, outcome = min(tried, key=lambda pair: _squared_error(sample, pair[1]))
    claim = f"it spends at most {sample.goal.amount:,.9g} a case on average"
    for_all = sample.task.if_several(", as the mean over the targets")
    decided = decide(outcome.prediction, policy, sample.task)
    name, error, words = sample.task.error(decided, sample.truth)
    return Promise(policy, outcome, claim, [words + for_all], {name: error})


def _within_budget(sample: CalibrationSample) -> list[Policy]:
    """A budget of the mean itself needs no test, unless compulsory items can take a bill past it."""
    policy = replace(sample.policy, budget=min(sample.policy.budget, sample.goal.amount))
    return [policy] if largest_bill(policy) <= sample.goal.amount else []


def _adaptive(sample: CalibrationSample) -> list[Policy]:
    """The most expensive threshold that is proven to keep the mean, if there is one."""
    mean = sample.goal.amount
    limit = mean * min(subgroup.members.sum() for subgroup in sample.subgroups) / _ROWS_PER_MEAN
    if limit < largest_bill(sample.policy):
        sample = replace(sample, policy=replace(sample.policy, budget=limit))
    if largest_bill(sample.policy) <= mean:
        return []
    sweep = sample.sweep(Cutoffs())
    passed = _thresholds_passed(sample, sweep)
    return [sample.policy_with(sweep.at(len(THRESHOLDS) - passed))] if passed else []


def _protocol(sample: CalibrationSample) -> list[Policy]:
    """A protocol cannot be made cheaper, so it passes as it stands or is refused."""
    mean = sample.goal.amount
    passes = largest_bill(sample.policy) <= mean or _thresholds_passed(sample, sample.sweep(Cutoffs()))
    return [sample.policy] if passes else []


def _refusal(sample: CalibrationSample) -> AskwiseError:
    least = sample.replay(sample.policy_with(Cutoffs(stop_at=float(THRESHOLDS[-1])))).cost.mean()
    spends = f"{amount(least)} a case on these {len(sample):,} rows"
    if sample.is_protocol:
        reasons = (
            f"The protocol spends {spends}, and its paths cannot change. "
            "Ask for a higher mean, give more rows, or export a cheaper protocol."
        )
    else:
        reasons = f"The compulsory items alone cost {spends}. Ask for a higher mean, or give more rows."
    return sample.refusal(f"a mean cost of {sample.goal.amount:,.9g}", reasons)


def _thresholds_passed(sample: CalibrationSample, sweep: Sweep) -> int:
    """How many thresholds, counted from the cheapest, are proven to keep the mean."""
    goal = sample.goal
    proven = []
    for _, members in sample.subgroups:
        own = sweep[np.flatnonzero(members)]
        stakes = bounds.stakes_for(goal.amount, largest_bill(sample.policy), len(own.spent), goal.risk)
        log_wealth = [own.totals(np.log1p(stake * (goal.amount - own.spent))) for stake in stakes]
        proven.append(bounds.bets_won(log_wealth, goal.risk))
    return bounds.passed_in_turn(np.all(proven, axis=0)[::-1])


def _squared_error(sample: CalibrationSample, outcome: Outcome) -> float:
    """The Brier score, or the mean squared error."""
    residuals = sample.task.expected_outputs(outcome.prediction) - sample.task.outputs(sample.truth)
    return float(np.mean(residuals**2))
