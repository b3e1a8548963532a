"""The tree of a protocol."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.conditions import Clause
from askwise.models._protocol.scores import Score


@dataclass(frozen=True, eq=False)
class Node:
    """Get `items`, then branch on `test`. A node without a test is an ending, or leaf."""

    items: tuple[int, ...]
    """In the order in which they are asked for. Those that cannot be had are passed over."""
    estimate: Floats
    """(width,): the prediction for a case that has come this far, and of which no more is known."""
    scores: tuple[Score, ...] = ()
    """At a leaf, one for each target or none."""
    test: Clause | None = None
    children: tuple["Node", ...] = ()
    """For the cases that fail the test, and for those that pass it."""
    if_unknown: bool = False
    """Whether a case counts as passing when the tested value is not known."""

    @property
    def fallback(self) -> "Node":
        return self.children[self.if_unknown]

    @lazy
    def own_columns(self) -> list[int]:
        """The columns that its test or its scores read."""
        if self.test is not None:
            return [self.test.column]
        return sorted({term.column for score in self.scores for term in score.terms})

    @lazy
    def evidence(self) -> list[int]:
        """The columns read here and all along the fallbacks. With none known, the answer is `estimate`."""
        return sorted({*self.own_columns, *(self.fallback.evidence if self.children else ())})

    def passes(self, values: Floats) -> Bools:
        assert self.test is not None
        return np.where(np.isnan(values[:, self.test.column]), self.if_unknown, self.test.holds(values))

    def branches(self, values: Floats, rows: Ints) -> list[tuple["Node", Ints]]:
        """Each child, with those of `rows` that go to it."""
        if not self.children:
            return []
        passes = self.passes(values[rows])
        return list(zip(self.children, (rows[~passes], rows[passes]), strict=True))

    def nodes(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for child in self.children:
            yield from child.nodes()

    @property
    def leaf_count(self) -> int:
        return sum(not node.children for node in self.nodes())

    def to_record(self) -> Record:
        return {
            "items": list(self.items),
            "estimate": self.estimate.tolist(),
            "scores": [score.to_record() for score in self.scores],
            "test": self.test and self.test.to_record(),
            "children": [child.to_record() for child in self.children],
            "if_unknown": self.if_unknown,
        }

    @classmethod
    def from_record(cls, record: Record) -> "Node":
        return cls(
            items=tuple(record["items"]),
            estimate=np.array(record["estimate"]),
            scores=tuple(map(Score.from_record, record["scores"])),
            test=record["test"] and Clause.from_record(record["test"]),
            children=tuple(map(cls.from_record, record["children"])),
            if_unknown=record["if_unknown"],
        )
