"""At most so much a case on average: betting tests, from the cheapest threshold to the dearest."""

from dataclasses import replace

import numpy as np

from askwise._utils.text import amount
from askwise.guarantees import bounds
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.guarantees.trial import Promise, Trial
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome

_ROWS_PER_MEAN = 30
"""A few rows cannot rule out rare, dear cases. So one case may spend the mean once for this many rows."""


def certify(trial: Trial) -> Promise:
    """A budget of the mean itself can never break the promise, so it may compete on the same rows."""
    mean = trial.goal.amount
    policies = [replace(trial.policy, budget=min(trial.policy.budget, mean)), *_adaptive(trial)]
    tried = [(policy, trial.replay(policy)) for policy in policies]
    policy, outcome = min(tried, key=lambda pair: _loss(trial, pair[1]))
    claim = f"it spends at most {mean:,.9g} a case on average"
    if trial.target.classes is None:
        error = _loss(trial, outcome) ** 0.5 * trial.target.scale
        return Promise(policy, outcome, claim, [f"had an RMSE of {amount(error)}"], {"rmse": error})
    error = trial.error(outcome, policy)
    return Promise(policy, outcome, claim, [f"got {error:.1%} wrong"], {"error": error})


def _adaptive(trial: Trial) -> list[Policy]:
    """The dearest threshold that is proven to keep the mean, if there is one."""
    goal, catalog = trial.goal, trial.policy.catalog
    everything = float(catalog.costs.sum() + catalog.fee_costs.sum())
    policy = replace(trial.policy, budget=min(trial.policy.budget, goal.amount * len(trial) / _ROWS_PER_MEAN))
    most = min(policy.budget, everything)
    if most <= goal.amount:
        return []
    if policy.budget > everything:
        policy = trial.policy
    sweep = Sweep(replace(trial, policy=policy).paths())
    stakes = bounds.stakes_for(goal.amount, most, len(trial), goal.risk)
    log_wealth = [sweep.totals(np.log1p(stake * (goal.amount - sweep.paths.spent))) for stake in stakes]
    passed = bounds.passed_in_turn(bounds.bets_won(log_wealth, goal.risk)[::-1])
    return [replace(policy, cutoffs=sweep.at(len(THRESHOLDS) - passed))] if passed else []


def _loss(trial: Trial, outcome: Outcome) -> float:
    """The Brier score, or the mean squared error."""
    if trial.target.classes is None:
        return float(np.mean((outcome.prediction[:, 0] - trial.truth) ** 2))
    true = outcome.prediction[np.arange(len(trial)), trial.truth]
    return float(np.mean((outcome.prediction**2).sum(axis=1) - 2 * true + 1))
