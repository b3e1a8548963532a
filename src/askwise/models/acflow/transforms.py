"""The invertible layers of the flow (Li, Akbar and Oliva 2020, arXiv:1909.06319).

Each maps the queried columns of `z`, (..., columns), and what it does to the others is ignored.

The first layer gives the bins of each column a categorical likelihood. A category owns an interval of normal
scores, so its true conditional density has a step at each end. The other layers are smooth: they blur the
steps, and so understate how much a category depends on the other columns. The first layer stretches each
interval to the category's conditional probability, as a piecewise-linear distribution function with fixed
bins (Müller et al. 2019, arXiv:1808.03856). Where rows are many, numbers are divided into bins too.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from torch.special import ndtr

ALL = slice(None)
_RANK = 16


Columns = Tensor | slice


@dataclass(frozen=True)
class FlowQuery:
    context: Tensor
    """(..., width): the known values, the class and both masks, summarised."""
    mask: Tensor
    """(..., columns): 1 where a column is queried."""
    columns: Columns
    """The columns that `mask` and `z` span. Leaving out the others only saves time."""

    @property
    def largest(self) -> int:
        """The most columns that any case queries."""
        return int(self.mask.sum(-1).max())


class Readout(nn.Module):
    """A linear layer with `count` outputs for each column, (..., count, columns), that start near 0."""

    def __init__(self, width: int, count: int, columns: int, scale: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(count, columns, width) * 0.02 * width**-0.5)
        self.bias = nn.Parameter(torch.zeros(count, columns))
        self.scale = scale

    def forward(self, hidden: Tensor, columns: Columns, allowed: Tensor | None = None) -> Tensor:
        weight = self.weight[:, columns]
        bias = self.bias[:, columns]
        if allowed is not None:
            weight = weight * allowed
        flat = nn.functional.linear(hidden * self.scale, weight.flatten(0, 1), bias.flatten())
        return flat.unflatten(-1, bias.shape)


def bounded(raw: Tensor, most: float) -> Tensor:
    return most * torch.tanh(raw / most)


def damping(mask: Tensor) -> Tensor:
    """(..., 1): the factor that keeps a sum over the columns of `mask` from growing past that of 8."""
    return (mask.sum(-1, keepdim=True) / 8).clamp(min=1).rsqrt()


class Transform(nn.Module, ABC):
    @abstractmethod
    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        """The image of `z`, and each column's term of the log-determinant."""

    @abstractmethod
    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor: ...


class Affine(Transform):
    """A layer that scales and shifts a column when it is the only one queried."""

    moves_lone = True

    @abstractmethod
    def lone(self, context: Tensor, columns: Columns) -> tuple[Tensor, Tensor]:
        """That log-scale and shift, for every column at once."""


class ConditionalLinear(Affine):
    """z -> D L U z + t on the queried block.

    L and U are unit triangular: the block of one learned matrix, each row scaled by a function of the
    context. The diagonal D and the shift t are functions of the context too.
    """

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.zeros(columns, columns))
        self.diagonal = Readout(width, 2, columns, scale=0.25)
        self.gates = Readout(width, 2, columns, scale=0.25)

    def lone(self, context: Tensor, columns: Columns) -> tuple[Tensor, Tensor]:
        log_scale, shift = self.diagonal(context, columns).unbind(-2)
        return bounded(log_scale, 0.75), shift

    def _triangles(self, query: FlowQuery) -> list[tuple[Tensor, Tensor]]:
        matrix = self.matrix[query.columns][:, query.columns]
        gates = (1 + self.gates(query.context, query.columns).tanh()).unbind(-2)
        return [(gates[0], matrix.tril(-1)), (gates[1], matrix.triu(1))]

    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        for gate, triangle in self._triangles(query):
            z = z + gate * ((z * query.mask) @ triangle)
        log_scale, shift = self.lone(query.context, query.columns)
        return z * log_scale.exp() + shift, log_scale

    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor:
        log_scale, shift = self.lone(query.context, query.columns)
        z = (z - shift) * (-log_scale).exp()
        for gate, triangle in reversed(self._triangles(query)):
            image = z
            for _ in range(query.largest - 1):  # Each pass settles one more column.
                z = image - gate * ((z * query.mask) @ triangle)
        return z


class LeakyReLU(Transform):
    """Scales negative values by a learned slope for each column."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.raw = nn.Parameter(torch.zeros(columns))

    def log_slope(self, columns: Columns) -> Tensor:
        return bounded(self.raw[columns], 0.5)

    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        return leak(z, self.log_slope(query.columns))

    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor:
        return leak(z, -self.log_slope(query.columns))[0]


def leak(z: Tensor, log_slope: Tensor) -> tuple[Tensor, Tensor]:
    negative = (z.detach() < 0).to(z.dtype)
    image = torch.addcmul(z, z.clamp(max=0), log_slope.expm1())
    if z.requires_grad:
        # The density jumps at 0. Autograd cannot see a jump, so it is given the slope of a smooth one.
        smooth = torch.sigmoid(-8 * z)
        negative = negative + (smooth - smooth.detach())
    return image, negative * log_slope


class Coupling(Affine):
    """Scales and shifts every other queried column by a function of the rest and of the context."""

    def __init__(self, columns: int, width: int, hidden: int, moves_odd: bool) -> None:
        super().__init__()
        self.moves_lone = self.moves_odd = moves_odd
        self.from_context = nn.Linear(width, hidden)
        self.from_rest = nn.Parameter(torch.randn(columns, hidden) * 0.3)
        self.out = Readout(hidden, 2, columns, scale=0.5)

    def _affine(self, hidden: Tensor, columns: Columns) -> tuple[Tensor, Tensor]:
        log_scale, shift = self.out(silu(hidden), columns).unbind(-2)
        return bounded(log_scale, 1.0), shift

    def lone(self, context: Tensor, columns: Columns) -> tuple[Tensor, Tensor]:
        return self._affine(self.from_context(context), columns)

    def _given_rest(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        odd = query.mask.cumsum(-1) % 2
        moved = query.mask * (odd if self.moves_odd else 1 - odd)
        rest = query.mask - moved
        rest = rest * damping(rest)
        hidden = self.from_context(query.context) + (z.clamp(-8, 8) * rest) @ self.from_rest[query.columns]
        log_scale, shift = self._affine(hidden, query.columns)
        return log_scale * moved, shift * moved

    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        log_scale, shift = self._given_rest(z, query)
        return z * log_scale.exp() + shift, log_scale

    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor:
        log_scale, shift = self._given_rest(z, query)
        return (z - shift) * (-log_scale).exp()


@dataclass(frozen=True)
class Stretch:
    """The map Φ⁻¹(g(Φ(z))), where g is piecewise linear and takes the edges `before` to those `after`.

    Both are (..., bins + 1, columns), from 0 to 1. A column with fewer bins repeats the 1, and one with a
    single bin is left as it is.
    """

    before: Tensor
    after: Tensor

    def __call__(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The image of `z`, (..., columns), and the logarithm of the slope there."""
        tiny = torch.finfo(z.dtype).eps
        rank = ndtr(z).clamp(tiny, 1 - tiny)
        number = (rank.unsqueeze(-2) > self.before[..., 1:-1, :]).sum(-2)
        old_start, old_width = _bin(self.before, number)
        new_start, new_width = _bin(self.after, number)
        slope = new_width.clamp(min=tiny) / old_width.clamp(min=tiny)
        image = _score((new_start + slope * (rank - old_start)).clamp(tiny, 1 - tiny))
        log_slope = slope.log() + (image.square() - _score(rank).square()) / 2
        has_bins = self.before[..., 1, :] < 1
        return torch.where(has_bins, image, z), log_slope * has_bins

    def inverse(self, z: Tensor) -> Tensor:
        return Stretch(self.after, self.before)(z)[0]


def _score(rank: Tensor) -> Tensor:
    """Φ⁻¹(rank). PyTorch's `ndtri` is not vectorised, and `erfinv` is."""
    return math.sqrt(2) * torch.erfinv(2 * rank - 1)


def _bin(edges: Tensor, number: Tensor) -> tuple[Tensor, Tensor]:
    """Where the bins of this `number`, (..., columns), start, and their widths."""
    batch = torch.broadcast_shapes(edges.shape[:-2], number.shape[:-1])
    edges = edges.expand(*batch, -1, -1)
    number = number.expand(*batch, -1)
    start = edges.gather(-2, number.unsqueeze(-2)).squeeze(-2)
    end = edges.gather(-2, number.unsqueeze(-2) + 1).squeeze(-2)
    return start, end - start


class Categorical(Transform):
    """A category's logit is the log of its share in training, plus a function of the context.

    When several columns are queried, each adds a low-rank term for the categories of those before it.
    """

    edges: Tensor
    """(bins + 1, columns): where the categories end, as cumulative shares."""

    def __init__(self, edges: Tensor, width: int) -> None:
        super().__init__()
        bins = len(edges) - 1
        columns = edges.shape[1]
        self.register_buffer("edges", edges.float(), persistent=False)
        self.from_context = Readout(width, bins, columns, scale=0.5)
        self.embedding = nn.Parameter(torch.randn(bins, columns, _RANK))
        self.gate = nn.Linear(width, _RANK)
        self.from_earlier = nn.Parameter(torch.zeros(bins, columns, _RANK))

    def lone(self, context: Tensor, columns: Columns) -> Stretch:
        return self._stretch(self.from_context(context, columns), columns)

    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        return self._given_earlier(z, query)(z)

    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor:
        image = z
        for _ in range(query.largest):  # Each pass settles one more column.
            z = self._given_earlier(z, query).inverse(image)
        return z

    def _given_earlier(self, z: Tensor, query: FlowQuery) -> Stretch:
        columns = query.columns
        edges = self.edges[:, columns]
        rank = ndtr(z.detach()).unsqueeze(-2)
        one_hot = ((rank > edges[:-1]) & (rank <= edges[1:])).to(z.dtype)
        centred = (one_hot - edges.diff(dim=0)) * query.mask.unsqueeze(-2)

        # In the sums, b is a bin, c a column and r a dimension of the embedding.
        embedded = torch.einsum("...bc,bcr->...cr", centred, self.embedding[:, columns])
        earlier = embedded.cumsum(-2) - embedded
        gate = 1 + self.gate(query.context).tanh()
        gated = earlier * (gate * damping(query.mask)).unsqueeze(-2)
        interactions = torch.einsum("...cr,bcr->...bc", gated, self.from_earlier[:, columns])
        return self._stretch(self.from_context(query.context, columns) + interactions, columns)

    def _stretch(self, logits: Tensor, columns: Columns) -> Stretch:
        before = self.edges[:, columns]
        cumulative = (before.diff(dim=0) * bounded(logits, 6.0).exp()).cumsum(-2)
        after = nn.functional.pad(cumulative / cumulative[..., -1:, :], (0, 0, 1, 0))
        return Stretch(before.expand_as(after), after)
