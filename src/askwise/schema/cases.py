"""Cases as arrays, and what turns a user's table or images into them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy


@dataclass(frozen=True)
class Cases:
    values: Floats
    """(cases, columns), NaN where there is no evidence. For images, (cases, patches, numbers in a patch)."""
    answered: Bools
    """(cases, columns): the cells that are not empty. A refusal or an unseen category is one, and NaN."""
    lacking: tuple[int, ...] = ()
    """The columns that the table did not have at all."""
    recoded: tuple[int, ...] = ()
    """The columns in which most answers were unseen categories, or outside the codebook's range."""
    stakes: Floats | None = None
    """(cases,): by what each case's `error_costs` are multiplied."""

    def __len__(self) -> int:
        return len(self.answered)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Cases":
        stakes = None if self.stakes is None else self.stakes[rows]
        return Cases(self.values[rows], self.answered[rows], self.lacking, self.recoded, stakes)

    @classmethod
    def joined(cls, parts: Sequence["Cases"]) -> "Cases":
        values = np.concatenate([part.values for part in parts])
        answered = np.concatenate([part.answered for part in parts])
        stakes = [part.stakes for part in parts if part.stakes is not None]
        return replace(
            parts[0], values=values, answered=answered, stakes=np.concatenate(stakes) if stakes else None
        )


class Schema(ABC):
    """The columns that a model was fitted on."""

    names: list[str]
    levels: Ints
    """For each column, its number of categories, or 0 if it holds numbers."""

    @lazy
    def sources(self) -> dict[str, tuple[int, ...]]:
        """For each column of the user's table, the columns that it became. That is nearly always one."""
        sources: dict[str, tuple[int, ...]] = {}
        for number, name in enumerate(self.names):
            source = self.source_of(name)
            sources[source] = (*sources.get(source, ()), number)
        return sources

    def source_of(self, name: str) -> str:
        """The column of the user's table that a column is, or is a part of."""
        return name

    def question_of(self, name: str) -> str:
        """What the codebook asks for a column or a source. Empty if it gives no question."""
        return ""

    def outcomes(self, y: Any) -> Any:
        """A later target, or a table of targets, with its missing codes emptied."""
        return y

    def unusual(self, values: Floats) -> Bools:
        """(cases, columns): the values that are far outside what training saw."""
        return np.zeros(values.shape[:2], bool)

    def warnings(self, case: Cases) -> list[str]:
        """A sentence for each unusual value of one case."""
        return []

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
