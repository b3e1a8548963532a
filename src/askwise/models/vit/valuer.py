"""DIME's value network: a light head that scores unbought patches without running the backbone on them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise.models.vit.predictor import Encoding
from askwise.schema.image_grid import Grid

REACHES = (0.7, 1.5, 3.0)
"""The standard deviations, in patches, of the Gaussians that carry a known patch to its neighbours."""
REGIONS = 4
CHANCE = 0.12
"""About as far as noise alone moves a query in training. What lies beyond is real, and is amplified."""
CENTRED = 0.3
"""How much the centre is preferred until training says otherwise: subjects tend to be there."""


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

    def __init__(self, width: int, grid: Grid, overview: Grid | None) -> None:
        super().__init__()
        self.grid, self.overview = grid, overview
        self.level = nn.Sequential(nn.Linear(2, 32), nn.GELU(), _silent(32, 1))
        self.queries = nn.Parameter(torch.zeros(len(grid)))
        self.weights = _silent(2, 1 + 2 * len(REACHES))
        self.nearby, self.regions = _silent(width, len(REACHES)), _silent(width, 1 + REGIONS**2)
        self.glance = _silent(width, 1) if overview else None
        self.register_buffer("calibration", torch.tensor([-2.0, 0.0]))

    def forward(self, reading: Encoding, uncertainty: Tensor) -> Tensor:
        """(cases, patches): the logit of each share. No gradient passes to the predictor."""
        summary, tokens = (
            functional.normalize(part.detach(), dim=-1) for part in (reading.summary, reading.tokens)
        )
        state = torch.stack([reading.present.sum(dim=1).log1p() - 2, (uncertainty + 0.05).log()], dim=1) / 2
        near = self._nearness(reading)
        crowding = near.sum(dim=1)
        near = near / (crowding[:, None] + 0.2)
        likeness = torch.einsum("csrp,cs->crp", near, 3 * (tokens * summary[:, None]).sum(dim=-1))
        radius = self._radius(state).expand(len(state), 1, -1)
        logits = (
            self.weights(state)[..., None] * torch.cat([radius, crowding.log1p(), likeness], dim=1)
        ).sum(dim=1)
        logits = logits + torch.einsum("csrp,csr->cp", near, self.nearby(tokens))
        whole, regions = self.regions(summary).split([1, REGIONS**2], dim=1)
        logits = (
            logits
            + self._stretched(regions.unflatten(1, (REGIONS, REGIONS)) / 2)
            + self._glanced(reading, tokens)
        )
        queries = self.queries + 8 * functional.softshrink(self.queries, CHANCE)
        logits = logits + self.level(state) + 3 * whole + queries - CENTRED * radius[:, 0]
        return shifted(logits, reading.present.sum(dim=1), self.calibration)

    def _radius(self, like: Tensor) -> Tensor:
        """(patches,): the distance from the centre less its mean, which counts for less on a coarse grid."""
        sides = self.grid.rows, self.grid.columns
        down, across = (torch.linspace(-2, 2, side).to(like) * min(1, side / 14) for side in sides)
        radius = torch.hypot(down[:, None], across).flatten()
        return radius - radius.mean()

    def _nearness(self, reading: Encoding) -> Tensor:
        """(cases, slots, reaches, patches): how near each known patch is to each patch of the grid."""
        places, columns = reading.places[..., None, None], self.grid.columns
        reaches = torch.tensor(REACHES, device=places.device)[:, None]
        down, across = (
            torch.exp(
                -(((torch.arange(side, device=places.device) - at) / reaches).square() / 2).clamp(max=20)
            )
            for side, at in ((self.grid.rows, places // columns), (columns, places % columns))
        )
        on_grid = reading.present[..., None, None] & (places < len(self.grid))
        return ((down * on_grid)[..., None] * across[..., None, :]).flatten(-2)

    def _glanced(self, reading: Encoding, tokens: Tensor) -> Tensor | float:
        """What each tile of the overview says for the patches under it."""
        if self.overview is None or self.glance is None:
            return 0.0
        marks = self.glance(tokens)[..., 0] * reading.present
        tiles = marks.new_zeros(len(marks), len(self.grid) + len(self.overview)).scatter(
            1, reading.places, marks
        )
        return self._stretched(
            tiles[:, len(self.grid) :].unflatten(1, (self.overview.rows, self.overview.columns))
        )

    def _stretched(self, coarse: Tensor) -> Tensor:
        return functional.interpolate(
            coarse[:, None], (self.grid.rows, self.grid.columns), mode="bilinear"
        ).flatten(1)


def shifted(logits: Tensor, count: Tensor, calibration: Tensor) -> Tensor:
    """Raised by a + b log(1 + patches), where `calibration` is (a, b)."""
    return logits + (calibration[0] + calibration[1] * count.log1p())[:, None]


def _silent(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
