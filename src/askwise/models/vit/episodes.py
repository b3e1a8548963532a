"""Batches of training cases that are part of the way through buying their patches."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models.base import Problem, known_in
from askwise.models.vit.predictor import Encoding, slots
from askwise.schema.image_grid import Grid

_WITH_OVERVIEW = 0.35
"""The share of training cases that see it. It hardly changes between visits, and is soon known by heart."""


@dataclass(frozen=True)
class Cohort:
    """Cases that have each tried `size` patches."""

    rows: Ints
    shifts: Ints
    """(cases, 2): how many pixels the grid is moved by."""
    noise: Floats
    """(cases, 1): the temperature at which each case draws its patches."""
    chosen: Bools
    """(cases, columns)."""
    size: int = 0
    before: Encoding | None = None
    """The reading that the latest patches were chosen on."""
    latest: Bools | None = None

    def __getitem__(self, kept: Ints) -> "Cohort":
        before = self.before and Encoding(
            *(getattr(self.before, part.name)[kept] for part in fields(Encoding))
        )
        latest = None if self.latest is None else self.latest[kept]
        return Cohort(
            self.rows[kept], self.shifts[kept], self.noise[kept], self.chosen[kept], self.size, before, latest
        )


class Episodes:
    """Starts cohorts, reads their patches and moves them on."""

    def __init__(self, problem: Problem, grid: Grid, overview: Grid | None, rng: np.random.Generator) -> None:
        self.problem, self.grid, self.overview, self.rng = problem, grid, overview, rng
        self.longest = min(len(grid), max(8, 3 * problem.layout.horizon))
        """Easy cases stop early, so hard ones go well past the horizon."""
        steps = np.clip(0.6 * len(problem.train), 400, 5000) * (1 if problem.device == "cpu" else 4)
        self.steps = max(16, int(steps * problem.effort))
        self.at_random = np.clip(100 / self.steps, 0.1, 0.5)
        """The share of cases that buy at random. A short run needs more of them to try every position."""

    def start(self, rows: Ints, explore: bool = True) -> Cohort:
        """Most cases follow the policy with a little noise, and the rest buy at random."""
        reach = self.grid.patch // 4 if explore else 0
        noise = (
            np.where(
                self.rng.random(len(rows)) < self.at_random, 1e3, self.rng.uniform(0.01, 0.15, len(rows))
            )
            * explore
        )
        chosen = np.zeros((len(rows), self.problem.values.shape[1]), bool)
        chosen[:, len(self.grid) :] = self.rng.random((len(rows), 1)) < (_WITH_OVERVIEW if explore else 1)
        return Cohort(rows, self.rng.integers(-reach, reach + 1, (len(rows), 2)), noise[:, None], chosen)

    def scattered(self, rows: Ints) -> Cohort:
        """Cases with a random number of patches, more or less gathered around a random point."""
        cohort, grid, cases = self.start(rows), self.grid, len(rows)
        size = int(np.exp(self.rng.uniform(0, np.log(self.longest + 1))))
        places = np.stack(np.divmod(np.arange(len(grid)), grid.columns), axis=1) + 0.5
        points = self.rng.normal(0.5, 0.15, (cases, 1, 2)) * (grid.rows, grid.columns)
        order = 5 * cohort.noise * self.rng.gumbel(size=(cases, len(grid))) - np.linalg.norm(
            places - points, axis=2
        )
        return replace(cohort, chosen=cohort.chosen | self._best(order, size), size=size)

    def advance(self, cohort: Cohort, reading: Encoding, logits: Tensor, answered: Bools) -> Cohort:
        """Buy a third more patches at once. One at a time, most of the training would be on near copies."""
        more = min(max(1, cohort.size // 3), len(self.grid) - cohort.size)
        offer = answered & ~cohort.chosen
        order = logits.detach().cpu().numpy() + cohort.noise * self.rng.gumbel(size=logits.shape)
        latest = self._best(np.where(offer[:, : len(self.grid)], order, -np.inf), more) & offer
        before = Encoding(*(getattr(reading, part.name).detach() for part in fields(Encoding)))
        return replace(
            cohort, chosen=cohort.chosen | latest, size=cohort.size + more, before=before, latest=latest
        )

    def _best(self, order: Floats, count: int) -> Bools:
        best = np.zeros((len(order), self.problem.values.shape[1]), bool)
        np.put_along_axis(best, np.argsort(-order, axis=1)[:, :count], True, axis=1)
        return best

    def inputs(self, cohort: Cohort) -> tuple[list[Tensor], Bools]:
        """The predictor's arguments, and which patches each image has at all."""
        values = self.problem.values[cohort.rows]
        answered = known_in(values)
        places, present = slots(cohort.chosen & answered)
        patches = values[np.arange(len(values))[:, None], places]
        if cohort.shifts.any():
            moved, first = _moved(self.grid, values, 0, places, cohort.shifts), len(self.grid)
            if self.overview is not None:
                tiles = _moved(self.overview, values, first, (places - first).clip(0), cohort.shifts)
                moved = np.where((places >= first)[..., None], tiles, moved)
            patches = np.where(np.isnan(moved), patches, moved)
        arrays = np.where(present[..., None], patches, np.float32(0)), places, present
        return [torch.tensor(array, device=self.problem.device) for array in arrays], answered

    def target(self, cohort: Cohort) -> Tensor:
        kind = torch.long if self.problem.layout.classes else torch.float32
        return torch.tensor(self.problem.target[cohort.rows], dtype=kind, device=self.problem.device)


def _moved(grid: Grid, values: Floats, first: int, places: Ints, shifts: Ints) -> Floats:
    """The patches at `places` once the grid is moved, so that the network cannot learn them by heart.

    The grid's patches start at column `first` of `values`.
    """
    (row, down), (column, across) = (
        np.divmod(
            np.clip(start[..., None] * grid.patch + np.arange(grid.patch) + shift, 0, side - 1), grid.patch
        )
        for start, shift, side in zip(
            np.divmod(places, grid.columns), shifts.T[..., None, None], grid.size, strict=True
        )
    )
    firsts = first + np.arange(len(values))[:, None, None, None] * values.shape[1]
    patch = row[..., None] * grid.columns + column[..., None, :] + firsts
    pixel = (patch * grid.patch + down[..., None]) * grid.patch + across[..., None, :]
    return values.reshape(-1, grid.channels).take(pixel, axis=0).reshape(*places.shape, grid.numbers)
