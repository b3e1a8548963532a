"""Any set of known cells as one vector."""

import numpy as np
import torch
from torch import Tensor, nn

from askwise._utils.arrays import Ints
from askwise.models._generative.normal_scores import NormalScores


class SetEncoder(nn.Module):
    """The sum, over the known cells, of a learned vector function of each one's score.

    The function is a linear spline with `hats` bumps for a number, and a look-up for a category.
    """

    def __init__(self, scores: NormalScores, levels: Ints, hats: int, width: int) -> None:
        super().__init__()
        self.hats = hats
        ranks = torch.special.ndtr(scores.of_levels(levels)).T.numpy()
        centres = [ranks[j, :n] if n else np.linspace(0, 1, hats) for j, n in enumerate(levels)]
        reaches = [np.minimum(np.diff(at, prepend=-9), np.diff(at, append=9)) for at in centres]
        counts = np.array([len(at) for at in centres])
        self.owner: Tensor
        self.centre: Tensor
        self.reach: Tensor
        self.height: Tensor
        constants = {
            "owner": torch.tensor(np.repeat(np.arange(len(levels)), counts)),
            "centre": torch.tensor(np.concatenate(centres)).float(),
            "reach": torch.tensor(np.concatenate(reaches)).float(),
            "height": torch.tensor(
                np.repeat(np.where(levels > 0, 1.5, np.clip(hats / 9, 0.5, 2.0)), counts)
            ).float(),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)
        spread = 0.5 * min(len(levels), 32) ** -0.5
        self.linear = nn.Parameter(torch.randn(2, len(levels), width) * spread)
        # A spline starts straight, since random wiggles would outlast a short fit.
        is_category = torch.tensor(np.repeat(levels > 0, counts))[:, None]
        self.bumps = nn.Parameter(torch.randn(len(self.owner), width) * spread / 2 * is_category)

    def forward(self, scores: Tensor, known: Tensor, columns: Tensor | None = None) -> Tensor:
        """`scores` and `known` are (..., columns): all columns, or those in the sorted `columns`."""
        linear: Tensor = self.linear
        owner = self.owner
        own: Tensor | slice = slice(None)
        if columns is not None:
            own = torch.isin(owner, columns).nonzero()[:, 0]
            linear, owner = linear[:, columns], torch.searchsorted(columns, owner[own])
        scores, present = torch.where(known, scores, 0.0), known.to(scores.dtype)
        ranks = torch.where(known, torch.special.ndtr(scores), -99.0)[..., owner]
        bumps = (1 - (ranks - self.centre[own]).abs() / self.reach[own]).relu() * self.height[own]
        return scores.clamp(-4, 4) @ linear[0] + present @ linear[1] + bumps @ self.bumps[own]

    def of_target(self, scores: Tensor) -> Tensor:
        """What the last column adds to the sum."""
        last = torch.tensor([self.linear.shape[1] - 1])
        return self(scores[..., None], torch.ones_like(scores[..., None], dtype=torch.bool), last)
