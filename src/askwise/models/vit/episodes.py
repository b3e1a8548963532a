"""Batches of training cases that are part of the way through buying their patches."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models._nn.sampling import RowSampler, on_device, target_on_device
from askwise.models.base import Problem, known_in
from askwise.models.vit import augmentation
from askwise.models.vit.predictor import Encoded, slots
from askwise.schema.image_grid import Grid

_WITH_OVERVIEW = 0.9
"""The share of training cases that see it. A user may not have it for every image."""
_MOST_TEMPERATURE = 0.15
_RANDOM = 1e3
"""A temperature at which the gains no longer matter."""


@dataclass(frozen=True)
class Cohort:
    """Cases that have each tried `size` patches."""

    rows: Ints
    values: Tensor
    """(cases, columns, numbers): each case's image, in the view that it keeps for the whole episode."""
    recorded: Bools
    """(cases, columns): the patches that each image has at all."""
    temperature: Floats
    """(cases, 1): the noise with which each case draws its patches."""
    chosen: Bools
    """(cases, columns)."""
    size: int = 0
    before: Encoded | None = None
    """The encoding that the latest patches were chosen on."""
    latest: Bools | None = None
    """(cases, patches): those patches."""

    def __getitem__(self, kept: Ints) -> Self:
        return replace(
            self,
            rows=self.rows[kept],
            values=self.values[on_device(kept, self.values.device)],
            recorded=self.recorded[kept],
            temperature=self.temperature[kept],
            chosen=self.chosen[kept],
            before=None if self.before is None else self.before[kept],
            latest=None if self.latest is None else self.latest[kept],
        )

    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """The predictor's arguments: the chosen patches, their places, and which slots are not padding."""
        device = self.values.device
        places, present = (on_device(part, device) for part in slots(self.chosen & self.recorded))
        cases = torch.arange(len(places), device=device)[:, None]
        patches = self.values[cases, places].float()
        return patches.where(present[..., None], 0.0), places, present


class Episodes:
    """Starts cohorts and moves them on."""

    def __init__(self, problem: Problem, grid: Grid, overview: Grid | None, rng: np.random.Generator) -> None:
        self.problem = problem
        self.grid = grid
        self.overview = overview
        self.rng = rng
        self._target = target_on_device(problem)
        self._training_rows = RowSampler(problem.train, problem.weights)
        self.longest = min(len(grid), max(8, 3 * problem.layout.horizon))
        """Easy cases stop early, so hard ones go well past the horizon."""
        self.steps = max(16, int(np.clip(0.7 * len(problem.train), 400, 5000) * problem.effort))
        self.cases = int(np.clip(len(problem.train) // 20, 48, 128))
        """The cases with which a cohort starts."""
        self.random_share = np.clip(100 / self.steps, 0.1, 0.5)
        """The share of cases that buy at random. A short run needs more of them to try every position."""
        sample = rng.permutation(problem.train)[:256]
        strata = problem.task.strata(problem.target[sample])
        self.aligned = augmentation.are_aligned(self.plain(sample).values.float(), strata, grid, rng)

    def draw_rows(self, count: int) -> Ints:
        return self._training_rows.draw(count, self.rng)

    def plain(self, rows: Ints) -> Cohort:
        """Cases as they are in use: the images unchanged, the overview known, and no exploration."""
        values = self.problem.values[rows]
        recorded = known_in(values)
        chosen = np.zeros_like(recorded)
        chosen[:, len(self.grid) :] = True
        return Cohort(
            rows, on_device(values, self.problem.device), recorded, np.zeros((len(rows), 1)), chosen
        )

    def start(self, rows: Ints) -> Cohort:
        """Training cases. Most follow the policy with a little noise, and the rest buy at random."""
        cohort = self.plain(rows)
        rng = self.rng
        cases = len(rows)
        maps = augmentation.shifts(self.grid, cases, rng) if self.aligned else augmentation.crops(cases, rng)
        values = augmentation.transformed(cohort.values, maps, self.grid, self.overview)
        is_random = rng.random((cases, 1)) < self.random_share
        temperature = np.where(is_random, _RANDOM, rng.uniform(0.01, _MOST_TEMPERATURE, (cases, 1)))
        sees_overview = rng.random((cases, 1)) < _WITH_OVERVIEW
        return replace(
            cohort, values=values.half(), temperature=temperature, chosen=cohort.chosen & sees_overview
        )

    def scattered(self, rows: Ints) -> Cohort:
        """Training cases with a random number of patches, more or less gathered around a random point."""
        cohort = self.start(rows)
        grid = self.grid
        size = int(np.exp(self.rng.uniform(0, np.log(self.longest + 1))))
        centres = np.stack(np.divmod(np.arange(len(grid)), grid.columns), axis=1) + 0.5
        points = self.rng.normal(0.5, 0.15, (len(rows), 1, 2)) * (grid.rows, grid.columns)
        distances = np.linalg.norm(centres - points, axis=2)
        scores = 5 * cohort.temperature * self.rng.gumbel(size=distances.shape) - distances
        return self._with(cohort, _highest(scores, size), size)

    def advance(self, cohort: Cohort, encoding: Encoded, logits: Tensor) -> Cohort:
        """Buy a third more patches at once. One at a time, most of the training would be on near copies."""
        patches = len(self.grid)
        more = min(max(1, cohort.size // 3), patches - cohort.size)
        offer = (cohort.recorded & ~cohort.chosen)[:, :patches]
        scores = logits.detach().cpu().numpy() + cohort.temperature * self.rng.gumbel(size=logits.shape)
        latest = _highest(np.where(offer, scores, -np.inf), more) & offer
        return replace(self._with(cohort, latest, more), before=encoding.detach(), latest=latest)

    def _with(self, cohort: Cohort, patches: Bools, count: int) -> Cohort:
        chosen = cohort.chosen.copy()
        chosen[:, : len(self.grid)] |= patches
        return replace(cohort, chosen=chosen, size=cohort.size + count)

    def target(self, cohort: Cohort) -> Tensor:
        return self._target[on_device(cohort.rows, self.problem.device)]


def _highest(scores: Floats, count: int) -> Bools:
    """Marks the `count` highest scores of each row."""
    marks = np.zeros(scores.shape, bool)
    np.put_along_axis(marks, np.argsort(-scores, axis=1)[:, :count], True, axis=1)
    return marks
