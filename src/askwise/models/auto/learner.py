"""The network's weights in the form in which PyTorch trains them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Floats, Record
from askwise.catalog.items import Catalog
from askwise.models._nn.knot_layer import KnotLayer
from askwise.models._nn.knots import Knots
from askwise.models.auto.network import HEADROOM, RANK, Backend
from askwise.models.auto.recipe import Recipe
from askwise.models.base import Layout

_PACE = {"plan_head": 0.2, "plan_shared": 0.2, "plan_prior": 5.0, "link": 0.5}
"""Adam moves every weight equally fast. That is too fast for a sum of many, and too slow for a lone bias."""
TORCH = Backend(
    nn.functional.silu,
    torch.sigmoid,
    lambda x: x.float().log_softmax(-1),
    torch.exp,
    torch.detach,
    lambda x, widths: x.split(widths, dim=1),
)


class Learner(nn.Module):
    place: Tensor
    column: Tensor
    kinds: Tensor
    mixed: Tensor

    def __init__(self, layout: Layout, knots: Knots, places: Floats, recipe: Recipe, prior: Floats) -> None:
        super().__init__()
        members, width, planner, items = recipe.members, recipe.width, recipe.planner, len(layout.catalog)
        (starts, kinds), outputs = _heads(layout.catalog, recipe.depth), len(prior)
        self.widths = [planner, members * width]
        self.first = KnotLayer(knots, places, sum(self.widths), recipe.spread)
        column, place = _rows(knots, places)
        self.register_buffer("column", torch.from_numpy(column))
        self.register_buffer("place", torch.from_numpy(place))
        self.register_buffer("kinds", kinds)
        self.register_buffer("mixed", torch.ones(outputs) if layout.classes else torch.tensor([1.0, 0.0]))
        self.slopes, self.gates = (nn.Parameter(torch.zeros(len(knots.levels), RANK)) for _ in range(2))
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
                "plan_head": torch.zeros(planner, len(starts), items),
                "plan_shared": torch.zeros(planner, len(starts), 1),
                "plan_prior": starts[:, None].repeat(1, items) / _PACE["plan_prior"],
            }
        )

    def table(self) -> Tensor:
        planner, members = self.first.table().split(self.widths, dim=1)
        linear = self.slopes.index_select(0, self.column[: len(self.place)]) * self.place[:, None]
        parts = [
            planner.new_ones(len(planner), 1),
            planner,
            torch.cat([linear, self.effects]),
            2 * self.gates.index_select(0, self.column),
            members,
        ]
        return torch.cat(parts, dim=1)

    def weights(self) -> dict[str, Tensor]:
        w = {name: weight * _PACE[name] if name in _PACE else weight for name, weight in self.upper.items()}
        head = (w["plan_head"] + w.pop("plan_shared")).flatten(1)
        return w | {
            "plan_head": head,
            "plan_prior": w["plan_prior"].flatten(),
            "kinds": self.kinds,
            "mix": w["mix"] * self.mixed,
        }

    @torch.no_grad()
    def to_record(self) -> Record:
        parts = self.weights() | {"table": self.table()}
        return {name: part.detach().cpu().numpy().copy() for name, part in parts.items()}


def _heads(catalog: Catalog, depth: int) -> tuple[Tensor, Tensor]:
    """Each head's first logit, and (3, heads, 1): whether it is a gain, a later one, or else its bound."""
    heads = [(-3.0, 1.0, 0.0, 0.0), *[(-2.0, 1.0, 1.0, 0.0)] * (depth - 1)]
    if not catalog.is_flat:
        dearest = np.sort(catalog.prices(np.zeros((1, len(catalog)), bool))[0])[::-1].cumsum()
        heads += [(-1.0, 0.0, 0.0, HEADROOM * most) for most in dearest[: depth - 1]]
    table = torch.tensor(heads, dtype=torch.float32).T
    return table[0], table[1:, :, None].contiguous()


def _rows(knots: Knots, places: Floats) -> tuple[Any, Floats]:
    """The column of each table row, and for the rows of numbers their standardised place."""
    numeric, most = np.flatnonzero(knots.levels == 0), knots.grid.shape[1]
    seen = np.ma.masked_invalid(places[:: 1 + len(places) // 5000, numeric])
    centre, spread = seen.mean(axis=0).filled(0.0), seen.std(axis=0).filled(0.0) + 0.1
    column = np.r_[numeric.repeat(most), np.arange(len(knots.levels)).repeat(knots.levels)]
    return column, ((np.arange(most) - centre[:, None]) / spread[:, None]).astype(np.float32).ravel()
