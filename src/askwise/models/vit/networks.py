"""DIME's predictor (Gadgil, Covert and Lee 2024), and a light value head that scores the other patches."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.arrays import Bools, Ints
from askwise.models._nn.training import mixed_precision, on_device
from askwise.models.vit.backbone import Backbone
from askwise.schema.image_grid import Grid

FEATURE_SCALE = 4.0
"""Scales the features, so that the last layer learns faster than the backbone at the same rate."""
REACHES = (0.7, 1.5, 3.0)
"""The standard deviations, in patches, of the Gaussians that carry a known patch to its neighbours."""
REGIONS = 4
"""The side of the coarse grid on which the class token points to parts of the image."""
QUERY_NOISE = 0.12
"""About as far as noise alone moves a query in training. What lies beyond is real, and is amplified."""
CENTRE_PRIOR = 0.3
"""How much the centre is preferred until training says otherwise: subjects tend to be there."""


@dataclass(frozen=True)
class Encoded:
    """What the predictor made of a batch of states."""

    outputs: Tensor
    """(cases, classes) of logits, or for a numeric target (cases, 2) of mean and log variance."""
    summary: Tensor
    """(cases, width): the class token, less its mean in training."""
    tokens: Tensor
    """(cases, slots, width), likewise."""
    places: Tensor
    """(cases, slots): the patch in each slot."""
    present: Tensor
    """(cases, slots): the slots that are not padding."""

    def __getitem__(self, cases: Ints) -> Self:
        index = on_device(cases, self.outputs.device)
        return type(self)(**{name: part[index] for name, part in vars(self).items()})

    def detach(self) -> Self:
        return type(self)(**{name: part.detach() for name, part in vars(self).items()})


def slots(known: Bools) -> tuple[Ints, Bools]:
    """Each case's known patches in the order of the image, then padding; and which slots are not padding."""
    most = known.sum(axis=1).max(initial=0)
    places = np.argsort(~known, axis=1, kind="stable")[:, :most]
    return places, np.take_along_axis(known, places, axis=1)


class Predictor(nn.Module):
    """A linear layer on the class token and the mean of the patch tokens."""

    centre: Tensor
    spread: Tensor
    """With `centre`, the mean and standard deviation of the features in training."""
    calibration: Tensor
    blank: Tensor
    """The outputs for a case of which nothing is known. They are counted, and need no network."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.classes = classes
        features = 2 * backbone.shape.width
        self.last = nn.Linear(features, classes or 2)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("calibration", torch.zeros(2))
        self.register_buffer("blank", torch.zeros(classes or 2))

    def forward(self, patches: Tensor, places: Tensor, present: Tensor) -> Encoded:
        """The arguments are those of `Backbone.forward`."""
        summary, tokens = self.backbone(patches, places, present)
        return self._encoding(summary, tokens, places, present)

    def in_mixed_precision(self, patches: Tensor, places: Tensor, present: Tensor) -> Encoded:
        """As `forward`, for training: the backbone runs in bfloat16 where that is faster."""
        with mixed_precision(str(patches.device), self.backbone.shape.width):
            summary, tokens = self.backbone(patches, places, present)
        return self._encoding(summary.float(), tokens.float(), places, present)

    def _encoding(self, summary: Tensor, tokens: Tensor, places: Tensor, present: Tensor) -> Encoded:
        outputs = self.decide(self.features(summary, tokens, present))
        outputs = self.tempered(outputs, present.sum(dim=1), self.calibration)
        mean_summary, mean_token = self.centre.chunk(2)
        return Encoded(outputs, summary - mean_summary, tokens - mean_token, places, present)

    def features(self, summary: Tensor, tokens: Tensor, present: Tensor) -> Tensor:
        """(cases, 2 * width): the class token, then the mean of the patch tokens."""
        count = present.sum(dim=1, keepdim=True).clamp(min=1)
        mean = (tokens * present[..., None]).sum(dim=1) / count
        return torch.cat([summary, mean], dim=1)

    def decide(self, features: Tensor) -> Tensor:
        return self.last(FEATURE_SCALE * (features - self.centre) / self.spread)

    def tempered(self, outputs: Tensor, count: Tensor, calibration: Tensor) -> Tensor:
        """Sharpened by exp(a + b log(1 + patches)), where `calibration` is (a, b)."""
        sharpness = calibration[0] + calibration[1] * count.log1p()
        if self.classes:
            return outputs * sharpness.exp()[:, None]
        return torch.stack([outputs[:, 0], outputs[:, 1] - sharpness], dim=1)

    def prediction(self, outputs: Tensor) -> Tensor:
        if self.classes:
            return outputs.softmax(dim=1)
        return torch.stack([outputs[:, 0], self.uncertainty(outputs).sqrt()], dim=1)

    def uncertainty(self, outputs: Tensor) -> Tensor:
        """The entropy, or the variance: all that further patches could gain."""
        if self.classes:
            return -(outputs.softmax(dim=1) * outputs.log_softmax(dim=1)).sum(dim=1)
        return outputs[:, 1].clamp(-12, 4).exp()

    def error(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The loss whose drop is the gain: log loss, or squared error."""
        if self.classes:
            return functional.cross_entropy(outputs, target, reduction="none")
        return (outputs[:, 0] - target).square()

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The error, and for a numeric target the Gaussian log loss of the variance as well."""
        error = self.error(outputs, target)
        if self.classes:
            return error
        variance = self.uncertainty(outputs)
        return error + (error.detach() / variance + variance.log()) / 4

    def gained(self, before: Tensor, after: Tensor, target: Tensor) -> Tensor:
        """The mean of DIME's drop in loss and of KL(after ‖ before), or the squared change of a number.

        For a calibrated predictor both have the gain as their expectation. The second is less noisy,
        and the first tells a change for the better from a mere change.
        """
        if self.classes:
            log_ratio = after.log_softmax(dim=1) - before.log_softmax(dim=1)
            change = (after.softmax(dim=1) * log_ratio).sum(dim=1)
        else:
            change = (after[:, 0] - before[:, 0]).square()
        drop = self.error(before, target) - self.error(after, target)
        return (change + drop) / 2


class Valuer(nn.Module):
    """Says what share of the uncertainty each patch would remove.

    A gain is observed with far more noise than there is difference between patches, and a freer
    network learns that noise. So the logit is a plain sum, of terms that start at zero:

    - a level for the state, and a learnt query for each position;
    - the distance from the centre, how much is known nearby, and how like the class token that is,
      with weights that depend on the state;
    - what the tokens nearby show, and which region of the image the class token points to.
    """

    calibration: Tensor
    reaches: Tensor

    def __init__(self, width: int, grid: Grid, overview: Grid | None) -> None:
        super().__init__()
        self.grid = grid
        self.overview = overview
        self.level = nn.Sequential(nn.Linear(2, 32), nn.GELU(), _zero_linear(32, 1))
        self.queries = nn.Parameter(torch.zeros(len(grid)))
        self.weights = _zero_linear(2, 1 + 2 * len(REACHES))
        self.nearby = _zero_linear(width, len(REACHES))
        self.regions = _zero_linear(width, 1 + REGIONS**2)
        self.glance = _zero_linear(width, 1) if overview else None
        self.register_buffer("calibration", torch.tensor([-2.0, 0.0]))
        self.register_buffer("reaches", torch.tensor(REACHES), persistent=False)

    def forward(self, encoding: Encoded, uncertainty: Tensor) -> Tensor:
        """(cases, patches): the logit of each share. No gradient passes to the predictor."""
        summary = functional.normalize(encoding.summary.detach(), dim=-1)
        tokens = functional.normalize(encoding.tokens.detach(), dim=-1)
        count = encoding.present.sum(dim=1)
        state = torch.stack([count.log1p() - 2, (uncertainty + 0.05).log()], dim=1) / 2

        # In the sums, c is a case, s a slot, r a reach and p a patch.
        nearness = self._nearness(encoding)
        crowding = nearness.sum(dim=1)
        attention = nearness / (crowding[:, None] + 0.2)
        similarity = 3 * (tokens * summary[:, None]).sum(dim=-1)
        nearby_similarity = torch.einsum("csrp,cs->crp", attention, similarity)
        radius = self._radius().to(state).expand(len(state), 1, -1)
        geometry = torch.cat([radius, crowding.log1p(), nearby_similarity], dim=1)
        by_geometry = (self.weights(state)[..., None] * geometry).sum(dim=1)
        by_neighbours = torch.einsum("csrp,csr->cp", attention, self.nearby(tokens))

        everywhere, regions = self.regions(summary).split([1, REGIONS**2], dim=1)
        by_region = self._upsampled(regions.unflatten(1, (REGIONS, REGIONS)) / 2)
        by_overview = self._by_overview(encoding, tokens)
        by_state = self.level(state) + 3 * everywhere
        queries = self.queries + 8 * functional.softshrink(self.queries, QUERY_NOISE)
        by_position = queries - CENTRE_PRIOR * radius[:, 0]

        logits = by_geometry + by_neighbours + by_region + by_overview + by_state + by_position
        return shifted(logits, count, self.calibration)

    def _radius(self) -> Tensor:
        """(patches,): the distance from the centre less its mean, which counts for less on a coarse grid."""

        def axis(side: int) -> Tensor:
            return torch.linspace(-2, 2, side, device=self.queries.device) * min(1, side / 14)

        radius = torch.hypot(axis(self.grid.rows)[:, None], axis(self.grid.columns)).flatten()
        return radius - radius.mean()

    def _nearness(self, encoding: Encoded) -> Tensor:
        """(cases, slots, reaches, patches): how near each known patch is to each patch of the grid."""
        places = encoding.places[..., None, None]
        reaches = self.reaches[:, None]

        def gaussian(side: int, centre: Tensor) -> Tensor:
            distance = (torch.arange(side, device=places.device) - centre) / reaches
            return torch.exp(-(distance.square() / 2).clamp(max=20))

        on_grid = encoding.present[..., None, None] & (places < len(self.grid))
        down = gaussian(self.grid.rows, places // self.grid.columns) * on_grid
        across = gaussian(self.grid.columns, places % self.grid.columns)
        return (down[..., None] * across[..., None, :]).flatten(-2)

    def _by_overview(self, encoding: Encoded, tokens: Tensor) -> Tensor | float:
        """What each tile of the overview says for the patches under it."""
        if self.overview is None or self.glance is None:
            return 0.0
        by_slot = self.glance(tokens)[..., 0] * encoding.present
        by_column = by_slot.new_zeros(len(by_slot), len(self.grid) + len(self.overview))
        by_tile = by_column.scatter(1, encoding.places, by_slot)[:, len(self.grid) :]
        return self._upsampled(by_tile.unflatten(1, (self.overview.rows, self.overview.columns)))

    def _upsampled(self, coarse: Tensor) -> Tensor:
        """(cases, rows, columns) of any coarse grid to (cases, patches)."""
        size = (self.grid.rows, self.grid.columns)
        return functional.interpolate(coarse[:, None], size, mode="bilinear").flatten(1)


def shifted(logits: Tensor, count: Tensor, calibration: Tensor) -> Tensor:
    """Raised by a + b log(1 + patches), where `calibration` is (a, b)."""
    return logits + (calibration[0] + calibration[1] * count.log1p())[:, None]


def _zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
