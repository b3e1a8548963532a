"""The predictor and the planner. One forward pass serves PyTorch in training and NumPy in use.

Both start from `first`, a sum of table rows over the known cells (see `parts.knots`). Its columns are the
number of known cells, the planner's input, the linear path and its gates, and then each member's input.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor, nn

from askwise.arrays import Floats, Record
from askwise.data.catalog import Catalog
from askwise.lazy import lazy
from askwise.models.auto.recipe import Recipe
from askwise.models.base import Layout
from askwise.models.parts.knots import Bags, KnotLayer, Knots

_RANK = 12
_HEADROOM = 1.1
"""The doubt is an estimate, so gains may pass it a little."""
_PACE = {"plan_head": 0.2, "plan_shared": 0.2, "plan_prior": 5.0, "link": 0.5}
"""Adam moves every weight equally fast. That is too fast for a sum of many, and too slow for a lone bias."""
_FEW = 1000
"""Below this many numbers, one slow call beats several vectorised ones."""
Array = Any
"""A tensor or a NumPy array."""


@dataclass(frozen=True)
class Backend:
    silu: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    log_softmax: Callable[[Array], Array]
    exp: Callable[[Array], Array]
    detach: Callable[[Array], Array]
    split: Callable[[Array, list[int]], Sequence[Array]]
    """Into blocks of columns of the given widths."""


def _silu(x: Floats) -> Floats:
    found = _sigmoid(x)
    found *= x
    return found


def _sigmoid(x: Floats) -> Floats:
    if x.size < _FEW:
        return special.expit(x)
    found = np.maximum(x, -50.0)
    np.exp(np.negative(found, out=found), out=found)
    found += 1.0
    return np.reciprocal(found, out=found)


def _log_softmax(x: Floats) -> Floats:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def _split(x: Floats, widths: list[int]) -> list[Floats]:
    return [x[:, end - width : end] for width, end in zip(widths, accumulate(widths), strict=True)]


NUMPY = Backend(_silu, _sigmoid, _log_softmax, np.exp, lambda x: x, _split)
TORCH = Backend(
    nn.functional.silu,
    torch.sigmoid,
    lambda x: x.float().log_softmax(-1),
    torch.exp,
    torch.detach,
    lambda x, widths: x.split(widths, dim=1),
)


class Forward:
    """One pass over a batch. It has as many members as `first` has columns for; the planner needs one."""

    def __init__(
        self, w: Mapping[str, Array], first: Array, layout: Layout, ops: Backend, keep: Array = None
    ) -> None:
        self.w, self.ops, self.classes = w, ops, layout.classes
        width, planner = w["link"].shape
        members = (first.shape[1] - 1 - planner - 2 * _RANK) // width
        count, self.own, linear, gates, inputs = ops.split(first, [1, planner, _RANK, _RANK, members * width])
        # Sums over many cells are brought back to the size of sums over a few.
        self.scale = (1 + ops.detach(count) / layout.horizon) ** -0.5
        inputs = (inputs * self.scale).reshape(len(first), members, width).swapaxes(0, 1)
        hidden = ops.silu(inputs + w["bias"][:members])
        for weight, shift in zip(w["layers"], w["shifts"], strict=True):
            hidden = hidden if keep is None else hidden * keep
            hidden = hidden + ops.silu(hidden @ weight[:members] + shift[:members])
        outputs = hidden @ w["head"][:members] + ((linear * ops.sigmoid(gates)) @ w["mix"] + w["prior"])
        self.hidden = hidden[0]
        self.outputs = ops.log_softmax(outputs) if layout.classes else outputs
        """(members, cases, ...): log-probabilities, or the mean and the logarithm of the squared error."""

    def mean(self) -> Array:
        """Over the members: probabilities, or the mean and the logarithm of the squared error."""
        return (self.ops.exp(self.outputs) if self.classes else self.outputs).sum(0) / len(self.outputs)

    def plans(self) -> Array:
        """(heads, cases, items): the gain, what 1, 2... more items add and, if prices vary, their cost.

        The gain is a share of the present doubt, and what comes later a share of what the item leaves. So
        plans that remove nearly all doubt are told apart by what remains, and not by noise in their totals.
        """
        w, ops, said = self.w, self.ops, self.ops.detach(self.outputs[0])
        doubt = -(ops.exp(said) * said).sum(-1) if self.classes else ops.exp(said[:, 1].clip(-20.0, 5.0))
        hidden = ops.silu(self.own * self.scale + ops.detach(self.hidden) @ w["link"] + w["plan_bias"])
        hidden = hidden + ops.silu(hidden @ w["plan_layer"] + w["plan_shift"])
        shares = ops.sigmoid(hidden @ w["plan_head"] + w["plan_prior"]).reshape(
            len(hidden), len(w["kinds"][0]), -1
        )
        is_gain, is_later, dearest = w["kinds"]
        whole = (_HEADROOM * doubt[:, None, None] + 1e-4) * is_gain + dearest
        return (shares * (whole - (whole * is_later) * ops.detach(shares[:, :1]))).swapaxes(0, 1)


class Learner(nn.Module):
    """The weights, in the form in which they are trained."""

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
        self.slopes, self.gates = (nn.Parameter(torch.zeros(len(knots.levels), _RANK)) for _ in range(2))
        self.effects = nn.Parameter(torch.zeros(int(knots.levels.sum()), _RANK))
        self.upper = nn.ParameterDict(
            {
                "bias": torch.zeros(members, 1, width),
                "layers": torch.randn(recipe.layers, members, width, width) / width**0.5,
                "shifts": torch.zeros(recipe.layers, members, 1, width),
                "head": torch.zeros(members, width, outputs),
                "mix": 2 * torch.randn(_RANK, outputs) / _RANK**0.5,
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
        heads += [(-1.0, 0.0, 0.0, _HEADROOM * most) for most in dearest[: depth - 1]]
    table = torch.tensor(heads, dtype=torch.float32).T
    return table[0], table[1:, :, None].contiguous()


def _rows(knots: Knots, places: Floats) -> tuple[Any, Floats]:
    """The column of each table row, and for the rows of numbers their standardised place."""
    numeric, most = np.flatnonzero(knots.levels == 0), knots.grid.shape[1]
    seen = np.ma.masked_invalid(places[:: 1 + len(places) // 5000, numeric])
    centre, spread = seen.mean(axis=0).filled(0.0), seen.std(axis=0).filled(0.0) + 0.1
    column = np.r_[numeric.repeat(most), np.arange(len(knots.levels)).repeat(knots.levels)]
    return column, ((np.arange(most) - centre[:, None]) / spread[:, None]).astype(np.float32).ravel()


@dataclass(frozen=True)
class Network:
    """Trained weights. They run in double precision, so that a case's answer does not depend on its batch."""

    layout: Layout
    knots: Knots
    stored: Record

    @lazy
    def _weights(self) -> Record:
        return {name: array.astype(float) for name, array in self.stored.items()}

    @lazy
    def _planning_table(self) -> Floats:
        members, _, width = self.stored["bias"].shape
        table = self._weights["table"]
        return np.ascontiguousarray(table[:, : table.shape[1] - (members - 1) * width])

    def forward(self, values: Floats, planning: bool = False) -> Forward:
        """With `planning`, of the one member that the planner reads."""
        table = self._planning_table if planning else self._weights["table"]
        return Forward(self._weights, _summed(table, self.knots.bags_of_values(values)), self.layout, NUMPY)


def _summed(table: Floats, bags: Bags) -> Floats:
    rows, starts, weights = bags
    if len(starts) == 2:
        return (weights @ table[rows])[None]
    return sparse.csr_array((weights, rows, starts), shape=(len(starts) - 1, len(table))) @ table
