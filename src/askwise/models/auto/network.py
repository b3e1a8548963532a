"""The predictor and the planner. One forward pass serves PyTorch in training and NumPy in use.

Both start from `first`, a sum of table rows over the known cells (see `_nn/knots.py`). Its columns are the
number of known cells, the planner's input, the linear path and its gates, the votes, and then each member's
input.

A voter is a column whose categories are the target's classes, such as another model's answer. The network
sees which voters agree, and says how much each vote adds to the class that it names. What it learns in this
way is shared by all classes.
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
from askwise.tasks import Task

RANK = 12
"""The width of the linear path."""
HEADROOM = 1.1
"""The uncertainty is an estimate, so gains may pass it a little."""
_CASES_IN_CACHE = 256
_FEW_NUMBERS = 1000
"""Below this many, one slow call beats several vectorised ones."""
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
    """Along the last axis, into blocks of the given widths."""
    join: Callable[[list[Array]], Array]
    """Along the last axis."""


def _silu(x: Floats) -> Floats:
    result = _sigmoid(x)
    result *= x
    return result


def _sigmoid(x: Floats) -> Floats:
    if x.size < _FEW_NUMBERS:
        return special.expit(x)
    result = np.maximum(x, -50.0)
    np.negative(result, out=result)
    np.exp(result, out=result)
    result += 1.0
    return np.reciprocal(result, out=result)


def _log_softmax(x: Floats) -> Floats:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def _split(x: Floats, widths: list[int]) -> list[Floats]:
    return [x[..., end - width : end] for width, end in zip(widths, accumulate(widths), strict=True)]


NUMPY = Backend(_silu, _sigmoid, _log_softmax, np.exp, lambda x: x, _split, lambda x: np.concatenate(x, -1))


class Forward:
    """One pass over a batch. It has as many members as `first` has columns for; the planner needs one.

    `dropout_mask` multiplies the hidden layers in training.
    """

    def __init__(
        self,
        weights: Mapping[str, Array],
        first: Array,
        layout: Layout,
        ops: Backend,
        dropout_mask: Array = None,
    ) -> None:
        self.weights = weights
        self.ops = ops
        self.task = layout.task
        width, planner_width = weights["link"].shape
        voters = len(weights["vote_prior"]) if "vote_prior" in weights else 0
        widths = [1, planner_width, RANK, RANK, voters * self.task.width]
        members = (first.shape[1] - sum(widths)) // width
        blocks = ops.split(first, [*widths, members * width])
        known_count, self.planner_input, linear, gates, votes, inputs = blocks

        # Sums over many cells are brought back to the size of sums over a few.
        self.scale = (1 + ops.detach(known_count) / layout.horizon) ** -0.5
        inputs = (inputs * self.scale).reshape(len(first), members, width).swapaxes(0, 1)
        if voters:
            votes = ops.detach(votes).reshape(len(first), voters, -1)
            agreeing = (votes @ votes.swapaxes(1, 2)).reshape(len(first), -1)
            inputs = inputs + agreeing @ weights["agreement"][:members]
        hidden = ops.silu(inputs + weights["bias"][:members])
        for weight, shift in zip(weights["layers"], weights["shifts"], strict=True):
            if dropout_mask is not None:
                hidden = hidden * dropout_mask
            hidden = hidden + ops.silu(hidden @ weight[:members] + shift[:members])
        self.hidden = hidden[0]

        linear_path = (linear * ops.sigmoid(gates)) @ weights["mix"] + weights["prior"]
        outputs = hidden @ weights["head"][:members] + linear_path
        if voters:
            strengths = hidden @ weights["vote_head"][:members] + weights["vote_prior"]
            outputs = outputs + (strengths[..., None] * votes).sum(-2)
        self.outputs = self._normalised(outputs)
        """(members, cases, ...): log-probabilities, or for each number its mean and its log-variance."""

    def mean(self) -> Array:
        """(cases, ...), over the members: probabilities, or means and log-variances."""
        outputs = self.outputs if self.task.is_numeric else self.ops.exp(self.outputs)
        return outputs.sum(0) / len(outputs)

    def plans(self) -> Array:
        """(heads, cases, items): the gain, what 1, 2... more items add and, if prices vary, their cost.

        Each head is a share of an upper bound. For the gain that is the present uncertainty, and for later
        gains it is what the item leaves of that. So plans that remove nearly all uncertainty are told apart
        by what remains, and not by noise in their totals.
        """
        weights = self.weights
        ops = self.ops
        from_predictor = ops.detach(self.hidden) @ weights["link"]
        hidden = ops.silu(self.planner_input * self.scale + from_predictor + weights["plan_bias"])
        hidden = hidden + ops.silu(hidden @ weights["plan_layer"] + weights["plan_shift"])

        is_gain, is_later, highest_cost = weights["kinds"]
        self.plan_logits = hidden @ weights["plan_head"] + weights["plan_prior"]
        shares = ops.sigmoid(self.plan_logits).reshape(len(hidden), len(is_gain), -1)
        bound = (HEADROOM * self._uncertainty()[:, None, None] + 1e-4) * is_gain + highest_cost
        taken_by_item = (bound * is_later) * ops.detach(shares[:, :1])
        return (shares * (bound - taken_by_item)).swapaxes(0, 1)

    def _normalised(self, outputs: Array) -> Array:
        if self.task.is_numeric:
            return outputs
        if not self.task.is_several:
            return self.ops.log_softmax(outputs)
        blocks = self.ops.split(outputs, [part.width for part in self.task.parts])
        return self.ops.join([self.ops.log_softmax(block) for block in blocks])

    def _uncertainty(self) -> Array:
        """(cases,): the first member's entropy or variance, as the weighted sum over targets."""
        outputs = self.ops.detach(self.outputs[0])
        if self.task.is_numeric:
            terms = self.ops.exp(outputs[:, 1::2].clip(-20.0, 5.0))
        else:
            terms = -self.ops.exp(outputs) * outputs
        return (terms * self.weights["loss_weights"]).sum(-1)


def loss_weights(task: Task) -> Floats:
    """How much each of the task's outputs counts: the weight of the target that it belongs to."""
    return task.weights.repeat([part.class_count or 1 for part in task.parts])


@dataclass(frozen=True)
class Network:
    """Trained weights. They run in double precision, so that a case's answer does not depend on its batch."""

    layout: Layout
    knots: Knots
    stored: Record

    @lazy
    def _weights(self) -> Record:
        weights = {name: array.astype(float) for name, array in self.stored.items()}
        return weights | {"loss_weights": loss_weights(self.layout.task)}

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
        starts = range(0, max(len(values), 1), _CASES_IN_CACHE)
        return np.concatenate(
            [self.forward(values[start : start + _CASES_IN_CACHE]).mean() for start in starts]
        )

    def to_record(self) -> Record:
        return {"grid": self.knots.grid, "weights": self.stored}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "Network":
        return cls(layout, Knots.of(record["grid"], layout.levels), record["weights"])


def _summed(table: Floats, bags: Bags) -> Floats:
    rows, starts, weights = bags
    cases = len(starts) - 1
    if cases == 1:
        return (weights @ table[rows])[None]
    return sparse.csr_array((weights, rows, starts), shape=(cases, len(table))) @ table
