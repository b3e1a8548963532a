"""All that the interview page shows of a case beside its advice. The page itself works nothing out."""

from itertools import compress
from typing import Any

import numpy as np

from askwise._live.advice import Advice, as_json_types
from askwise._live.advising import BilledCase, explanation, fees_with
from askwise._live.arguments import entries_named
from askwise._live.case import Case
from askwise._utils.arrays import Record
from askwise.catalog.situation import Situation
from askwise.policy.step import predict, situation_of


def case_reply(case: Case, advice: Advice, page: Record | None) -> Record:
    """The reply to POST /v1/case. `page` asks for the page's view, and may name the `items` of its form."""
    reply = case.to_dict() | {"advice": advice.to_dict()}
    return reply if page is None else reply | {"page": _view(case, advice, page.get("items"))}


def _view(case: Case, advice: Advice, chosen: Any) -> Record:
    billed = case._billed
    account = billed.account
    names = account.fitted.schema.names
    answers = account.answers()
    far = account.policy.far(billed.state.values)[0].nonzero()[0].tolist()
    left_out = ("catalog", "graph", "budget") if advice.audited else ("catalog", "graph")
    form = _form(case, advice, chosen)
    return {
        "policy": {
            name: value for name, value in account.policy.to_options().items() if name not in left_out
        },
        "record": _record(case, advice, answers),
        "known": {names[column]: answers[column] for column in account.free_columns},
        "last_order": next((list(order.names) for order in reversed(account.orders) if order.names), []),
        "missing": _missing(billed),
        "far": [names[column] for column in far if column not in account.confirmed],
        "confirmed": {names[column]: answers[column] for column in far if column in account.confirmed},
        "next": form,
        "others": _others(case, advice, form),
    }


def _situation(case: Case, round_items: list[str]) -> Situation:
    """What could be bought once `round_items` are ordered, as a part of their round."""
    billed = case.order(*round_items)._billed if round_items else case._billed
    in_round = np.isin(billed.policy.catalog.names, round_items)[None]
    return situation_of(billed.state, billed.policy, billed.account.fitted.layout.ordered, in_round)


def _spent(billed: BilledCase) -> float:
    catalog = billed.account.catalog
    return sum(entry.cost for name in billed.bought if (entry := catalog.entry_named(name)))


def _record(case: Case, advice: Advice, answers: dict[int, Any]) -> list[Record]:
    """A line for each item and each payment of a fee, in order. An answer stands under its first item."""
    account = case._account
    catalog = account.catalog
    names = account.fitted.schema.names
    unlisted = {column: value for column, value in answers.items() if column not in account.free_columns}
    states = dict.fromkeys(advice.pending, "pending") | {each.item: "withheld" for each in advice.withheld}

    def line(name: str, round: int | None) -> Record:
        if name in catalog.fee_index:
            cost = catalog.fees[catalog.fee_index[name]].cost
            return {"item": name, "state": "fee", "round": round, "cost": cost, "answers": {}}
        item = catalog.items[catalog.index[name]]
        state = states.get(name, "answered" if answers.keys() & item.columns else "no_result")
        shown = [] if state == "pending" else [column for column in item.columns if column in unlisted]
        own = {names[column]: unlisted.pop(column) for column in shown}
        return {"item": name, "state": state, "round": round, "cost": item.cost, "answers": own}

    lines = []
    for order, charges in zip(account.orders, account.bill()[0], strict=True):
        round = charges.round if account.policy.in_rounds else None
        lines += [line(name, round) for name in charges.names]
        lines += [_unavailable_line(case, name, round) for name in order.names if name in account.unavailable]
    ordered = {name for order in account.orders for name in order.names}
    return lines + [
        _unavailable_line(case, name, None) for name in account.unavailable if name not in ordered
    ]


def _unavailable_line(case: Case, name: str, round: int | None) -> Record:
    """Its `cost` is what a late result would add to the bill."""
    late = case._after({"no_result": [name]})
    cost = _rounded(_spent(late._billed) - _spent(case._billed), case)
    fits = cost == 0 or bool(_situation(late, []).limit[0] >= 0)
    return {"item": name, "state": "unavailable", "round": round, "cost": cost, "answers": {}, "fits": fits}


def _rounded(cost: float, case: Case) -> float:
    return round(cost, case._account.catalog.decimals)


def _missing(billed: BilledCase) -> list[str]:
    """The compulsory items that apply to the case, have given no evidence, and are not pending."""
    catalog, state = billed.policy.catalog, billed.state
    if not catalog.has_always:
        return []
    applies = catalog.always & catalog.conditions.hold(state.values)
    missing = applies & ~catalog.touched(~np.isnan(state.values)) & ~state.pending
    return list(compress(catalog.names, missing[0]))


def _form(case: Case, advice: Advice, chosen: Any) -> Record:
    """The items that are advised, or else those of `chosen` that are on offer, with their joint price."""
    billed = case._billed
    catalog, fitted = billed.policy.catalog, billed.account.fitted
    items, fits = advice.items, True
    if chosen is not None and (wanted := entries_named(catalog, chosen, "items")) != items:
        items = []
        for name in filter(catalog.index.__contains__, wanted):
            situation = _situation(case, items)
            if situation.offer[0, catalog.index[name]]:
                items.append(name)
                fits &= bool((situation.affordable | situation.due)[0, catalog.index[name]])

    asked = set(billed.state.answered[0].nonzero()[0].tolist())
    questions = []
    for name in items:
        columns = [column for column in catalog.items[catalog.index[name]].columns if column not in asked]
        asked.update(columns)
        questions.append({"item": name, "columns": [fitted.schema.names[column] for column in columns]})

    ordered = case.order(*items)._billed
    rounds = int(ordered.state.rounds[0])
    form = {
        "items": questions,
        "fees": fees_with([catalog.index[name] for name in items], billed),
        "cost": _rounded(_spent(ordered) - _spent(billed), case),
        "round": rounds if billed.policy.in_rounds and rounds > billed.state.rounds[0] else None,
        "fits": fits,
    }
    if len(items) == 1 and advice.explanation is not None:
        likely = advice.explanation
        if items[0] != advice.item:
            now = predict(fitted.advisor, billed.state, billed.policy)[0]
            likely = explanation(billed, catalog.items[catalog.index[items[0]]], now)
        form["explanation"] = as_json_types(likely)
    return form


def _others(case: Case, advice: Advice, form: Record) -> list[Record]:
    """The other items on offer. Each is priced as a part of the form's round, or else in its place."""
    policy = case._account.policy
    items = [question["item"] for question in form["items"]]
    joins = form["round"] is not None and policy.per_round != 1
    is_full = joins and len(items) >= (policy.per_round or np.inf)
    situation = _situation(case, items if joins else [])
    fits = (situation.affordable | situation.due)[0] & (not is_full)
    numbers = (
        (offer, policy.catalog.index[offer.item]) for offer in advice.ranking if offer.item not in items
    )
    return [
        {
            "item": offer.item,
            "gain": offer.gain,
            "cost": _rounded(float(situation.price[0, number]), case),
            "fits": bool(fits[number]),
        }
        for offer, number in numbers
        if situation.offer[0, number]
    ]
