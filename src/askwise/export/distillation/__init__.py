"""From a fitted model and a policy to a protocol, as a fitted model of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.threads import one_thread
from askwise.errors import AskwiseError
from askwise.export.distillation.features import Features
from askwise.export.distillation.growth import Growth
from askwise.export.distillation.leaves import Leaves, Objective
from askwise.export.distillation.purchases import ColumnPrices, Purchases
from askwise.export.distillation.sample import Sample, sample_of
from askwise.export.distillation.scores import Target, targets_of
from askwise.export.distillation.unknown_values import with_safe_unknowns
from askwise.models import PROTOCOL
from askwise.models._protocol import Node, Protocol
from askwise.policy.cutoffs import Cutoffs
from askwise.policy.option_schema import FIELDS, Kind, options_of
from askwise.policy.options import Policy
from askwise.policy.step import Advisor
from askwise.tasks.labelled import LabelledCases

_STANDING_OPTIONS = ("rounds", "per_round", "unavailable", "positive", "error_costs", *options_of(Kind.ZONE))
"""These stay with the protocol as its own options."""
_KEPT_OPTIONS = (*_STANDING_OPTIONS, *options_of(Kind.RULE), "budget", "catalog", "confirmed")
_WAYS_ON = {
    "min_items": "Set it to 0, and mark what every case needs as 'always' in the catalog.",
    "order": "Set it to dynamic. With max_leaves=1 (--max-leaves 1), all cases get the same items.",
    "audit": "Set it to 0, and give it each time that you use the exported .askwise.",
    "stake": "Leave it out, and export a protocol for each size of stake, with error_costs multiplied by it.",
}
_PENALTY = 0.4
_LEAST_PENALTY = 2e-4
"""However many the cases, each leaf, term and cut must remove this share of the loss to be worth reading."""
_FEWEST_TERMS = 8
_MOST_TERMS = 40
"""Between these limits, a score may be a little longer than the model's mean path."""
_SEARCH_STEPS = 5
_SEARCH_LEAVES = 6


def refuse_what_cannot_be_kept(policy: Policy) -> None:
    for name, field in FIELDS.items():
        value = getattr(policy, name)
        if name not in _KEPT_OPTIONS and value and value != field.default:
            way_on = _WAYS_ON.get(name, "Leave it out.")
            raise AskwiseError(
                f"A protocol follows its flowchart alone, so it cannot keep {name}. {way_on}", (name,)
            )


def distil(fitted: Fitted, data: LabelledCases, policy: Policy, sizes: Sequence[int]) -> list[Fitted]:
    """For each of `sizes`, a protocol with at most that many leaves."""
    purchases = Purchases(policy, fitted.layout.ordered)
    sample = sample_of(fitted, data, policy)
    targets = targets_of(sample, policy)
    types = [column["type"] for column in fitted.schema.describe()]
    with one_thread():
        features = Features.of(sample, policy.catalog, fitted.layout.levels, types)
        objective = _objective(sample, targets, features, policy)
        leaves = Leaves(
            sample, targets, features, purchases, ColumnPrices(purchases, features.columns), objective
        )
        if replace(policy, min_gain=None).has_stopping_rule:
            leaves = _spending_as_the_model(leaves)
        growth = Growth(leaves, max(sizes))
        rows = np.arange(len(sample.values))
        roots = [with_safe_unknowns(growth.pruned(size).root, rows, leaves) for size in sizes]
    return [_as_fitted(root, fitted, policy, _decision_rule(root, sample, policy)) for root in roots]


def _objective(sample: Sample, targets: list[Target], features: Features, policy: Policy) -> Objective:
    """A part costs `_PENALTY` * log(features) * the gain of chance / cases, since it is the best of many.

    Simulated cases tell only what the model believes, so the cases are the geometric mean of the real ones
    and of all.
    """
    cases = sample.size / math.sqrt(sample.real_share)
    penalty = _PENALTY * math.log(2 + len(features.features)) * targets[0].chance_gain / cases
    penalty = max(penalty, _LEAST_PENALTY * _prior_loss(targets), 1e-9)
    mean_items = sample.choices.sum(axis=1).mean()
    most_terms = int(np.clip(1.25 * mean_items, _FEWEST_TERMS, _MOST_TERMS))
    return Objective(policy.min_gain or 0.0, penalty, most_terms)


def _prior_loss(targets: list[Target]) -> float:
    return float(np.mean([target.prior_loss for target in targets]))


def _spending_as_the_model(leaves: Leaves) -> Leaves:
    """With the weight on cost at which a small protocol's mean bill is closest to the model's.

    It is found by bisection on a logarithmic scale, below the weight at which nothing is worth buying.
    """
    sample = leaves.sample
    bill = max(sample.model_cost, leaves.purchases.catalog.least_cost / 10)
    high = max(_prior_loss(leaves.targets), 1e-9) * sample.task.weights.sum() / bill
    low = high / 1000
    tried = []
    for _ in range(_SEARCH_STEPS):
        weight = math.sqrt(low * high)
        objective = replace(leaves.objective, cost_weight=max(weight, leaves.objective.cost_weight))
        candidate = replace(leaves, objective=objective)
        cost = Growth(candidate, _SEARCH_LEAVES).pruned(_SEARCH_LEAVES).cost
        tried.append((abs(cost - bill), candidate))
        if cost > bill:
            low = weight
        else:
            high = weight
    return min(tried, key=lambda pair: pair[0])[1]


def _decision_rule(root: Node, sample: Sample, policy: Policy) -> Cutoffs:
    """Where calibration has set the model a threshold for a class, one that finds as much of that class."""
    flagged = policy.cutoffs.flagged
    if flagged is None:
        return Cutoffs()
    masses = sample.weights * sample.outputs[:, flagged]
    is_missed = policy.cutoffs.decide(sample.model_prediction) != flagged
    missed_share = np.average(is_missed, weights=masses[: len(is_missed)])
    risks = root.predict(sample.values, sample.task)[:, flagged]
    threshold = np.quantile(risks, missed_share, weights=masses, method="inverted_cdf")
    return Cutoffs(flagged=flagged, flag_at=float(threshold))


def _as_fitted(root: Node, fitted: Fitted, policy: Policy, cutoffs: Cutoffs) -> Fitted:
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
        advisor=Advisor(protocol, static_order, simulator=fitted.simulator),
        settings=fitted.settings | {"method": PROTOCOL, "options": {}},
        certificate=None,
        standing_options={name: options[name] for name in _STANDING_OPTIONS if name in options},
        standing_cutoffs=cutoffs,
        stopping=None,
    )
