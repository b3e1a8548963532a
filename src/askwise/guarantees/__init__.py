"""Policies that come with a guarantee, from rows that the model has not seen."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Certificate, Fitted
from askwise._store.overlap import hashes_of_rows
from askwise._utils.text import amount
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, AskwiseWarning, listing
from askwise.guarantees import coverage, error_rate, mean_cost, sensitivity, zones
from askwise.guarantees.goal import Goal
from askwise.guarantees.sample import CalibrationSample, Promise, Subgroup, percent
from askwise.models.base import Layout
from askwise.policy.option_schema import Kind, options_of
from askwise.policy.options import Policy
from askwise.policy.state import is_audited
from askwise.policy.table_checks import checked_batches, refuse_lacking
from askwise.schema.cases import Cases, Schema
from askwise.tasks.labelled import LabelledCases

__all__ = ["Goal", "calibrate"]

_CERTIFY = {
    "max_error": error_rate.certify,
    "sensitivity": sensitivity.certify,
    "coverage": coverage.certify,
    "mean_cost": mean_cost.certify,
    "zones": zones.certify,
}
_LONGEST = 64
"""With more items than this, a budget keeps the replays short."""
_BATCH = 256
_MOST_SUBGROUPS = 100
_GAPS = (
    "{}, and such a case counts as the worst that could happen. If those cells cannot be had live either, "
    'give gaps="stay" (--gaps stay). Otherwise complete rows, such as audited cases, prove more.'
)


def calibrate(
    fitted: Fitted, cases: LabelledCases, goal: Goal, options: Mapping[str, Any], case_ids: Any = None
) -> Fitted:
    """`fitted` with the cheapest policy that is proven to meet `goal`. `options` become part of it.

    With `case_ids` and the option `audit`, the cases are a log, of which only the audited ones are complete.
    """
    policy = _starting_policy(fitted, goal, options)
    caveats: list[str] = []
    if case_ids is not None:
        cases = _audited(cases, case_ids, policy, caveats)
    cases = _unseen(fitted, cases, caveats)
    cases = _independent(cases, goal, policy, caveats)
    parts = _parts(fitted, cases.data, policy)
    lacking = {batch.lacking for batch in checked_batches(parts(), policy)}.pop()
    policy = replace(policy, confirmed=None)
    sample = CalibrationSample(
        fitted.advisor,
        fitted.task,
        parts,
        cases.target,
        replace(policy, audit=None),
        goal,
        subgroups_of(cases, goal.by),
    )
    try:
        promise = _CERTIFY[goal.kind](sample)
    except AskwiseError as refusal:
        refuse_lacking(lacking, policy)
        if share := sample.incomplete_share:
            caveats.append(
                _GAPS.format(f"{_share(share)} of the rows lack a cell that the policy may ask for")
            )
        raise AskwiseError(" ".join([str(refusal), *caveats]), refusal.field) from None
    refuse_lacking(lacking, policy, promise.outcome)
    if share := float(promise.outcome.incomplete.mean()):
        caveats.append(_GAPS.format(f"In {_share(share)} of the rows it asked for a cell that is empty"))
    if goal.gaps == "stay":
        caveats.append("It is taken that what is empty in these rows cannot be had live either.")
    if policy.audit:
        caveats.append("Audited cases buy everything, and the guarantee is about the others.")

    certified = replace(promise.policy, audit=policy.audit)
    cost = float(np.average(promise.outcome.cost, weights=cases.weights))
    is_agreement = fitted.advisor.approved is not None and _are_its_answers(fitted, sample)
    facts = {
        "kind": goal.kind,
        **({"agreement": True} if is_agreement else {}),
        **goal.to_record(),
        **(promise.bounds or {}),
        "rows": len(sample),
        **({} if goal.by is None else {"subgroups": [subgroup.name for subgroup in sample.subgroups]}),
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
    sentence = " ".join([_sentence(sample, promise, cost, is_agreement), *caveats])
    return replace(
        fitted, certificate=Certificate(certified.to_options(), certified.cutoffs, sentence, facts)
    )


def subgroups_of(cases: LabelledCases, by: Any) -> list[Subgroup]:
    """`by` is a column's name, or a value for each row given. A case whose value is empty is in none."""
    if by is None:
        return [Subgroup(None, np.ones(len(cases), bool))]
    numbers, names = pd.factorize(_cells(cases, by, "subgroup").astype("string").str.strip(), sort=True)
    if not 0 < len(names) <= _MOST_SUBGROUPS:
        raise AskwiseError(
            f"by gives {len(names):,} subgroups, and there must be 1 to {_MOST_SUBGROUPS}. Give a column "
            "of a few categories, such as sites or age bands.",
            ("by",),
        )
    return [Subgroup(name, numbers == number) for number, name in enumerate(names)]


def _cells(cases: LabelledCases, given: Any, noun: str) -> pd.Series:
    if not np.isscalar(given):
        return cases.beside(given, noun)
    if not isinstance(cases.data, pd.DataFrame):
        raise AskwiseError(f"These cases have no named columns. Give one {noun} for each case.")
    return cases.data[find_column(cases.data, str(given))]


def _audited(cases: LabelledCases, case_ids: Any, policy: Policy, caveats: list[str]) -> LabelledCases:
    if not policy.audit:
        raise AskwiseError("case_id shows which cases of a log were audited. Give audit too.", ("case_id",))
    rows = np.flatnonzero(is_audited(_cells(cases, case_ids, "id"), policy.audit))
    if not len(rows):
        raise AskwiseError(
            f"None of these {len(cases):,} cases was audited. Give a longer log.", ("case_id",)
        )
    caveats.append(f"Only the audited cases were used: {len(rows):,} of {len(cases):,}.")
    return cases[rows]


def _unseen(fitted: Fitted, cases: LabelledCases, caveats: list[str]) -> LabelledCases:
    """A model does better on rows that it was fitted on, so those prove nothing."""
    with warnings.catch_warnings(action="ignore", category=AskwiseWarning):  # The rows are read again below.
        hashes = hashes_of_rows(batch.values for batch in fitted.schema.batches(cases.data, _BATCH))
    is_new = np.ones(len(cases), bool)
    for sketch in fitted.seen_rows:
        is_new &= sketch.new_rows(hashes)
    if cases.groups is not None:
        is_new &= ~np.isin(cases.groups, cases.groups[~is_new])
    if not is_new.any():
        share = max(sketch.share(hashes) for sketch in fitted.seen_rows)
        raise AskwiseError(
            f"The model was trained on about {share:.0%} of these rows, so they would certify too much. "
            "Calibrate on rows that were kept out of fitting, or give the goal to fit, which sets rows aside."
        )
    if not is_new.all():
        caveats.append(
            f"{(~is_new).sum():,} rows were left out, since the model was trained on most of those."
        )
    return cases if is_new.all() else cases[np.flatnonzero(is_new)]


def _independent(cases: LabelledCases, goal: Goal, policy: Policy, caveats: list[str]) -> LabelledCases:
    rows, weights = cases.independent_rows(policy.seed, cases.target if goal.is_per_class else None)
    if not len(rows):
        raise AskwiseError("The weights leave no row to calibrate on. Give more rows, or more even weights.")
    if cases.groups is not None:
        weighted = "" if cases.weights is None else ", kept with a chance in proportion to its weight"
        caveats.append(
            f"Rows of one group are not independent, so each group gave one at random{weighted}: "
            f"{len(rows):,} of {len(cases):,} rows. The guarantee is for one case from each new group."
        )
    elif len(rows) < len(cases):
        caveats.append(
            f"Rows were kept with a chance in proportion to their weights: {len(rows):,} of {len(cases):,}."
        )
    return replace(cases if len(rows) == len(cases) else cases[rows], weights=weights)


def _are_its_answers(fitted: Fitted, sample: CalibrationSample) -> bool:
    """Whether the outcomes are the approved model's own answers, so that the promise is about agreement."""
    answers = fitted.approved_answers(Cases.joined(list(sample.parts())))
    return bool(answers.notna().all() and np.allclose(fitted.task.encode(answers), sample.truth))


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _starting_policy(fitted: Fitted, goal: Goal, options: Mapping[str, Any]) -> Policy:
    """What the user has fixed, with a budget where replays would otherwise be very long."""
    given = {name: value for name, value in options.items() if value is not None}
    is_protocol = fitted.advisor.model.is_protocol
    if is_protocol:
        _check_paths_stay(fitted, given)
    policy = read_policy(goal, {**options, **fitted.standing_options, **given}, fitted.layout, fitted.schema)
    fitted.check_rules(policy, given)
    if "budget" in given or is_protocol:
        return policy
    return replace(policy, budget=max(_widest(fitted, policy), 3 * (goal.mean_cost or 0.0)))


def read_policy(goal: Goal, options: Mapping[str, Any], layout: Layout, schema: Schema) -> Policy:
    """The policy of `options`, once they and the goal are found to suit the task."""
    has_zones = any(options.get(name) is not None for name in options_of(Kind.ZONE))
    goal.check(layout.task, has_zones)
    if goal.positive is not None and (has_zones or goal.kind == "zones"):
        options = {**options, "positive": goal.positive}
    return Policy.read(options, layout, schema)


def _check_paths_stay(fitted: Fitted, given: Mapping[str, Any]) -> None:
    """The flowchart that was signed must be the one that is certified."""
    exported_with = {"order": "dynamic", **fitted.standing_options}
    for name in options_of(Kind.LIMIT, Kind.ORDER):
        if name != "unavailable" and name in given and given[name] != exported_with.get(name):
            raise AskwiseError(
                f"{name} would change the paths of this protocol, which is calibrated as it was exported. "
                f"Leave {name} out, or export the protocol again with it.",
                (name,),
            )


def _parts(fitted: Fitted, data: Any, policy: Policy) -> Callable[[], Iterable[Cases]]:
    """A table is encoded once. Images are read again for each replay."""
    parts = fitted.batches(data, policy)
    return (lambda: parts) if isinstance(parts, list) else (lambda: fitted.batches(data, policy))


def _widest(fitted: Fitted, policy: Policy) -> float:
    """A budget that keeps replays short where there are very many items."""
    layout = fitted.layout
    catalog = policy.catalog
    items = max(2 * layout.horizon, 0 if fitted.advisor.model.takes_patches else _LONGEST)
    if layout.ordered or len(catalog) <= items:
        return math.inf
    return float(max(items * catalog.costs.mean(), catalog.costs.max()) + catalog.fee_costs.sum())


def _sentence(sample: CalibrationSample, promise: Promise, cost: float, is_agreement: bool) -> str:
    names = [subgroup.name for subgroup in sample.subgroups if subgroup.name is not None]
    meaning = "The truth here is the approved model's answer." if is_agreement else ""
    where = f" in each of the subgroups {listing(names)}" if names else ""
    sentences = [
        f"With {percent(sample.goal.level)} confidence, {promise.claim}{where}, for cases like the "
        f"{len(sample):,} rows that it was calibrated on.",
        f"On those it {', '.join(promise.observed)} and spent {amount(cost)} a case.",
        meaning,
        promise.caveat,
    ]
    return " ".join(filter(None, sentences))
