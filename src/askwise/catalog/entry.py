"""One row of a catalog."""

from dataclasses import dataclass

from askwise._utils.arrays import Record
from askwise.catalog.conditions import Clause


@dataclass(frozen=True)
class Entry:
    """An item, or a fee if it reveals no column."""

    name: str
    cost: float
    columns: tuple[int, ...] = ()
    requires: tuple[str, ...] = ()
    question: str = ""
    only_if: str = ""
    """The condition as the user wrote it."""
    clauses: tuple[Clause, ...] = ()
    """The same condition, parsed."""
    always: bool = False
    delay: float | None = None
    """How long the result takes. An item with a delay of 0 uses no round."""
    each_round: bool = False
    """For a fee: whether it is paid in every round that needs it."""

    def to_record(self) -> Record:
        return vars(self) | {"clauses": [clause.to_record() for clause in self.clauses]}

    @classmethod
    def from_record(cls, record: Record) -> "Entry":
        sequences: Record = {
            "columns": tuple(record["columns"]),
            "requires": tuple(record["requires"]),
            "clauses": tuple(map(Clause.from_record, record.get("clauses", ()))),
        }
        return cls(**record | sequences)
