"""The best ending for a set of cases: the items that it still buys, and its scores."""

from dataclasses import dataclass

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.features import Features
from askwise.export.distillation.points import (
    Candidates,
    Scored,
    class_score,
    entropy_scale,
    not_below_floor,
    number_score,
)
from askwise.export.distillation.purchases import ColumnPrices, Items, Purchases, Route
from askwise.export.distillation.rounding import rounded
from askwise.export.distillation.soft_labels import Sample
from askwise.export.distillation.stepwise import Forward
from askwise.models._protocol import Node

_RIDGE = 2.0
"""In cases. A score of few cases is shrunk more."""


@dataclass(frozen=True)
class Objective:
    """A protocol minimises: mean loss + `cost_weight` * mean bill + `penalty` * (leaves + terms + cuts)."""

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
        compulsory = () if route.had else self.purchases.opening()
        share = self.sample.weights[rows].sum()
        weights = self.sample.weights[rows] / share
        plain = self._leaf(rows, route, compulsory, self._candidates(rows, weights, share, [], None))

        table, mean = self._centred(rows, weights)
        root = np.sqrt(weights)[:, None]
        labels = plain.residual * self.output_scale(plain.node.estimate) * root
        ridge = _RIDGE / (share * self.sample.size)
        forward = Forward(table * root.astype(np.float32), labels, ridge, self.objective.most_terms)
        self._select(forward, route, compulsory, self.objective.penalty / share)
        if not forward.chosen:
            return plain
        candidates = self._candidates(rows, weights, share, forward.chosen, (table, mean))
        scored = self._leaf(rows, route, compulsory, candidates)
        return scored if scored.value < plain.value else plain

    def output_scale(self, estimate: Floats) -> Floats:
        """(outputs,): the factors that put squared errors on the scale of the loss."""
        task = self.sample.task
        scale = np.empty(self.sample.outputs.shape[1])
        for block, weight, own in zip(self._blocks, task.weights, task.split(estimate), strict=True):
            scale[block] = np.sqrt(weight) * (1.0 if task.is_numeric else entropy_scale(own))
        return scale

    def mean_cost(self, rows: Ints, route: Route, items: Items) -> float:
        """What buying `items` for `rows` adds to the mean bill."""
        shares = np.zeros(len(self.purchases.catalog))
        shares[[*items]] = self.sample.weights[rows] @ self.sample.obtainable[np.ix_(rows, items)]
        return self.purchases.cost(route, items, shares)

    def _select(self, forward: Forward, route: Route, items: Items, penalty: float) -> None:
        """Take features by gain for their price, while they are worth that price and the penalty."""
        features = self.features
        allowed = np.ones(len(features.features), bool)
        # A term uses up room in the score, so even a column that is already known is not quite free.
        room = self.purchases.catalog.typical_cost / 2
        while len(forward.chosen) < self.objective.most_terms:
            price = self.prices.given(route.had.union(items))[features.position]
            net = forward.gains() - self.objective.cost_weight * price - penalty
            affordable = price <= self.purchases.budget - route.spent - self.purchases.cost(route, items)
            merit = np.where(allowed & affordable, net / (price + room), 0.0)
            for best in np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 0)]:
                more = self.purchases.for_columns(route, items, [features.features[best].column])
                allowed[best] = False
                if more is not None:
                    break
            else:
                return
            forward.take(best)
            items = more

    def _centred(self, rows: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """The features of `rows` less their means, with 0 where unknown, and those means."""
        table = self.features.table[rows]
        weights = weights.astype(np.float32)
        if self.features.known is None:
            mean = weights @ table
            return table - mean, mean
        known = self.features.known[rows]
        mean = weights @ table / np.maximum(weights @ known, 1e-12)
        return table - mean * known, mean

    def _candidates(
        self,
        rows: Ints,
        weights: Floats,
        share: float,
        chosen: list[int],
        source: tuple[Floats, Floats] | None,
    ) -> Candidates:
        features = self.features
        table, mean = source or (np.zeros((len(rows), 0)), np.zeros(0))
        size = share * self.sample.size
        scale = features.scale[chosen]
        centred = table[:, chosen] * scale
        gram = (centred.T * weights) @ centred
        gram += np.diag(_RIDGE / size * gram.diagonal() + 1e-9 * scale**2)
        mean = features.centre[chosen] + mean[chosen] * scale
        values = self.sample.values[rows] if chosen else np.zeros((len(rows), 0))
        return Candidates(values, weights, size, [features.features[n] for n in chosen], mean, centred, gram)

    def _leaf(self, rows: Ints, route: Route, compulsory: Items, candidates: Candidates) -> Leaf:
        task = self.sample.task
        share = candidates.size / self.sample.size
        estimate = self._estimate(rows, candidates)
        results = [
            self._scored(number, rows, candidates, estimate, share) for number in range(len(task.parts))
        ]
        used = {(term.column, term.test) for result in results for term in result.score.terms}
        columns = [feature.column for feature in candidates.features if feature in used]
        items = self.purchases.for_columns(route, compulsory, columns)
        cost = 0.0 if items is None else self.mean_cost(rows, route, items)

        loss = task.weights @ [result.loss for result in results]
        parts = 1 + sum(result.parts for result in results)
        value = share * loss + self.objective.cost_weight * cost + self.objective.penalty * parts
        scores = tuple(result.score for result in results) if used else ()
        residual = np.hstack([result.residual for result in results])
        node = Node(items or (), estimate, scores)
        return Leaf(node, rows, route, np.inf if items is None else value, cost, residual)

    def _scored(
        self, number: int, rows: Ints, candidates: Candidates, estimate: Floats, share: float
    ) -> Scored:
        task = self.sample.task
        part = task.parts[number]
        cells = np.ix_(rows, self._blocks[number])
        penalty = self.objective.penalty / share / max(task.weights[number], 1e-9)
        if part.is_numeric:
            noise = float(candidates.weights @ self.sample.noise[cells][:, 0])
            return number_score(candidates, self.sample.outputs[cells], noise, part, penalty)
        return class_score(candidates, self.sample.outputs[cells], task.split(estimate)[number], penalty)

    def _estimate(self, rows: Ints, candidates: Candidates) -> Floats:
        """The prediction for these rows as a whole. Classes count the prior as one more case."""
        task = self.sample.task
        outputs = self.sample.outputs[rows]
        mean = candidates.weights @ outputs
        if not task.is_numeric:
            return (candidates.size * mean + self._prior) / (candidates.size + 1)
        variance = candidates.weights @ ((outputs - mean) ** 2 + self.sample.noise[rows])
        std = np.sqrt(variance * (1 + 2 / max(candidates.size, 1))).clip(1e-4)
        blocks = []
        for part, own_mean, own_std in zip(
            task.parts, mean, std * [p.scale for p in task.parts], strict=True
        ):
            answer = not_below_floor(rounded(part.decode(own_mean), own_std / 200), part)
            blocks += [(answer - part.mean) / part.scale, rounded(own_std, own_std / 200) / part.scale]
        return np.array(blocks)
