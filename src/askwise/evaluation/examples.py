"""A few cases, step by step."""

from dataclasses import replace
from typing import Any

import numpy as np

from askwise._output.results import prediction_fields
from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.held_out import HeldOut
from askwise.guarantees.sample import mistakes
from askwise.guarantees.sweep import Trajectories
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.step import STOPS
from askwise.schema.cases import Cases
from askwise.schema.images import OVERVIEW, ImageSchema
from askwise.tasks import Task

_BY_BILL = {"A typical case": 0.5, "A cheap case": 0.1, "A costly case": 0.9}
"""The quantile of the bills at which each example is taken."""


def examples(cases: HeldOut, outcome: Outcome, policy: Policy) -> tuple[list[Record], list[bytes]]:
    """The cases, and for images a PNG of each. They are chosen by their bills, and one for its error."""
    records = []
    pictures = []
    for number, title in _chosen(cases, outcome, policy).items():
        case, states = cases.one_case(number, replace(policy, audit=None))
        path = outcome.path[number][outcome.path[number] >= 0]
        truth = _in_users_terms(cases.truth[number], cases.fitted.task)
        records.append(
            {
                "title": title,
                "case": int(cases.labelled.rows[number]) + 1,
                "truth": truth,
                "stop": STOPS[outcome.stop[number]],
                "not_recorded": [
                    policy.catalog.names[item] for item in np.flatnonzero(outcome.missed[number])
                ],
                "steps": _steps(cases, case, path, states, policy),
            }
        )
        if not cases.is_table:
            pictures.append(_picture(cases, case, path, states.prediction[0], truth))
    return records, pictures


def _chosen(cases: HeldOut, outcome: Outcome, policy: Policy) -> dict[int, str]:
    """Each example's title, by its number. Audited cases do not show the policy, so they are left out."""
    task = cases.fitted.task
    by_bill = np.argsort(outcome.cost, kind="stable")
    by_bill = by_bill[~outcome.audited[by_bill]]
    if not len(by_bill):
        return {}
    chosen: dict[int, str] = {}
    for title, quantile in _BY_BILL.items():
        number = int(by_bill[round(quantile * (len(by_bill) - 1))])
        if outcome.cost[number] not in outcome.cost[list(chosen)]:
            chosen[number] = title
    if task.is_numeric:
        loss = task.loss(outcome.prediction, cases.truth)
        return chosen | {int(by_bill[loss[by_bill].argmax()]): "The largest error"}
    is_wrong = np.asarray(mistakes(outcome.prediction, cases.truth, task, policy).any(axis=1))
    wrong = by_bill[is_wrong[by_bill]]
    if len(wrong):
        chosen[int(wrong[len(wrong) // 2])] = "A mistake"
    return chosen


def _in_users_terms(truth: Any, task: Task) -> object:
    if task.is_several:
        return {part.name: _in_users_terms(own, part) for part, own in zip(task.parts, truth, strict=True)}
    return round(float(task.decode(truth)), 9) if task.is_numeric else task.labels[truth]


def _steps(cases: HeldOut, case: Cases, path: Ints, states: Trajectories, policy: Policy) -> list[Record]:
    """The first entry is the prediction before anything is known."""
    schema = cases.fitted.schema
    task = cases.fitted.task
    items = [None, *(policy.catalog.items[item] for item in path)]
    steps = []
    for item, spent, prediction in zip(items, states.spent[0], states.prediction[0], strict=True):
        columns = item.columns if item and cases.is_table else ()
        fields = prediction_fields(prediction[None], task, policy)
        proba = fields.pop("proba", None)
        if proba and not task.is_several:
            fields["probability"] = proba[fields["prediction"]]
        answers = {schema.names[column]: schema.spell(column, case.values[0, column]) for column in columns}
        steps.append({"item": item and item.name, "answers": answers, "spent": float(spent)} | fields)
    return steps


def _picture(cases: HeldOut, case: Cases, path: Ints, predictions: Floats, truth: object) -> bytes:
    """With several targets, the picture follows the first."""
    from askwise.evaluation.report.strips import strip

    schema = cases.fitted.schema
    assert isinstance(schema, ImageSchema)
    task = cases.fitted.task.parts[0]
    names = [cases.fitted.layout.catalog.names[item] for item in path]
    boxes = [schema.box(name) for name in names if name != OVERVIEW]
    shown = predictions[len(names) - len(boxes) :, : task.width]
    if task.is_numeric:
        shown = np.c_[task.decode(task.decide(shown)), task.std(shown)]
    truth = truth[task.name] if isinstance(truth, dict) else truth
    return strip(schema.picture(case.values[0]), boxes, shown, task.labels or None, truth)
