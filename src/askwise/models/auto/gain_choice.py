"""Decides on validation rows whose gains to follow: the network's, the mixture's, or their mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._rollouts import after
from askwise.models.auto.model import Auto
from askwise.models.auto.stacking import stacked
from askwise.models.auto.states import Rollouts, States, random_budgets
from askwise.models.base import Problem

_COMPARED_ROWS = 400
"""The mixture's gains are slow, so policies that use them are followed on no more rows than this."""
_MOST_STATES = 8000
_STATES_FOR_A_ROW = 12
_COMPARED_COSTS = 6
_STANDARD_ERRORS = 1.0
_LEAST_LEAD = 0.01
"""Another policy replaces the default only if it leads by this share of the loss, and by those errors."""
_MOST_LOSS = 7.0
"""Of one state, so that one mislabelled row cannot decide."""


@dataclass(frozen=True)
class PolicyTrial:
    """One policy on the validation rows."""

    model: Auto
    """With the blend that suits its paths."""
    states: States
    rows: int
    """How many rows it was followed on."""
    paths: Rollouts

    @classmethod
    def of(cls, model: Auto, problem: Problem, rows: Ints) -> Self:
        """Every trial draws the same budgets, so that its rows can be compared one by one."""
        layout = problem.layout
        rng = np.random.default_rng(problem.seed)
        budgets = random_budgets(layout, len(problem.valid), rng)[: len(rows)]
        if layout.catalog.is_flat and not layout.ordered:
            # A budget would only cut these paths short.
            budgets[:] = np.inf
        paths = Rollouts.taken(layout, problem.values, rows, model.assess, rng, 0.0, budgets)
        state_rows, bought = paths.states(min(_MOST_STATES, _STATES_FOR_A_ROW * len(rows)), rng)
        states = States(state_rows, layout.catalog.columns_of(bought))
        blend = stacked(model.blend, states.values(problem), problem.target[state_rows], len(rows))
        share = model.mixture_gain_share if blend.mixture else 0.0
        return cls(replace(model, blend=blend, mixture_gain_share=share), states, len(rows), paths)

    def losses(self, problem: Problem) -> Floats:
        """For each of the compared rows, the mean loss over a range of costs."""
        catalog = problem.layout.catalog
        rows = self.paths.rows[:_COMPARED_ROWS]
        items = self.paths.items[:_COMPARED_ROWS]
        steps = range(1, items.shape[1] + 1)
        spent = np.array([catalog.total(after(catalog, items, np.full(len(rows), step))) for step in steps])
        losses = []
        for cost in catalog.typical_cost * np.linspace(1, problem.layout.horizon, _COMPARED_COSTS).round():
            known = catalog.columns_of(after(catalog, items, (spent <= cost * (1 + 1e-9)).sum(axis=0)))
            prediction = self.model.predict(States(rows, known).values(problem))
            losses.append(problem.task.loss(prediction, problem.target[rows]))
        return np.minimum(losses, _MOST_LOSS).mean(axis=0)


def best_trial(model: Auto, problem: Problem) -> PolicyTrial:
    """By default the mixture has half the say in the gains if it has about that in the prediction."""
    of_network = PolicyTrial.of(model, problem, problem.valid)
    in_prediction = np.mean(of_network.model.blend.mixture_share[1])
    default = 0.5 if in_prediction >= 0.4 else 0.0
    has_contexts = model.blend.mixture is not None and model.blend.mixture.has_contexts
    # Among time steps a choice forfeits others, which only the network's plans allow for.
    if problem.layout.ordered or not (in_prediction or has_contexts):
        return of_network

    rows = problem.valid[:_COMPARED_ROWS]
    # Only the mixture's own policy follows its contexts. Otherwise the mean of both is as a rule better.
    shares = [0.5] * bool(in_prediction) + [1.0] * bool(has_contexts or in_prediction > 0.6)
    trials = {
        share: PolicyTrial.of(replace(model, mixture_gain_share=share), problem, rows) for share in shares
    }
    trials[0.0] = of_network
    losses = {share: trial.losses(problem) for share, trial in trials.items()}

    def cautious_lead(share: float) -> float:
        lead = losses[default] - losses[share]
        margin = _LEAST_LEAD * losses[default].mean() * (share != default)
        return float(lead.mean() - _STANDARD_ERRORS * lead.std() / len(lead) ** 0.5 - margin)

    return trials[max([default, *trials], key=cautious_lead)]
