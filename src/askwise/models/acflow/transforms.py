"""The invertible layers of the flow (Li, Akbar and Oliva 2020, arXiv:1909.06319).

Each maps the queried columns of `z`, (..., columns), and what it does to the others is ignored.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

Columns = Tensor | slice
ALL = slice(None)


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
