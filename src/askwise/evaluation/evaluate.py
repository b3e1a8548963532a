"""From a model and labelled cases to a `Report`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.evaluation import behaviour, predictions
from askwise.evaluation.behaviour import common_paths
from askwise.evaluation.examples import examples
from askwise.evaluation.held_out import HeldOut
from askwise.evaluation.incomplete import incomplete_history
from askwise.evaluation.metrics import Scorer, estimates
from askwise.evaluation.predictions import by_group, column_of
from askwise.evaluation.report import Report, sentences
from askwise.evaluation.rivals import Comparison
from askwise.guarantees.check import check_guarantee
from askwise.policy.options import STOPPING_RULES, Policy
from askwise.schema.cases import Cases
from askwise.schema.images import ImageSchema
from askwise.tasks.labelled import LabelledCases


def evaluate(
    fitted: Fitted,
    labelled: LabelledCases,
    options: Mapping[str, Any],
    by: Any = None,
    metric: str | None = None,
    rows: int | None = None,
    cv: int | None = None,
    case_id: Any = None,
) -> Report:
    """A budget or stopping rule in `options`, a calibrated policy or a protocol is the operating point.

    Without one, the operating point is the cheapest setting that matches the best rival on these cases.
    """
    policy = fitted.policy(options)
    source = _source(fitted, options, policy)
    is_table = not isinstance(fitted.schema, ImageSchema)
    subgroups = None if by is None else column_of(by, labelled.data, is_table, "by")
    ids = None if case_id is None else column_of(case_id, labelled.data, is_table, "case_id")
    cases = HeldOut.of(fitted, labelled, rows, cv, ids)
    scorer = Scorer.on(cases.labelled, fitted.task, policy, metric)
    comparison = Comparison.of(cases, scorer, policy, pick=source == "picked")
    policy = comparison.policy
    outcome = comparison.outcome

    # A guarantee is about the model that was calibrated, and not about the models of the folds.
    certificate = None if policy.void or cv else fitted.certificate
    worked_examples, strips = examples(cases, outcome, policy)
    facts = {
        "target": fitted.task.name,
        "method": fitted.settings["method"],
        "rows": len(cases),
        "rows_given": cases.given,
        "folds": cv and int(cv),
        "weighted": labelled.weights is not None,
        "grouped": labelled.groups is not None,
        "metrics": scorer.names,
        "rare_class": scorer.has_rare_class,
        "positive": [fitted.task.labels[number] for number in scorer.positives],
        "operating_point": {"source": source, "options": _options(policy, options, fitted)}
        | estimates(scorer(outcome.prediction, outcome.cost)),
        "guarantee": certificate and certificate.sentence,
        "guarantee_check": certificate and check_guarantee(fitted, policy, outcome, cases.labelled),
        "saving": comparison.saving,
        "panel": comparison.panel(),
        "curves": [
            {"curve": point.curve, "value": point.value, "options": point.options} | estimates(point.scores)
            for point in comparison.points
        ],
        "targets": predictions.by_target(scorer, outcome),
        "confusion": predictions.confusion(cases, scorer, outcome.prediction),
        "predictive_values": predictions.predictive_values(scorer, outcome.prediction),
        "zones": predictions.by_zone(scorer, outcome),
        "calibration": predictions.calibration(cases, scorer, outcome.prediction),
        "bill": behaviour.bills(outcome, cases.weights),
        "stops": behaviour.stops(outcome, cases.weights),
        "items": behaviour.items(outcome, policy.catalog, cases.weights),
        "rounds": behaviour.by_rounds(cases, scorer, policy, outcome),
        "audit": behaviour.audit(cases, policy, outcome),
        "flow": common_paths(cases, outcome, policy),
        "examples": worked_examples,
        "groups": None if subgroups is None else by_group(subgroups.iloc[cases.rows], outcome, scorer),
        "incomplete": incomplete_history(outcome, cases, policy.catalog, scorer),
    }
    words = {
        "headline": sentences.headline(facts),
        "summary": sentences.summary(facts),
        "notes": sentences.notes(facts, cases, comparison),
    }
    return Report(words | facts, strips, partial(_flowchart, cases, replace(policy, audit=None)))


def _source(fitted: Fitted, options: Mapping[str, Any], policy: Policy) -> str:
    """Where the operating point comes from: "given", "calibrated" or "picked"."""
    if fitted.certificate is not None:
        return "given" if policy.void else "calibrated"
    has_rule = any(options.get(name) is not None for name in ("budget", *STOPPING_RULES))
    return "given" if has_rule or fitted.advisor.model.is_protocol else "picked"


def _options(policy: Policy, given: Mapping[str, Any], fitted: Fitted) -> Record:
    """The options of the operating point, without those that nobody set."""
    defaults = Policy(fitted.layout.catalog).to_options()
    return {
        name: value
        for name, value in policy.to_options().items()
        if given.get(name) is not None or value != defaults.get(name)
    }


def _flowchart(cases: HeldOut, policy: Policy) -> str | None:
    """As SVG."""
    from askwise.export import sketch

    if not cases.is_table:
        return None
    table = Cases(cases.cells, cases.answered)
    chart = sketch(cases.fitted, replace(cases.labelled, data=table), policy)
    return None if chart is None else chart.svg
