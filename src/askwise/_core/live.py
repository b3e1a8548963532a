"""Live cases: from a user's answers to an `Advice`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from askwise._core.explanation import explanation
from askwise._core.fitted import Fitted
from askwise._core.results import prediction_fields
from askwise._utils.arrays import Bools, Floats
from askwise.errors import AskwiseError
from askwise.policy.advice import Advice, Fields
from askwise.policy.billing import cheapest_cover, closed_by, entries_named, names_in
from askwise.policy.options import Policy
from askwise.policy.step import GOING, NEAR_TIE, STOPS, State, Step
from askwise.schema.cases import Cases

_DIGITS = 9


@dataclass(frozen=True)
class Inquiry:
    """One case, read and billed."""

    state: State
    policy: Policy
    bought: list[str]
    prepaid: float
    """The fees that were paid ahead of any item that needs them."""
    explain: bool

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        policy: Policy,
        case: Cases,
        bought: Any,
        unavailable: Any,
        free: Any,
        explain: bool = False,
    ) -> Self:
        catalog = policy.catalog
        listed = entries_named(catalog, bought, "bought")
        closed = closed_by(catalog, entries_named(catalog, unavailable, "unavailable"))
        taken, given = np.zeros((2, *closed.shape), bool)
        billed = case.answered
        if free := names_in(free, "free"):
            unbilled = _free_columns(fitted, free) & case.answered
            billed, given = case.answered & ~unbilled, ~catalog.touched(~unbilled)
        path = [catalog.index[name] for name in listed if name in catalog.index]
        path = cheapest_cover(catalog, billed.nonzero()[1].tolist(), path, closed[0])
        taken.put(path, True)
        receipt = catalog.receipt(path)
        policy, prepaid = _after_fees(policy, [name for name in listed if name not in receipt])
        state = State(case.values, case.answered, taken, closed, given, np.array([policy.seed]))
        return cls(state, policy, [*prepaid, *receipt], sum(prepaid.values()), explain)


def advise(
    fitted: Fitted, policy: Policy, known: Any, bought: Any, unavailable: Any, free: Any, explain: bool
) -> Advice:
    case = fitted.schema.case(as_mapping(known))
    return advise_together(fitted, [Inquiry.of(fitted, policy, case, bought, unavailable, free, explain)])[0]


def advise_together(fitted: Fitted, inquiries: Sequence[Inquiry]) -> list[Advice]:
    """One step for cases that have the same policy."""
    step = Step(fitted.advisor, State.joined([each.state for each in inquiries]), inquiries[0].policy)
    figures = _steady(
        np.concatenate([step.assessment.gain, step.score, step.prediction], axis=1, dtype=float)
    )
    return [_advice(fitted, inquiry, step, row, figures[row]) for row, inquiry in enumerate(inquiries)]


def forgone(fitted: Fitted, item: str) -> list[str]:
    """What cannot be had once `item` has been tried in vain: among time steps, the earlier ones too."""
    catalog = fitted.layout.catalog
    tried = closed_by(catalog, [item])
    lost = tried | catalog.passed(tried) if fitted.layout.ordered else tried
    return [catalog.names[number] for number in np.flatnonzero(lost)]


def as_mapping(known: Any) -> Mapping[Any, Any]:
    if known is None or isinstance(known, Mapping):
        return known or {}
    if hasattr(known, "to_dict") and getattr(known, "ndim", 0) == 1:
        return dict(known.to_dict())
    if hasattr(known, "to_dict") and len(known) == 1:
        return dict(known.to_dict("records")[0])
    raise AskwiseError('known must map columns to values for one case, as in {"age": 63}.', ("known",))


def _free_columns(fitted: Fitted, free: list[Any]) -> Bools:
    catalog, columns = fitted.layout.catalog, np.zeros((1, len(fitted.schema.names)), bool)
    for name in free:
        if isinstance(name, str) and name in catalog.index and name not in fitted.schema.names:
            columns |= catalog.columns_of(closed_by(catalog, [name]))
        else:
            columns[0, fitted.schema.number_of(name, ("free",))] = True
    return columns


def _after_fees(policy: Policy, fees: list[str]) -> tuple[Policy, dict[str, float]]:
    """The policy for a case that has paid `fees` ahead of any item that needs them, and their costs."""
    if not fees:
        return policy, {}
    paid = {fee.name: fee.cost for fee in policy.catalog.fees if fee.name in fees}
    catalog = policy.catalog.repriced(dict.fromkeys(paid, 0.0))
    return replace(policy, catalog=catalog, budget=policy.budget - sum(paid.values())), paid


def _steady(figures: Floats) -> Floats:
    """Without the last digits, which depend on the size of the batch."""
    size = np.minimum(np.abs(figures) + 1e-200, 1e200)
    scale = 10.0 ** (_DIGITS - np.ceil(np.log10(size)))
    return np.rint(figures * scale) / scale


def _advice(fitted: Fitted, inquiry: Inquiry, step: Step, row: int, figures: Floats) -> Advice:
    """`figures` holds the case's gains, then its scores, then its prediction."""
    policy, items = step.policy, len(step.policy.catalog)
    entry = policy.catalog.items[step.item[row]] if step.stop[row] == GOING else None
    prediction = figures[None, 2 * items :]
    return Advice(
        item=None if entry is None else entry.name,
        columns=[] if entry is None else [fitted.schema.names[column] for column in entry.columns],
        question=None if entry is None else entry.question or entry.name,
        ranking=_ranking(step, row, figures[:items].tolist(), figures[items : 2 * items].tolist()),
        bought=inquiry.bought,
        spent=round(float(step.situation.spent[row]) + inquiry.prepaid, 10),
        stop=STOPS[step.stop[row]] if entry is None else None,
        guarantee=policy.void or (None if fitted.certificate is None else fitted.certificate.sentence),
        explanation=explanation(fitted, inquiry.state, policy, entry, prediction[0])
        if inquiry.explain
        else None,
        **prediction_fields(prediction, fitted.target, policy),
    )


def _ranking(step: Step, row: int, gain: list[float], score: list[float]) -> list[Fields]:
    """Free items first, then by score. The chosen item leads those that it ties with."""
    cost, free = step.situation.price[row].round(10).tolist(), step.free[row].tolist()
    merit, chosen, names = score.copy(), int(step.item[row]), step.policy.catalog.names
    if chosen >= 0:
        merit[chosen] += 2 * NEAR_TIE * abs(merit[chosen])
    ranked = sorted(step.situation.offer[row].nonzero()[0].tolist(), key=merit.__getitem__, reverse=True)
    ranked.sort(key=free.__getitem__, reverse=True)
    return [Fields(item=names[n], gain=gain[n], score=score[n], cost=cost[n]) for n in ranked]
