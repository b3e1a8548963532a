"""Choosing the grid of patches, from the images and from what the user asks for."""

import re
from typing import Any

import numpy as np

from askwise._utils.arrays import Ints
from askwise.errors import AskwiseError
from askwise.io.images import Survey
from askwise.schema.image_grid import Grid

MOST_PATCHES = 10_000
LONGEST_SIDE = 2048


def grid_for(survey: Survey, size: tuple[int, int] | None, patch: int | None, preferred: int | None) -> Grid:
    """`preferred` is the patch that the method prefers, or None if it is made for tables."""
    height, width = size or _usual_size(survey.sizes)
    patch = patch or _usual_patch(height, width, preferred)
    if patch > min(height, width):
        raise AskwiseError(
            f"A patch of {patch} pixels does not fit in images of {height}x{width}. Choose a smaller one."
        )
    grid = _grid(height, width, patch, 3 if survey.colour else 1)
    if len(grid) > MOST_PATCHES:
        raise AskwiseError(
            f"Images of {height}x{width} in patches of {patch} make {len(grid):,} items, and the limit is "
            f"{MOST_PATCHES:,}. Choose a larger patch, or set the option 'size' lower."
        )
    return grid


def overview_for(grid: Grid, side: int) -> Grid:
    """The whole image at about `side` pixels, in tiles of the size of a patch."""
    height, width = grid.size
    shrink = side / max(height, width)
    overview = _grid(height * shrink, width * shrink, grid.patch, grid.channels)
    if len(overview) >= len(grid):
        raise AskwiseError(
            f"A prior of {side} pixels would show images of {height}x{width} in full. Choose a smaller one."
        )
    return overview


def _grid(height: float, width: float, patch: int, channels: int) -> Grid:
    rows, columns = (max(1, int(side / patch + 0.5)) for side in (height, width))
    return Grid(rows, columns, patch, channels)


def whole_pixels(name: str, value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", str(value).strip()) or int(value) > LONGEST_SIDE:
        raise AskwiseError(
            f"{name!r} must be a whole number of pixels from 1 to {LONGEST_SIDE}, not {value!r}."
        )
    return int(value)


def read_size(value: Any) -> tuple[int, int]:
    sides = value if isinstance(value, list | tuple) else str(value).lower().split("x")
    if len(sides) not in (1, 2):
        raise AskwiseError(f"'size' must be one side, as in 224, or HEIGHTxWIDTH, and not {value!r}.")
    return whole_pixels("size", sides[0]), whole_pixels("size", sides[-1])


def _usual_size(sizes: Ints) -> tuple[int, int]:
    """The images' own size if they share one of up to 512 pixels, or else their median, shrunk to 224."""
    median = np.median(sizes, axis=0)
    if (sizes != median).any() or median.max() > 512:
        median *= min(1, 224 / median.max())
    return max(1, round(median[0])), max(1, round(median[1]))


def _usual_patch(height: int, width: int, preferred: int | None) -> int:
    """A power of two.

    It is the largest up to `preferred` that gives at least 49 patches, or else the least that gives at most
    1,024.
    """
    sides = [2**power for power in range(12) if 2**power <= min(height, width)]
    if preferred is None:
        return next((side for side in sides if height * width <= 1024 * side**2), sides[-1])
    return max((side for side in sides if side <= preferred and height * width >= 49 * side**2), default=1)
