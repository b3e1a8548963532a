"""A limit on errors: exact binomial tests, from the most expensive threshold to the cheapest.

With several targets a threshold passes only if each target passes, as it is with subgroups.
"""

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError
from askwise.guarantees import bounds
from askwise.guarantees.sample import CalibrationSample, Promise, Subgroup, at_most, mistakes, percent
from askwise.guarantees.sweep import THRESHOLDS, Sweep
from askwise.policy.cutoffs import Cutoffs

_RESTARTS = 10.0 ** np.arange(-6, 0)
"""The thresholds at which the sequence of tests starts again, for items of cost 1."""
_RESERVE = 0.2
"""The share of the risk that is kept for those restarts."""


def certify(sample: CalibrationSample) -> Promise:
    goal = sample.goal
    sweep = sample.sweep(Cutoffs())
    errors = _errors(sample, sweep)
    risks = _risks(sample)
    sizes = np.array([[subgroup.members.sum()] for subgroup in sample.subgroups])
    p_values = special.bdtr(errors, sizes, goal.amount)
    index = bounds.last_passed(p_values.max(axis=0), risks)
    if index is None:
        worst = int(p_values[:, risks > 0].min(axis=1).argmax())
        raise _refusal(sample, sample.subgroups[worst], errors[worst], risks)

    policy = sample.policy_with(sweep.at(index))
    outcome = sample.replay(policy)
    error = float(mistakes(outcome.prediction, sample.truth, sample.task, policy).mean(axis=0).max())
    if_several = sample.task.if_several
    claim = f"at most {percent(goal.amount)} of its predictions are wrong{if_several(' for each target')}"
    observed = f"got {error:.1%} wrong{if_several(' for the worst target')}"
    return Promise(policy, outcome, claim, [observed], {"error": error})


def _errors(sample: CalibrationSample, sweep: Sweep) -> Ints:
    """(subgroups, thresholds): the number of wrong predictions, for the target that has most."""
    states = sweep.prediction.swapaxes(0, 1)
    wrong = np.stack([mistakes(state, sample.truth, sample.task, sample.policy) for state in states], axis=1)
    totals = [
        [sweep.totals(of_target & subgroup.members[:, None]) for of_target in wrong.transpose(2, 0, 1)]
        for subgroup in sample.subgroups
    ]
    return np.max(totals, axis=1).round().astype(int)


def _risks(sample: CalibrationSample) -> Floats:
    """(thresholds,): each one's own share of the risk.

    A model may do better with a few items than with all, so that the first test fails where later ones
    would pass. Some risk is kept for restarts, if there are enough rows for those ever to pass.
    """
    risks = np.zeros(len(THRESHOLDS))
    costs = sample.policy.catalog.costs
    each = sample.goal.risk * _RESERVE / len(_RESTARTS)
    if costs.any() and not sample.is_protocol and len(sample) >= bounds.rows_needed(sample.goal.amount, each):
        restarts = np.searchsorted(THRESHOLDS[:-1], _RESTARTS / np.median(costs[costs > 0]))
        np.add.at(risks, restarts, each)
    risks[0] += sample.goal.risk - risks.sum()
    return risks


def _refusal(sample: CalibrationSample, subgroup: Subgroup, errors: Ints, risks: Floats) -> AskwiseError:
    goal = sample.goal
    rows = int(subgroup.members.sum())
    starts = [(int(errors[index]), float(risks[index])) for index in np.flatnonzero(risks)]
    # Asking for the best bound must succeed, though a looser goal may bring the reserve into use.
    surely_available = goal.risk * (1 - _RESERVE)
    best = min(bounds.proven_rate(wrong, rows, min(risk, surely_available)) for wrong, risk in starts)
    fewest = min(wrong for wrong, _ in starts)
    reasons = (
        f"At best the model gets {fewest:,} of these {rows:,} rows wrong ({fewest / rows:.1%}), "
        f"so the best that can be certified is {at_most(best)}. "
    )
    if fewest / rows < goal.amount:
        needed = min(bounds.rows_needed(goal.amount, risk, wrong / rows) for wrong, risk in starts)
        reasons += f"Ask for that, or give more rows: about {needed:,} rows are needed at this error rate."
    else:
        remedy = (
            "export a protocol with more leaves or a larger budget"
            if sample.is_protocol
            else "fit a better model"
        )
        reasons += (
            f"Ask for that, or {remedy}: at this error rate no number of rows is enough, and "
            f"even a model that never errs needs {bounds.rows_needed(goal.amount, goal.risk):,} rows."
        )
    return sample.refusal(f"at most {percent(goal.amount)} errors", reasons, subgroup)
