"""A limit on the mean cost: betting tests, from the cheapest threshold to the most expensive."""

from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Bools
from askwise._utils.text import amount
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.guarantees.trial import Promise, Trial, mistakes
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

_ROWS_PER_MEAN = 30
"""A few rows cannot rule out rare, expensive cases. So one case may spend at most the mean, times the
number of rows over this."""


def certify(trial: Trial) -> Promise:
    policies = _protocol(trial) if trial.is_protocol else [*_within_budget(trial), *_adaptive(trial)]
    if not policies:
        raise _refusal(trial)
    tried = [(policy, trial.replay(policy)) for policy in policies]
    policy, outcome = min(tried, key=lambda pair: _squared_error(trial, pair[1]))
    claim = f"it spends at most {trial.goal.amount:,.9g} a case on average"
    for_all = ", as the mean over the targets" if trial.task.is_several else ""
    if not trial.task.is_numeric:
        error = float(mistakes(outcome.prediction, trial.truth, trial.task, policy).mean())
        return Promise(policy, outcome, claim, [f"got {error:.1%} wrong{for_all}"], {"error": error})
    residuals = trial.task.decode(trial.task.decide(outcome.prediction)) - trial.task.decode(trial.truth)
    rmse = float(np.sqrt(np.mean(residuals**2, axis=0)).mean())
    return Promise(policy, outcome, claim, [f"had an RMSE of {amount(rmse)}{for_all}"], {"rmse": rmse})


def _within_budget(trial: Trial) -> list[Policy]:
    """A budget of the mean itself needs no test, unless compulsory items can take a bill past it."""
    policy = replace(trial.policy, budget=min(trial.policy.budget, trial.goal.amount))
    return [policy] if _largest_bill(policy) <= trial.goal.amount else []


def _adaptive(trial: Trial) -> list[Policy]:
    """The most expensive threshold that is proven to keep the mean, if there is one."""
    mean = trial.goal.amount
    limit = mean * len(trial) / _ROWS_PER_MEAN
    if limit < _largest_bill(trial.policy):
        trial = replace(trial, policy=replace(trial.policy, budget=limit))
    if _largest_bill(trial.policy) <= mean:
        return []
    sweep = trial.sweep(Cutoffs())
    passed = _thresholds_passed(trial, sweep)
    return [trial.policy_with(sweep.at(len(THRESHOLDS) - passed))] if passed else []


def _protocol(trial: Trial) -> list[Policy]:
    """A protocol cannot be made cheaper, so it passes as it stands or is refused."""
    mean = trial.goal.amount
    passes = _largest_bill(trial.policy) <= mean or _thresholds_passed(trial, trial.sweep(Cutoffs()))
    return [trial.policy] if passes else []


def _refusal(trial: Trial) -> AskwiseError:
    least = trial.replay(trial.policy_with(Cutoffs(stop_at=float(THRESHOLDS[-1])))).cost.mean()
    spends = f"{amount(least)} a case on these {len(trial):,} rows"
    if trial.is_protocol:
        reasons = (
            f"The protocol spends {spends}, and its paths cannot change. "
            "Ask for a higher mean, give more rows, or export a cheaper protocol."
        )
    else:
        reasons = f"The compulsory items alone cost {spends}. Ask for a higher mean, or give more rows."
    return trial.refusal(f"a mean cost of {trial.goal.amount:,.9g}", reasons)


def _thresholds_passed(trial: Trial, sweep: Sweep) -> int:
    """How many thresholds, counted from the cheapest, are proven to keep the mean."""
    goal = trial.goal
    stakes = bounds.stakes_for(goal.amount, _largest_bill(trial.policy), len(trial), goal.risk)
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


def _squared_error(trial: Trial, outcome: Outcome) -> float:
    """The Brier score, or the mean squared error."""
    residuals = trial.task.expected_outputs(outcome.prediction) - trial.task.outputs(trial.truth)
    return float(np.mean(residuals**2))
