"""At most so many errors: exact binomial tests, from the dearest threshold to the cheapest."""

from dataclasses import replace

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.guarantees.trial import Promise, Trial, at_most, percent
from askwise.policy.step import decide

_RESTARTS = 10.0 ** np.arange(-6, 0)
"""Thresholds for items of cost 1."""
_RESERVE = 0.2


def certify(trial: Trial) -> Promise:
    goal, sweep = trial.goal, Sweep(trial.paths())
    proba = sweep.paths.prediction
    decided = decide(proba.reshape(-1, proba.shape[2]), trial.policy).reshape(proba.shape[:2])
    errors = sweep.totals(decided != trial.truth[:, None]).astype(int)
    risks = _risks(trial)
    rung = bounds.last_passed(special.bdtr(errors, len(trial), goal.amount), risks)
    if rung is None:
        raise _refusal(trial, errors, risks)
    policy = replace(trial.policy, cutoffs=sweep.at(rung))
    outcome = trial.replay(policy)
    error = trial.error(outcome, policy)
    claim = f"at most {percent(goal.amount)} of its predictions are wrong"
    return Promise(policy, outcome, claim, [f"got {error:.1%} wrong"], {"error": error})


def _risks(trial: Trial) -> Floats:
    """Each threshold's own share of the risk.

    A model may do better with a few items than with all, so some is kept for fresh starts further down,
    if there are rows enough for those ever to pass.
    """
    risks, costs = np.zeros(len(THRESHOLDS)), trial.policy.catalog.costs
    each = trial.goal.risk * _RESERVE / len(_RESTARTS)
    if costs.any() and len(trial) >= bounds.rows_needed(trial.goal.amount, each):
        rungs = np.searchsorted(THRESHOLDS[:-1], _RESTARTS / np.median(costs[costs > 0]))
        np.add.at(risks, rungs, each)
    risks[0] += trial.goal.risk - risks.sum()
    return risks


def _refusal(trial: Trial, errors: Ints, risks: Floats) -> AskwiseError:
    goal, rows = trial.goal, len(trial)
    starts = [(int(errors[rung]), float(risks[rung])) for rung in np.flatnonzero(risks)]
    # Asking for this bound must succeed, and with a looser goal the reserve may come into use.
    best = min(
        bounds.proven_rate(wrong, rows, min(risk, goal.risk * (1 - _RESERVE))) for wrong, risk in starts
    )
    least = min(wrong for wrong, _ in starts)
    reasons = (
        f"At best the model gets {least:,} of these {rows:,} rows wrong ({least / rows:.1%}), "
        f"so the best that can be certified is {at_most(best)}. "
    )
    if least / rows < goal.amount:
        needed = min(bounds.rows_needed(goal.amount, risk, wrong / rows) for wrong, risk in starts)
        reasons += f"Ask for that, or give more rows: about {needed:,} rows are needed at this error rate."
    else:
        reasons += (
            "Ask for that, or fit a better model: at this error rate no number of rows is enough, and "
            f"even a model that never errs needs {bounds.rows_needed(goal.amount, goal.risk):,} rows."
        )
    return trial.refusal(f"at most {percent(goal.amount)} errors", reasons)
