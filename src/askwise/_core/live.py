"""Live cases: from a user's answers to an `Advice`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from askwise._core.explanation import explanation
from askwise._core.fitted import Fitted
from askwise._core.inquiry import Inquiry, as_mapping
from askwise._core.results import prediction_fields
from askwise._utils.arrays import Floats
from askwise.policy.advice import Advice, Fields
from askwise.policy.billing import closed_by
from askwise.policy.options import Policy
from askwise.policy.rounds import Round, next_round
from askwise.policy.state import State
from askwise.policy.step import GOING, NEAR_TIE, STOPS, Step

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
    inquiry = Inquiry.of(fitted, policy, case, bought, unavailable, free, explain, round, case_id)
    return advise_together(fitted, [inquiry])[0]


def advise_together(fitted: Fitted, inquiries: Sequence[Inquiry]) -> list[Advice]:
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
    fitted: Fitted, inquiry: Inquiry, step: Step, chosen: Round | None, row: int, figures: Floats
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


def _fees_with(items: list[int], inquiry: Inquiry) -> list[str]:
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
