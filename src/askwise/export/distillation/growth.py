"""Grow a tree best split first, then prune it to a number of leaves.

A split is judged by the best endings that its two sides could have, each with purchases and scores of its
own. So a branch is made only where it does better than one list of items for all.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from askwise.catalog.conditions import Clause
from askwise.catalog.items import Catalog
from askwise.export.distillation.leaves import LEAF_PARTS, Leaf, Leaves
from askwise.export.distillation.proposals import proposals
from askwise.export.distillation.routes import Items, Route
from askwise.models._protocol import Node

_OVERGROWTH = 1.5
"""The tree grows this many times as large as it may stay, since one split may only prepare the next."""
_PATIENCE = 0.01
"""Among leaves whose best split gains nothing, those with the most left to gain are split first."""
_DEEPEST = 40


@dataclass
class _Split:
    node: Node
    """Without its children."""
    cost: float
    children: list["_Branch"]
    value: float
    """Of buying its items and ending in its two children."""


@dataclass
class _Branch:
    leaf: Leaf
    depth: int = 0
    split: _Split | None = None
    leaves_when_split: float = math.inf


class Pruned(NamedTuple):
    root: Node
    value: float
    cost: float


class Growth:
    def __init__(self, leaves: Leaves, max_leaves: int) -> None:
        self.leaves = leaves
        self.root = _Branch(leaves.fit(np.arange(len(leaves.sample.values)), Route()))
        frontier: list[_Branch] = []
        newest = [self.root]
        for count in range(2, int(_OVERGROWTH * max_leaves) + 1):
            for branch in newest:
                branch.split = self._best_split(branch)
            frontier += [branch for branch in newest if branch.split is not None]
            if not frontier:
                break
            best = frontier.pop(int(np.argmax([_promise(branch) for branch in frontier])))
            assert best.split is not None
            best.leaves_when_split = count
            newest = best.split.children

    def pruned(self, max_leaves: int) -> Pruned:
        """The best tree of at most `max_leaves`. It is the same as if growth had been for that size."""
        best = min(self._subtrees(self.root, max_leaves).values(), key=lambda tree: tree.value)
        return best._replace(root=_without_idle_items(best.root, self.leaves.purchases.catalog))

    def _subtrees(self, branch: _Branch, max_leaves: int) -> dict[int, Pruned]:
        """The best subtree for each number of leaves."""
        leaf = branch.leaf
        split = branch.split
        best = {1: Pruned(leaf.node, leaf.value, leaf.cost)}
        if split is None or branch.leaves_when_split > _OVERGROWTH * max_leaves:
            return best
        failing, passing = (self._subtrees(child, max_leaves) for child in split.children)
        for failing_count, left in failing.items():
            for passing_count, right in passing.items():
                count = failing_count + passing_count
                value = self.leaves.objective.cost_weight * split.cost + left.value + right.value
                if count <= max_leaves and (count not in best or value < best[count].value):
                    node = replace(split.node, children=(left.root, right.root))
                    best[count] = Pruned(node, value, split.cost + left.cost + right.cost)
        return best

    def _best_split(self, branch: _Branch) -> _Split | None:
        leaf = branch.leaf
        if branch.depth == _DEEPEST or leaf.value < 2 * LEAF_PARTS * self.leaves.objective.penalty:
            return None
        splits = [
            self._split(branch, test, items)
            for test in proposals(leaf, self.leaves)
            for items in self._purchases_for(leaf, test)
        ]
        return min(splits, key=lambda split: split.value, default=None)

    def _purchases_for(self, leaf: Leaf, test: Clause) -> list[Items]:
        """What the test needs. Where rounds are few, also that with all that the leaf would have bought."""
        purchases = self.leaves.purchases
        compulsory = purchases.compulsory(leaf.route)
        alone = purchases.for_columns(leaf.route, compulsory, [test.column])
        if not alone:
            return [] if alone is None else [alone]
        together = alone
        if purchases.rounds < math.inf:
            for item in leaf.node.items:
                together = purchases.added(leaf.route, together, item) or together
        return list(dict.fromkeys([alone, together]))

    def _split(self, branch: _Branch, test: Clause, items: Items) -> _Split:
        """A case whose value is not known goes with the majority, which learns nothing from its outcome."""
        leaves = self.leaves
        leaf = branch.leaf
        values = leaves.sample.values[leaf.rows]
        weights = leaves.sample.weights[leaf.rows]
        known_weight = weights @ ~np.isnan(values[:, test.column])
        most_pass = bool(weights @ test.holds(values) > known_weight / 2)
        node = Node(items, leaf.node.estimate, test=test, if_unknown=most_pass)

        passes = node.passes(values)
        route = leaves.purchases.after(leaf.route, items, test.column)
        children = [leaves.fit(leaf.rows[side], route) for side in (~passes, passes)]
        cost = leaves.mean_cost(leaf.rows, leaf.route, items)
        value = leaves.objective.cost_weight * cost + sum(child.value for child in children)
        return _Split(node, cost, [_Branch(child, branch.depth + 1) for child in children], value)


def _promise(branch: _Branch) -> float:
    assert branch.split is not None
    return max(branch.leaf.value - branch.split.value, 0.0) + _PATIENCE * branch.leaf.value


def _without_idle_items(node: Node, catalog: Catalog) -> Node:
    """A round may have bought items for branches that were pruned."""
    read = {column for below in node.nodes() for column in below.own_columns}
    bought = [item for below in node.nodes() for item in below.items]
    read |= {clause.column for item in bought for clause in catalog.conditions.clauses_of[item]}
    needed = np.zeros((1, len(catalog)), bool)
    for item in bought:
        needed[0, item] = catalog.always[item] or not read.isdisjoint(catalog.items[item].columns)
    needed = catalog.with_prerequisites(needed)
    items = tuple(item for item in node.items if needed[0, item])
    children = tuple(_without_idle_items(child, catalog) for child in node.children)
    return replace(node, items=items, children=children)
