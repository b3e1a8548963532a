"""Policies that come with a guarantee, from rows that the model has not seen."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from askwise._store.fitted import Certificate, Fitted
from askwise._store.overlap import share_trained_on
from askwise._utils.text import amount
from askwise.errors import AskwiseError, warn
from askwise.guarantees import coverage, error_rate, mean_cost, sensitivity, zones
from askwise.guarantees.goal import Goal
from askwise.guarantees.sample import CalibrationSample, Promise, percent
from askwise.policy.options import Policy
from askwise.schema.cases import Cases
from askwise.schema.images import ImageSchema
from askwise.tasks.labelled import LabelledCases, take

__all__ = ["Goal", "calibrate"]

_CERTIFY = {
    "max_error": error_rate.certify,
    "sensitivity": sensitivity.certify,
    "coverage": coverage.certify,
    "mean_cost": mean_cost.certify,
    "zones": zones.certify,
}
_CHANGE_PATHS = ("budget", "order", "graph", "rounds", "per_round")
_LONGEST = 64
"""With more items than this, a budget keeps the replays short."""
_INCOMPLETE = 0.05
"""The sentence mentions the cases that lacked a wanted item, if they are more than this share."""


def calibrate(
    fitted: Fitted,
    cases: LabelledCases,
    goal: Goal,
    options: Mapping[str, Any],
) -> Fitted:
    """`fitted` with the cheapest policy that is proven to meet `goal`. `options` become part of it."""
    policy = _starting_policy(fitted, goal, options)
    truth = cases.target
    rows, weights = cases.independent_rows(policy.seed, truth if goal.is_per_class else None)
    if not len(rows):
        raise AskwiseError("The weights leave no row to calibrate on. Give more rows, or more even weights.")
    parts = _parts(fitted, cases.data if len(rows) == len(truth) else take(cases.data, rows))
    sample = CalibrationSample(
        fitted.advisor, fitted.task, parts, truth[rows], replace(policy, audit=None), goal
    )

    caveats = _sampling_caveats(cases, len(rows), len(truth))
    if trained := share_trained_on(fitted, (part.values for part in parts())):
        warn(
            f"The model was trained on about {trained:.0%} of these rows, so the guarantee may not hold. "
            "Calibrate on rows that were kept out of fitting."
        )
    try:
        promise = _CERTIFY[goal.kind](sample)
    except AskwiseError as refusal:
        raise AskwiseError(" ".join([str(refusal), *caveats]), refusal.field) from None
    if policy.audit:
        caveats.append("Audited cases buy everything, and the guarantee is about the others.")
    if trained:
        caveats.append("The model was trained on some of these rows, so this may not hold.")

    certified = replace(promise.policy, audit=policy.audit)
    cost = float(np.average(promise.outcome.cost, weights=weights))
    facts = {
        "kind": goal.kind,
        **goal.to_record(),
        **(promise.bounds or {}),
        "rows": len(sample),
        "budget": certified.budget if math.isfinite(certified.budget) else None,
        "measured": promise.measured | {"mean_cost": cost},
    }
    if goal.kind == "sensitivity":
        facts["positive"] = fitted.task.labels[fitted.task.class_number(goal.positive)]
    elif goal.kind == "zones":
        facts |= {
            "positive": certified.positive,
            "rule_out": certified.rule_out,
            "rule_in": certified.rule_in,
        }
    sentence = " ".join([_sentence(sample, promise, cost), *caveats])
    return replace(
        fitted, certificate=Certificate(certified.to_options(), certified.cutoffs, sentence, facts)
    )


def _starting_policy(fitted: Fitted, goal: Goal, options: Mapping[str, Any]) -> Policy:
    """What the user has fixed, with a budget where replays would otherwise be very long."""
    given = {name: value for name, value in options.items() if value is not None}
    is_protocol = fitted.advisor.model.is_protocol
    if is_protocol:
        _check_paths_stay(fitted, given)
    options = {**options, **fitted.standing_options, **given}
    has_zones = options.get("rule_out") is not None or options.get("rule_in") is not None
    goal.check(fitted.task, has_zones)
    if goal.positive is not None and (has_zones or goal.kind == "zones"):
        options["positive"] = goal.positive
    policy = Policy.read(options, fitted.layout, fitted.schema)
    if "budget" in given or is_protocol:
        return policy
    return replace(policy, budget=max(_widest(fitted, policy), 3 * (goal.mean_cost or 0.0)))


def _check_paths_stay(fitted: Fitted, given: Mapping[str, Any]) -> None:
    """The flowchart that was signed must be the one that is certified."""
    exported_with = {"order": "dynamic", **fitted.standing_options}
    for name in _CHANGE_PATHS:
        if name in given and given[name] != exported_with.get(name):
            raise AskwiseError(
                f"{name} would change the paths of this protocol, which is calibrated as it was exported. "
                f"Leave {name} out, or export the protocol again with it.",
                (name,),
            )


def _parts(fitted: Fitted, data: Any) -> Callable[[], Iterable[Cases]]:
    if isinstance(fitted.schema, ImageSchema):
        return lambda: fitted.schema.batches(data, fitted.advisor.model.batch)
    table = [fitted.cases(data)]
    return lambda: table


def _widest(fitted: Fitted, policy: Policy) -> float:
    """A budget that keeps replays short where there are very many items."""
    layout = fitted.layout
    catalog = policy.catalog
    items = max(2 * layout.horizon, 0 if fitted.advisor.model.takes_patches else _LONGEST)
    if layout.ordered or len(catalog) <= items:
        return math.inf
    return float(max(items * catalog.costs.mean(), catalog.costs.max()) + catalog.fee_costs.sum())


def _sampling_caveats(cases: LabelledCases, used: int, given: int) -> list[str]:
    if cases.groups is not None:
        weighted = "" if cases.weights is None else ", kept with a chance in proportion to its weight"
        return [
            f"Rows of one group are not independent, so each group gave one at random{weighted}: "
            f"{used:,} of {given:,} rows. The guarantee is for one case from each new group."
        ]
    if used < given:
        return [f"Rows were kept with a chance in proportion to their weights: {used:,} of {given:,}."]
    return []


def _sentence(sample: CalibrationSample, promise: Promise, cost: float) -> str:
    sentences = [
        f"With {percent(sample.goal.level)} confidence, {promise.claim}, for cases like the "
        f"{len(sample):,} rows that it was calibrated on.",
        f"On those it {', '.join(promise.observed)} and spent {amount(cost)} a case.",
        promise.caveat,
    ]
    lacking = promise.outcome.missed.any(axis=1).mean()
    if lacking > _INCOMPLETE:
        sentences.append(
            f"In {lacking:.0%} of those rows, an item that it wanted was not recorded. "
            "Where more items can be had, the bill and the results will differ."
        )
    return " ".join(filter(None, sentences))
