"""A few cases, step by step."""

import numpy as np

from askwise._core.results import in_units, prediction_fields
from askwise._utils.arrays import Floats, Ints, Record
from askwise.evaluation.curves import bills_along
from askwise.evaluation.held_out import HeldOut
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.policy.step import STOPS, decide
from askwise.schema.cases import Cases
from askwise.schema.images import OVERVIEW, ImageSchema

_BY_BILL = {"A typical case": 0.5, "A cheap case": 0.1, "A costly case": 0.9}


def examples(cases: HeldOut, outcome: Outcome, policy: Policy) -> tuple[list[Record], list[bytes]]:
    """The cases, and for images a PNG of each. They are chosen by their bills, and one for its error."""
    told, pictures = [], []
    for number, title in _chosen(cases, outcome, policy).items():
        case = cases.case(number)
        walked = replay(cases.fitted.advisor, [case], policy, number, trace=True)
        truth = _truth(cases, number)
        told.append(
            {
                "title": title,
                "case": int(cases.rows[number]) + 1,
                "truth": truth,
                "stop": STOPS[walked.stop[0]],
                "not_recorded": [policy.catalog.names[item] for item in np.flatnonzero(walked.missed[0])],
                "steps": _steps(cases, case, walked, policy),
            }
        )
        if not cases.is_table:
            pictures.append(_picture(cases, case, walked, truth))
    return told, pictures


def _chosen(cases: HeldOut, outcome: Outcome, policy: Policy) -> dict[int, str]:
    by_bill, chosen = np.argsort(outcome.cost, kind="stable"), dict[int, str]()
    for title, at in _BY_BILL.items():
        number = int(by_bill[round(at * (len(by_bill) - 1))])
        if outcome.cost[number] not in outcome.cost[list(chosen)]:
            chosen[number] = title
    if not cases.fitted.layout.classes:
        worst = int(np.abs(outcome.prediction[:, 0] - cases.truth).argmax())
        return chosen | {worst: "The largest error"}
    wrong: Ints = by_bill[(decide(outcome.prediction, policy) != cases.truth)[by_bill]]
    return chosen | {int(number): "A mistake" for number in wrong[len(wrong) // 2 :][:1]}


def _truth(cases: HeldOut, number: int) -> object:
    target, truth = cases.fitted.target, cases.truth[number]
    return target.labels[truth] if target.labels else round(float(truth * target.scale + target.mean), 9)


def _steps(cases: HeldOut, case: Cases, walked: Outcome, policy: Policy) -> list[Record]:
    """The first entry is the prediction before anything is known."""
    assert walked.trace is not None
    schema, steps = cases.fitted.schema, []
    items = [None, *(policy.catalog.items[item] for item in walked.path[0])]
    for item, spent, now in zip(
        items, bills_along(walked.path, policy.catalog)[0], walked.trace[0], strict=True
    ):
        columns = item.columns if item and cases.is_table else ()
        fields = prediction_fields(now[None], cases.fitted.target, policy)
        proba = fields.pop("proba", None)
        steps.append(
            {
                "item": item and item.name,
                "answers": {schema.names[n]: schema.spell(n, case.values[0, n]) for n in columns},
                "spent": float(spent),
            }
            | fields
            | ({"probability": proba[fields["prediction"]]} if proba else {})
        )
    return steps


def _picture(cases: HeldOut, case: Cases, walked: Outcome, truth: object) -> bytes:
    from askwise.evaluation.report.strips import strip

    schema, target = cases.fitted.schema, cases.fitted.target
    assert isinstance(schema, ImageSchema) and walked.trace is not None
    names = [cases.fitted.layout.catalog.names[item] for item in walked.path[0]]
    boxes = [schema.box(name) for name in names if name != OVERVIEW]
    trace: Floats = walked.trace[0, len(names) - len(boxes) :]
    shown = trace if target.labels else np.column_stack(in_units(trace, target))
    return strip(schema.picture(case.values[0]), boxes, shown, target.labels or None, truth)
