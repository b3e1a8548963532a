"""From a fitted model and a policy to a protocol, as a fitted model of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats, Ints
from askwise._utils.threads import one_thread
from askwise.errors import AskwiseError
from askwise.export.distillation.features import Features
from askwise.export.distillation.growth import best_trees, with_safe_unknowns
from askwise.export.distillation.leaves import Leaves, Objective
from askwise.export.distillation.purchases import ColumnPrices, Purchases
from askwise.export.distillation.sample import Sample, sample_of
from askwise.export.distillation.scores import Target, targets_of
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
_LIGHTER = ((1, 1), (1, 0.5), (0.25, 2), (0.25, 1), (0.25, 0.5))
"""What held-out rows choose from: a share of the first penalty, and a further factor on it in pruning."""
_OVERSPENDING = 10
"""A lighter penalty buys more. So the part of a bill beyond its aim counts this many times more."""
_FOLDS = 4
_FEWEST_CASES = 20
_ENOUGH_CASES = 1000


def refuse_what_cannot_be_kept(policy: Policy) -> None:
    for name, field in FIELDS.items():
        value = getattr(policy, name)
        if name not in _KEPT_OPTIONS and value and value != field.default:
            way_on = _WAYS_ON.get(name, "Leave it out.")
            raise AskwiseError(
                f"A protocol follows its flowchart alone, so it cannot keep {name}. {way_on}", (name,)
            )


class Distilled(NamedTuple):
    protocols: list[Fitted]
    objectives: list[Objective]


def distil(
    fitted: Fitted,
    data: LabelledCases,
    policy: Policy,
    sizes: Sequence[int],
    objectives: list[Objective] | None = None,
) -> Distilled:
    """For each of `sizes`, a protocol with at most that many leaves. Unless given, its objective is tuned."""
    purchases = Purchases(policy, fitted.layout.ordered)
    sample = sample_of(fitted, data, policy)
    targets = targets_of(sample, policy)
    types = [column["type"] for column in fitted.schema.describe()]
    with one_thread():
        features = Features.of(sample, policy.catalog, fitted.layout.levels, types)
        prices = ColumnPrices(purchases, features.columns)
        leaves = Leaves(
            sample, targets, features, purchases, prices, _first_objective(sample, targets, features, policy)
        )
        objectives = objectives or _tuned_objectives(leaves, policy, sizes, fitted.settings["effort"])
        rows = np.arange(len(sample.values))
        trees = best_trees(leaves, rows, list(zip(sizes, objectives, strict=True)))
        roots = [with_safe_unknowns(tree.root, rows, leaves) for tree in trees]
    protocols = [_as_fitted(root, fitted, policy, _decision_rule(root, sample, policy)) for root in roots]
    return Distilled(protocols, objectives)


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


# The objective: the weight on the bill, and the penalty for each leaf, term and cut


def _first_objective(sample: Sample, targets: list[Target], features: Features, policy: Policy) -> Objective:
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


def _tuned_objectives(leaves: Leaves, policy: Policy, sizes: Sequence[int], effort: float) -> list[Objective]:
    """For each size, the objective with the heaviest penalty that does as well on held-out rows as any."""
    objective = leaves.objective
    aim = math.inf
    if replace(policy, min_gain=None).has_stopping_rule:
        objective = _spending_as_the_model(leaves)
        aim = leaves.sample.model_cost
    candidates = [
        replace(objective, penalty=share * objective.penalty, pruning=pruning) for share, pruning in _LIGHTER
    ]
    folds = _held_out_rows(leaves.sample, round(_FOLDS * min(effort, 1.0)))
    if not folds:
        return [objective] * len(sizes)
    settings = list(product(sizes, candidates))
    losses = np.hstack([_held_out_losses(leaves, rows, settings, aim) for rows in folds])
    weights = leaves.sample.weights[np.concatenate(folds)]
    return [candidates[_first_as_good(own, weights / weights.sum())] for own in np.split(losses, len(sizes))]


def _held_out_rows(sample: Sample, most_folds: int) -> list[Ints]:
    """The real rows of each fold that is needed to hold out enough cases."""
    real = sample.real
    if real.independent_count < _FEWEST_CASES:
        return []
    fold = sample.task.folds(real.target, _FOLDS, np.random.default_rng(0), real.groups)
    count = min(most_folds, math.ceil(_FOLDS * _ENOUGH_CASES / len(real)))
    return [np.flatnonzero(fold == number) for number in np.unique(fold)[:count]]


def _held_out_losses(
    leaves: Leaves, held_out: Ints, settings: list[tuple[int, Objective]], aim: float
) -> Floats:
    """(settings, cases), with the price of the bill. The cases' simulated variants are held out too."""
    sample = leaves.sample
    rows = np.flatnonzero(~np.isin(sample.origins, held_out))
    losses = []
    for (_, objective), tree in zip(settings, best_trees(leaves, rows, settings), strict=True):
        bill = tree.cost / sample.weights[rows].sum()
        price = objective.cost_weight * (bill + _OVERSPENDING * max(bill - aim, 0.0))
        prediction = tree.root.predict(sample.values[held_out], sample.task)
        losses.append(sample.task.loss(prediction, sample.real.target[held_out]) + price)
    return np.array(losses)


def _first_as_good(losses: Floats, weights: Floats) -> int:
    """The first row of `losses` whose mean is within one standard error of the least."""
    excess = losses - losses[(losses @ weights).argmin()]
    mean = excess @ weights
    standard_error = np.sqrt((excess - mean[:, None]) ** 2 @ weights**2)
    return int((mean <= standard_error).argmax())


def _prior_loss(targets: list[Target]) -> float:
    return float(np.mean([target.prior_loss for target in targets]))


def _spending_as_the_model(leaves: Leaves) -> Objective:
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
        [tree] = best_trees(leaves, np.arange(len(sample.values)), [(_SEARCH_LEAVES, objective)])
        tried.append((abs(tree.cost - bill), objective))
        if tree.cost > bill:
            low = weight
        else:
            high = weight
    return min(tried, key=lambda pair: pair[0])[1]
