"""Images as cases: each patch is a column and an item."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.data.images import (
    BYTE,
    Images,
    Pixels,
    Span,
    as_stack,
    extremes_of,
    is_images,
    open_images,
    pixels_of,
)
from askwise.errors import AskwiseError
from askwise.schema.cases import Cases, Schema
from askwise.schema.image_grid import Grid, grid_for, overview_for, read_size, whole_pixels

__all__ = ["OVERVIEW", "ImageSchema", "Images", "is_images", "open_images"]

OVERVIEW = "overview"
"""The free item that reveals a low-resolution view of the whole image."""
NUMBERS_IN_MEMORY = 2**26
_NUMBERS_IN_A_BATCH = 2**24


class ImageSchema(Schema):
    """The patches of `grid`, named like `r3c5`, and then the tiles of the overview if there is one."""

    OPTIONS: ClassVar[Record] = {"size": None, "prior": 0}
    """`size` is a side, or 'HEIGHTxWIDTH'. `prior` is the longer side of the overview. Both in pixels."""

    def __init__(self, grid: Grid, span: Span = BYTE, overview: Grid | None = None) -> None:
        self.grid = grid
        self.span = span
        self.overview = overview
        self.names = _names(grid, "") + (_names(overview, f"{OVERVIEW}_") if overview else [])
        self.levels = np.zeros(len(self.names), dtype=int)
        self._index = {name: number for number, name in enumerate(self.names)}

    @classmethod
    def infer(cls, images: Images, patch: int | None, options: Record, default_patch: int | None) -> Self:
        """`default_patch` is the side that the method prefers, or None if it is made for tables."""
        patch = None if patch is None else whole_pixels("patch", patch)
        size = None if options.get("size") is None else read_size(options["size"])
        prior = whole_pixels("prior", options["prior"]) if options.get("prior") else 0
        if not len(images):
            raise AskwiseError("There are no images to learn from.")
        survey = images.survey()
        grid = grid_for(survey, size, patch, default_patch)
        return cls(grid, survey.span, overview_for(grid, prior) if prior else None)

    def question(self, number: int) -> str:
        rows, columns = self.grid.box(number, *self.grid.size)
        if self.grid.patch == 1:
            return f"The pixel in row {rows.start}, column {columns.start}"
        return f"Pixel rows {rows.start} to {rows.stop - 1}, columns {columns.start} to {columns.stop - 1}"

    def box(self, item: str, shape: tuple[int, ...] | None = None) -> tuple[slice, slice]:
        """The rows and columns that an item covers, so that `image[box]` is its patch.

        `shape` is that of the image, where it differs from the size that the model was fitted at.
        """
        height, width = (shape or self.grid.size)[:2]
        if self.overview and item == OVERVIEW:
            return slice(0, height), slice(0, width)
        number = self.number_of(item)
        if self.overview and number >= len(self.grid):
            return self.overview.box(number - len(self.grid), height, width)
        return self.grid.box(number, height, width)

    def number_of(self, name: object, field: tuple[str, ...] = ()) -> int:
        if str(name) not in self._index:
            raise AskwiseError(
                f"There is no patch {str(name)[:60]!r}. Patches are named by row and column, "
                f"from 'r0c0' to {self.names[len(self.grid) - 1]!r}.",
                field,
            )
        return self._index[str(name)]

    def values(self, images: Images) -> Floats:
        """(images, columns, numbers in a patch). A patch with an empty pixel is empty."""
        values = np.empty((len(images), len(self.names), self.grid.numbers), np.float32)
        done = 0
        for stack in images.stacks():
            shades = self._shades(stack, images.span, "The images")
            rows = values[done : done + len(stack)]
            rows[:, : len(self.grid)] = self.grid.cut(shades)
            if self.overview:
                rows[:, len(self.grid) :] = self.overview.cut(shades)
            if stack.dtype.kind == "f":
                _spread_gaps(rows)
            done += len(stack)
        return values

    def _shades(self, stack: Pixels, span: Span | None, what: str, field: tuple[str, ...] = ()) -> Floats:
        """The scale is fixed at fitting. One taken from the image at hand would tell of unbought patches."""
        span = span or self.span
        black, white = span
        least, most = extremes_of(stack)
        are_shares = span == BYTE and most <= 1 and bool((stack % 1 > 0).any())
        if are_shares or max(black - least, most - white) > 3 * (white - black):
            raise AskwiseError(
                f"{what}: pixels run from {least:g} to {most:g}, and the model was fitted on pixels from "
                f"{black:g} to {white:g}. Give them on that scale.",
                field,
            )
        return self.grid.shades(stack, span)

    def picture(self, values: Floats) -> Floats:
        """One case's values as (height, width, channels), from 0 for black to 1 for white."""
        return self.grid.join(values[None, : len(self.grid)])[0]

    def training_values(self, images: Images) -> Any:
        """The values of all images: an array, or if that would be large, rows that are read on demand."""
        lazy = LazyValues(self, images)
        return self.values(images) if np.prod(lazy.shape) <= NUMBERS_IN_MEMORY else lazy

    def batches(self, data: Any, size: int) -> Iterator[Cases]:
        if not is_images(data):
            raise AskwiseError(
                "This model was fitted on images. Give a folder of images, an .npz file, "
                "or an array of shape (images, height, width[, channels])."
            )
        images = open_images(data)
        size = max(1, min(size, _NUMBERS_IN_A_BATCH // (len(self.names) * self.grid.numbers)))
        for start in range(0, len(images), size):
            values = self.values(images[start : start + size])
            yield Cases(values, ~np.isnan(values[..., 0]))

    def case(self, known: Mapping[Any, Any], strict: bool = True) -> Cases:
        values = np.full((1, len(self.names), self.grid.numbers), np.nan, np.float32)
        for name, given in known.items():
            field = ("known", str(name))
            if self.overview and name == OVERVIEW:
                grid = self.overview
                start = len(self.grid)
            else:
                grid = replace(self.grid, rows=1, columns=1)
                start = self.number_of(name, field)
            if given is not None:
                values[:, start : start + len(grid)] = grid.cut(self._live(given, field))
        _spread_gaps(values)
        return Cases(values, ~np.isnan(values[..., 0]))

    def _live(self, given: Any, field: tuple[str, ...]) -> Floats:
        """One patch of any size, as an array or a Pillow image, to a stack of one."""
        what = f"Patch {field[1]!r}"
        if hasattr(given, "getbands"):
            return self._shades(pixels_of(given)[None], BYTE, what, field)
        try:
            pixels = np.asarray(given, np.float32)
            if pixels.ndim < 2:
                side = self.grid.patch
                pixels = pixels.reshape(side, side, -1)
            stack = as_stack(pixels[None])
        except (ValueError, TypeError, OverflowError):
            raise AskwiseError(
                f"{what} must be numbers, of shape (height, width) or (height, width, channels).", field
            ) from None
        return self._shades(stack, None, what, field)

    def describe(self) -> list[Record]:
        shape = [self.grid.patch, self.grid.patch, self.grid.channels]
        return [
            {"name": name, "type": "patch", "shape": shape, "min": self.span[0], "max": self.span[1]}
            for name in self.names
        ]

    def spell(self, column: int, value: Any) -> Any:
        pixels = np.asarray(value, float) * (self.span[1] - self.span[0]) + self.span[0]
        return pixels.reshape(self.grid.patch, self.grid.patch, -1).squeeze().round(4).tolist()

    def to_record(self) -> Record:
        overview = asdict(self.overview) if self.overview else None
        return {"grid": asdict(self.grid), "span": list(self.span), "overview": overview}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        overview = Grid(**record["overview"]) if record["overview"] else None
        return cls(Grid(**record["grid"]), (record["span"][0], record["span"][1]), overview)


class LazyValues:
    """Stands in for an array of values, and reads only the rows that are asked for."""

    ndim = 3

    def __init__(self, schema: ImageSchema, images: Images) -> None:
        self._schema = schema
        self._images = images
        self.shape = (len(images), len(schema.names), schema.grid.numbers)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Ints | Bools | slice) -> Floats:
        return self._schema.values(self._images[rows])


def _spread_gaps(values: Floats) -> None:
    """Empty each patch that has an empty pixel."""
    values[np.isnan(values).any(axis=-1)] = np.nan


def _names(grid: Grid, prefix: str) -> list[str]:
    return [f"{prefix}r{row}c{column}" for row in range(grid.rows) for column in range(grid.columns)]
