"""`tree`: one decision tree, which asks for the split at the case's node."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.threads import in_threads
from askwise.catalog.situation import SLACK, Situation
from askwise.models.base import Assessment, Layout, Model, Problem, known_in

_FAINT = 0.04
"""Past a split that is not known a case goes both ways, until its share falls to this."""
_LEAST_DEPTH = 10
"""Where the horizon takes in every item it is no limit, and a tree may split the same few columns again."""
_PARENT = 3.0
"""A node's estimate counts its parent's as this many rows."""


@dataclass(frozen=True)
class Tree(Model):
    """Arrays are by node. A leaf has column -1."""

    takes_ordered = False

    layout: Layout
    column: Ints
    threshold: Floats
    """A case goes right if its number is above this, or its category is this."""
    children: Ints
    left_share: Floats
    moments: Floats
    """The share of each class, or the mean and the mean square."""
    gain: Floats

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        def loss(leaf: int) -> float:
            target = problem.target[problem.valid]
            predicted = cls._grown(problem, problem.train, leaf).predict(problem.values[problem.valid])
            if problem.layout.classes:
                return -np.log(predicted[np.arange(len(target)), target].clip(1e-3)).mean()
            return ((predicted[:, 0] - target) ** 2).mean()

        leaves = (50, 20, 5, 1)
        return cls._grown(
            problem, np.arange(len(problem.target)), leaves[np.argmin(in_threads(loss, leaves))]
        )

    @classmethod
    def _grown(cls, problem: Problem, rows: Ints, leaf: int) -> Self:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        layout, target = problem.layout, problem.target[rows]
        rows_kept = problem.values[rows]
        source, level = _questions(rows_kept, layout.levels)
        table = rows_kept[:, source].astype(np.float32)
        table = np.where((level < 0) | np.isnan(table), table, table == level)
        depth = layout.horizon if layout.horizon < len(layout.catalog) else max(layout.horizon, _LEAST_DEPTH)
        size = {"max_depth": depth, "min_samples_leaf": leaf, "random_state": problem.seed % 2**32}
        grower = (
            DecisionTreeClassifier(criterion="entropy", **size)
            if layout.classes
            else DecisionTreeRegressor(**size)
        )
        tree = grower.fit(table, target).tree_
        splits, asked = tree.children_left >= 0, tree.feature.clip(0)
        children, count = np.c_[tree.children_left, tree.children_right], tree.weighted_n_node_samples
        moments = _moments(tree, grower, layout.classes)
        spread = special.entr(moments).sum(axis=1) if layout.classes else tree.impurity
        gain = (spread - (count * spread)[children].sum(axis=1) / count).clip(0) * splits
        for node in np.flatnonzero(splits):
            weight = count[children[node], None]
            moments[children[node]] = (weight * moments[children[node]] + _PARENT * moments[node]) / (
                weight + _PARENT
            )
        threshold = np.where(level[asked] < 0, tree.threshold, level[asked])
        column = np.where(splits, source[asked], -1)
        return cls(layout, column, threshold, children, count[children[:, 0]] / count, moments, gain)

    def predict(self, values: Floats) -> Floats:
        case, node, share = self._descend(values, np.zeros(values.shape, bool))
        moments = np.zeros((len(values), self.moments.shape[1]))
        np.add.at(moments, case, share[:, None] * self.moments[node])
        if self.layout.classes:
            return moments / moments.sum(axis=1, keepdims=True)
        return np.c_[moments[:, 0], np.sqrt((moments[:, 1] - moments[:, 0] ** 2).clip(1e-12))]

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        catalog = situation.catalog
        open_columns = catalog.columns_of(situation.remaining) & ~known_in(values)
        case, node, share = self._descend(values, open_columns)
        waiting = (self.column[node] >= 0) & open_columns[case, self.column[node]]
        gain, wanted = np.zeros(situation.offer.shape), np.zeros(situation.offer.shape, bool)
        for column in np.unique(self.column[node[waiting]]):
            here = waiting & (self.column[node] == column)
            items = np.arange(len(catalog)) == np.c_[catalog.sources[column]]
            leads = np.flatnonzero(catalog.with_prerequisites(items).any(axis=0))
            np.add.at(gain, (case[here, None], leads), (share * self.gain[node])[here, None])
            wanted[case[here, None], leads] = True
        greedy = Assessment.greedy(gain, situation)
        return replace(greedy, score=greedy.score + SLACK * wanted, wanted=wanted)

    def _descend(self, values: Floats, halts: Bools) -> tuple[Ints, Ints, Floats]:
        """The nodes where each case ends, and its share in each. It waits at a column in `halts`."""
        case, node, share = np.arange(len(values)), np.zeros(len(values), int), np.ones(len(values))
        ends = [(case[:0], node[:0], share[:0])]
        while len(case):
            column = self.column[node]
            value, threshold = values[case, column], self.threshold[node]
            unknown = np.isnan(value)
            ended = (column < 0) | (unknown & (halts[case, column] | (share < _FAINT)))
            ends.append((case[ended], node[ended], share[ended]))
            right = np.where(
                self.layout.levels[column] > 0, value == threshold, value.astype(np.float32) > threshold
            )
            left = np.where(unknown, self.left_share[node], ~right)
            shares = np.c_[left, 1 - left] * (share * ~ended)[:, None]
            going, side = np.nonzero(shares)
            case, node, share = case[going], self.children[node[going], side], shares[going, side]
        case, node, share = map(np.concatenate, zip(*ends, strict=True))
        return case, node, share

    def to_record(self) -> Record:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout, **record)


def _questions(values: Floats, levels: Ints) -> tuple[Ints, Ints]:
    """The column of each possible question, and its category or -1. Only the 64 commonest are asked about."""
    source, level = [], []
    for column, count in enumerate(levels):
        seen = values[:, column][~np.isnan(values[:, column])].astype(int) if count else None
        asked = [-1] if seen is None else np.argsort(-np.bincount(seen, minlength=count), kind="stable")[:64]
        source += [column] * len(asked)
        level += list(asked)
    return np.array(source), np.array(level)


def _moments(tree: Any, grower: Any, classes: int) -> Floats:
    if not classes:
        return np.c_[tree.value[:, 0, 0], tree.impurity + tree.value[:, 0, 0] ** 2]
    shares = np.zeros((tree.node_count, classes))
    shares[:, grower.classes_] = tree.value[:, 0]
    return shares


METHOD = Tree
