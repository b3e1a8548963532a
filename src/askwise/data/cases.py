"""Cases as arrays, and what turns a user's table or images into them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from askwise.arrays import Bools, Floats, Ints, Record


@dataclass(frozen=True)
class Cases:
    values: Floats
    """(cases, columns), NaN where there is no evidence. For images, (cases, patches, numbers in a patch)."""
    answered: Bools
    """(cases, columns): the cells that are not empty. An unseen category is answered, and NaN."""

    def __len__(self) -> int:
        return len(self.answered)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Cases":
        return Cases(self.values[rows], self.answered[rows])


class Schema(ABC):
    """The columns that a model was fitted on."""

    names: list[str]
    levels: Ints
    """For each column, its number of categories, or 0 if it holds numbers."""

    @abstractmethod
    def number_of(self, name: object, field: tuple[str, ...] = ()) -> int:
        """The position of the column that a user means by `name`, or an error that suggests one."""

    @abstractmethod
    def batches(self, data: Any, size: int) -> Iterator[Cases]:
        """Recorded cases, at most `size` at a time. Unseen categories get one warning in all."""

    @abstractmethod
    def case(self, known: Mapping[Any, Any], strict: bool = True) -> Cases:
        """One live case. An unseen category is an error if `strict`, and a warning otherwise."""

    @abstractmethod
    def describe(self) -> list[Record]:
        """For each column its `name` and `type`, and the answers that it takes, as JSON types."""

    @abstractmethod
    def spell(self, column: int, value: Any) -> Any:
        """An encoded value as the user would write it, as a JSON type."""

    @abstractmethod
    def to_record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record) -> Self: ...
