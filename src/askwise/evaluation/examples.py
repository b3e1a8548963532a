"""A few cases, step by step. They are simulated, unless the user asks for real ones."""

from dataclasses import replace

import numpy as np

from askwise._output.results import prediction_fields, receipts
from askwise._utils.arrays import Bools, Floats, Record
from askwise.evaluation.held_out import HeldOut
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome
from askwise.policy.step import predict
from askwise.policy.stops import STOPS
from askwise.policy.thresholds import decide
from askwise.schema.cases import Cases
from askwise.schema.images import OVERVIEW, ImageSchema

_SIMULATED = 15
_BY_BILL = {"A typical case": 0.5, "A cheap case": 0.1, "A costly case": 0.9}
"""The quantile of the bills at which each example is taken."""


def simulated_examples(cases: HeldOut, policy: Policy) -> list[Record]:
    """Cases that the model's simulator draws, which have no outcome. Images cannot be simulated."""
    fitted = cases.fitted
    if fitted.advisor.simulator is None:
        return []
    values = fitted.advisor.simulator.draw(np.full_like(cases.cells[:1], np.nan), _SIMULATED)[0]
    simulated = HeldOut.unlabelled(
        fitted, simulated_cases(values, ~np.isnan(values), policy, cases.stakes(policy))
    )
    policy = replace(policy, audit=None)
    outcome = simulated.replay(policy)
    return [
        {"title": title, "case": None, "truth": None} | _worked(simulated, number, outcome, policy)
        for number, title in _by_bill(outcome).items()
    ]


def simulated_cases(values: Floats, answered: Bools, policy: Policy, real_stakes: Floats) -> Cases:
    """A stake that is a column of the model is simulated too. Any other is spread as the real ones are."""
    stakes = None
    if policy.stake_column is not None:
        stakes = values[:, policy.stake_column].astype(float).clip(0)
    elif isinstance(policy.stake, str):
        stakes = np.quantile(real_stakes, np.random.default_rng(0).random(len(values)))
    return Cases(np.where(answered, values, np.nan), answered, stakes=stakes)


def real_examples(cases: HeldOut, outcome: Outcome, policy: Policy) -> tuple[list[Record], list[bytes]]:
    """The cases, and for images a PNG of each. `case` counts the rows that the user gave, from 1."""
    task = cases.fitted.task
    records = []
    pictures = []
    for number, title in (_by_bill(outcome) | _gone_wrong(cases, outcome, policy)).items():
        truth = task.result_fields(outcome.prediction[[number]], cases.truth[[number]])["prediction"]
        identity = {"title": title, "case": int(cases.labelled.rows[number]) + 1, "truth": truth}
        records.append(identity | _worked(cases, number, outcome, policy))
        if not cases.is_table:
            pictures.append(_picture(cases, number, outcome, policy, truth))
    return records, pictures


def _by_bill(outcome: Outcome) -> dict[int, str]:
    """Each example's title, by its number. Audited cases do not show the policy, so they are left out."""
    by_bill = np.argsort(outcome.cost, kind="stable")
    by_bill = by_bill[~outcome.audited[by_bill]]
    chosen: dict[int, str] = {}
    for title, quantile in _BY_BILL.items() if len(by_bill) else ():
        number = int(by_bill[round(quantile * (len(by_bill) - 1))])
        if outcome.cost[number] not in outcome.cost[list(chosen)]:
            chosen[number] = title
    return chosen


def _gone_wrong(cases: HeldOut, outcome: Outcome, policy: Policy) -> dict[int, str]:
    """Of the cases whose prediction is not the truth, the one with the greatest loss."""
    task = cases.fitted.task
    is_right = np.isclose(decide(outcome.prediction, policy, task), cases.truth, atol=1e-6)
    wrong = np.flatnonzero(~is_right.reshape(len(cases), -1).all(axis=1) & ~outcome.audited)
    if not len(wrong):
        return {}
    return {
        int(wrong[task.loss(outcome.prediction[wrong], cases.truth[wrong]).argmax()]): "The worst mistake"
    }


def _predictions(cases: HeldOut, number: int, outcome: Outcome, policy: Policy) -> tuple[Cases, Floats]:
    """A case, and its prediction at the start and after each of its items."""
    case, advisor = cases.one_case(number)
    path = outcome.path[number][outcome.path[number] >= 0]
    had = np.zeros((len(path) + 1, len(policy.catalog)), bool)
    had[:, path] = np.tri(len(path) + 1, len(path), -1, bool)
    predictions = []
    for start in range(0, len(had), advisor.model.batch):
        known = policy.catalog.columns_of(had[start : start + advisor.model.batch])
        values = case.values.repeat(len(known), axis=0)
        values[~known] = np.nan
        predictions.append(predict(advisor, Cases(values, known & case.answered), policy))
    return case, np.r_[np.concatenate(predictions)[:-1], outcome.prediction[[number]]]


def _worked(cases: HeldOut, number: int, outcome: Outcome, policy: Policy) -> Record:
    """The first of the `steps` is the prediction before anything is known."""
    schema = cases.fitted.schema
    catalog = policy.catalog
    case, predictions = _predictions(cases, number, outcome, policy)
    (receipt,) = receipts(outcome[np.array([number])], catalog)
    prices = {entry.name: entry.cost for entry in catalog.entries}
    spent_by = dict(
        zip(receipt, np.cumsum([prices[name] for name in receipt]).round(catalog.decimals), strict=True)
    )
    bills = [0.0, *(spent_by[name] for name in receipt if name in catalog.index)]
    held_up = bool(outcome.far[number].any())
    steps = []
    for item, spent, prediction in zip([None, *outcome.path[number]], bills, predictions, strict=False):
        columns = catalog.items[item].columns if item is not None and cases.is_table else ()
        answers = {schema.names[column]: schema.spell(column, case.values[0, column]) for column in columns}
        steps.append(
            {"item": None if item is None else catalog.names[item], "answers": answers, "spent": float(spent)}
            | prediction_fields(prediction[None], cases.fitted.task, policy, held_up)
        )
    return {
        "stop": STOPS[outcome.stop[number]],
        "not_recorded": [catalog.names[item] for item in np.flatnonzero(outcome.missed[number])],
        "steps": steps,
    }


def _picture(cases: HeldOut, number: int, outcome: Outcome, policy: Policy, truth: object) -> bytes:
    """With several targets, the picture follows the first."""
    from askwise.evaluation.report.strips import strip

    schema = cases.fitted.schema
    assert isinstance(schema, ImageSchema)
    task = cases.fitted.task.parts[0]
    case, predictions = _predictions(cases, number, outcome, policy)
    names = [policy.catalog.names[item] for item in outcome.path[number] if item >= 0]
    boxes = [schema.box(name) for name in names if name != OVERVIEW]
    shown = predictions[len(names) - len(boxes) :, : task.width]
    if not task.labels:
        shown = np.c_[task.decode(task.decide(shown)), task.std(shown)]
    truth = truth[task.name] if isinstance(truth, dict) else truth
    return strip(schema.picture(case.values[0]), boxes, shown, task.labels or None, truth)
