"""Random views of the training images, so that the network cannot learn their patches by heart."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from askwise._utils.arrays import Floats, Ints
from askwise.schema.image_grid import Grid

_MOST_CLASS_EFFECT = 0.05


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
