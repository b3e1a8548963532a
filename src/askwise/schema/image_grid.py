"""Cutting images into patches, so that no patch holds anything of another."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Floats
from askwise.io.images import Pixels, Span

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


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
