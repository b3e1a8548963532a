"""The arbitrary conditional flow: p(z_queried | z_known) for any two disjoint sets of columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from askwise.models._generative.scored import SetEncoder
from askwise.models.acflow.transforms import (
    ALL,
    Affine,
    Categorical,
    Columns,
    ConditionalLinear,
    Coupling,
    FlowQuery,
    LeakyReLU,
    Readout,
    Stretch,
    Transform,
    bounded,
    damping,
    leak,
)

BLOCKS = 4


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


@dataclass(frozen=True)
class Lone:
    """The flow of each column when it is queried alone: a chain of maps on the line, then a mixture.

    Every tensor ends in the axis of columns. Evaluating it needs no further pass through a network.
    """

    stretch: Stretch | None
    """The first map, where the table has discrete columns."""
    log_scales: list[Tensor]
    shifts: list[Tensor]
    log_slopes: list[Tensor]
    """The leaky ReLU after each affine map but the last."""
    base: LineMixture

    def _image(self, z: Tensor) -> tuple[Tensor, Tensor]:
        log_det = torch.stack(self.log_scales).sum(0)
        if self.stretch is not None:
            z, term = self.stretch(z)
            log_det = log_det + term
        for block, (log_scale, shift) in enumerate(zip(self.log_scales, self.shifts, strict=True)):
            z = torch.addcmul(shift, z, log_scale.exp())
            if block < len(self.log_slopes):
                z, term = leak(z, self.log_slopes[block])
                log_det = log_det + term
        return z, log_det

    def log_prob(self, z: Tensor) -> Tensor:
        image, log_det = self._image(z)
        return self.base.log_prob(image) + log_det

    def cdf(self, z: Tensor) -> Tensor:
        return self.base.cdf(self._image(z)[0])

    def sample(self, pick: Tensor, normal: Tensor) -> Tensor:
        z = self.base.sample(pick, normal)
        for block in reversed(range(len(self.shifts))):
            if block < len(self.log_slopes):
                z = leak(z, -self.log_slopes[block])[0]
            z = (z - self.shifts[block]) * (-self.log_scales[block]).exp()
        return z if self.stretch is None else self.stretch.inverse(z)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Lone":
        """Apply `change` to every tensor. Those of `stretch` and `base` have an extra inner axis."""
        return Lone(
            stretch=self.stretch and Stretch(change(self.stretch.before), change(self.stretch.after)),
            log_scales=[change(part) for part in self.log_scales],
            shifts=[change(part) for part in self.shifts],
            log_slopes=[change(part) for part in self.log_slopes],
            base=LineMixture(change(self.base.log_weight), change(self.base.mean), change(self.base.log_std)),
        )


class Flow(nn.Module):
    """Equation 11 of Li and Oliva 2020. The target is the last column.

    A column that is neither known nor queried is not input and not scored, which marginalises it.
    With `components` 0 this is the paper's model for images: couplings over a Gaussian.
    """

    def __init__(
        self,
        encoder: SetEncoder,
        hidden: int,
        components: int,
        dropout: float = 0.0,
        edges: Tensor | None = None,
        classes: int = 0,
    ) -> None:
        """`edges` are those of `Categorical`, if any. With `classes`, the flow can `classify`."""
        super().__init__()
        _, columns, width = encoder.linear.shape
        self.encoder = encoder
        self.from_query = nn.Parameter(torch.randn(columns, width) * 0.1)
        self.trunk = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.dropout = nn.Dropout(dropout)
        self.transforms: list[Transform] = [] if edges is None else [Categorical(edges, width)]
        for block in range(BLOCKS):
            if components:
                self.transforms += [ConditionalLinear(columns, width), LeakyReLU(columns)]
            self.transforms.append(Coupling(columns, width, hidden, moves_odd=block % 2 == 1))
        self._registered = nn.ModuleList(self.transforms)
        self.base = (
            Autoregressive(columns, width, 2 * hidden, components, encoder.hats)
            if components
            else Gaussian(columns, width)
        )
        if classes:
            self.classifier = nn.Linear(width, classes)

    def classify(self, summary: Tensor) -> Tensor:
        """(..., classes): log P(y | x_o), from a categorical likelihood for the class."""
        return self.classifier(self._context(summary)).log_softmax(-1)

    def _context(self, summary: Tensor) -> Tensor:
        for layer in self.trunk:
            summary = summary + layer(self.dropout(silu(summary)))
        return silu(summary)

    def query(self, summary: Tensor, queried: Tensor, columns: Columns = ALL) -> FlowQuery:
        """`summary` is the encoder's view of what is known; `queried` marks some of `columns`."""
        mask = queried.to(summary.dtype)
        # A lone column is identified by the outputs that it reads, so its mask need not be input.
        # That is what lets `lone` serve every column in one pass.
        peers = mask * (mask.sum(-1, keepdim=True) > 1) * damping(mask)
        return FlowQuery(self._context(summary + peers @ self.from_query[columns]), mask, columns)

    def forward(self, z: Tensor, query: FlowQuery) -> tuple[Tensor, Tensor]:
        """The latent image of `z`, and each column's term of the log-determinant."""
        z = z * query.mask
        log_det = z.new_zeros(())
        for transform in self.transforms:
            z, term = transform(z, query)
            log_det = log_det + term
        return z * query.mask, log_det * query.mask

    def inverse(self, z: Tensor, query: FlowQuery) -> Tensor:
        for transform in reversed(self.transforms):
            z = transform.inverse(z * query.mask, query)
        return z * query.mask

    def log_prob(self, z: Tensor, query: FlowQuery) -> Tensor:
        latent, log_det = self(z, query)
        return (self.base(latent, query).log_prob(latent) * query.mask + log_det).sum(-1)

    def sample(self, pick: Tensor, normal: Tensor, query: FlowQuery) -> Tensor:
        latent = torch.zeros_like(normal)
        for _ in range(self.base.passes(query)):
            latent = self.base(latent, query).sample(pick, normal)
        return self.inverse(latent, query)

    def lone(self, summary: Tensor, columns: Columns = ALL) -> Lone:
        """The flows of all `columns`, each as `query` would give it alone."""
        context = self._context(summary)
        stretch = None
        log_scales: list[Tensor] = []
        shifts: list[Tensor] = []
        log_slopes: list[Tensor] = []
        for transform in self.transforms:
            if isinstance(transform, Categorical):
                stretch = transform.lone(context, columns)
            elif isinstance(transform, LeakyReLU):
                log_slopes.append(transform.log_slope(columns).expand_as(shifts[-1]))
            elif isinstance(transform, Affine) and transform.moves_lone:
                log_scale, shift = transform.lone(context, columns)
                if len(shifts) > len(log_slopes):  # Two affine maps in a row are one.
                    shift = shifts.pop() * log_scale.exp() + shift
                    log_scale = log_scales.pop() + log_scale
                log_scales.append(log_scale)
                shifts.append(shift)
        return Lone(stretch, log_scales, shifts, log_slopes, self.base.lone(context, columns))
