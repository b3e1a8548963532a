"""What a protocol minimises: the weight on its bill, and the penalty for each leaf, term and cut."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.features import Features
from askwise.export.distillation.growth import best_trees
from askwise.export.distillation.leaves import Leaves, Objective
from askwise.export.distillation.sample import Sample
from askwise.export.distillation.scores import Target
from askwise.policy.options import Policy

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
_FOLDS = 4
_FEWEST_CASES = 20
_ENOUGH_CASES = 1000


def first_objective(sample: Sample, targets: list[Target], features: Features, policy: Policy) -> Objective:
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


def tuned_objectives(leaves: Leaves, policy: Policy, sizes: Sequence[int], effort: float) -> list[Objective]:
    """For each size, the objective with the heaviest penalty that does as well on held-out rows as any."""
    objective = leaves.objective
    if replace(policy, min_gain=None).has_stopping_rule:
        objective = _spending_as_the_model(leaves)
    candidates = [
        replace(objective, penalty=share * objective.penalty, pruning=pruning) for share, pruning in _LIGHTER
    ]
    folds = _held_out_rows(leaves.sample, round(_FOLDS * min(effort, 1.0)))
    if not folds:
        return [objective] * len(sizes)
    settings = list(product(sizes, candidates))
    losses = np.hstack([_held_out_losses(leaves, rows, settings) for rows in folds])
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


def _held_out_losses(leaves: Leaves, held_out: Ints, settings: list[tuple[int, Objective]]) -> Floats:
    """(settings, cases), with the price of the bill. The cases' simulated variants are held out too."""
    sample = leaves.sample
    rows = np.flatnonzero(~np.isin(sample.origins, held_out))
    price = settings[0][1].cost_weight / sample.weights[rows].sum()
    values = sample.values[held_out]
    return np.array(
        [
            sample.task.loss(tree.root.predict(values, sample.task), sample.real.target[held_out])
            + price * tree.cost
            for tree in best_trees(leaves, rows, settings)
        ]
    )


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
