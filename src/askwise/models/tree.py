"""`tree`: one decision tree, which asks for the split at the case's node."""

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise._utils.threads import in_threads
from askwise.catalog.situation import SLACK, Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment, Layout, Model, Problem, known_in

_LEAF_SIZES = (50, 20, 5, 1)
"""The smallest number of rows in a leaf is chosen from these, on validation rows."""
_LEAST_SHARE = 0.04
"""At a split whose column is not known a case goes both ways, until its share falls to this."""
_LEAST_DEPTH = 10
"""Where the horizon takes in every item it is no limit, and a tree may split the same few columns again."""
_PARENT_ROWS = 3.0
"""A node's estimate counts its parent's as this many rows."""
_MOST_CATEGORIES = 64
"""Only the commonest categories of a column are split on."""


class _Visits(NamedTuple):
    """Each entry is a share of one case at one node."""

    case: Ints
    node: Ints
    share: Floats


@dataclass(frozen=True)
class Tree(Model):
    """Arrays are by node, and a node comes before its children."""

    options: ClassVar[Record] = {"max_leaves": None}
    takes_ordered = False
    takes_weights = True
    uses_device = False
    takes_several = True

    layout: Layout
    column: Ints
    """The column that is split on, or -1 at a leaf."""
    threshold: Floats
    """A case goes right if its number is above this, or its category is this."""
    children: Ints
    """(nodes, 2): left and right."""
    left_share: Floats
    moments: Floats
    """(nodes, width): for each target, the share of each class, or the mean and the mean square."""
    gain: Floats

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        return cls.fit_with_early(problem)[0]

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        problem = problem.without_noise()
        most = problem.options.get("max_leaves")
        if most is not None and not (isinstance(most, Integral) and int(most) >= 2):
            raise AskwiseError(f"max_leaves must be a whole number, 2 or more, not {most!r:.40}.")
        train, valid = problem.subset(problem.train), problem.subset(problem.valid)
        trees = in_threads(lambda size: cls._grown(train, size), _LEAF_SIZES)
        predictions = [tree.predict(valid.values) for tree in trees]
        best = np.argmin([_mean_loss(prediction, valid) for prediction in predictions])
        final, early = cls._grown(problem, _LEAF_SIZES[best]), trees[best]
        if not problem.task.is_numeric:
            return final, early
        return final._widened(predictions[best], valid), early._widened(predictions[best], valid)

    def _widened(self, prediction: Floats, valid: Problem) -> Self:
        """With the error that the spread within leaves did not account for, on validation rows."""
        squared_error = (prediction[:, 0::2] - valid.task.outputs(valid.target)) ** 2
        shortfall = np.average(squared_error - prediction[:, 1::2] ** 2, axis=0, weights=valid.weights)
        moments = self.moments.copy()
        moments[:, 1::2] += shortfall.clip(0)
        return replace(self, moments=moments)

    @classmethod
    def _grown(cls, problem: Problem, leaf_size: int) -> Self:
        task = problem.task
        feature_column, feature_category = _features(problem.values, problem.layout.levels)
        table = problem.values[:, feature_column].astype(np.float32)
        table = np.where((feature_category < 0) | np.isnan(table), table, table == feature_category)
        learner = _fitted_learner(problem, table, leaf_size)

        tree = learner.tree_
        children = np.c_[tree.children_left, tree.children_right]
        is_split = tree.children_left >= 0
        size = tree.weighted_n_node_samples
        row_moments = task.moments(problem.target)
        if problem.weights is not None:
            row_moments = row_moments * problem.weights[:, None]
        moments = learner.decision_path(table).T @ row_moments / size[:, None]

        uncertainty = task.uncertainty(task.from_moments(moments))
        after_split = (size * uncertainty)[children].sum(axis=1) / size
        for node in np.flatnonzero(is_split):
            below = children[node]
            rows = size[below, None]
            moments[below] = (rows * moments[below] + _PARENT_ROWS * moments[node]) / (rows + _PARENT_ROWS)

        feature = tree.feature.clip(0)
        category = feature_category[feature]
        return cls(
            problem.layout,
            column=np.where(is_split, feature_column[feature], -1),
            threshold=np.where(category < 0, tree.threshold, category),
            children=children,
            left_share=size[tree.children_left] / size,
            moments=moments,
            gain=(uncertainty - after_split).clip(0) * is_split,
        )

    def predict(self, values: Floats) -> Floats:
        ends = self._descend(values, waits_at=np.zeros(values.shape, bool))
        moments = np.zeros((len(values), self.moments.shape[1]))
        np.add.at(moments, ends.case, ends.share[:, None] * self.moments[ends.node])
        return self.layout.task.from_moments(moments)

    def columns_read(self, values: Floats) -> Bools:
        """(cases, columns): those on each case's way down, as far as it knows them."""
        is_read = np.zeros(values.shape, bool)
        case, node, _ = self._descend(values, waits_at=np.isnan(values))
        while (has_parent := node > 0).any():
            case, node = case[has_parent], self._parents[node[has_parent]]
            is_read[case, self.column[node]] = True
        return is_read

    @lazy
    def _parents(self) -> Ints:
        parents = np.zeros(len(self.column), int)
        splits = np.flatnonzero(self.column >= 0)
        parents[self.children[splits]] = splits[:, None]
        return parents

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        catalog = situation.catalog
        obtainable = catalog.columns_of(situation.remaining) & ~known_in(values)
        ends = self._descend(values, waits_at=obtainable)
        end_column = self.column[ends.node]
        waiting = (end_column >= 0) & obtainable[ends.case, end_column]
        end_gain = ends.share * self.gain[ends.node]

        gain = np.zeros(situation.offer.shape)
        wanted = np.zeros(situation.offer.shape, bool)
        for column in np.unique(end_column[waiting]):
            here = waiting & (end_column == column)
            sources = np.arange(len(catalog)) == np.c_[catalog.sources[column]]
            needed = np.flatnonzero(catalog.with_prerequisites(sources).any(axis=0))
            cells = (ends.case[here, None], needed)
            np.add.at(gain, cells, end_gain[here, None])
            wanted[cells] = True
        greedy = Assessment.greedy(gain, situation)
        return replace(greedy, score=greedy.score + SLACK * wanted, wanted=wanted, reach=None)

    def _descend(self, values: Floats, waits_at: Bools) -> _Visits:
        """The nodes where each case ends: leaves, and splits on the unknown columns that it `waits_at`."""
        case = np.arange(len(values))
        node = np.zeros(len(values), int)
        share = np.ones(len(values))
        ends = [_Visits(case[:0], node[:0], share[:0])]
        while len(case):
            column = self.column[node]
            value = values[case, column]
            unknown = np.isnan(value)
            stops_here = waits_at[case, column] | (share < _LEAST_SHARE)
            ended = (column < 0) | (unknown & stops_here)
            ends.append(_Visits(case[ended], node[ended], share[ended]))

            threshold = self.threshold[node]
            is_category = self.layout.levels[column] > 0
            goes_right = np.where(is_category, value == threshold, value.astype(np.float32) > threshold)
            left = np.where(unknown, self.left_share[node], ~goes_right)
            shares = np.c_[left, 1 - left] * (share * ~ended)[:, None]
            going, side = np.nonzero(shares)
            case = case[going]
            node = self.children[node[going], side]
            share = shares[going, side]
        return _Visits(*map(np.concatenate, zip(*ends, strict=True)))

    def to_record(self) -> Record:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout, **record)


def _features(values: Floats, levels: Ints) -> tuple[Ints, Ints]:
    """What can be split on: each feature's column, and its category or -1 for the column's number."""
    columns: list[int] = []
    categories: list[int] = []
    for column, count in enumerate(levels):
        offered = [-1]
        if count:
            cells = values[:, column]
            frequency = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=count)
            offered = np.argsort(-frequency, kind="stable")[:_MOST_CATEGORIES].tolist()
        columns += [column] * len(offered)
        categories += offered
    return np.array(columns), np.array(categories)


def _fitted_learner(problem: Problem, table: Floats, leaf_size: int) -> Any:
    """scikit-learn's tree. It weighs no targets, so several are scaled and split by squared error."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    layout, task = problem.layout, problem.task
    is_limited = layout.horizon < len(layout.catalog)
    settings = {
        "max_depth": layout.horizon if is_limited else max(layout.horizon, _LEAST_DEPTH),
        "max_leaf_nodes": problem.options.get("max_leaves"),
        "min_samples_leaf": leaf_size,
        "random_state": problem.seed % 2**32,
    }
    if not (task.is_numeric or task.is_several):
        learner = DecisionTreeClassifier(criterion="entropy", **settings)
        return learner.fit(table, problem.target, problem.weights)
    by_target = zip(task.parts, task.split_target(problem.target), task.weights, strict=True)
    outputs = [part.outputs(column) * np.sqrt(weight) for part, column, weight in by_target]
    return DecisionTreeRegressor(**settings).fit(table, np.hstack(outputs), problem.weights)


def _mean_loss(prediction: Floats, problem: Problem) -> float:
    losses = problem.task.robust_loss(prediction, problem.target, least_probability=1e-3)
    return float(np.average(losses, weights=problem.weights))


METHOD = Tree
