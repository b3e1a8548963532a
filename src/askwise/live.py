"""One live case: a batch of one, from a user's answers to an `Advice`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from askwise.arrays import Bools
from askwise.data.cases import Cases
from askwise.data.catalog import Catalog
from askwise.errors import AskwiseError, listing
from askwise.explaining import explanation
from askwise.fitted import Fitted
from askwise.policy.advice import Advice, Fields
from askwise.policy.billing import cheapest_cover, closed_by, entries_named, names_in
from askwise.policy.options import Policy
from askwise.policy.step import GOING, STOPS, State, Step
from askwise.results import prediction_fields


def advise(
    fitted: Fitted,
    known: Any,
    policy: Policy,
    *,
    bought: Any = None,
    unavailable: Any = None,
    free: Any = None,
    explain: bool = False,
    notice: str | None = None,
) -> Advice:
    """`notice` takes the place of the guarantee's sentence, where the policy has voided it."""
    case = fitted.schema.case(_as_mapping(known))
    return _advise(fitted, case, policy, bought, unavailable, free, explain, notice)


def acquire(
    fitted: Fitted,
    fetch: Callable[[str], Any],
    policy: Policy,
    *,
    known: Any = None,
    bought: Any = None,
    unavailable: Any = None,
    free: Any = None,
    notice: str | None = None,
) -> Advice:
    """Advise and fetch in turn until the policy stops.

    Whatever is raised on the way gets `progress`, the arguments with which to go on from there.
    """
    catalog, known, free = policy.catalog, dict(_as_mapping(known)), names_in(free, "free")
    closed = entries_named(catalog, unavailable, "unavailable")
    case = fitted.schema.case(known, strict=False)
    while True:
        advice = _advise(fitted, case, policy, bought, closed, free, False, notice)
        if advice.item is None:
            return advice
        bought = advice.bought
        try:
            answer = _answer(fitted, advice, fetch(advice.item))
            fresh = fitted.schema.case(answer, strict=False)
            wanted = _wanted(fitted, advice.item, fresh, answer)
        except BaseException as error:
            vars(error)["progress"] = {"known": known, "bought": bought, "unavailable": closed, "free": free}
            error.add_note(
                f"askwise was fetching {advice.item!r}, with {advice.spent:g} spent. Nothing is lost: "
                "go on with model.acquire(fetch, **error.progress) and the same policy options."
            )
            raise
        if wanted.any():
            new = wanted & ~case.answered
            case.values[new], case.answered[new] = fresh.values[new], True
            known |= _only(fitted, answer, new)
            bought = [*bought, advice.item]
        else:
            closed = [*closed, *forgone(fitted, advice.item)]


def forgone(fitted: Fitted, item: str) -> list[str]:
    """What cannot be had once `item` has been tried in vain: among time steps, the earlier ones too."""
    catalog = fitted.layout.catalog
    tried = closed_by(catalog, [item])
    lost = tried | catalog.passed(tried) if fitted.layout.ordered else tried
    return [catalog.names[number] for number in np.flatnonzero(lost)]


def _as_mapping(known: Any) -> Mapping[Any, Any]:
    if known is None or isinstance(known, Mapping):
        return known or {}
    if hasattr(known, "to_dict") and getattr(known, "ndim", 0) == 1:
        return dict(known.to_dict())
    if hasattr(known, "to_dict") and len(known) == 1:
        return dict(known.to_dict("records")[0])
    raise AskwiseError('known must map columns to values for one case, as in {"age": 63}.', ("known",))


def _answer(fitted: Fitted, advice: Advice, fetched: Any) -> Mapping[Any, Any]:
    if fetched is None or isinstance(fetched, Mapping) or hasattr(fetched, "to_dict"):
        return _as_mapping(fetched)
    return {advice.columns[0] if len(advice.columns) == 1 else advice.item: fetched}


def _wanted(fitted: Fitted, item: str, fresh: Cases, answer: Mapping[Any, Any]) -> Bools:
    """The answered columns that `item` reveals. Others were not paid for, and are not looked at."""
    catalog = fitted.layout.catalog
    columns = catalog.columns_of(closed_by(catalog, [item]))
    if fresh.answered.any() and not (fresh.answered & columns).any() and len(answer) == fresh.answered.sum():
        expected = listing(fitted.schema.names[column] for column in np.flatnonzero(columns))
        raise AskwiseError(
            f"fetch({item!r}) returned {listing(answer)}. It should return {expected}, or None."
        )
    return fresh.answered & columns


def _only(fitted: Fitted, answer: Mapping[Any, Any], columns: Bools) -> dict[Any, Any]:
    if len(answer) == 1:
        return dict(answer)
    return {name: value for name, value in answer.items() if columns[0, fitted.schema.number_of(name)]}


def _advise(
    fitted: Fitted,
    case: Cases,
    policy: Policy,
    bought: Any,
    unavailable: Any,
    free: Any,
    explain: bool,
    notice: str | None,
) -> Advice:
    catalog = policy.catalog
    listed = entries_named(catalog, bought, "bought")
    closed = closed_by(catalog, entries_named(catalog, unavailable, "unavailable"))
    unbilled = _free_columns(fitted, free) & case.answered
    path = [catalog.index[name] for name in listed if name in catalog.index]
    path = cheapest_cover(catalog, np.flatnonzero(case.answered & ~unbilled).tolist(), path, closed[0])
    taken = np.zeros_like(closed)
    taken[0, path] = True
    receipt = catalog.receipt(path)
    policy, prepaid = _after_fees(policy, [name for name in listed if name not in receipt])
    given = ~catalog.touched(~unbilled) if unbilled.any() else None
    step = Step(
        fitted.advisor,
        State(case.values, case.answered, taken, closed, np.array([policy.seed]), given),
        policy,
    )
    entry = catalog.items[step.item[0]] if step.stop[0] == GOING else None
    return Advice(
        item=None if entry is None else entry.name,
        columns=[] if entry is None else [fitted.schema.names[column] for column in entry.columns],
        question=None if entry is None else entry.question or entry.name,
        ranking=_ranking(step, catalog),
        bought=[*prepaid, *receipt],
        spent=round(float(policy.catalog.bill(taken)[0]) + sum(prepaid.values()), 10),
        stop=STOPS[step.stop[0]] if entry is None else None,
        guarantee=notice or (None if fitted.certificate is None else fitted.certificate.sentence),
        explanation=explanation(fitted, step) if explain else None,
        **prediction_fields(step.prediction, fitted.target, policy),
    )


def _free_columns(fitted: Fitted, free: Any) -> Bools:
    catalog, columns = fitted.layout.catalog, np.zeros((1, len(fitted.schema.names)), bool)
    for name in names_in(free, "free"):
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


def _ranking(step: Step, catalog: Catalog) -> list[Fields]:
    """Free items first, then by score. The chosen item leads those that it ties with."""
    offer = np.flatnonzero(step.situation.offer[0])
    score = step.score[0, offer]
    chosen = offer == step.item[0]
    ranked = offer[np.lexsort((-score - chosen * 2e-5 * np.abs(score), ~step.free[0, offer]))]
    parts = (
        step.assessment.gain[0, ranked],
        step.score[0, ranked],
        step.situation.price[0, ranked].round(10),
    )
    rows, names = zip(ranked.tolist(), *(part.tolist() for part in parts), strict=True), catalog.names
    return [Fields(item=names[item], gain=gain, score=score, cost=cost) for item, gain, score, cost in rows]
