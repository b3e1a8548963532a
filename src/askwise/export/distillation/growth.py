"""Grow a tree best split first, then prune it to a number of leaves.

A split is judged by the best endings that its two sides could have, each with purchases and scores of its
own. So a branch is made only where it does better than one list of items for all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.conditions import Clause
from askwise.catalog.items import Catalog
from askwise.export.distillation.features import round_neighbours, split_gain
from askwise.export.distillation.leaves import LEAF_PARTS, Leaf, Leaves, Objective
from askwise.export.distillation.purchases import Items, Route
from askwise.export.distillation.scores import LEAST_CASES, Target
from askwise.models._protocol import ESSENTIAL, ClassScore, Node, Score

_COLUMNS_TRIED = (2, 1, 1, 1)
"""How many columns each kind of label proposes."""
_MOST_LABELS = 12
_ROUNDING_LOSS = 0.005
"""The share of a split's gain that a rounder threshold may cost."""
_OVERGROWTH = 1.5
"""The tree grows this many times as large as it may stay, since one split may only prepare the next."""
_PATIENCE = 0.01
"""Among leaves whose best split gains nothing, those with the most left to gain are split first."""
_DEEPEST = 40
_TIE = 1e-12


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


def best_trees(leaves: Leaves, rows: Ints, settings: list[tuple[int, Objective]]) -> list[Pruned]:
    """On these rows of the sample, the best tree for each most number of leaves and objective.

    Settings that differ only in their size and their pruning share one growth.
    """
    largest = max(size for size, _ in settings)
    grown = cache(lambda objective: _Growth(replace(leaves, objective=objective), largest, rows))
    return [
        grown(replace(objective, pruning=1.0)).pruned(size, objective.pruning) for size, objective in settings
    ]


class _Growth:
    def __init__(self, leaves: Leaves, max_leaves: int, rows: Ints) -> None:
        self.leaves = leaves
        self.root = _Branch(leaves.fit(rows, Route()))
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

    def pruned(self, max_leaves: int, pruning: float) -> Pruned:
        """The best tree of at most `max_leaves`. It is the same as if growth had been for that size."""
        best = min(self._subtrees(self.root, max_leaves, pruning).values(), key=lambda tree: tree.value)
        return best._replace(root=_without_idle_items(best.root, self.leaves.purchases.catalog))

    def _subtrees(self, branch: _Branch, max_leaves: int, pruning: float) -> dict[int, Pruned]:
        """The best subtree for each number of leaves."""
        leaf = branch.leaf
        split = branch.split
        surcharge = (pruning - 1) * self.leaves.objective.penalty * leaf.parts
        best = {1: Pruned(leaf.node, leaf.value + surcharge, leaf.cost)}
        if split is None or branch.leaves_when_split > _OVERGROWTH * max_leaves:
            return best
        failing, passing = (self._subtrees(child, max_leaves, pruning) for child in split.children)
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
            for test in _proposals(leaf, self.leaves)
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
        """For now, a case whose value is not known goes with the majority."""
        leaves = self.leaves
        leaf = branch.leaf
        values = leaves.sample.values[leaf.rows]
        weights = leaves.sample.weights[leaf.rows]
        known_weight = weights @ ~np.isnan(values[:, test.column])
        most_pass = int(weights @ test.holds(values) > known_weight / 2)
        node = Node(items, leaf.node.estimate, test=test, if_unknown=most_pass)

        passes = node.child_of(values) == 1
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


# The tests that are worth trying at a leaf


def _proposals(leaf: Leaf, leaves: Leaves) -> list[Clause]:
    """The splits that best predict the outcome, the leaf's residual, its slopes, and the model's choices.

    The last two find an item that tells nothing itself, but says which other items matter.
    """
    sample = leaves.sample
    rows = leaf.rows
    weights = sample.weights[rows]
    scale = leaves.output_scale(leaf.node.estimate)
    labels = [
        sample.outputs[rows] * scale,
        leaf.residual * scale,
        _slope_gradients(leaf, sample.values[rows], leaf.residual * scale),
        _choices(sample.choices, rows),
    ]
    gains = leaves.features.bins.gains(rows, weights, labels)

    prices = leaves.prices.given(leaf.route.had) + leaves.purchases.catalog.typical_cost
    tests: list[Clause] = []
    for label, gain, count in zip(labels, gains, _COLUMNS_TRIED, strict=True):
        tests += islice(_tests_by_merit(leaf, leaves, label, gain / prices), count)
    return list(dict.fromkeys(tests))


def _tests_by_merit(leaf: Leaf, leaves: Leaves, label: Floats, merit: Floats) -> Iterator[Clause]:
    """The best test for `label` of each column that can be had, in the order of the columns' `merit`."""
    sample = leaves.sample
    features = leaves.features
    least_weight = LEAST_CASES / sample.size
    weighted = sample.weights[leaf.rows, None] * np.c_[np.ones(len(label)), label]
    for position in np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 1e-12)]:
        column = int(features.columns[position])
        if leaves.purchases.for_columns(leaf.route, (), [column]) is None:
            continue
        cells = sample.values[leaf.rows, column]
        known = ~np.isnan(cells)
        if features.bins.is_category[position]:
            test = _best_categories(column, cells[known], weighted[known], least_weight)
        else:
            test = _best_threshold(
                column, features.types[column], cells[known], weighted[known], least_weight
            )
        if test is not None:
            yield test


def _slope_gradients(leaf: Leaf, values: Floats, residual: Floats) -> Floats:
    """(rows, terms): the main direction of the residual, times each standardised term of the scores.

    Where its mean differs between the two sides of a split, so does the best slope for that term.
    """
    terms = [term for score in leaf.node.scores for term in score.terms][:_MOST_LABELS]
    if not terms:
        return np.zeros((len(values), 1))
    points = np.stack([term.of(values) for term in terms], axis=1)
    standardised = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    direction = np.linalg.eigh(residual.T @ residual).eigenvectors[:, -1:]
    return residual @ direction * standardised


def _choices(choices: Bools, rows: Ints) -> Floats:
    """(rows, a few items): those on which the model's purchases differ most. A row not replayed has 0."""
    replayed = rows < len(choices)
    bought = choices[rows[replayed]]
    share = bought.sum(axis=0) / max(len(bought), 1)
    varied = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_LABELS]
    label = np.zeros((len(rows), len(varied)))
    label[replayed] = bought[:, varied] - share[varied]
    return label


def _gains_below(weighted: Floats, least_weight: float) -> Floats:
    """(rows + 1,): the gain from parting the first so many rows from the rest.

    `weighted` holds each row's weight, then its labels times that weight.
    """
    below = np.r_[np.zeros((1, weighted.shape[1])), weighted.cumsum(axis=0)]
    gain = split_gain(below, below[-1]).sum(axis=1)
    return gain * (np.minimum(below[:, 0], below[-1, 0] - below[:, 0]) >= least_weight)


def _best_threshold(
    column: int, column_type: str, cells: Floats, weighted: Floats, least_weight: float
) -> Clause | None:
    order = np.argsort(cells, kind="stable")
    cells = cells[order]
    gain = _gains_below(weighted[order], least_weight)
    gain[1:-1] *= cells[1:] > cells[:-1]
    best = gain.argmax()
    if gain[best] <= 0:
        return None
    for threshold in round_neighbours((cells[best - 1] + cells[best]) / 2, column_type):
        failing = {">=": cells.searchsorted(threshold, "left"), ">": cells.searchsorted(threshold, "right")}
        for operator, count in failing.items():
            if gain[count] < (1 - _ROUNDING_LOSS) * gain[best]:
                continue
            # On a scale of tenths, ">= 5.7" says more than "> 5.6".
            if operator == ">" and _digits(cells[count]) <= _digits(threshold) and column_type == "number":
                return Clause(column, ">=", (float(cells[count]),))
            return Clause(column, operator, (threshold,))
    return Clause(column, ">=", (float(cells[best]),))


def _digits(number: float) -> int:
    return len(repr(float(number)).replace(".", "").strip("-0"))


def _best_categories(column: int, cells: Floats, weighted: Floats, least_weight: float) -> Clause | None:
    """Order the categories along the main direction of their mean labels, and cut that order in two."""
    categories, inverse = np.unique(cells, return_inverse=True)
    sums = np.zeros((len(categories), weighted.shape[1]))
    np.add.at(sums, inverse, weighted)
    weight = sums[:, :1]
    deviation = sums[:, 1:] / weight - sums[:, 1:].sum(axis=0) / weight.sum()
    direction = np.linalg.svd(deviation * np.sqrt(weight), full_matrices=False).Vh[0]
    order = np.argsort(deviation @ direction, kind="stable")
    gain = _gains_below(sums[order], least_weight)
    best = gain.argmax()
    if gain[best] <= 0:
        return None
    sides = [sorted(side.tolist()) for side in np.split(categories[order], [best])]
    # Of two categories the later one is named, so that a test reads "yes" and not "no".
    shorter = min(sides, key=lambda side: (len(side), -side[-1]))
    return Clause(column, "in", tuple(shorter))


# Values that cannot be had


def with_safe_unknowns(node: Node, rows: Ints, leaves: Leaves) -> Node:
    """The tree, for cases that lack a value. `rows` are those of the sample that come to `node`.

    To guess a branch, or to count a term as its mean, may lead to a sure answer that rests on nothing. So
    each value is hidden in turn from the cases that need it. Where going on does worse than the answer that
    they had so far, they stop with that answer.
    """
    task = leaves.sample.task
    if node.test is None:
        blocks = zip(node.scores, leaves.targets, task.split(node.estimate), strict=False)
        scores = [_with_essentials(score, target, own, rows, leaves) for score, target, own in blocks]
        return replace(node, scores=tuple(scores))

    branches = node.branches(leaves.sample.values, rows)
    children = tuple(with_safe_unknowns(child, its_rows, leaves) for child, its_rows in branches)
    hidden = _without(node.test.column, rows, leaves)

    def surprisal(choice: Node) -> float:
        blocks = zip(leaves.targets, task.split(choice.predict(hidden, task)), strict=True)
        return float(sum(target.surprisal(block, rows) for target, block in blocks))

    stopping = replace(node, children=(*children, Node((), node.estimate)), if_unknown=2)
    following = min((replace(node, children=children, if_unknown=side) for side in (0, 1)), key=surprisal)
    return following if surprisal(following) <= surprisal(stopping) + _TIE else stopping


def _with_essentials(score: Score, target: Target, estimate: Floats, rows: Ints, leaves: Leaves) -> Score:
    """A number's score needs no such terms, since its deviation grows with each value that it lacks."""
    columns = {term.column for term in score.terms}
    if not isinstance(score, ClassScore) or (len(columns) == 1 and len(leaves.targets) == 1):
        return score
    unscored = target.surprisal(np.tile(estimate, (len(rows), 1)), rows)
    essential = {
        column
        for column in columns
        if target.surprisal(score.predict(_without(column, rows, leaves), target.task), rows)
        > unscored + _TIE
    }
    if not essential:
        return score
    terms = tuple(
        replace(term, if_unknown=ESSENTIAL) if term.column in essential else term for term in score.terms
    )
    return ClassScore(terms, np.r_[score.cuts, ESSENTIAL / 2], np.r_[score.bands, [estimate]])


def _without(column: int, rows: Ints, leaves: Leaves) -> Floats:
    """The values of `rows`, less `column` and those that always come with it."""
    sources = leaves.purchases.catalog.sources
    values = leaves.sample.values[rows]
    values[:, [other for other in range(values.shape[1]) if sources[other] == sources[column]]] = np.nan
    return values
