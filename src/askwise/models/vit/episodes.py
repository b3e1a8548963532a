"""Batches of training cases that are part of the way through buying their patches.

Each case is a random view of its image, so that the network cannot learn the patches by heart.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.models._nn.training import RowSampler, on_device, target_on_device
from askwise.models.base import Problem, known_in
from askwise.models.vit.networks import Encoded, slots
from askwise.schema.image_grid import Grid

_MOST_CLASS_EFFECT = 0.05
_WITH_OVERVIEW = 0.9
"""The share of training cases that see it. A user may not have it for every image."""
_MOST_TEMPERATURE = 0.15
_RANDOM = 1e3
"""A temperature at which the gains no longer matter."""


def shifts(grid: Grid, cases: int, rng: np.random.Generator) -> Floats:
    """(cases, 2, 3): affine maps that move each image by whole pixels, up to a quarter of a patch."""
    reach = grid.patch // 4
    height, width = grid.size
    maps = np.tile(np.eye(2, 3), (cases, 1, 1))
    maps[:, :, 2] = 2 * rng.integers(-reach, reach + 1, (cases, 2)) / (width, height)
    return maps


def crops(cases: int, rng: np.random.Generator) -> Floats:
    """(cases, 2, 3): affine maps that crop each image at random, and mirror half of them."""
    side = np.exp(rng.uniform(np.log(0.6), np.log(1.15), cases))
    aspect = np.exp(rng.uniform(-0.1, 0.1, cases))
    mirror = rng.choice([-1, 1], cases)
    margin = np.maximum(1 - side, 0) + 0.1
    maps = np.zeros((cases, 2, 3))
    maps[:, 0, 0] = side * aspect * mirror
    maps[:, 1, 1] = side / aspect
    maps[:, :, 2] = margin[:, None] * rng.uniform(-1, 1, (cases, 2))
    return maps


def transformed(values: Tensor, maps: Floats, grid: Grid, overview: Grid | None) -> Tensor:
    """`values`, (cases, columns, numbers), after each image has gone through its affine map.

    The overview is made anew from the result. A patch that would show an empty one stays as it was.
    """
    images = _joined(values[:, : len(grid)], grid)
    points = functional.affine_grid(torch.tensor(maps).to(images), list(images.shape), align_corners=False)
    images = functional.grid_sample(images, points, "bicubic", "reflection", align_corners=False)
    patches = _cut(images, grid)
    if overview is not None:
        small = functional.interpolate(images, overview.size, mode="bilinear", antialias=True)
        patches = torch.cat([patches, _cut(small, overview)], dim=1)
    return torch.where(patches.isnan().any(dim=2, keepdim=True), values, patches)


def are_aligned(values: Tensor, strata: Ints, grid: Grid, rng: np.random.Generator) -> bool:
    """Whether things have fixed places in these images, as in scans or digits, so that crops would mislead.

    Cropping and mirroring change each patch's brightness. In photographs that change is noise. In aligned
    images it is much the same within each stratum of the target, which then explains some of its variance.
    """
    patches = values[:, : len(grid)]
    cropped = transformed(patches, crops(len(values), rng), grid, None)
    changes = (cropped - patches).mean(dim=2).nan_to_num().cpu().numpy()
    groups = [changes[strata == stratum] for stratum in np.unique(strata)]
    within = sum(len(group) * group.var(axis=0).sum() for group in groups)
    unexplained = within / max(1, len(changes) - len(groups))
    total = np.square(changes).sum() / len(changes)
    return bool(unexplained < (1 - _MOST_CLASS_EFFECT) * total)


def _joined(patches: Tensor, grid: Grid) -> Tensor:
    """(cases, patches, numbers) to (cases, channels, height, width)."""
    tiles = patches.view(-1, grid.rows, grid.columns, grid.patch, grid.patch, grid.channels)
    return tiles.permute(0, 5, 1, 3, 2, 4).reshape(-1, grid.channels, *grid.size)


def _cut(images: Tensor, grid: Grid) -> Tensor:
    """The inverse of `_joined`."""
    tiles = images.reshape(-1, grid.channels, grid.rows, grid.patch, grid.columns, grid.patch)
    return tiles.permute(0, 2, 4, 3, 5, 1).reshape(-1, len(grid), grid.numbers)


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
        self.aligned = are_aligned(self.plain(sample).values.float(), strata, grid, rng)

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
        maps = shifts(self.grid, cases, rng) if self.aligned else crops(cases, rng)
        values = transformed(cohort.values, maps, self.grid, self.overview)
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
