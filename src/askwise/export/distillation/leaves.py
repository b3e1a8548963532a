"""The best ending for a set of cases: the items that it still buys, and its scores."""

from dataclasses import dataclass, replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation import points
from askwise.export.distillation.features import Features, rounded
from askwise.export.distillation.points import Candidates, ForwardSelection, NumberLabels, Scored
from askwise.export.distillation.routes import ColumnPrices, Items, Purchases, Route
from askwise.export.distillation.soft_labels import Sample
from askwise.models._protocol import Node

LEAF_PARTS = 3.0
"""What a leaf counts for, where a term or a cut counts 1. Its split was the best of far more choices."""


@dataclass(frozen=True)
class Objective:
    """A protocol minimises: mean loss + `cost_weight` * mean bill + `penalty` * its number of parts."""

    cost_weight: float
    penalty: float
    most_terms: int


@dataclass(frozen=True)
class Leaf:
    node: Node
    rows: Ints
    route: Route
    value: float
    """Its part of the objective."""
    cost: float
    """Its part of the mean bill."""
    residual: Floats
    """(rows, outputs)."""


class Leaves:
    def __init__(
        self, sample: Sample, features: Features, purchases: Purchases, objective: Objective
    ) -> None:
        self.sample = sample
        self.features = features
        self.purchases = purchases
        self.objective = objective
        self.prices = ColumnPrices(purchases, features.columns)
        self._prior = sample.weights @ sample.outputs
        widths = [1 if part.is_numeric else part.width for part in sample.task.parts]
        self._blocks = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        """For each target, its places among the outputs."""

    def fit(self, rows: Ints, route: Route) -> Leaf:
        """The better of an ending with scores and one without."""
        compulsory = self.purchases.compulsory(route)
        share = self.sample.weights[rows].sum()
        weights = self.sample.weights[rows] / share
        no_columns = np.zeros((len(rows), 0))
        unscored = Candidates(no_columns, weights, share * self.sample.size, [], np.zeros(0), no_columns)
        estimate = self._estimate(rows, unscored)
        plain = self._leaf(rows, route, compulsory, unscored, estimate)
        if not self.objective.most_terms:
            return plain

        table, mean = self.features.centred(rows, weights)
        root = np.sqrt(weights)[:, None]
        labels = plain.residual * self.output_scale(estimate) * root
        ridge = points.RIDGE / unscored.size
        forward = ForwardSelection(table * root.astype(np.float32), labels, ridge, self.objective.most_terms)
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
        scale = np.empty(self.sample.outputs.shape[1])
        for block, weight, own in zip(self._blocks, task.weights, task.split(estimate), strict=True):
            scale[block] = np.sqrt(weight) * (1.0 if task.is_numeric else points.entropy_scale(own))
        return scale

    def mean_cost(self, rows: Ints, route: Route, items: Items) -> float:
        """What buying `items` for `rows` adds to the mean bill."""
        shares = np.zeros(len(self.purchases.catalog))
        shares[list(items)] = (
            self.sample.weights[rows] @ self.sample.obtainable[np.ix_(rows, np.array(items, int))]
        )
        return self.purchases.cost(route, items, shares)

    def _select(self, forward: ForwardSelection, route: Route, items: Items, penalty: float) -> None:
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
        results = [self._scored(target, rows, candidates, estimate) for target in range(len(task.parts))]
        used = {(term.column, term.test) for result in results for term in result.score.terms}
        columns = [feature.column for feature in candidates.features if feature in used]
        items = self.purchases.for_columns(route, compulsory, columns)
        cost = 0.0 if items is None else self.mean_cost(rows, route, items)

        share = candidates.size / self.sample.size
        loss = float(task.weights @ [result.loss for result in results])
        parts = LEAF_PARTS + sum(result.parts for result in results)
        value = share * loss + self.objective.cost_weight * cost + self.objective.penalty * parts
        scores = tuple(result.score for result in results) if used else ()
        residual = np.hstack([result.residual for result in results])
        node = Node(items or (), estimate, scores)
        return Leaf(node, rows, route, np.inf if items is None else value, cost, residual)

    def _scored(self, target: int, rows: Ints, candidates: Candidates, estimate: Floats) -> Scored:
        task = self.sample.task
        share = candidates.size / self.sample.size
        penalty = self.objective.penalty / share / max(task.weights[target], 1e-9)
        if task.is_numeric:
            return points.number_score(candidates, self._numbers(target, rows), task.parts[target], penalty)
        outputs = self.sample.outputs[np.ix_(rows, self._blocks[target])]
        return points.class_score(candidates, outputs, task.split(estimate)[target], penalty)

    def _numbers(self, target: int, rows: Ints) -> NumberLabels:
        sample = self.sample
        return NumberLabels(
            sample.outputs[rows, target], sample.noise[rows, target], sample.surprise[rows, target]
        )

    def _estimate(self, rows: Ints, candidates: Candidates) -> Floats:
        """The prediction for these rows as a whole. Classes count the prior as one more case."""
        task = self.sample.task
        means = candidates.weights @ self.sample.outputs[rows]
        if not task.is_numeric:
            return (candidates.size * means + self._prior) / (candidates.size + 1)
        estimate = []
        for target, (part, mean) in enumerate(zip(task.parts, means, strict=True)):
            labels = self._numbers(target, rows)
            std = points.deviation(candidates, labels, labels.mean - mean, 0, part)
            answer = points.not_below_floor(rounded(float(part.decode(mean)), std / 200), part)
            estimate += [(answer - part.mean) / part.scale, std / part.scale]
        return np.array(estimate)
