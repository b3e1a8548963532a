"""Fixed quasi-random draws, and the distribution of a numeric target on a grid."""

from functools import lru_cache

import torch
from torch import Tensor

from askwise.models._generative.normal_scores import NormalScores


@lru_cache(maxsize=32)
def quasi_uniform(count: int, dimensions: int, seed: int) -> Tensor:
    """(count, dimensions): scrambled Sobol points, each moved to the middle of its stratum on every axis."""
    points = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=seed).draw(count)
    ranks = points.argsort(0).argsort(0)
    return (ranks.double() + 0.5) / count


class TargetGrid:
    """Cells that cover the scores of a numeric target, and the target's value in each."""

    def __init__(self, scores: NormalScores, cells: int = 256) -> None:
        self.edges = torch.linspace(-4, 4, cells + 1, dtype=torch.float64)
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        self._values = scores.values(centres[:, None], slice(-1, None))[:, 0]
        self.edges[0] = -1e9
        self.edges[-1] = 1e9

    def moments(self, cdf: Tensor) -> Tensor:
        """(cases, 2): the mean and standard deviation, from the (cases, edges) distribution function."""
        mass = cdf.diff().clamp(min=0)
        mean = mass @ self._values
        variance = (mass * (self._values - mean[:, None]).square()).sum(1)
        return torch.stack([mean, variance.clamp(min=1e-12).sqrt()], dim=1)

    def strata(self, cdf: Tensor, count: int) -> Tensor:
        """(cases, count): the mean score in each of `count` equally likely strata."""
        shares = (torch.arange(8 * count, dtype=cdf.dtype) + 0.5) / (8 * count)
        return self._quantiles(cdf, shares).view(len(cdf), count, 8).mean(2)

    def borders(self, cdf: Tensor, count: int) -> Tensor:
        """(cases, count - 1): the scores between those strata."""
        return self._quantiles(cdf, torch.arange(1, count, dtype=cdf.dtype) / count)

    def _quantiles(self, cdf: Tensor, shares: Tensor) -> Tensor:
        shares = shares.repeat(len(cdf), 1)
        cell = (torch.searchsorted(cdf.contiguous(), shares) - 1).clamp(0, len(self._values) - 1)
        low = cdf.gather(1, cell)
        high = cdf.gather(1, cell + 1)
        edges = self.edges.clamp(-4, 4)
        return torch.lerp(edges[cell], edges[cell + 1], (shares - low) / (high - low))
