"""How a protocol is followed. The SQL and JavaScript forms follow the same two walks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.errors import AskwiseError
from askwise.models._protocol.nodes import Node
from askwise.models.base import Assessment, Layout, Model, Problem, known_in


@dataclass(frozen=True)
class Protocol(Model):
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
        """The answer at the last node where each case has evidence."""
        task = self.layout.task
        prediction = np.empty((len(values), task.width))
        known = known_in(values)
        visits: list[tuple[Node, Ints]] = [(self.root, np.arange(len(values)))]
        while visits:
            node, rows = visits.pop()
            prediction[rows] = node.estimate
            rows = rows[known[rows][:, node.evidence].any(axis=1)]
            if not len(rows):
                continue
            if node.scores:
                by_target = zip(node.scores, task.parts, strict=True)
                prediction[rows] = np.hstack([score.predict(values[rows], part) for score, part in by_target])
            visits += node.branches(values, rows)
        return prediction

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        """Each case wants the items still due at the first node on its path that has any.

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
            node = node.children[int(node.passes(values)[0])]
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
