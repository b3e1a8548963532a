"""The table of a piecewise-linear encoding, as weights to train."""

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Floats
from askwise.models._nn.knots import Bags, Knots


class KnotLayer(nn.Module):
    """Learns the table as centred steps from knot to knot, so that neighbours share what they learn."""

    steps: Tensor
    owner: Tensor

    def __init__(self, knots: Knots, places: Floats, width: int, spread: float) -> None:
        super().__init__()
        self.register_buffer("steps", torch.from_numpy(_steps(knots, places)))
        levels = knots.levels[knots.levels > 0]
        self.register_buffer("owner", torch.from_numpy(np.repeat(np.arange(len(levels)), levels)))
        self.numbers = nn.Parameter(torch.randn(*self.steps.shape[:2], width) * spread)
        self.categories = nn.Parameter(torch.randn(int(levels.sum()), width) * spread)
        self.known = nn.Parameter(torch.randn(len(levels), width) * spread)

    def table(self) -> Tensor:
        """(knots.rows, width)."""
        numbers = (self.steps @ self.numbers).flatten(0, 1)
        if not len(self.owner):
            return numbers
        return torch.cat([numbers, self.categories + self.known.index_select(0, self.owner)])


def summed(table: Tensor, bags: Bags) -> Tensor:
    rows, starts, weights = (torch.from_numpy(part).to(table.device) for part in bags)
    return nn.functional.embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights.to(table.dtype), include_last_offset=True
    )


def _steps(knots: Knots, places: Floats) -> Floats:
    """(numeric columns, knots, features): the mask, then each ramp less its mean, together of variance 1."""
    most = knots.grid.shape[1]
    steps = np.tile(np.tri(most, dtype=np.float32), ((knots.levels == 0).sum(), 1, 1))
    for block, column in zip(steps, np.flatnonzero(knots.levels == 0), strict=True):
        seen = places[:: 1 + len(places) // 5000, column]
        ramps = (np.r_[seen[~np.isnan(seen)], 0][:, None] - np.arange(most - 1)).clip(0, 1)
        block[:, 1:] = (block[:, 1:] - ramps.mean(axis=0)) / np.sqrt(ramps.var(axis=0).sum() + 0.05)
    return steps
