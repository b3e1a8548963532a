"""The predictor and the planner. One forward pass serves PyTorch in training and NumPy in use.

Both start from `first`, a sum of table rows over the known cells (see `parts.knots`). Its columns are the
number of known cells, the planner's input, the linear path and its gates, and then each member's input.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse, special

from askwise._utils.arrays import Floats, Record
from askwise._utils.lazy import lazy
from askwise.models._nn.knots import Bags, Knots
from askwise.models.base import Layout

RANK = 12
HEADROOM = 1.1
"""The doubt is an estimate, so gains may pass it a little."""
_CACHED = 256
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


class Forward:
    """One pass over a batch. It has as many members as `first` has columns for; the planner needs one."""

    def __init__(
        self, w: Mapping[str, Array], first: Array, layout: Layout, ops: Backend, keep: Array = None
    ) -> None:
        self.w, self.ops, self.classes = w, ops, layout.classes
        width, planner = w["link"].shape
        members = (first.shape[1] - 1 - planner - 2 * RANK) // width
        count, self.own, linear, gates, inputs = ops.split(first, [1, planner, RANK, RANK, members * width])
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
        whole = (HEADROOM * doubt[:, None, None] + 1e-4) * is_gain + dearest
        return (shares * (whole - (whole * is_later) * ops.detach(shares[:, :1]))).swapaxes(0, 1)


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

    def mean(self, values: Floats) -> Floats:
        """`Forward.mean`, for few enough cases at a time to stay in the processor's cache."""
        starts = range(0, max(len(values), 1), _CACHED)
        return np.concatenate([self.forward(values[start : start + _CACHED]).mean() for start in starts])


def _summed(table: Floats, bags: Bags) -> Floats:
    rows, starts, weights = bags
    if len(starts) == 2:
        return (weights @ table[rows])[None]
    return sparse.csr_array((weights, rows, starts), shape=(len(starts) - 1, len(table))) @ table
