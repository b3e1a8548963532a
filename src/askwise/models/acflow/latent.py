"""The distribution under the transforms: an autoregressive Gaussian mixture, or a plain Gaussian."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from askwise.models.acflow.transforms import Columns, FlowQuery, Readout, bounded, damping


@dataclass(frozen=True)
class LineMixture:
    """Gaussian mixtures on the line. Components lie along the second axis from the end."""

    log_weight: Tensor
    mean: Tensor
    log_std: Tensor

    def _standard(self, z: Tensor) -> Tensor:
        return (z.unsqueeze(-2) - self.mean) * (-self.log_std).exp()

    def log_prob(self, z: Tensor) -> Tensor:
        standard = self._standard(z)
        height = self.log_weight - self.log_std - 0.5 * math.log(2 * math.pi)
        terms = torch.addcmul(height, standard, standard, value=-0.5)
        if terms.shape[-2] == 1:
            return terms.squeeze(-2)
        top = terms.detach().amax(-2, keepdim=True)
        # The floor keeps exp away from denormal numbers, which are a hundred times slower.
        return (terms - top).clamp(min=-30).exp().sum(-2).log() + top.squeeze(-2)

    def cdf(self, z: Tensor) -> Tensor:
        return (self.log_weight.exp() * torch.special.ndtr(self._standard(z))).sum(-2)

    def sample(self, pick: Tensor, normal: Tensor) -> Tensor:
        """A uniform `pick` chooses the component, and a standard `normal` the place in it."""
        passed = self.log_weight.exp().cumsum(-2)[..., :-1, :] < pick.unsqueeze(-2)
        places = self.mean + self.log_std.exp() * normal.unsqueeze(-2)
        return places.gather(-2, passed.sum(-2, keepdim=True)).squeeze(-2)


class Gaussian(nn.Module):
    """Independent columns, each with a mean and a spread that follow the context."""

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.out = Readout(width, 2, columns, scale=0.5)

    def lone(self, context: Tensor, columns: Columns) -> LineMixture:
        mean, log_std = self.out(context, columns).split(1, dim=-2)
        return LineMixture(torch.zeros_like(mean), mean, bounded(log_std, 2.0))

    def forward(self, z: Tensor, query: FlowQuery) -> LineMixture:
        return self.lone(query.context, query.columns)

    def passes(self, query: FlowQuery) -> int:
        return 1


class Autoregressive(nn.Module):
    """Each queried column is a mixture, given the context and the queried columns before it.

    The context alone sets the mixture of the first. For the others, a masked network adds to it
    (MADE; Germain et al. 2015).
    """

    def __init__(self, columns: int, width: int, hidden: int, components: int, hats: int) -> None:
        super().__init__()
        self.first = Readout(width, 3 * components, columns, scale=0.5)
        self.from_context = nn.Linear(width, hidden)
        self.from_earlier = nn.Parameter(torch.randn(2 + hats, columns, hidden) * 0.3)
        self.between = nn.Parameter(torch.randn(hidden, hidden) * hidden**-0.5)
        self.later = Readout(hidden, 3 * components, columns, scale=0.5)
        with torch.no_grad():
            self.from_earlier[2:] = 0
            self.first.bias[components : 2 * components] = torch.linspace(-1, 1, components)[:, None]
            self.first.bias[2 * components :] = -0.3
        last_seen = torch.arange(hidden) * (columns - 1) // hidden
        self.sees: Tensor
        self.feeds: Tensor
        self.register_buffer("sees", (torch.arange(columns)[:, None] <= last_seen).float(), persistent=False)
        self.register_buffer("feeds", (last_seen[:, None] <= last_seen).float(), persistent=False)

    @staticmethod
    def _mixture(raw: Tensor) -> LineMixture:
        logit, mean, log_std = raw.chunk(3, dim=-2)
        return LineMixture(bounded(logit, 8.0).log_softmax(-2), mean, bounded(log_std, 2.5))

    def _spline(self, z: Tensor) -> Tensor:
        """(..., 2 + hats, columns): 1, z, and bumps that let the network respond to a range of z."""
        hats = len(self.from_earlier) - 2
        z = z.unsqueeze(-2)
        distance = torch.special.ndtr(z) * (hats - 1) - torch.arange(hats, device=z.device)[:, None]
        return torch.cat([torch.ones_like(z), z.clamp(-8, 8), 2 * (1 - distance.abs()).relu()], dim=-2)

    def lone(self, context: Tensor, columns: Columns) -> LineMixture:
        return self._mixture(self.first(context, columns))

    def forward(self, z: Tensor, query: FlowQuery) -> LineMixture:
        mask = query.mask
        columns = query.columns
        weights = (self.from_earlier * self.sees)[:, columns].flatten(0, 1)
        inputs = self._spline(z) * (mask * damping(mask)).unsqueeze(-2)
        hidden = silu(self.from_context(query.context) + inputs.flatten(-2) @ weights)
        hidden = hidden + silu(hidden @ (self.between * self.feeds))
        follows = (mask.cumsum(-1) > 1).to(mask.dtype).unsqueeze(-2)
        change = self.later(hidden, columns, allowed=1 - self.sees[columns])
        return self._mixture(torch.addcmul(self.first(query.context, columns), change, follows))

    def passes(self, query: FlowQuery) -> int:
        """How often sampling must run the network: each pass settles one more column."""
        return query.largest
