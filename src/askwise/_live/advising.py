"""Live cases: from a user's answers to an `Advice`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from askwise._live.advice import Advice, Fields
from askwise._live.billing import closed_by
from askwise._live.case import BilledCase, as_mapping
from askwise._output.results import prediction_fields
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Floats
from askwise.catalog.items import Entry
from askwise.errors import AskwiseError
from askwise.models.mixture.simulator import Answer
from askwise.policy.options import Policy
from askwise.policy.rounds import Round, next_round
from askwise.policy.state import State
from askwise.policy.step import GOING, NEAR_TIE, STOPS, Step, predict
from askwise.schema.cases import Schema

# Why an item is worth getting: its likely answers, and the prediction that each would lead to.


def explanation(
    fitted: Fitted, state: State, policy: Policy, entry: Entry | None, now: Floats
) -> list[Fields]:
    """For one case, whose next item is `entry` and whose prediction is `now`. Empty once it has stopped."""
    simulator = fitted.simulator or fitted.answer_table
    if simulator is None:
        raise AskwiseError("Answers can be explained for tables only. Leave out explain.", ("explain",))
    open_columns = (
        [] if entry is None else [column for column in entry.columns if not state.answered[0, column]]
    )
    columns = [column for column in open_columns if column not in policy.catalog.empty_columns]
    if not columns:
        return []
    task = fitted.task
    proba = None if task.is_numeric else task.split(now)[0]
    answers = simulator.likely(state.values[0], columns, proba)
    if not answers:
        return []

    after = state[np.zeros(len(answers), int)]
    after.values[:, columns] = [answer.typical for answer in answers]
    after.answered[:, columns] = True
    predictions = predict(fitted.advisor, after, policy)
    schema = fitted.schema
    return [
        Fields(
            answer={schema.names[column]: schema.spell(column, values[column]) for column in columns},
            label=_label(answer, columns, schema),
            chance=answer.chance,
            **prediction_fields(prediction[None], task, policy),
        )
        for answer, values, prediction in zip(answers, after.values, predictions, strict=True)
    ]


def _label(answer: Answer, columns: list[int], schema: Schema) -> str:
    """Such as "yes" or "120 to 140". With several columns, each comes after its name."""
    parts = []
    for position, column in enumerate(columns):
        low = _text(schema.spell(column, answer.low[position]))
        high = _text(schema.spell(column, answer.high[position]))
        span = low if low == high else f"{low} to {high}"
        parts.append(span if len(columns) == 1 else f"{schema.names[column]} {span}")
    return ", ".join(parts)


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


# Live cases: from a user's answers to an `Advice`.

_DIGITS = 9


def advise(
    fitted: Fitted,
    policy: Policy,
    known: Any,
    bought: Any = None,
    unavailable: Any = None,
    free: Any = None,
    explain: bool = False,
    round: Any = None,
    case_id: Any = None,
) -> Advice:
    case = fitted.schema.case(as_mapping(known))
    inquiry = BilledCase.of(fitted, policy, case, bought, unavailable, free, explain, round, case_id)
    return advise_together(fitted, [inquiry])[0]


def advise_together(fitted: Fitted, inquiries: Sequence[BilledCase]) -> list[Advice]:
    """One step for cases that have the same policy."""
    policy = inquiries[0].policy
    step = Step(fitted.advisor, State.joined([inquiry.state for inquiry in inquiries]), policy)
    chosen = next_round(step) if policy.in_rounds else None
    figures = np.concatenate([step.assessment.gain, step.score, step.prediction], axis=1, dtype=float)
    figures = _rounded(figures)
    return [
        _advice(fitted, inquiry, step, chosen, row, figures[row]) for row, inquiry in enumerate(inquiries)
    ]


def forgone(fitted: Fitted, item: str) -> list[str]:
    """What cannot be had once `item` has been tried in vain: among time steps, the earlier ones too."""
    catalog = fitted.layout.catalog
    tried = closed_by(catalog, [item])
    lost = tried | catalog.passed(tried) if fitted.layout.ordered else tried
    return [catalog.names[number] for number in np.flatnonzero(lost)]


def _rounded(figures: Floats) -> Floats:
    """To `_DIGITS` significant digits, since the last ones depend on the size of the batch."""
    size = np.minimum(np.abs(figures) + 1e-200, 1e200)
    scale = 10.0 ** (_DIGITS - np.ceil(np.log10(size)))
    return np.rint(figures * scale) / scale


def _advice(
    fitted: Fitted, inquiry: BilledCase, step: Step, chosen: Round | None, row: int, figures: Floats
) -> Advice:
    """`figures` holds the case's gains, then its scores, then its prediction."""
    policy = step.policy
    catalog = policy.catalog
    count = len(catalog)
    gains = figures[:count]
    scores = figures[count : 2 * count]
    prediction = figures[None, 2 * count :]

    items = [int(step.item[row])] if chosen is None else chosen.items[row].tolist()
    items = [item for item in items if item >= 0]
    entry = catalog.items[items[0]] if items else None
    stop = int(step.stop[row])
    explained = explanation(fitted, inquiry.state, policy, entry, prediction[0]) if inquiry.explain else None
    return Advice(
        item=None if entry is None else entry.name,
        columns=[] if entry is None else [fitted.schema.names[column] for column in entry.columns],
        question=None if entry is None else entry.question or entry.name,
        ranking=_ranking(step, row, items[:1], gains, scores),
        bought=inquiry.bought,
        spent=round(float(step.situation.spent[row]) + inquiry.prepaid, catalog.decimals),
        stop=None if stop == GOING else STOPS[stop],
        guarantee=inquiry.guarantee,
        explanation=explained,
        items=[catalog.names[item] for item in items],
        fees=_fees_with(items, inquiry),
        next_round=None if chosen is None else int(step.state.rounds[row] + chosen.use_round[row].any()),
        audited=None if policy.audit is None else bool(step.state.audited[row]),
        warnings=inquiry.warnings,
        model_id=fitted.id,
        **prediction_fields(prediction, fitted.task, policy),
    )


def _fees_with(items: list[int], inquiry: BilledCase) -> list[str]:
    """The fees that are still to be paid for `items`."""
    catalog = inquiry.policy.catalog
    if not catalog.fees:
        return []
    needed = dict.fromkeys(catalog.fees[fee] for item in items for fee in catalog.fees_of[item])
    return [fee.name for fee in needed if fee.each_round or fee.name not in inquiry.bought + inquiry.settled]


def _ranking(step: Step, row: int, first: list[int], gains: Floats, scores: Floats) -> list[Fields]:
    """What is due, then the rest by score. The `first` item leads those that it ties with."""
    catalog = step.policy.catalog
    demerit = -scores
    for item in first:
        demerit[item] -= 2 * NEAR_TIE * abs(demerit[item])
    ranked = np.lexsort((demerit, ~step.due[row]))
    ranked = ranked[step.situation.offer[row][ranked]]
    costs = step.situation.price[row][ranked]
    if catalog.fees:
        costs = costs.round(catalog.decimals)
    rows = zip(ranked.tolist(), gains[ranked].tolist(), scores[ranked].tolist(), costs.tolist(), strict=True)
    names = catalog.names
    return [Fields(item=names[item], gain=gain, score=score, cost=cost) for item, gain, score, cost in rows]
