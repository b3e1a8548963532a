"""The arbitrary conditional flow: p(z_queried | z_known) for any two disjoint sets of columns."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from askwise.models._generative.set_encoder import SetEncoder
from askwise.models.acflow.categorical import Categorical, Stretch
from askwise.models.acflow.latent import Autoregressive, Gaussian, LineMixture
from askwise.models.acflow.transforms import (
    ALL,
    Affine,
    Columns,
    ConditionalLinear,
    Coupling,
    FlowQuery,
    LeakyReLU,
    Transform,
    damping,
    leak,
)

BLOCKS = 4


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
