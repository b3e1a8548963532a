"""From a fitted model and a policy to a protocol, as a fitted model of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.threads import one_thread
from askwise.export.distillation.features import Features
from askwise.export.distillation.growth import Growth
from askwise.export.distillation.leaves import Leaves, Objective
from askwise.export.distillation.routes import Purchases
from askwise.export.distillation.soft_labels import Sample, sample_of
from askwise.models import PROTOCOL
from askwise.models._protocol import Node, Protocol
from askwise.policy.options import Policy
from askwise.tasks.labelled import LabelledCases

_STANDING_OPTIONS = ("rounds", "per_round", "error_costs", "rule_out", "rule_in", "positive")
_PENALTY = 0.4
_LEAST_PENALTY = 2e-4
"""However many the cases, each leaf, term and cut must remove this share of the loss to be worth reading."""
_FEWEST_TERMS = 8
_MOST_TERMS = 40
"""Between these limits, a score may be a little longer than the model's mean path."""
_SEARCH_STEPS = 5
_SEARCH_LEAVES = 6


def distil(
    fitted: Fitted, data: LabelledCases, policy: Policy, sizes: Sequence[int], is_sketch: bool = False
) -> list[Fitted]:
    """For each of `sizes`, a protocol with at most that many leaves.

    A sketch is quick to grow and to read: it has no simulated cases and no scores.
    """
    purchases = Purchases(policy, fitted.layout.ordered)
    sample = sample_of(fitted, data, policy, simulate=not is_sketch)
    types = [column["type"] for column in fitted.schema.describe()]
    with one_thread():
        features = Features.of(sample, policy.catalog, fitted.layout.levels, types)
        objective = _objective(sample, features, policy)
        leaves = Leaves(
            sample, features, purchases, replace(objective, most_terms=0) if is_sketch else objective
        )
        if _stops_on_its_answer(policy):
            leaves = _spending_as_the_model(leaves)
        growth = Growth(leaves, max(sizes))
    return [_as_fitted(growth.pruned(size).root, fitted, policy) for size in sizes]


def _objective(sample: Sample, features: Features, policy: Policy) -> Objective:
    """A part costs `_PENALTY` * log(features) * its unit / cases, since it is the best of many features.

    The unit is what fitting one parameter to noise gains: a nat, or two residual variances. Simulated cases
    tell only what the model believes, so the cases are the geometric mean of the real ones and of all.
    """
    task = sample.task
    unit = 2 * sample.model_uncertainty / len(task.parts) if task.is_numeric else 1.0
    cases = sample.size / math.sqrt(sample.real_share)
    penalty = _PENALTY * math.log(2 + len(features.features)) * unit / cases
    penalty = max(penalty, _LEAST_PENALTY * _prior_loss(sample), 1e-9)
    mean_items = sample.choices.sum(axis=1).mean()
    most_terms = int(np.clip(1.25 * mean_items, _FEWEST_TERMS, _MOST_TERMS))
    return Objective(policy.min_gain or 0.0, penalty, most_terms)


def _prior_loss(sample: Sample) -> float:
    """The mean loss of one target, for a case of which nothing is known."""
    if sample.task.is_numeric:
        return 1.0
    return float(sample.task.uncertainty(sample.weights @ sample.outputs)) / len(sample.task.parts)


def _stops_on_its_answer(policy: Policy) -> bool:
    return policy.has_thresholds or policy.error_costs is not None or policy.cutoffs.stop_at is not None


def _spending_as_the_model(leaves: Leaves) -> Leaves:
    """With the weight on cost at which a small protocol's mean bill is closest to the model's.

    It is found by bisection on a logarithmic scale, below the weight at which nothing is worth buying.
    """
    sample = leaves.sample
    bill = max(sample.model_cost, leaves.purchases.catalog.least_cost / 10)
    high = max(_prior_loss(sample), 1e-9) * sample.task.weights.sum() / bill
    low = high / 1000
    tried = []
    for _ in range(_SEARCH_STEPS):
        weight = math.sqrt(low * high)
        objective = replace(leaves.objective, cost_weight=max(weight, leaves.objective.cost_weight))
        candidate = Leaves(sample, leaves.features, leaves.purchases, objective)
        cost = Growth(candidate, _SEARCH_LEAVES).pruned(_SEARCH_LEAVES).cost
        tried.append((abs(cost - bill), candidate))
        if cost > bill:
            low = weight
        else:
            high = weight
    return min(tried, key=lambda pair: pair[0])[1]


def _as_fitted(root: Node, fitted: Fitted, policy: Policy) -> Fitted:
    """It keeps the model's schema and baselines, and has the policy's prices."""
    task = fitted.task.without_keyed_sums()
    layout = replace(fitted.layout, catalog=policy.catalog, task=task)
    protocol = Protocol(layout, root, policy.per_round if policy.in_rounds else 1)
    used = [item for node in root.nodes() for item in node.items]
    static_order = np.array(list(dict.fromkeys([*used, *range(len(policy.catalog))])))
    options = policy.to_options()
    return replace(
        fitted,
        task=task,
        method=PROTOCOL,
        advisor=replace(fitted.advisor, model=protocol, static_order=static_order, calibration=None),
        settings=fitted.settings | {"method": PROTOCOL, "options": {}},
        certificate=None,
        standing_options={name: options[name] for name in _STANDING_OPTIONS if name in options},
    )
