"""The planner's loss: what an item gains, and by Bellman backups what the items after it add.

With f the predictor and S the known items, the gain of an item i is how far it moves the prediction:

    KL(f(S + i) ‖ f(S)) for classes,   (f(S + i) - f(S))² for a number.

On average that is the drop in loss, but it needs no label and is never negative. What n further items add
is the gain of the best plan of n items from the state S + i.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models._nn.knots import Bags, Knots
from askwise.models._nn.training import Trainer, summed
from askwise.models._planning import BestPlans, Plans, ranked
from askwise.models.auto.learner import TORCH, Learner
from askwise.models.auto.network import Forward
from askwise.models.auto.recipe import Recipe
from askwise.models.auto.strategy import FollowUps
from askwise.models.base import Layout

_STEPS_BETWEEN_AVERAGES = 4
_HIGHEST_LOGIT = 3.0
"""Early in training the gains can exceed their bound. A head that chased them would saturate for good."""
_CLEAR_RISE = 1.5
"""An item raises the next one's gain rate only by what passes this multiple of the rate before."""


@dataclass(frozen=True)
class TrainingBatch:
    """Training states."""

    knots: Knots
    places: Floats
    """Of the whole table."""
    rows: Ints
    bought: Bools
    recorded: Bools
    """(cases, items): the items that the history holds for each case."""
    known: Bools
    bags: Bags

    @classmethod
    def of(
        cls, knots: Knots, catalog: Catalog, places: Floats, rows: Ints, bought: Bools, recorded: Bools
    ) -> Self:
        known = catalog.columns_of(bought)
        bags = _bags(knots, places, rows, *np.nonzero(known))
        return cls(knots, places, rows, bought, recorded, known, bags)


class TargetNetwork:
    """The moving average of the network in training. It sets the planner's targets and leads the rollouts."""

    def __init__(self, trainer: Trainer[Learner], layout: Layout) -> None:
        self.trainer = trainer
        self.layout = layout
        self._version = -1

    def table(self) -> Tensor:
        self._refresh()
        return self._table

    def forward(self, first: Tensor) -> Forward:
        self._refresh()
        return Forward(self._weights, first, self.layout, TORCH)

    def plans(self, first: Tensor) -> Plans:
        return _as_plans(self.forward(first).plans(), self.layout)

    def _refresh(self) -> None:
        version = self.trainer.taken // _STEPS_BETWEEN_AVERAGES
        if version != self._version:
            self._version = version
            self._table = self.trainer.averaged.table().float()
            self._weights = self.trainer.averaged.weights()


class Backups:
    def __init__(self, network: TargetNetwork, recipe: Recipe, interest: Floats, rng: np.random.Generator):
        self.network = network
        self.layout = network.layout
        self.catalog = network.layout.catalog
        self.recipe = recipe
        self.interest = interest
        self.rng = rng
        items = len(self.catalog) if recipe.plan_length > 1 else 0
        self._raised = np.zeros((items, items))
        self._next_rates = np.zeros(items)

    def follow_ups(self) -> FollowUps | None:
        return FollowUps.of(self._raised, self._next_rates) if self.recipe.plan_length > 1 else None

    def loss(self, forward: Forward, batch: TrainingBatch) -> Tensor:
        """The Poisson loss, which is least at the mean and ranks small gains as well as large ones."""
        heads = forward.plans().float()
        plans = _as_plans(heads, self.layout)
        situation = self._situation(batch.known, batch.bought, batch.recorded)
        case, item = self._candidates(plans, situation)
        with torch.no_grad():
            target = self._targets(batch, situation, plans, case, item)
        estimate = heads[:, case, item].T
        weight = (estimate.detach() + 1e-3) ** -0.5
        if not self.catalog.is_flat:
            weight[:, self.recipe.plan_length :] *= 0.1 * self.catalog.typical_cost**-0.5
        losses = (estimate - target * (estimate + 1e-20).log()) * weight
        saturation = (forward.plan_logits.float() - _HIGHEST_LOGIT).relu().square().sum() / len(batch.rows)
        return losses.sum() / (len(batch.rows) * self.recipe.candidates) + saturation / len(self.catalog)

    def _situation(self, known: Bools, bought: Bools, recorded: Bools) -> Situation:
        return Situation.of(self.catalog, known, bought, closed=~recorded, ordered=self.layout.ordered)

    def _candidates(self, plans: Plans, situation: Situation) -> tuple[Ints, Ints]:
        """The cases and items to try. Each state tries one item by `interest`, and a few by noisy rank."""
        score = ranked(plans, situation, ordered=False).score * situation.offer
        cases, items = score.shape
        count = min(self.recipe.candidates, items)
        relative = score / (score.max(axis=1, keepdims=True) + 1e-30)
        chances = relative + 0.01 if self.layout.ordered else relative**2 + 1e-4
        # The largest of chance / exponential noise are a weighted sample without replacement.
        keys = chances / (self.rng.standard_exponential((cases, items), np.float32) + 1e-12)
        keys[np.arange(cases), self.rng.choice(items, cases, p=self.interest)] = np.inf
        item = np.argpartition(np.where(situation.offer, -keys, 0.0), count - 1, axis=1)[:, :count].ravel()
        case = np.arange(cases).repeat(count)
        is_offered = situation.offer[case, item]
        return case[is_offered], item[is_offered]

    def _targets(
        self, batch: TrainingBatch, situation: Situation, plans: Plans, case: Ints, item: Ints
    ) -> Tensor:
        """(tries, heads): what buying each `item` for its `case` brings, under the target network."""
        table = self.network.table()
        tried, column = self.catalog.cells(item)
        is_new = ~batch.known[case[tried], column]
        new_cells = _bags(batch.knots, batch.places, batch.rows[case], tried[is_new], column[is_new])
        first = summed(table, batch.bags)
        before = self.network.forward(first)
        after = self.network.forward(first[case] + summed(table, new_cells))
        gain = self._divergence(after.mean(), before.mean()[case])[:, None]
        if self.recipe.plan_length == 1:
            return gain

        known = batch.known[case]
        known[tried, column] = True
        bought = batch.bought[case]
        bought[np.arange(len(item)), item] = True
        following = self._situation(known, bought, batch.recorded[case])
        best = _as_plans(after.plans(), self.layout).best(following, by_total_gain=self.layout.ordered)
        if self.network.trainer.taken > self.recipe.steps / 2:
            rates_before = situation.per_cost(plans.gain * situation.offer)
            self._note_synergy(item, best, rates_before[case, best.first_item[0]])
        later = best.gain[:-1] if self.catalog.is_flat else np.r_[best.gain[:-1], best.cost[:-1]]
        return torch.cat([gain, torch.as_tensor(later.T, dtype=gain.dtype, device=gain.device)], dim=1)

    def _divergence(self, new: Tensor, old: Tensor) -> Tensor:
        if self.layout.task.is_numeric:
            terms = (new[:, ::2] - old[:, ::2]) ** 2
        else:
            terms = new * ((new + 1e-7) / (old + 1e-7)).log()
        return (terms.float() * self.network.trainer.net.loss_weights).sum(dim=1).clamp(min=0)

    def _note_synergy(self, item: Ints, best: BestPlans, rate_before: Floats) -> None:
        """Count how far each `item` raised the gain rate of the best item after it."""
        rate = best.gain[0] / np.maximum(best.cost[0], SLACK) * (best.cost[0] > 0)
        np.add.at(self._raised, (item, best.first_item[0]), (rate - _CLEAR_RISE * rate_before).clip(0))
        np.add.at(self._next_rates, item, rate)


def _bags(knots: Knots, places: Floats, rows: Ints, case: Ints, column: Ints) -> Bags:
    """The cells (`rows[case]`, `column`), less the empty ones."""
    place = places[rows[case], column]
    is_filled = ~np.isnan(place)
    return knots.bags(case[is_filled], column[is_filled], place[is_filled], len(rows))


def _as_plans(heads: Tensor, layout: Layout) -> Plans:
    return Plans.of(heads.detach().float().cpu().numpy(), layout)
