"""Decides on held-out rows whose say counts in the ranking: the network's, the mixture's, a simple rival's.

Each choice has a default, and another replaces it only if it lowers the loss by more than the noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats
from askwise.models._rollouts import after, roll_out
from askwise.models.auto.stacking import stacked
from askwise.models.auto.states import Rollouts, States, random_budgets
from askwise.models.auto.strategy import Strategy
from askwise.models.base import Model, Problem
from askwise.models.mixture import Mixture

_COMPARED_ROWS = 600
_SPACING = np.linspace(0, 1, 8) ** 1.2
"""Of the compared costs. Most cases end early, so the low costs lie closer together."""
_SHORT_BUDGETS = (1, 2, 3)
_STACKED_ROWS = 1500
_MOST_STATES = 8000
_STATES_FOR_A_ROW = 12
_RIVAL_BONUS = 100.0
"""The rival's order then decides near ties in the first steps, and is all but followed later."""
_MOST_LOSS = 7.0
"""Of one state, so that one mislabelled row cannot decide."""


@dataclass(frozen=True)
class Validated:
    """A strategy that has not seen the validation rows of `problem`, with the blend that suits its paths."""

    strategy: Strategy
    problem: Problem
    states: States
    rows: int
    """How many rows the states come from."""
    final_mixture: Mixture

    @classmethod
    def of(cls, strategy: Strategy, problem: Problem, final_mixture: Mixture) -> Self:
        layout = problem.layout
        rng = np.random.default_rng(problem.seed)
        rows = problem.valid[:_STACKED_ROWS]
        paths = Rollouts.taken(
            layout, problem.values, rows, strategy.assess, rng, 0.0, _budgets(problem, len(rows))
        )
        state_rows, bought = paths.states(min(_MOST_STATES, _STATES_FOR_A_ROW * len(rows)), rng)
        states = States(state_rows, layout.catalog.columns_of(bought))
        blend = stacked(strategy.blend, states.values(problem), problem.target[state_rows], len(rows))
        return cls(replace(strategy, blend=blend), problem, states, len(rows), final_mixture)

    def following(self, strategy: Strategy) -> Self:
        """With the blend weighed again, along the paths of `strategy`."""
        return self.of(strategy, self.problem, self.final_mixture)

    def losses(self, short_budgets: Sequence[int]) -> Floats:
        """The final mixture leads the way, since a few more rows can make it break a near tie otherwise."""
        guide = replace(self.strategy, blend=replace(self.strategy.blend, mixture=self.final_mixture))
        return path_losses(guide, self.strategy, self.problem, short_budgets)


def path_losses(
    guide: Model | Strategy, predictor: Model | Strategy, problem: Problem, short_budgets: Sequence[int] = ()
) -> Floats:
    """For each compared validation row, the predictor's mean loss along the guide's path, over many costs.

    The costs go to twice the horizon, since a stopping rule takes the hard cases that far. The ends of
    further paths count too, which have `short_budgets`, in items.
    """
    layout = replace(problem.layout, horizon=min(2 * problem.layout.horizon, len(problem.layout.catalog)))
    catalog = layout.catalog
    rows = problem.valid[:_COMPARED_ROWS]

    def bought_within(budgets: Floats | float, costs: Floats) -> list[Bools]:
        values = problem.values[rows]
        items = roll_out(layout, values, lambda known, now, _: guide.assess(known, now).score, budgets)
        steps = range(1, items.shape[1] + 1)
        spent = np.array([catalog.total(after(catalog, items, np.full(len(rows), step))) for step in steps])
        return [after(catalog, items, (spent <= cost * (1 + 1e-9)).sum(axis=0)) for cost in costs]

    def loss(bought: Bools) -> Floats:
        values = States(rows, catalog.columns_of(bought)).values(problem)
        prediction = problem.task.constrain(predictor.predict(values), values)
        return problem.task.loss(prediction, problem.target[rows])

    lengths = np.unique((1 + (layout.horizon - 1) * _SPACING).round())
    states = bought_within(_budgets(problem, len(rows)), catalog.typical_cost * lengths)
    for budget in catalog.typical_cost * np.array(short_budgets):
        states += bought_within(budget, np.array([budget]))
    return np.minimum([loss(bought) for bought in states], _MOST_LOSS).mean(axis=0)


def with_best_policy(folds: Sequence[Validated]) -> Validated:
    """The first of `folds`, with the settings that do best on the validation rows of them all."""
    first = folds[0]
    blend = first.strategy.blend
    # Among time steps a choice forfeits others, which only the network's plans allow for.
    if first.problem.layout.ordered or blend.mixture is None:
        return first
    # Where items work together, a short budget changes the plan, and the endless path does not show how well.
    follow_ups = first.strategy.follow_ups
    short_budgets = _SHORT_BUDGETS if follow_ups is not None and follow_ups.has_synergy.any() else ()

    def losses(candidates: Sequence[Validated]) -> Floats:
        return np.concatenate([fold.losses(short_budgets) for fold in candidates])

    # By default the mixture has half the say in the gains if it has about that in the prediction. Only its
    # own policy follows its contexts.
    in_prediction = np.mean(blend.mixture_share[1])
    shares = [0.5, 0.0] if in_prediction >= 0.4 else [0.0, 0.5] if in_prediction >= 0.25 else [0.0]
    shares += [1.0] * bool(blend.mixture.has_contexts or in_prediction > 0.6)
    by_share = [
        [replace(fold, strategy=replace(fold.strategy, mixture_gain_share=share)) for fold in folds]
        for share in shares
    ]
    chosen = _best(by_share, losses, standard_errors=1.0, least_lead=0.01)
    if chosen[0].strategy.mixture_gain_share:
        chosen = [fold.following(fold.strategy) for fold in chosen]
    if blend.rival is None:
        return chosen[0]
    # A rival predicts best along its own order. So each side has the blend that suits its own paths.
    with_bonus = [fold.following(replace(fold.strategy, rival_bonus=_RIVAL_BONUS)) for fold in chosen]
    return _best([chosen, with_bonus], losses, standard_errors=0.3, least_lead=0.003)[0]


def _best(
    candidates: list[list[Validated]],
    losses: Callable[[list[Validated]], Floats],
    standard_errors: float,
    least_lead: float,
) -> list[Validated]:
    """The first of `candidates`, unless another leads by `least_lead` of the loss and `standard_errors`."""
    if len(candidates) == 1:
        return candidates[0]
    default = losses(candidates[0])

    def cautious_lead(candidate: list[Validated]) -> float:
        lead = default - losses(candidate)
        margin = standard_errors * lead.std() / len(lead) ** 0.5 + least_lead * default.mean()
        return float(lead.mean() - margin)

    return candidates[int(np.argmax([0.0, *map(cautious_lead, candidates[1:])]))]


def _budgets(problem: Problem, count: int) -> Floats | float:
    """The same for every policy, so that rows can be compared one by one."""
    layout = problem.layout
    if layout.catalog.is_flat and not layout.ordered:
        return np.inf  # A budget would only cut these paths short.
    return random_budgets(layout, count, np.random.default_rng(problem.seed))
