"""An exported protocol as a model: its tree, the scores at its endings, and how it is followed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.catalog.conditions import Clause
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment, Layout, Model, Problem, known_in
from askwise.tasks import Task

CUT_TOLERANCE = 1e-9
"""A total this little below a cut has reached it. On paper 0.7 + 0.1 is 0.8, and in floats it is less."""
ESSENTIAL = 1e12
"""The points for an unknown value that a score for classes cannot do without. They take the total to a last
band, which holds the ending's own estimate."""


@dataclass(frozen=True)
class Term:
    """`points` for each unit of the column, or with a `test`, `points` if the test holds."""

    column: int
    test: Clause | None
    points: float
    if_unknown: float
    """The points for a case whose value is not known: about their mean, or `ESSENTIAL`."""
    variance: float = 0.0
    """For a numeric target, what not knowing the value adds to the variance of the answer."""

    def of(self, values: Floats) -> Floats:
        cells = values[:, self.column]
        units = cells if self.test is None else self.test.holds(values)
        return np.where(np.isnan(cells), self.if_unknown, self.points * units)

    def to_record(self) -> Record:
        return vars(self) | {"test": self.test and self.test.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> "Term":
        parts: Record = {"test": record["test"] and Clause.from_record(record["test"])}
        return cls(**record | parts)


@dataclass(frozen=True)
class Score(ABC):
    """The short linear score that an ending may hold, one for each target."""

    terms: tuple[Term, ...]

    @abstractmethod
    def predict(self, values: Floats, task: Task) -> Floats:
        """(cases, width): the block of a prediction that belongs to the single `task`."""

    def to_record(self) -> Record:
        return vars(self) | {"terms": [term.to_record() for term in self.terms]}

    @staticmethod
    def from_record(record: Record) -> "Score":
        kind = ClassScore if "bands" in record else NumberScore
        parts: Record = {"terms": tuple(map(Term.from_record, record["terms"]))}
        return kind(**record | parts)


@dataclass(frozen=True)
class ClassScore(Score):
    """The total falls into a band, and each band has its probabilities."""

    cuts: Floats
    """(bands - 1,), rising: the least total of each band after the first."""
    bands: Floats
    """(bands, classes)."""

    def predict(self, values: Floats, task: Task) -> Floats:
        total = total_of(self.terms, values)
        return self.bands[np.searchsorted(self.cuts - CUT_TOLERANCE, total, side="right")]


@dataclass(frozen=True)
class NumberScore(Score):
    """The answer is `constant` plus the total, kept between `low` and `high`. All are in the user's units."""

    constant: float
    low: float
    high: float
    std: float

    def predict(self, values: Floats, task: Task) -> Floats:
        mean = (self.constant + total_of(self.terms, values)).clip(self.low, self.high)
        variance = np.full(len(values), self.std**2)
        for term in self.terms:
            variance += term.variance * np.isnan(values[:, term.column])
        return np.c_[mean - task.mean, np.sqrt(variance)] / task.scale


def total_of(terms: tuple[Term, ...], values: Floats) -> Floats:
    """(cases,). The terms are added in their order, as in every exported form."""
    return sum((term.of(values) for term in terms), np.zeros(len(values)))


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
    """For the cases that fail the test, and for those that pass it. A third may stop those of which the
    tested value is not known. It only repeats this node's estimate, and does not count as a leaf."""
    if_unknown: int = 0
    """The child that a case goes to when the tested value is not known."""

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

    def child_of(self, values: Floats) -> Ints:
        """(cases,): the position of the child that each goes to."""
        assert self.test is not None
        return np.where(np.isnan(values[:, self.test.column]), int(self.if_unknown), self.test.holds(values))

    def branches(self, values: Floats, rows: Ints) -> list[tuple["Node", Ints]]:
        """Each child, with those of `rows` that go to it."""
        if not self.children:
            return []
        chosen = self.child_of(values[rows])
        return [(child, rows[chosen == position]) for position, child in enumerate(self.children)]

    def predict(self, values: Floats, task: Task) -> Floats:
        """The answer at the last node where each case has evidence."""
        prediction = np.empty((len(values), task.width))
        known = known_in(values)
        visits: list[tuple[Node, Ints]] = [(self, np.arange(len(values)))]
        while visits:
            node, rows = visits.pop()
            prediction[rows] = node.estimate
            rows = rows[known[np.ix_(rows, np.array(node.evidence, int))].any(axis=1)]
            if not len(rows):
                continue
            if node.scores:
                by_target = zip(node.scores, task.parts, strict=True)
                prediction[rows] = np.hstack([score.predict(values[rows], part) for score, part in by_target])
            visits += node.branches(values, rows)
        return prediction

    def nodes(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for child in self.children:
            yield from child.nodes()

    @property
    def leaf_count(self) -> int:
        return sum(child.leaf_count for child in self.children[:2]) or 1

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


@dataclass(frozen=True)
class Protocol(Model):
    """The exported forms follow the same two walks as `predict` and `assess`."""

    is_protocol = True
    takes_several = True

    layout: Layout
    root: Node
    per_round: int | None
    """The most items of a node that are asked for at once. None means all of them."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        raise AskwiseError("A protocol is not fitted: it is exported from a fitted model.")

    def predict(self, values: Floats) -> Floats:
        return self.root.predict(values, self.layout.task)

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        """Each case wants the items still due at the first node on its path that has any.

        A case with a pending result waits at a test of an unknown value, and does not guess its branch.

        The items of a node share what it is expected to gain. No threshold on gains stops a protocol, so
        going on is worth infinitely much.
        """
        catalog = situation.catalog
        known = known_in(values)
        obtainable = situation.remaining
        if catalog.conditions:
            obtainable = obtainable & catalog.conditions.hold(values)
        score = np.zeros(situation.offer.shape)
        gain = np.zeros(situation.offer.shape)

        visits: list[tuple[Node, Ints]] = [(self.root, np.arange(len(values)))]
        while visits:
            node, rows = visits.pop()
            if node.items:
                due = _due(node, catalog, known[rows], obtainable[rows], situation.remaining[rows])
                position = due.cumsum(axis=1)
                asked = due & (position <= (self.per_round or len(node.items)))
                cells = np.ix_(rows, np.array(node.items))
                score[cells] = asked / np.maximum(position, 1)
                gain[cells] = asked * self._gain_of(node) / len(node.items)
                rows = rows[~due.any(axis=1)]
            if node.test is not None and situation.pending is not None:
                waits = situation.pending[rows].any(axis=1) & ~known[rows, node.test.column]
                rows = rows[~waits]
            if len(rows):
                visits += node.branches(values, rows)

        wanted = score > 0
        worth = np.where(wanted.any(axis=1), np.inf, 0.0)
        return Assessment(gain, score, worth, (situation.price * wanted).sum(axis=1), wanted)

    def _items_on_path(self, values: Floats) -> list[int]:
        """The items of every node that one case, (1, columns), comes to."""
        node = self.root
        items = list(node.items)
        while node.children:
            node = node.children[node.child_of(values)[0]]
            items += node.items
        return items

    def progress(
        self, values: Floats, billed: Bools, bought: list[int], closed: Bools
    ) -> tuple[list[int], Bools]:
        """Which items a live case is taken to have had, where a panel or its parts could have given a value.

        Returns `bought` with the items on the case's path that its `billed` columns show to be done. Then
        (items,): `closed` with the others on its path, which are not billed for what has another source.
        """
        catalog = self.layout.catalog
        covered = {column for item in bought for column in catalog.items[item].columns}
        done = list(bought)
        avoided = closed.copy()
        for item in self._items_on_path(values):
            shown = [column for column in markers_of(catalog, item) if billed[0, column]]
            if not covered.issuperset(shown) and not closed[item]:
                done.append(item)
            else:
                avoided[item] = True
        return done, avoided

    def _gain_of(self, node: Node) -> float:
        """The uncertainty that is left at `node`, which is the most that going on can remove."""
        return float(self.layout.task.uncertainty(node.estimate))

    def to_record(self) -> Record:
        return {"root": self.root.to_record(), "per_round": self.per_round}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout, Node.from_record(record["root"]), record["per_round"])


def markers_of(catalog: Catalog, item: int) -> list[int]:
    """The columns that show an item to be done, once any of them is known.

    They are those that no other item reveals, or failing that all of its columns.
    """
    columns = catalog.items[item].columns
    return [column for column in columns if len(catalog.sources[column]) == 1] or list(columns)


def _due(node: Node, catalog: Catalog, known: Bools, obtainable: Bools, remaining: Bools) -> Bools:
    """(cases, items of the node): not yet done, and obtainable now or along with what they require."""
    due: dict[int, Bools] = {}
    for item in node.items:
        due[item] = obtainable[:, item] & ~known[:, markers_of(catalog, item)].any(axis=1)
        for required in catalog.required_items[item]:
            due[item] &= ~remaining[:, required] | due.get(required, False)
    return np.stack(list(due.values()), axis=1)
