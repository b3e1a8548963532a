"""Lets a method that is made for tables work on images."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from askwise._utils.arrays import Floats, Record
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.models.base import Assessment, Layout, Model, Problem
from askwise.schema.image_grid import Grid

MOST_COLUMNS = 1024
"""Past this many numbers in an image, the method sees each patch as the means of a few blocks."""
_NUMBERS_AT_ONCE = 2**23


class OnPatches(Model):
    """Shows `inner` a table in which each patch is a panel of columns."""

    def __init__(self, inner: Model, layout: Layout, grid: Grid, side: int) -> None:
        self.inner = inner
        self.layout = layout
        self.grid = grid
        self.side = side
        """Each patch is averaged down to this many pixels square."""
        # These belong to the class in other models. Here they depend on the method inside.
        vars(self).update(plans=inner.plans, batch=inner.batch, takes_ordered=inner.takes_ordered)

    @classmethod
    def around(cls, method: type[Model], problem: Problem) -> tuple[Self, Self]:
        """`fit_with_early` of `method`, on a problem whose values are patches."""
        grid = Grid(**problem.options["image"]["grid"])
        side = _largest_side(grid, patches=problem.values.shape[1])
        layout = _flat_layout(problem.layout, grid, side)
        flat = replace(problem, layout=layout, values=_flat_table(problem.values, grid, side))
        final, early = method.fit_with_early(flat)
        return cls(final, problem.layout, grid, side), cls(early, problem.layout, grid, side)

    @classmethod
    def restore(cls, method: type[Model], record: Record, layout: Layout) -> Self:
        grid = Grid(**record["grid"])
        side = record["side"]
        inner = method.from_record(record["inner"], _flat_layout(layout, grid, side))
        return cls(inner, layout, grid, side)

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        raise TypeError("OnPatches needs a method: use OnPatches.around.")

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        raise TypeError("OnPatches needs a method: use OnPatches.restore.")

    def predict(self, values: Floats) -> Floats:
        return self.inner.predict(_flat(values, self.grid, self.side))

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        catalog = _panels(situation.catalog, self.side**2 * self.grid.channels)
        return self.inner.assess(_flat(values, self.grid, self.side), replace(situation, catalog=catalog))

    def to_record(self) -> Record:
        return {"inner": self.inner.to_record(), "grid": vars(self.grid).copy(), "side": self.side}


def _largest_side(grid: Grid, patches: int) -> int:
    """The largest divisor of a patch's side at which an image has at most `MOST_COLUMNS` numbers."""
    divisors = [side for side in range(1, grid.patch + 1) if grid.patch % side == 0]
    return max((side for side in divisors if patches * side**2 * grid.channels <= MOST_COLUMNS), default=1)


def _flat_table(values: Any, grid: Grid, side: int) -> Floats:
    """`_flat` of the training images. Those that are not in memory are read a part at a time."""
    if isinstance(values, np.ndarray):
        return _flat(values, grid, side)
    count, patches, numbers = values.shape
    size = max(1, _NUMBERS_AT_ONCE // (patches * numbers))
    return np.concatenate(
        [_flat(values[start : start + size], grid, side) for start in range(0, count, size)]
    )


def _flat(values: Floats, grid: Grid, side: int) -> Floats:
    """(cases, patches, numbers) to (cases, columns), each patch averaged down to `side` pixels square."""
    cases, patches, _ = values.shape
    if side < grid.patch:
        block = grid.patch // side
        lines = values.reshape(cases, patches, side, block, grid.patch * grid.channels).mean(axis=3)
        values = lines.reshape(cases, patches, side, side, block, grid.channels).mean(axis=4)
    return values.reshape(cases, patches * side**2 * grid.channels)


def _flat_layout(layout: Layout, grid: Grid, side: int) -> Layout:
    width = side**2 * grid.channels
    return replace(layout, levels=np.repeat(layout.levels, width), catalog=_panels(layout.catalog, width))


@lru_cache(maxsize=16)
def _panels(catalog: Catalog, width: int) -> Catalog:
    """The same items, where each column has become `width` columns."""
    if width == 1:
        return catalog
    entries = []
    for entry in catalog.entries:
        columns = tuple(column * width + part for column in entry.columns for part in range(width))
        entries.append(replace(entry, columns=columns))
    return Catalog(entries, catalog.width * width)
