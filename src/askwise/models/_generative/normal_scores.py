"""Every column as a standard normal score, which is the scale that the generative methods work on."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models._nn.training import on_device

EDGE = 6.0
"""No score lies further from 0."""
_ATOM_SHARE = 0.05
"""A number that this share of the rows have is an atom."""
_FEW_VALUES = 16
"""In a column with no more values than this, each is an atom."""
_GAP = 1e-4
"""The share of its mass that an atom leaves free at each end, so that the map stays invertible."""


@dataclass(frozen=True)
class Cells:
    """Each cell as an interval of scores, NaN where it is empty. A continuous value is a single point."""

    low: Tensor
    high: Tensor

    def __getitem__(self, index: object) -> "Cells":
        return Cells(self.low[index], self.high[index])  # type: ignore[index]

    def single(self, device: str = "cpu") -> "Cells":
        """In single precision, on `device`."""
        return Cells(self.low.float().to(device), self.high.float().to(device))

    @property
    def known(self) -> Tensor:
        return ~self.low.isnan()

    @property
    def discrete(self) -> Tensor:
        return self.high > self.low

    @property
    def mass(self) -> Tensor:
        """The probability of each interval under a standard normal."""
        return torch.special.ndtr(self.high) - torch.special.ndtr(self.low)

    @property
    def ends(self) -> tuple[Tensor, Tensor]:
        """`low` and `high`, where the first and last atoms of a column reach out over the whole tail."""
        low = self.low.nan_to_num(0.0)
        high = self.high.nan_to_num(0.0)
        return torch.where(low <= -EDGE, 100 * low, low), torch.where(high >= EDGE, 100 * high, high)

    def at(self, share: Tensor | float) -> Tensor:
        """The score that leaves `share` of the interval's mass below it, and 0 for an empty cell."""
        inside = torch.special.ndtri(torch.special.ndtr(self.low) + share * self.mass).clamp(-EDGE, EDGE)
        return torch.where(self.discrete, inside, self.low).nan_to_num(0.0)

    def dequantised(self, rng: np.random.Generator) -> Tensor:
        shares = rng.uniform(1e-4, 1 - 1e-4, self.low.shape).astype(np.float32)
        return self.at(on_device(shares, self.low.device))

    @lazy
    def middle(self) -> Tensor:
        return self.at(0.5)


class NormalScores:
    """A monotone, piecewise-linear map from each column to a standard normal.

    A category, or a number that many rows share (an atom), owns a whole interval of scores.
    """

    def __init__(self, values: Floats, scores: Floats) -> None:
        """The knots of each column, (columns, knots). An atom is two knots with one value."""
        self._values = torch.tensor(values)
        self._scores = torch.tensor(scores)
        pieces = Cells(self._scores[:, :-1], self._scores[:, 1:])
        is_flat = self._values.diff() == 0
        self._middles = torch.where(is_flat, pieces.middle, torch.nan)
        self._is_atom = is_flat & pieces.discrete
        self._has_atoms = self._is_atom.any(dim=1)

    @classmethod
    def fit(cls, table: Floats, levels: Ints) -> Self:
        knots = [_knots(column[~np.isnan(column)], n) for column, n in zip(table.T, levels, strict=True)]
        most = max(each.shape[1] for each in knots)
        padded = np.stack([np.pad(each, ((0, 0), (0, most - each.shape[1])), "edge") for each in knots])
        return cls(padded[:, 0], padded[:, 1])

    def cells(self, table: Floats) -> Cells:
        """`table` is (cases, columns), NaN where nothing is known."""
        values = self._within(table)
        low = _interpolate(values, self._values, self._scores, right=False)
        high = _interpolate(values, self._values, self._scores, right=True)
        knots_up_to = torch.searchsorted(self._values, values, right=True)
        is_atom = knots_up_to - torch.searchsorted(self._values, values) > 1
        is_first = values == self._values[:, :1]
        is_last = values == self._values[:, -1:]
        high = torch.where(is_atom, torch.where(is_last, EDGE, high), low)
        return Cells(torch.where(is_first, -EDGE, low).T, high.T)

    def of_levels(self, levels: Ints) -> Tensor:
        """(most levels, columns): the score of each category."""
        categories = np.minimum(np.arange(levels.max() + 1)[:, None], levels - 1)
        return self.cells(categories.astype(float)).middle

    def cuts(self, most_bins: int, even_bins: int) -> list[Floats]:
        """For each column, the cumulative shares that divide it into at most `most_bins` bins.

        An atom has a bin of its own, or where they are too many, shares one with its neighbours.
        The other values are divided at the quantiles of `even_bins` equal bins.
        """
        quantiles = np.arange(1, even_bins) / even_bins
        margin = 0.25 / even_bins
        found = []
        for shares, is_atom in zip(ndtr(self._scores.numpy()), self._is_atom.numpy(), strict=True):
            starts = shares[:-1][is_atom]
            ends = shares[1:][is_atom]
            follows_other_values = starts - np.r_[0, ends][:-1] > 2 * _GAP
            is_near_atom = (quantiles[:, None] > starts - margin) & (quantiles[:, None] < ends + margin)
            inner_ends = ends[ends < ndtr(EDGE - 1e-6)]
            cuts = np.sort(
                np.r_[starts[follows_other_values], inner_ends, quantiles[~is_near_atom.any(axis=1)]]
            )
            bins = min(len(cuts) + 1, most_bins)
            found.append(cuts[np.arange(1, bins) * (len(cuts) + 1) // bins - 1])
        return found

    def log_slope(self, table: Floats) -> Tensor:
        """log d score / d value for a continuous cell, and 0 for a discrete or empty one.

        A value beyond the knots gets a penalty that grows with its distance but stays finite.
        """
        values = self._within(table)
        cells = self.cells(table)
        piece = _piece(values, self._values, right=False)
        slope = self._scores.diff().gather(1, piece) / self._values.diff().gather(1, piece)
        beyond = (torch.tensor(table) - values.T).abs()
        inside = torch.where(cells.known & ~cells.discrete, slope.log().T, 0.0)
        return torch.where(beyond > 0, -20 - 2 * beyond.log1p(), inside)

    def values(self, scores: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
        """The inverse, for `scores` of shape (cases, columns)."""
        inside = scores.double().clamp(-EDGE, EDGE).T.contiguous()
        return _interpolate(inside, self._scores[columns], self._values[columns], right=False).T

    def snapped(self, scores: Tensor, columns: Tensor) -> Tensor:
        """Move each score that falls in an atom to its middle, where a real answer would stand.

        `columns` numbers the last axis of `scores`.
        """
        if not self._has_atoms[columns].any():
            return scores
        flat = scores.reshape(-1, len(columns)).T.double().clamp(-EDGE, EDGE).contiguous()
        middles = self._middles[columns].gather(1, _piece(flat, self._scores[columns], right=False))
        return torch.where(middles.isnan(), flat, middles).to(scores.dtype).T.contiguous().view(scores.shape)

    def _within(self, table: Floats) -> Tensor:
        values = torch.tensor(table.T, dtype=torch.float64)
        return values.clamp(self._values[:, :1], self._values[:, -1:]).contiguous()

    def to_record(self) -> Record:
        return {"values": self._values.numpy(), "scores": self._scores.numpy()}


def _piece(points: Tensor, knots: Tensor, right: bool) -> Tensor:
    return (torch.searchsorted(knots, points, right=right) - 1).clamp(0, knots.shape[1] - 2)


def _interpolate(points: Tensor, knots: Tensor, heights: Tensor, right: bool) -> Tensor:
    piece = _piece(points, knots, right)
    length = knots.diff().gather(1, piece).clamp(min=1e-300)
    share = (points - knots.gather(1, piece)) / length
    return torch.lerp(heights.gather(1, piece), heights.gather(1, piece + 1), share)


def _knots(column: Floats, levels: int) -> Floats:
    """(2, knots): values, and their scores from -EDGE to EDGE."""
    counts: Any
    if levels:
        values = np.arange(levels, dtype=float)
        counts = np.bincount(column.astype(int), minlength=levels) + 0.5
    else:
        values, counts = np.unique(column if len(column) else [0.0], return_counts=True)
    shares = counts / counts.sum()
    cumulative = shares.cumsum()
    middle = cumulative - shares / 2
    has_few_values = len(values) <= max(1, min(_FEW_VALUES, len(column) / 4))
    is_common = (shares >= _ATOM_SHARE) & (counts >= 5)
    is_atom = is_common | bool(levels or has_few_values)

    # The other values get knots at both ends, and at quantiles whose scores are evenly spaced.
    quantiles = ndtr(np.linspace(-3, 3, int(np.clip(len(column) ** 0.4, 5, 25))))
    chosen = [0, *np.searchsorted(cumulative, quantiles), len(values) - 1]
    is_plain = np.isin(np.arange(len(values)), chosen) & ~is_atom
    half_width = shares[is_atom] * (0.5 - _GAP)
    knot_values = np.r_[values[is_plain], values[is_atom], values[is_atom]]
    knot_scores = ndtri(np.r_[middle[is_plain], middle[is_atom] - half_width, middle[is_atom] + half_width])
    knots = np.stack([knot_values, knot_scores])[:, knot_scores.argsort()]

    mirrored = _with_tail(-knots[:, ::-1])
    return _with_tail(-mirrored[:, ::-1])


def _with_tail(knots: Floats) -> Floats:
    """Carry the map on to EDGE: a last atom takes all that is left, and otherwise the slope continues."""
    if knots[0, -1] == knots[0, -2]:
        return np.c_[knots[:, :-1], [knots[0, -1], EDGE]]
    run, rise = knots[:, -1] - knots[:, max(0, knots.shape[1] - 3)]
    return np.c_[knots, [knots[0, -1] + run / rise * (EDGE - knots[1, -1]), EDGE]]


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
