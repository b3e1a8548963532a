"""The network's weights in the form in which PyTorch trains them. `network.py` has the forward pass."""

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.models._nn.knots import Knots
from askwise.models._nn.training import KnotLayer
from askwise.models.auto.network import HEADROOM, RANK, Backend, loss_weights
from askwise.models.auto.recipe import Recipe
from askwise.models.base import Layout

_RELATIVE_RATES = {"plan_head": 0.2, "plan_shared": 0.2, "plan_prior": 5.0, "link": 0.5}
"""Adam moves every weight equally fast. That is too fast for a sum of many, and too slow for a lone bias."""
_ROWS_FOR_A_PAIR = 10
TORCH = Backend(
    silu=nn.functional.silu,
    sigmoid=torch.sigmoid,
    log_softmax=lambda x: x.float().mT.log_softmax(-2).mT,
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
    votes: Tensor
    damping: Tensor

    def __init__(
        self, layout: Layout, knots: Knots, places: Floats, recipe: Recipe, prior: Floats, votes: Floats
    ) -> None:
        """`prior` is the output before training, and `votes` is (table rows, voters, classes)."""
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
        self.register_buffer("votes", torch.from_numpy(votes).flatten(1))
        # What is particular to a pair of classes is learned only as fast as there are rows for each pair.
        of_voters = len(places) / (len(places) + _ROWS_FOR_A_PAIR * outputs**2)
        damping = np.where(votes[len(place) :].any(axis=(1, 2)), of_voters, 1.0)
        self.register_buffer("damping", torch.tensor(damping[:, None], dtype=torch.float32))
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
        if voters := votes.shape[1]:
            self.upper["agreement"] = torch.randn(members, voters**2, width) / 4
            self.upper["vote_head"] = torch.zeros(members, width, voters)
            self.upper["vote_prior"] = torch.full((voters,), 2.0)

    def table(self) -> Tensor:
        """(knots.rows, ...): the table whose sum over the known cells is `Forward`'s input."""
        planner, members = self.first.table(self.damping).split(self.widths, dim=1)
        of_numbers = self.slopes.index_select(0, self.column[: len(self.place)]) * self.place[:, None]
        blocks = [
            planner.new_ones(len(planner), 1),
            planner,
            torch.cat([of_numbers, self.damping * self.effects]),
            2 * self.gates.index_select(0, self.column),
            self.votes,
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
