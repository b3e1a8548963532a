"""Recorded cases with their outcomes, and what a policy does with them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.schema.cases import Cases

_MOST_HORIZONS = 3


@dataclass(frozen=True)
class Labelled:
    cases: Cases
    target: Any
    """As the task encodes it."""
    weights: Floats
    """(rows,), all above 0."""
    groups: Ints | None = None

    @classmethod
    def of(
        cls, cases: Cases, target: Any, weights: Floats | None = None, groups: Ints | None = None
    ) -> "Labelled":
        """Without the rows whose weight is 0."""
        weights = np.ones(len(cases)) if weights is None else weights
        return cls(cases, target, weights, groups)[np.flatnonzero(weights > 0)]

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: Ints) -> "Labelled":
        groups = None if self.groups is None else self.groups[rows]
        return Labelled(self.cases[rows], self.target[rows], self.weights[rows], groups)

    def at_most(self, count: int) -> "Labelled":
        """A random sample in random order, which is the same each time."""
        return self[np.random.default_rng(0).permutation(len(self))[:count]]


def followed(fitted: Fitted, cases: Cases, policy: Policy) -> Outcome:
    """Replay `policy`. A model with no budget and very many items gets one, to keep the replay short."""
    catalog = policy.catalog
    most_items = _MOST_HORIZONS * fitted.layout.horizon
    budget = policy.budget
    if math.isinf(budget) and len(catalog) > most_items and not fitted.advisor.model.is_protocol:
        first_prices = catalog.prices(np.zeros((1, len(catalog)), bool))
        budget = most_items * catalog.typical_cost + first_prices.max()
    return replay(fitted.advisor, [cases], replace(policy, budget=budget, audit=None))


def bought_in(outcome: Outcome) -> Bools:
    """(cases, items)."""
    bought = np.zeros(outcome.missed.shape, bool)
    case, step = np.nonzero(outcome.path >= 0)
    bought[case, outcome.path[case, step]] = True
    return bought
