"""From a model and labelled cases to a `Report`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from askwise._core.fitted import Fitted
from askwise._core.overlap import share_trained_on
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation import behaviour, headline
from askwise.evaluation.curves import RULES, Curves, Point
from askwise.evaluation.examples import examples
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.incomplete import incomplete_history
from askwise.evaluation.metrics import Scorer, estimates
from askwise.evaluation.path_tree import PathTree
from askwise.evaluation.report import Report, wording
from askwise.evaluation.subgroups import by_group, group_column
from askwise.policy.options import STOPPING_RULES, Policy
from askwise.schema.images import ImageSchema


def evaluate(
    fitted: Fitted,
    data: Any,
    labels: Any,
    options: Mapping[str, Any],
    by: Any = None,
    metric: str | None = None,
    rows: int | None = None,
) -> Report:
    """A budget or stopping rule in `options`, or a calibrated policy, is the operating point.

    Without one, the operating point is the cheapest that matches the fixed panel on these cases.
    """
    policy = fitted.policy(options)
    void = policy.void
    given = [name for name, value in options.items() if value is not None]
    groups = None if by is None else group_column(by, data, not isinstance(fitted.schema, ImageSchema))
    cases = HeldOut(fitted, data, labels, rows)
    scorer = Scorer(cases.truth, fitted.target, policy, metric)
    curves, metric = Curves(cases, scorer, policy), scorer.names[0]
    points = curves.points()
    rivals = [point for point in points if point.curve == ("panel" if fitted.baseline else "static")]
    swept = [point for point in points if point.curve in RULES]
    source = _source(fitted, given, void)
    if source == "picked":
        reach = curves.cap.get("budget", math.inf)
        picked, saved = headline.pick(swept, [point for point in rivals if point.cost <= reach], metric)
        policy, given = replace(policy, **picked.options), [*given, *picked.options]
    outcome = cases.replay(policy)
    scores = scorer(outcome.prediction, outcome.cost)
    ours = Point(source, None, scores)
    if source != "picked":
        saved = headline.compare(ours, rivals, metric)
    incomplete = incomplete_history(outcome, cases, policy.catalog, scorer)
    notes = ([void] if void else []) + _notes(cases, curves, source, incomplete)
    # The curves pursue neither a promise nor the prices of mistakes, so they are no rivals to those.
    if source == "given" and policy.error_costs is None and len(cases) >= wording.FEW_CASES:
        better = headline.outdone_by(ours, [*swept, curves.below(ours.cost)], metric)
        notes += [wording.instead(better.options, estimates(better.scores), metric)] if better else []
    told, strips = examples(cases, outcome, policy)
    facts = {
        "target": fitted.target.name,
        "method": fitted.settings["method"],
        "rows": len(cases),
        "rows_given": cases.given,
        "metrics": scorer.names,
        "rare_class": scorer.rare,
        "positive": [fitted.target.labels[number] for number in scorer.positives],
        "operating_point": {"source": source, "options": _options(policy, given, fitted)} | estimates(scores),
        "guarantee": fitted.certificate.sentence if fitted.certificate and not void else None,
        "saving": saved,
        "notes": notes,
        "curves": [
            {"curve": point.curve, "value": point.value} | estimates(point.scores) for point in points
        ],
        "bill": behaviour.bills(outcome),
        "stops": behaviour.stops(outcome),
        "items": behaviour.items(outcome, policy.catalog),
        "calibration": behaviour.reliability(
            outcome.prediction, cases.truth, fitted.layout.classes, scorer.positives
        ),
        "flow": PathTree(cases, outcome, policy).to_dict(),
        "examples": told,
        "groups": None if groups is None else by_group(groups.iloc[cases.rows], outcome, scorer),
        "incomplete": incomplete,
    }
    return Report({"headline": wording.headline(facts)} | facts, strips)


def _source(fitted: Fitted, given: list[str], void: str | None) -> str:
    if fitted.certificate is not None:
        return "given" if void else "calibrated"
    return "given" if {"budget", *STOPPING_RULES}.intersection(given) else "picked"


def _options(policy: Policy, given: list[str], fitted: Fitted) -> Record:
    """The options of the operating point, without those that nobody set."""
    usual = Policy(fitted.layout.catalog).to_options()
    return {
        name: value
        for name, value in policy.to_options().items()
        if name in given or value != usual.get(name)
    }


def _notes(cases: HeldOut, curves: Curves, source: str, incomplete: Record | None) -> list[str]:
    """What a reader must know to judge the figures."""
    fitted, notes = cases.fitted, []
    if source == "picked":
        notes.append(
            "A point picked on the cases that score it looks better than it is. To confirm it, give its "
            "options on fresh cases."
        )
    if len(cases) < cases.given:
        notes.append(
            f"All figures are from a random sample of {len(cases):,} of the {cases.given:,} cases. "
            f"For all of them, give --rows {cases.given} (in Python, rows=)."
        )
    if len(cases) < wording.FEW_CASES:
        notes.append(f"With fewer than {wording.FEW_CASES} cases, the intervals are not to be trusted.")
    if share := share_trained_on(fitted, (part.values for part in cases.batches())):
        notes.append(
            f"About {wording.percent(share)} of these cases were used for fitting, so the figures flatter."
        )
    if incomplete and incomplete["cases_affected"] > 0.05:
        notes.append("Many cases lack items that the policy wanted, so live bills may be higher.")
    if absent := [str(name) for n, name in enumerate(fitted.target.labels) if n not in cases.truth]:
        notes.append(f"No case is of class {', '.join(absent[:8])}{', ...' * (len(absent) > 8)}.")
    if fitted.baseline is None:
        notes.append(
            "This model holds no fixed panel, so its own static order, which may be weaker, stands in."
        )
    elif fitted.layout.ordered:
        notes.append("The fixed panel is chosen with no regard to time order.")
    if curves.cap:
        notes.append(
            f"To save time, policies were tried only up to a budget of {amount(curves.cap['budget'])}."
        )
    return notes
