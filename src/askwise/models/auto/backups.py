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
from torch import Tensor, nn

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models._nn.knots import Bags, Knots
from askwise.models._nn.training import KnotLayer, Trainer, summed
from askwise.models._planning.plans import BestPlans, Plans
from askwise.models._planning.ranking import ranked
from askwise.models.auto.follow_ups import FollowUps
from askwise.models.auto.network import HEADROOM, RANK, Backend, Forward, loss_weights
from askwise.models.auto.recipe import Recipe
from askwise.models.base import Layout

# The network's weights in the form in which PyTorch trains them.

_RELATIVE_RATES = {"plan_head": 0.2, "plan_shared": 0.2, "plan_prior": 5.0, "link": 0.5}
"""Adam moves every weight equally fast. That is too fast for a sum of many, and too slow for a lone bias."""
TORCH = Backend(
    silu=nn.functional.silu,
    sigmoid=torch.sigmoid,
    log_softmax=lambda x: x.float().log_softmax(-1),
    exp=torch.exp,
    detach=torch.detach,
    split=lambda x, widths: x.split(widths, dim=-1),
    join=lambda blocks: torch.cat(blocks, dim=-1),
)


class Learner(nn.Module):
    place: Tensor
    column: Tensor
    kinds: Tensor
    is_linear: Tensor
    loss_weights: Tensor

    def __init__(self, layout: Layout, knots: Knots, places: Floats, recipe: Recipe, prior: Floats) -> None:
        """`prior` is the network's output before training."""
        super().__init__()
        members = recipe.members
        width = recipe.width
        planner = recipe.planner_width
        items = len(layout.catalog)
        outputs = len(prior)
        first_logits, kinds = _heads(layout.catalog, recipe.plan_length)
        column, place = _table_rows(knots, places)
        # The linear path reaches the means and not the variances.
        is_linear = np.arange(outputs) % 2 == 0 if layout.task.is_numeric else np.ones(outputs)

        self.widths = [planner, members * width]
        self.first = KnotLayer(knots, places, sum(self.widths), recipe.initial_scale)
        self.register_buffer("column", torch.from_numpy(column))
        self.register_buffer("place", torch.from_numpy(place))
        self.register_buffer("kinds", kinds)
        self.register_buffer("is_linear", torch.tensor(is_linear, dtype=torch.float32))
        self.register_buffer("loss_weights", torch.tensor(loss_weights(layout.task), dtype=torch.float32))
        self.slopes = nn.Parameter(torch.zeros(len(knots.levels), RANK))
        self.gates = nn.Parameter(torch.zeros(len(knots.levels), RANK))
        self.effects = nn.Parameter(torch.zeros(int(knots.levels.sum()), RANK))
        self.upper = nn.ParameterDict(
            {
                "bias": torch.zeros(members, 1, width),
                "layers": torch.randn(recipe.layers, members, width, width) / width**0.5,
                "shifts": torch.zeros(recipe.layers, members, 1, width),
                "head": torch.zeros(members, width, outputs),
                "mix": 2 * torch.randn(RANK, outputs) / RANK**0.5,
                "prior": torch.tensor(prior, dtype=torch.float32),
                "link": torch.randn(width, planner) / width**0.5,
                "plan_bias": torch.zeros(planner),
                "plan_layer": torch.randn(planner, planner) / planner**0.5,
                "plan_shift": torch.zeros(planner),
                "plan_head": torch.zeros(planner, len(first_logits), items),
                "plan_shared": torch.zeros(planner, len(first_logits), 1),
                "plan_prior": first_logits[:, None].repeat(1, items) / _RELATIVE_RATES["plan_prior"],
            }
        )

    def table(self) -> Tensor:
        """(knots.rows, ...): the table whose sum over the known cells is `Forward`'s input."""
        planner, members = self.first.table().split(self.widths, dim=1)
        of_numbers = self.slopes.index_select(0, self.column[: len(self.place)]) * self.place[:, None]
        blocks = [
            planner.new_ones(len(planner), 1),
            planner,
            torch.cat([of_numbers, self.effects]),
            2 * self.gates.index_select(0, self.column),
            members,
        ]
        return torch.cat(blocks, dim=1)

    def weights(self) -> dict[str, Tensor]:
        """All that `Forward` needs above the table."""
        weights = dict(self.upper.items())
        weights |= {name: weights[name] * rate for name, rate in _RELATIVE_RATES.items()}
        shared = weights.pop("plan_shared")
        return weights | {
            "plan_head": (weights["plan_head"] + shared).flatten(1),
            "plan_prior": weights["plan_prior"].flatten(),
            "mix": weights["mix"] * self.is_linear,
            "kinds": self.kinds,
            "loss_weights": self.loss_weights,
        }

    @torch.no_grad()
    def to_record(self) -> Record:
        parts = self.weights() | {"table": self.table()}
        return {name: part.detach().cpu().numpy().copy() for name, part in parts.items()}


def _heads(catalog: Catalog, plan_length: int) -> tuple[Tensor, Tensor]:
    """Each head's first logit, and (3, heads, 1): whether it is a gain, a later gain, or else its bound."""
    own_gain = (-3.0, 1.0, 0.0, 0.0)
    later_gain = (-2.0, 1.0, 1.0, 0.0)
    heads = [own_gain] + [later_gain] * (plan_length - 1)
    if not catalog.is_flat:
        prices = catalog.prices(np.zeros((1, len(catalog)), bool))[0]
        highest_costs = np.sort(prices)[::-1].cumsum()[: plan_length - 1]
        heads += [(-1.0, 0.0, 0.0, HEADROOM * cost) for cost in highest_costs]
    table = torch.tensor(heads, dtype=torch.float32).T
    return table[0], table[1:, :, None].contiguous()


def _table_rows(knots: Knots, places: Floats) -> tuple[Ints, Floats]:
    """The column of each table row, and for the rows of numbers their standardised place."""
    numeric = np.flatnonzero(knots.levels == 0)
    most = knots.grid.shape[1]
    seen = np.ma.masked_invalid(places[:: 1 + len(places) // 5000, numeric])
    centre = seen.mean(axis=0).filled(0.0)
    spread = seen.std(axis=0).filled(0.0) + 0.1
    standardised = (np.arange(most) - centre[:, None]) / spread[:, None]
    column = np.r_[numeric.repeat(most), np.arange(len(knots.levels)).repeat(knots.levels)]
    return column, standardised.astype(np.float32).ravel()


# The planner's loss: what an item gains, and by Bellman backups what the items after it add.

_STEPS_BETWEEN_AVERAGES = 4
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

    def partners(self) -> FollowUps | None:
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
        return losses.sum() / (len(batch.rows) * self.recipe.candidates)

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
