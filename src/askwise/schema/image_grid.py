"""Cutting images into patches, so that no patch holds anything of another."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Floats, Ints
from askwise.data.images import Pixels, Span, Survey
from askwise.errors import AskwiseError

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
MOST_PATCHES = 10_000
LONGEST_SIDE = 2048


@dataclass(frozen=True)
class Grid:
    """`rows` by `columns` patches, each `patch` pixels square, numbered row by row."""

    rows: int
    columns: int
    patch: int
    channels: int

    def __len__(self) -> int:
        return self.rows * self.columns

    @property
    def numbers(self) -> int:
        """The length of a patch: its pixels row by row, each with its channels."""
        return self.patch**2 * self.channels

    @property
    def size(self) -> tuple[int, int]:
        return self.rows * self.patch, self.columns * self.patch

    def box(self, number: int, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns of an image of this height and width that make up a patch."""
        row, column = divmod(number, self.columns)
        return _cell(row, self.rows, height), _cell(column, self.columns, width)

    def cut(self, stack: Floats) -> Floats:
        """(images, height, width, channels) to (images, patches, numbers).

        Each patch is resized from its own box alone. Resizing the whole image first would blend the
        edges of its neighbours into it.
        """
        stack = _resized(stack, 1, self.rows, self.patch)
        stack = _resized(stack, 2, self.columns, self.patch)
        tiles = stack.reshape(len(stack), self.rows, self.patch, self.columns, self.patch * self.channels)
        return tiles.swapaxes(2, 3).reshape(len(stack), len(self), self.numbers)

    def join(self, patches: Floats) -> Floats:
        """(images, patches, numbers) back to (images, height, width, channels)."""
        tiles = patches.reshape(len(patches), self.rows, self.columns, self.patch, self.patch * self.channels)
        return tiles.swapaxes(2, 3).reshape(len(patches), *self.size, self.channels)

    def shades(self, stack: Pixels, span: Span) -> Floats:
        """Each pixel on its own: from 0 for black to 1 for white, laid over white, in our channels."""
        shades = (stack.astype(np.float32) - span[0]) / (span[1] - span[0])
        if shades.shape[-1] in (2, 4):
            alpha = shades[..., -1:]
            shades = 1 - (1 - shades[..., :-1]) * alpha
        if shades.shape[-1] == self.channels:
            return shades
        if self.channels == 3:
            return shades.repeat(3, axis=-1)
        return (shades * LUMA).sum(axis=-1, keepdims=True)


def _cell(number: int, cells: int, length: int) -> slice:
    start = number * length // cells
    return slice(start, max(start + 1, (number + 1) * length // cells))


def _resized(stack: Floats, axis: int, cells: int, patch: int) -> Floats:
    length = stack.shape[axis]
    if length == cells * patch:
        return stack
    lines = np.moveaxis(stack, axis, 0)
    resized = _filters(length, cells, patch) @ lines.reshape(length, -1)
    return np.moveaxis(resized.reshape(-1, *lines.shape[1:]), 0, axis)


@lru_cache(maxsize=256)
def _filters(length: int, cells: int, patch: int) -> sparse.csr_array:
    """(cells * patch, length): bilinear weights, widened when shrinking, that stop at each cell's edge."""
    weights = np.zeros((cells, patch, length), np.float32)
    for number in range(cells):
        cell = _cell(number, cells, length)
        stride = (cell.stop - cell.start) / patch
        old_centres = np.arange(cell.stop - cell.start) + 0.5
        new_centres = (np.arange(patch) + 0.5) * stride
        offsets = old_centres - new_centres[:, None]
        triangle = np.maximum(1 - np.abs(offsets) / max(stride, 1), 0)
        weights[number, :, cell] = triangle / triangle.sum(axis=1, keepdims=True)
    return sparse.csr_array(weights.reshape(-1, length))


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
