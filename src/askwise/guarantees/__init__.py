"""Policies that come with a guarantee, from rows that the model has not seen."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from askwise._core.fitted import Certificate, Fitted
from askwise._core.overlap import share_trained_on
from askwise._utils.text import amount
from askwise.errors import AskwiseError, warn
from askwise.guarantees import coverage, error_rate, mean_cost, sensitivity
from askwise.guarantees.goal import Goal
from askwise.guarantees.trial import Promise, Trial, percent
from askwise.policy.options import Policy
from askwise.schema.cases import Cases
from askwise.schema.images import ImageSchema

__all__ = ["Goal", "calibrate"]

_CERTIFY = {
    "max_error": error_rate.certify,
    "sensitivity": sensitivity.certify,
    "coverage": coverage.certify,
    "mean_cost": mean_cost.certify,
}
_LONGEST = 64
_INCOMPLETE = 0.05


def calibrate(fitted: Fitted, data: Any, labels: Any, goal: Goal, options: Mapping[str, Any]) -> Fitted:
    """`fitted` with the cheapest policy that is proven to meet `goal`. `options` become part of it."""
    goal.check(fitted.target)
    policy = Policy.read(options, fitted.layout, fitted.schema, fitted.target)
    if not len(labels):
        raise AskwiseError("No row has a target. Calibration needs cases whose outcome is known.")
    if options.get("budget") is None:
        policy = replace(policy, budget=max(_widest(fitted, policy), 3 * (goal.mean_cost or 0.0)))
    truth = fitted.target.encode(labels)
    trial = Trial(fitted.advisor, fitted.target, _parts(fitted, data), truth, policy, goal)
    if trained := share_trained_on(fitted, (part.values for part in trial.parts())):
        warn(
            f"The model was trained on about {trained:.0%} of these rows, so the guarantee may not hold. "
            "Calibrate on rows that were kept out of fitting."
        )
    promise = _CERTIFY[goal.kind](trial)
    facts = {
        "kind": goal.kind,
        **goal.to_record(),
        "rows": len(trial),
        "budget": promise.policy.budget if math.isfinite(promise.policy.budget) else None,
        "measured": promise.measured | {"mean_cost": float(promise.outcome.cost.mean())},
    }
    if goal.sensitivity is not None:
        facts["positive"] = fitted.target.labels[fitted.target.class_number(goal.positive)]
    sentence = _sentence(trial, promise, trained > 0)
    return replace(
        fitted, certificate=Certificate(promise.policy.to_options(), promise.policy.cutoffs, sentence, facts)
    )


def _parts(fitted: Fitted, data: Any) -> Callable[[], Iterable[Cases]]:
    if isinstance(fitted.schema, ImageSchema):
        return lambda: fitted.schema.batches(data, fitted.advisor.model.batch)
    table = [fitted.cases(data)]
    return lambda: table


def _widest(fitted: Fitted, policy: Policy) -> float:
    """A budget that keeps replays short where there are very many items."""
    layout, catalog = fitted.layout, policy.catalog
    items = max(2 * layout.horizon, 0 if fitted.advisor.model.takes_patches else _LONGEST)
    if layout.ordered or len(catalog) <= items:
        return math.inf
    return float(max(items * catalog.costs.mean(), catalog.costs.max()) + catalog.fee_costs.sum())


def _sentence(trial: Trial, promise: Promise, trained: bool) -> str:
    seen, spent = ", ".join(promise.seen), amount(promise.outcome.cost.mean())
    sentence = (
        f"With {percent(trial.goal.level)} confidence, {promise.claim}, for cases like the "
        f"{len(trial):,} rows that it was calibrated on. On those it {seen} and spent {spent} a case."
    )
    if (lacking := promise.outcome.missed.any(axis=1).mean()) > _INCOMPLETE:
        sentence += (
            f" In {lacking:.0%} of them an item that it wanted was not recorded: "
            "where more can be had, the bill and the results will differ."
        )
    if trained:
        sentence += " The model was trained on some of these rows, so this may not hold."
    return sentence
