"""DIME's value network: a light head that scores unbought patches without running the backbone on them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise.models.vit.predictor import Encoded
from askwise.schema.image_grid import Grid

REACHES = (0.7, 1.5, 3.0)
"""The standard deviations, in patches, of the Gaussians that carry a known patch to its neighbours."""
REGIONS = 4
"""The side of the coarse grid on which the class token points to parts of the image."""
QUERY_NOISE = 0.12
"""About as far as noise alone moves a query in training. What lies beyond is real, and is amplified."""
CENTRE_PRIOR = 0.3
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
