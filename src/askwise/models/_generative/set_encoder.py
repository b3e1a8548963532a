"""Any set of known cells as one vector."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from askwise._utils.arrays import Ints
from askwise.models._generative.normal_scores import NormalScores


class SetEncoder(nn.Module):
    """The sum, over the known cells, of a learned vector function of each one's score.

    The function is a linear spline with `hats` bumps for a number, and a look-up for a category.
    """

    owner: Tensor
    """(bumps,): the column of each bump."""
    centre: Tensor
    reach: Tensor
    """With `centre`, where each bump lies among the ranks of its column, from 0 to 1."""
    height: Tensor

    def __init__(self, scores: NormalScores, levels: Ints, hats: int, width: int) -> None:
        super().__init__()
        self.hats = hats
        ranks = torch.special.ndtr(scores.of_levels(levels)).T.numpy()
        centres = [ranks[column, :n] if n else np.linspace(0, 1, hats) for column, n in enumerate(levels)]
        reaches = [np.minimum(np.diff(at, prepend=-9), np.diff(at, append=9)) for at in centres]
        owner = np.repeat(np.arange(len(levels)), [len(at) for at in centres])
        self._target_bumps = slice(-len(centres[-1]), None)
        is_category = levels[owner] > 0
        height = np.where(is_category, 1.5, np.clip(hats / 9, 0.5, 2.0))
        self.register_buffer("owner", torch.tensor(owner), persistent=False)
        self.register_buffer("centre", torch.tensor(np.concatenate(centres)).float(), persistent=False)
        self.register_buffer("reach", torch.tensor(np.concatenate(reaches)).float(), persistent=False)
        self.register_buffer("height", torch.tensor(height).float(), persistent=False)

        std = 0.5 * min(len(levels), 32) ** -0.5
        self.linear = nn.Parameter(torch.randn(2, len(levels), width) * std)
        # A spline starts straight, since random wiggles would outlast a short fit.
        self.bumps = nn.Parameter(
            torch.randn(len(owner), width) * std / 2 * torch.tensor(is_category)[:, None]
        )

    def forward(self, scores: Tensor, known: Tensor, columns: Tensor | None = None) -> Tensor:
        """`scores` and `known` are (..., columns): all columns, or those in the sorted `columns`."""
        linear: Tensor = self.linear
        owner = self.owner
        used: Tensor | slice = slice(None)
        if columns is not None:
            used = torch.isin(owner, columns).nonzero()[:, 0]
            linear = linear[:, columns]
            owner = torch.searchsorted(columns, owner[used])
        scores = torch.where(known, scores, 0.0)
        straight = scores.clamp(-4, 4) @ linear[0] + known.to(scores.dtype) @ linear[1]
        ranks = torch.where(known, torch.special.ndtr(scores), -99.0)[..., owner]
        return straight + self._bumps(ranks, used)

    def of_target(self, scores: Tensor) -> Tensor:
        """What the last column adds to the sum."""
        ranks = torch.special.ndtr(scores[..., None])
        return self._straight(scores, -1) + self._bumps(ranks, self._target_bumps)

    def of_cells(self, scores: Tensor, columns: Tensor) -> Tensor:
        """(..., width): what each cell adds to the sum, where `columns` numbers the last axis of `scores`.

        A cell reaches only the bumps on either side of it.
        """
        ranks = torch.special.ndtr(scores).contiguous()
        # Spaced two apart, the bumps of all columns lie in order on one line.
        line = 2 * self.owner + self.centre
        above = torch.searchsorted(line, 2 * columns + ranks).clamp(1, len(line) - 1)
        near = torch.stack([above - 1, above], dim=-1)
        heights = self._heights(ranks[..., None], near) * (self.owner[near] == columns[:, None])
        pairs = near.view(-1, 2)
        bumps = embedding_bag(pairs, self.bumps, mode="sum", per_sample_weights=heights.view_as(pairs))
        straight = self._straight(scores, columns)
        return straight + bumps.view_as(straight)

    def _straight(self, scores: Tensor, columns: Tensor | int) -> Tensor:
        """(..., width): the part of each cell's function that is a straight line."""
        return scores[..., None].clamp(-4, 4) * self.linear[0, columns] + self.linear[1, columns]

    def _bumps(self, ranks: Tensor, used: Tensor | slice) -> Tensor:
        """The sum of the bumps `used`, where `ranks` holds the rank of each one's cell."""
        return self._heights(ranks, used) @ self.bumps[used]

    def _heights(self, ranks: Tensor, used: Tensor | slice) -> Tensor:
        """How high each of the bumps `used` stands at its rank in `ranks`."""
        distance = (ranks - self.centre[used]).abs() / self.reach[used]
        return (1 - distance).relu() * self.height[used]
