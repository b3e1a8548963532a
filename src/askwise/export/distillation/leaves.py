"""The best ending for a set of cases: the items that it still buys, and its scores."""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.features import Features
from askwise.export.distillation.purchases import ColumnPrices, Items, Purchases, Route
from askwise.export.distillation.sample import Sample
from askwise.export.distillation.scores import RIDGE, Candidates, Target
from askwise.models._protocol import Node

LEAF_PARTS = 3.0
"""What a leaf counts for, where a term or a cut counts 1. Its split was the best of far more choices."""


@dataclass(frozen=True)
class Objective:
    """A protocol minimises: mean loss + `cost_weight` * mean bill + `penalty` * its number of parts."""

    cost_weight: float
    penalty: float
    most_terms: int
    pruning: float = 1.0
    """A factor on the penalty, for the choice of which leaves to keep."""


@dataclass(frozen=True)
class Leaf:
    node: Node
    rows: Ints
    route: Route
    value: float
    """Its part of the objective."""
    cost: float
    """Its part of the mean bill."""
    parts: float
    residual: Floats
    """(rows, outputs)."""


@dataclass(frozen=True)
class Leaves:
    sample: Sample
    targets: list[Target]
    features: Features
    purchases: Purchases
    prices: ColumnPrices
    objective: Objective

    def fit(self, rows: Ints, route: Route) -> Leaf:
        """The better of an ending with scores and one without."""
        compulsory = self.purchases.compulsory(route)
        share = self.sample.weights[rows].sum()
        weights = self.sample.weights[rows] / share
        no_columns = np.zeros((len(rows), 0))
        unscored = Candidates(
            rows, no_columns, weights, share * self.sample.size, [], np.zeros(0), no_columns
        )
        estimate = np.concatenate([target.estimate(unscored) for target in self.targets])
        plain = self._leaf(rows, route, compulsory, unscored, estimate)

        table, mean = self.features.centred(rows, weights)
        root = np.sqrt(weights)[:, None]
        labels = plain.residual * self.output_scale(estimate) * root
        ridge = RIDGE / unscored.size
        forward = _ForwardSelection(table * root.astype(np.float32), labels, ridge, self.objective.most_terms)
        self._select(forward, route, compulsory, self.objective.penalty / share)
        chosen = forward.chosen
        if not chosen:
            return plain
        scale = self.features.scale[chosen]
        candidates = replace(
            unscored,
            values=self.sample.values[rows],
            features=[self.features.features[number] for number in chosen],
            mean=self.features.centre[chosen] + mean[chosen] * scale,
            centred=table[:, chosen] * scale,
        )
        scored = self._leaf(rows, route, compulsory, candidates, estimate)
        return scored if scored.value < plain.value else plain

    def output_scale(self, estimate: Floats) -> Floats:
        """(outputs,): the factors that put squared errors on the scale of the loss."""
        task = self.sample.task
        parts = zip(self.targets, task.weights, task.split(estimate), strict=True)
        scales = [np.sqrt(weight) * target.label_scale(own) for target, weight, own in parts]
        return np.repeat(scales, [len(target.columns) for target in self.targets])

    def mean_cost(self, rows: Ints, route: Route, items: Items) -> float:
        """What buying `items` for `rows` adds to the mean bill."""
        shares = np.zeros(len(self.purchases.catalog))
        shares[list(items)] = (
            self.sample.weights[rows] @ self.sample.obtainable[np.ix_(rows, np.array(items, int))]
        )
        return self.purchases.cost(route, items, shares)

    def _select(self, forward: "_ForwardSelection", route: Route, items: Items, penalty: float) -> None:
        """Take features by gain for their price, while they are worth that price and the penalty."""
        features = self.features
        purchases = self.purchases
        untried = np.ones(len(features.features), bool)
        # A term uses up room in the score, so even a column that is already known is not quite free.
        price_of_room = purchases.catalog.typical_cost / 2
        while len(forward.chosen) < self.objective.most_terms:
            price = self.prices.given(route.had.union(items))[features.position]
            net_gain = forward.gains() - self.objective.cost_weight * price - penalty
            affordable = price <= purchases.budget - route.spent - purchases.cost(route, items)
            merit = np.where(untried & affordable, net_gain / (price + price_of_room), 0.0)
            for best in np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 0)]:
                untried[best] = False
                more = purchases.for_columns(route, items, [features.features[best].column])
                if more is not None:
                    break
            else:
                return
            forward.take(best)
            items = more

    def _leaf(
        self, rows: Ints, route: Route, compulsory: Items, candidates: Candidates, estimate: Floats
    ) -> Leaf:
        task = self.sample.task
        share = candidates.size / self.sample.size
        results = [
            target.score(candidates, own, self.objective.penalty / share / max(weight, 1e-9))
            for target, weight, own in zip(self.targets, task.weights, task.split(estimate), strict=True)
        ]
        used = {(term.column, term.test) for result in results for term in result.score.terms}
        columns = [feature.column for feature in candidates.features if feature in used]
        items = self.purchases.for_columns(route, compulsory, columns)
        cost = 0.0 if items is None else self.mean_cost(rows, route, items)

        loss = float(task.weights @ [result.loss for result in results])
        parts = LEAF_PARTS + sum(result.parts for result in results)
        value = share * loss + self.objective.cost_weight * cost + self.objective.penalty * parts
        scores = tuple(result.score for result in results) if used else ()
        residual = np.hstack([result.residual for result in results])
        node = Node(items or (), estimate, scores)
        return Leaf(node, rows, route, np.inf if items is None else value, cost, parts, residual)


class _ForwardSelection:
    """Forward selection, by a Cholesky factor that grows a row at a time.

    `features` is (rows, features) and `labels` is (rows, labels). Both are centred, and scaled by the root
    of weights that add up to 1. The `ridge` is a share of each feature's variance.
    """

    def __init__(self, features: Floats, labels: Floats, ridge: float, most: int) -> None:
        self.features = features
        self.chosen: list[int] = []
        variance = np.einsum("ij,ij->j", features, features).astype(float)
        self._floor = ridge * variance + 1e-6
        self._variance = variance + self._floor
        self._covariance = (features.T @ labels.astype(features.dtype)).astype(float)
        self._factor = np.zeros((most, features.shape[1]))

    def gains(self) -> Floats:
        """(features,): the drop in squared error from taking in each, beside those that are chosen."""
        return (self._covariance**2).sum(axis=1) / self._variance

    def take(self, feature: int) -> None:
        root = np.sqrt(self._variance[feature])
        covariance = self.features[:, feature] @ self.features
        row = (covariance - self._factor[:, feature] @ self._factor) / root
        self._covariance -= np.outer(row, self._covariance[feature] / root)
        self._covariance[feature] = 0.0
        self._variance = np.maximum(self._variance - row**2, self._floor)
        self._factor[len(self.chosen)] = row
        self.chosen.append(feature)
