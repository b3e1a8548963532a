"""What a policy does with recorded cases."""

import math
from dataclasses import replace

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.schema.cases import Cases

_MOST_HORIZONS = 3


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
