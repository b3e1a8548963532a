"""The flow's first layer, which gives the bins of each column a categorical likelihood.

A category owns an interval of normal scores, so its true conditional density has a step at each end.
The other layers are smooth: they blur the steps, and so understate how much a category depends on the
other columns. This layer stretches each interval to the category's conditional probability. It is a
piecewise-linear distribution function (Müller et al. 2019, arXiv:1808.03856) with fixed bins.

Where rows are many, numbers are divided into bins too, so that a density can jump at a threshold.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.special import ndtr

from askwise.models.acflow.transforms import Columns, FlowQuery, Readout, Transform, bounded, damping

_RANK = 16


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
