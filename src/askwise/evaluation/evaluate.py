"""From a model and labelled cases to a `Report`."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.data.tables import find_column
from askwise.errors import AskwiseError
from askwise.evaluation import breakdowns, practice
from askwise.evaluation.curves import OWN, Point, options_of_policy
from askwise.evaluation.examples import real_examples, simulated_examples
from askwise.evaluation.flowchart import common_paths
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.metrics import Scorer, estimates
from askwise.evaluation.report import Report, sentences, wording
from askwise.evaluation.rivals import FEW_CASES, Comparison, on_curves
from askwise.guarantees.check import check_guarantee
from askwise.policy.options import Policy, has_stopping_option
from askwise.policy.replay import Outcome
from askwise.schema.images import ImageSchema
from askwise.schema.table import as_frame
from askwise.tasks.labelled import LabelledCases

_MOST_SPELT = 3


def evaluate(
    fitted: Fitted,
    labelled: LabelledCases,
    options: Mapping[str, Any],
    by: Any = None,
    metric: str | None = None,
    rows: int | None = None,
    cv: int | None = None,
    case_id: Any = None,
    against: Fitted | None = None,
    real_cases: bool = False,
) -> Report:
    """The report is about the policy that `replay` would follow with `options`: the operating point."""
    policy = fitted.policy(options)
    if against is not None:
        practice.check_comparable(fitted, against)
    subgroups = _column(by, "by", fitted, labelled)
    ids = _column(case_id, "case_id", fitted, labelled)
    cases = HeldOut.of(fitted, labelled, policy, rows, cv, ids, against)
    scorer = _scorer(cases, policy, metric)
    if not fitted.advisor.model.is_protocol:
        # The record that the curves need serves the operating point too.
        keeps_budget = policy.has_zones and policy.budget < math.inf
        cases.record(policy, policy.budget if keeps_budget else cases.budget_cap(policy))
    outcome = cases.checked_replay(policy)
    in_force = options_in_force(fitted, options)
    comparison = Comparison.of(cases, scorer, in_force, outcome)
    files = long_files(options, in_force)

    compared = None
    if against is not None:
        old_options = _options_of_old(against, policy, options)
        old_policy = against.quiet_policy(old_options)
        old_cases = cases.for_model(against, labelled.data, old_policy)
        compared = practice.against(cases, scorer, outcome, old_cases, old_policy)
        compared["options"] = options_in_force(against, old_options)
    examples, strips = (
        real_examples(cases, outcome, policy) if real_cases else (simulated_examples(cases, policy), [])
    )
    source = _source(fitted, options, policy)
    # A guarantee is about the model that was calibrated, and not about the models of the folds.
    certificate = None if policy.void or cv else fitted.certificate
    facts = {
        "target": fitted.task.name,
        "method": fitted.settings["method"],
        "rows": len(cases),
        "rows_given": len(labelled),
        "rows_trained_on": cases.trained_on,
        "folds": cv and int(cv),
        "weighted": labelled.weights is not None,
        "grouped": labelled.groups is not None,
        "metrics": scorer.names,
        "has_outcomes": cases.has_outcomes,
        "rare_class": scorer.has_rare_class,
        "positive": [fitted.task.labels[number] for number in scorer.positives],
        "operating_point": {"source": source, "options": in_force | files}
        | estimates(scorer.of_outcome(outcome)),
        "guarantee": certificate and certificate.sentence,
        "guarantee_check": certificate and _tested_guarantee(cases, policy, outcome),
        "practice": practice.todays_practice(cases, scorer, outcome),
        "against": compared,
        "saving": comparison.saving,
        "panel": comparison.panel(),
        "settings": _settings(comparison, files),
        "cheaper_setting": _cheaper_setting(comparison, source, files),
        "curves": [_described(point, files) for point in comparison.points],
        "nothing": estimates(comparison.curves.buying_nothing()),
        "budget_cap": comparison.curves.cap if comparison.curves.cap < math.inf else None,
        "targets": breakdowns.by_target(scorer, outcome),
        "confusion": breakdowns.confusion(cases, scorer, outcome.prediction),
        "predictive_values": breakdowns.predictive_values(scorer, outcome.prediction),
        "zones": breakdowns.by_zone(scorer, outcome),
        "calibration": breakdowns.calibration(cases, scorer, outcome.prediction),
        "bill": breakdowns.bills(outcome, cases.weights),
        "stops": breakdowns.stops(outcome, cases.weights),
        "items": breakdowns.items(outcome, policy.catalog, cases.weights),
        "rounds": breakdowns.by_rounds(cases, scorer, options, outcome),
        "audit": breakdowns.audit(cases, policy, outcome),
        "flow": common_paths(cases, outcome, policy),
        "examples": examples,
        "real_cases": bool(real_cases),
        "groups": None,
        "incomplete": practice.incomplete_history(cases, scorer, outcome),
    }
    if subgroups is not None:
        facts["groups"] = breakdowns.by_group(cases, scorer, outcome, subgroups.iloc[cases.rows])
    words = {
        "headline": sentences.headline(facts),
        "summary": sentences.summary(facts),
        "on_rivals": sentences.on_rivals(facts, fitted.layout.ordered),
        "notes": sentences.notes(facts, cases, policy),
    }
    return Report(words | facts, strips)


def _column(given: Any, argument: str, fitted: Fitted, labelled: LabelledCases) -> pd.Series | None:
    """`given` is a column's name, one value for each case, or None."""
    if given is None or np.ndim(given):
        return None if given is None else pd.Series(given)
    if isinstance(fitted.schema, ImageSchema):
        raise AskwiseError(f"Images have no columns. From Python, give {argument}= one value for each image.")
    frame = as_frame(labelled.data)
    return frame[find_column(frame, given)]


def _scorer(cases: HeldOut, policy: Policy, metric: str | None) -> Scorer:
    fitted = cases.fitted
    answers = cases.approved_answers
    usual = fitted.metric if fitted.stopping else None
    scorer = Scorer.on(cases.labelled, fitted.task, policy, metric if answers is None else None, usual=usual)
    scorer = replace(scorer, stakes=cases.stakes(policy))
    return scorer if answers is None else scorer.with_approved(answers, cases.has_outcomes, metric)


def _tested_guarantee(cases: HeldOut, policy: Policy, outcome: Outcome) -> Record | None:
    """A promise of agreement is tested on the approved model's answers, and any other on true outcomes."""
    fitted = cases.fitted
    assert fitted.certificate is not None
    answers = cases.approved_answers
    if answers is None or not fitted.certificate.facts.get("agreement"):
        labelled = cases.labelled if cases.has_outcomes else replace(cases.labelled, target=None)
        return check_guarantee(fitted, policy, outcome, labelled)
    rows = np.flatnonzero(~np.isnan(answers))
    labelled = replace(cases.labelled[rows], target=answers[rows].astype(cases.truth.dtype))
    return check_guarantee(fitted, policy, outcome[rows], labelled)


def _source(fitted: Fitted, options: Mapping[str, Any], policy: Policy) -> str:
    """Where the operating point comes from: "given", "calibrated" or "fit"."""
    if fitted.certificate is not None:
        return "given" if policy.void else "calibrated"
    return "given" if has_stopping_option(options) or fitted.advisor.model.is_protocol else "fit"


def options_in_force(fitted: Fitted, given: Mapping[str, Any]) -> Record:
    """The options `given` as JSON types, with the aim that `fit` chose where that gives the same policy."""
    policy = fitted.quiet_policy(given)
    spelt = policy.to_options() | {"catalog": None} | options_of_policy(fitted, policy)
    if given.get("budget") is not None:  # `mean_cost` may have put a budget of its own in the policy.
        spelt["budget"] = float(given["budget"]) if given["budget"] < math.inf else None
    options = {name: spelt[name] for name in given if given[name] is not None and spelt.get(name) is not None}
    if has_stopping_option(options) or not fitted.default_options:
        return options
    if has_stopping_option(given):  # An infinite budget, which JSON cannot hold.
        return options | {"min_gain": 0.0}
    aimed = fitted.default_options | options
    is_same = not policy.in_rounds and fitted.quiet_policy(aimed).rule == policy.rule
    return aimed if is_same else options


def long_files(options: Mapping[str, Any], in_force: Record) -> Record:
    """The options that were given as files and hold too much to spell out. A report names those files."""
    return {
        name: os.fspath(options[name])
        for name in ("catalog", "graph")
        if isinstance(options.get(name), str | os.PathLike) and len(in_force.get(name, ())) > _MOST_SPELT
    }


def _options_of_old(old: Fitted, policy: Policy, options: Mapping[str, Any]) -> Record:
    """The same options, unless the old model brings its own policy. It pays the same prices either way."""
    names = {entry.name for entry in old.layout.catalog.entries}
    shared = {
        "catalog": {entry.name: entry.cost for entry in policy.catalog.entries if entry.name in names}
        or None,
        "unavailable": [name for name in policy.unavailable or () if name in names] or None,
        "confirmed": [name for name in policy.confirmed or () if name in old.schema.names] or None,
    }
    has_own_policy = old.certificate is not None or old.advisor.model.is_protocol
    return shared if has_own_policy else {**options, **shared}


def _described(point: Point, files: Record) -> Record:
    options = {name: files.get(name, value) for name, value in point.options.items()}
    return {"curve": point.curve, "value": point.value, "options": options} | estimates(point.scores)


def _setting(point: Point, files: Record) -> Record:
    """A row that a user can choose, with its options as `flags` and as `keywords`."""
    row = _described(point, files)
    pasted = {"flags": wording.flags(row["options"]), "keywords": wording.keywords(row["options"])}
    return row | pasted | {"incomplete": point.incomplete}


def _settings(comparison: Comparison, files: Record) -> list[Record]:
    """The operating point and the rest of the model's main curve, from the cheapest."""
    ours = comparison.ours
    main = next(points for curve in OWN if (points := on_curves(comparison.points, [curve])))
    others = [point for point in main if estimates(point.scores) != estimates(ours.scores)]
    return [
        _setting(point, files) | {"curve": main[0].curve, "operating_point": point is ours}
        for point in sorted([ours, *others], key=lambda point: point.cost)
    ]


def _cheaper_setting(comparison: Comparison, source: str, files: Record) -> Record | None:
    """One that is as good as the user's own for clearly less. None of them could replace a guarantee."""
    if source != "given" or comparison.saving["independent"] < FEW_CASES:
        return None
    better = comparison.cheaper_setting()
    return None if better is None else _setting(better, files)
