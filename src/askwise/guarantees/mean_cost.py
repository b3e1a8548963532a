"""A limit on the mean cost: betting tests, from the cheapest threshold to the most expensive."""

from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Bools
from askwise._utils.text import amount
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, mistakes
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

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
    for_all = ", as the mean over the targets" if sample.task.is_several else ""
    if not sample.task.is_numeric:
        error = float(mistakes(outcome.prediction, sample.truth, sample.task, policy).mean())
        return Promise(policy, outcome, claim, [f"got {error:.1%} wrong{for_all}"], {"error": error})
    residuals = sample.task.decode(sample.task.decide(outcome.prediction)) - sample.task.decode(sample.truth)
    rmse = float(np.sqrt(np.mean(residuals**2, axis=0)).mean())
    return Promise(policy, outcome, claim, [f"had an RMSE of {amount(rmse)}{for_all}"], {"rmse": rmse})


def _within_budget(sample: CalibrationSample) -> list[Policy]:
    """A budget of the mean itself needs no test, unless compulsory items can take a bill past it."""
    policy = replace(sample.policy, budget=min(sample.policy.budget, sample.goal.amount))
    return [policy] if _largest_bill(policy) <= sample.goal.amount else []


def _adaptive(sample: CalibrationSample) -> list[Policy]:
    """The most expensive threshold that is proven to keep the mean, if there is one."""
    mean = sample.goal.amount
    limit = mean * len(sample) / _ROWS_PER_MEAN
    if limit < _largest_bill(sample.policy):
        sample = replace(sample, policy=replace(sample.policy, budget=limit))
    if _largest_bill(sample.policy) <= mean:
        return []
    sweep = sample.sweep(Cutoffs())
    passed = _thresholds_passed(sample, sweep)
    return [sample.policy_with(sweep.at(len(THRESHOLDS) - passed))] if passed else []


def _protocol(sample: CalibrationSample) -> list[Policy]:
    """A protocol cannot be made cheaper, so it passes as it stands or is refused."""
    mean = sample.goal.amount
    passes = _largest_bill(sample.policy) <= mean or _thresholds_passed(sample, sample.sweep(Cutoffs()))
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
    stakes = bounds.stakes_for(goal.amount, _largest_bill(sample.policy), len(sample), goal.risk)
    log_wealth = [sweep.totals(np.log1p(stake * (goal.amount - sweep.spent))) for stake in stakes]
    return bounds.passed_in_turn(bounds.bets_won(log_wealth, goal.risk)[::-1])


def _largest_bill(policy: Policy) -> float:
    """Compulsory items are bought even past the budget."""
    catalog = policy.catalog
    compulsory = catalog.with_prerequisites(catalog.always[None])[0]
    everything = np.ones(len(catalog), bool)
    return min(max(policy.budget, _most_for(compulsory, catalog)), _most_for(everything, catalog))


def _most_for(items: Bools, catalog: Catalog) -> float:
    """The bill if each of `items` has a round of its own."""
    times_needed = catalog.needs_fee[items].sum(axis=0)
    payments = np.where(catalog.each_round, times_needed, times_needed > 0)
    return float(catalog.bill(items[None], payments[None])[0])


def _squared_error(sample: CalibrationSample, outcome: Outcome) -> float:
    """The Brier score, or the mean squared error."""
    residuals = sample.task.expected_outputs(outcome.prediction) - sample.task.outputs(sample.truth)
    return float(np.mean(residuals**2))
