"""What a model of the whole table can do besides advise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from askwise._utils.arrays import Bools, Floats, Ints

Conditionals = Callable[[int, frozenset[int]], Floats]
"""For a column and a set of others, each row's log-likelihood of the one given the others, up to a
term that depends on that cell alone. NaN where the cell is empty."""


class Generative(ABC):
    """A table here is (cases, columns + 1), with the target last and NaN in an empty cell."""

    @abstractmethod
    def log_density(self, table: Floats, given: Floats, target_scale: float = 1.0) -> Floats:
        """(cases,): log p(the cells of `table` | the cells of `given`). No cell is in both.

        A discrete cell counts by its probability. `target_scale` is a numeric target's unit of
        standardisation, which its density is converted from.
        """

    @abstractmethod
    def sample(self, given: Floats, wanted: Bools, count: int, seed: int) -> Floats:
        """(cases, count, columns + 1): `given`, with joint draws in the `wanted` cells."""

    @abstractmethod
    def marginals(self, given: Floats, count: int) -> Floats:
        """As `sample`, for all empty cells, but each column by itself and with evenly spread draws."""

    @abstractmethod
    def conditionals(self, table: Floats) -> Conditionals: ...

    @abstractmethod
    def held_out(self, target: Any) -> Ints | None:
        """If `target` is that of the training table, row for row: the rows that were not learned from."""
