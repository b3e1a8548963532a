"""From a fitted model and a policy to a protocol, as a fitted model of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.threads import one_thread
from askwise.errors import AskwiseError
from askwise.export.distillation.features import Features
from askwise.export.distillation.growth import best_trees
from askwise.export.distillation.leaves import Leaves, Objective
from askwise.export.distillation.purchases import ColumnPrices, Purchases
from askwise.export.distillation.sample import Sample, sample_of
from askwise.export.distillation.scores import targets_of
from askwise.export.distillation.tuning import first_objective, tuned_objectives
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
            sample, targets, features, purchases, prices, first_objective(sample, targets, features, policy)
        )
        objectives = objectives or tuned_objectives(leaves, policy, sizes, fitted.settings["effort"])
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
