"""Every column as a standard normal score, which is the scale that the generative methods work on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy

EDGE = 6.0
"""No score lies further from 0."""
_ATOM_SHARE = 0.05
_FEW_VALUES = 16
_GAP = 1e-4


@dataclass(frozen=True)
class Cells:
    """Each cell as an interval of scores, NaN where it is empty. A continuous value is a single point."""

    low: Tensor
    high: Tensor

    def __getitem__(self, index: object) -> "Cells":
        return Cells(self.low[index], self.high[index])  # type: ignore[index]

    def float(self) -> "Cells":
        return Cells(self.low.float(), self.high.float())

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
        low, high = (end.nan_to_num(0.0) for end in (self.low, self.high))
        return torch.where(low <= -EDGE, 100 * low, low), torch.where(high >= EDGE, 100 * high, high)

    def at(self, share: Tensor) -> Tensor:
        """The score that leaves `share` of the interval's mass below it, and 0 for an empty cell."""
        inside = torch.special.ndtri(torch.special.ndtr(self.low) + share * self.mass).clamp(-EDGE, EDGE)
        return torch.where(self.discrete, inside, self.low).nan_to_num(0.0)

    def dequantised(self, rng: np.random.Generator) -> Tensor:
        return self.at(torch.tensor(rng.uniform(1e-4, 1 - 1e-4, self.low.shape), dtype=self.low.dtype))

    @lazy
    def middle(self) -> Tensor:
        return self.at(torch.tensor(0.5))


class NormalScores:
    """A monotone, piecewise-linear map from each column to a standard normal.

    A category, or a number that many rows share (an atom), owns a whole interval of scores.
    """

    def __init__(self, values: Floats, scores: Floats) -> None:
        """The knots of each column, (columns, knots). An atom is two knots with one value."""
        self._values, self._scores = torch.tensor(values), torch.tensor(scores)
        pieces = Cells(self._scores[:, :-1], self._scores[:, 1:])
        self._middles = torch.where(self._values.diff() == 0, pieces.middle, torch.nan)
        self._has_atoms = ((self._values.diff() == 0) & pieces.discrete).any(dim=1)

    @classmethod
    def fit(cls, table: Floats, levels: Ints) -> Self:
        knots = [_knots(column[~np.isnan(column)], n) for column, n in zip(table.T, levels, strict=True)]
        most = max(each.shape[1] for each in knots)
        padded = np.stack([np.pad(each, ((0, 0), (0, most - each.shape[1])), "edge") for each in knots])
        return cls(padded[:, 0], padded[:, 1])

    def cells(self, table: Floats) -> Cells:
        """`table` is (cases, columns), NaN where nothing is known."""
        values = self._within(table)
        low, high = (_interpolate(values, self._values, self._scores, right) for right in (False, True))
        first, last = values == self._values[:, :1], values == self._values[:, -1:]
        atom = torch.searchsorted(self._values, values, right=True) - torch.searchsorted(self._values, values)
        high = torch.where(atom > 1, torch.where(last, EDGE, high), low)
        return Cells(torch.where(first, -EDGE, low).T, high.T)

    def of_levels(self, levels: Ints) -> Tensor:
        """(most levels, columns): the score of each category."""
        return self.cells(np.minimum(np.arange(levels.max() + 1)[:, None], levels - 1).astype(float)).middle

    def log_slope(self, table: Floats) -> Tensor:
        """log d score / d value for a continuous cell, and 0 for a discrete or empty one.

        A value beyond the knots gets a penalty that grows with its distance but stays finite.
        """
        values, cells = self._within(table), self.cells(table)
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
    share = (points - knots.gather(1, piece)) / knots.diff().gather(1, piece).clamp(min=1e-300)
    return torch.lerp(heights.gather(1, piece), heights.gather(1, piece + 1), share)


def _knots(column: Floats, levels: int) -> Floats:
    """(2, knots): values, and their scores from -EDGE to EDGE."""
    counts: Any
    if levels:
        values, counts = (
            np.arange(levels, dtype=float),
            np.bincount(column.astype(int), minlength=levels) + 0.5,
        )
    else:
        values, counts = np.unique(column if len(column) else [0.0], return_counts=True)
    shares = counts / counts.sum()
    few = len(values) <= max(1, min(_FEW_VALUES, len(column) / 4))
    atom = (shares >= _ATOM_SHARE) & (counts >= 5) | bool(levels or few)
    above = shares.cumsum()
    middle = above - shares / 2
    marks = ndtr(np.linspace(-3, 3, int(np.clip(len(column) ** 0.4, 5, 25))))
    marked = np.isin(np.arange(len(values)), [0, *np.searchsorted(above, marks), len(values) - 1])
    plain, reach = marked & ~atom, shares[atom] * (0.5 - _GAP)
    at = np.r_[values[plain], values[atom], values[atom]]
    scores = ndtri(np.r_[middle[plain], middle[atom] - reach, middle[atom] + reach])
    knots = np.stack([at, scores])[:, scores.argsort()]
    return _with_tail(-_with_tail(-knots[:, ::-1])[:, ::-1])


def _with_tail(knots: Floats) -> Floats:
    """Carry the map on to EDGE: a last atom takes all that is left, and otherwise the slope continues."""
    if knots[0, -1] == knots[0, -2]:
        return np.c_[knots[:, :-1], [knots[0, -1], EDGE]]
    run, rise = knots[:, -1] - knots[:, max(0, knots.shape[1] - 3)]
    return np.c_[knots, [knots[0, -1] + run / rise * (EDGE - knots[1, -1]), EDGE]]
