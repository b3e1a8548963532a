"""From a case's account to its `Advice`, by way of the one step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from askwise._live.account import Account
from askwise._live.advice import Advice, Fields
from askwise._output.results import prediction_fields
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog, Entry
from askwise.errors import AskwiseError, listing
from askwise.models.base import NEAR_TIE
from askwise.models.mixture import Answer
from askwise.policy.options import Policy
from askwise.policy.reasons import reasons
from askwise.policy.rounds import Round, next_round
from askwise.policy.state import State, hashes_of, is_audited
from askwise.policy.step import Step, predict
from askwise.policy.stops import CHECK, GOING, STOPS
from askwise.schema.cases import Cases, Schema

_DIGITS = 9
VOID = "The guarantee no longer applies to this case, because {}."


@dataclass(slots=True)
class BilledCase:
    """An account as the step takes it, with what the advice repeats of it."""

    account: Account
    case_id: Any
    state: State
    policy: Policy
    """The fees that are `covered` cost nothing in it, and its budget is less by `paid_ahead`."""
    bought: list[str]
    covered: list[str]
    """The fees that were waived, or paid ahead of any item that needs them."""
    paid_ahead: float
    pending: list[str]
    withheld: list[Fields]

    @classmethod
    def of(cls, account: Account, case_id: Any) -> Self:
        policy, catalog = account.policy, account.catalog
        items = account.items
        bill, rounds = account.bill()
        bought = [name for charges in bill for name in charges.names]
        evidence, refuted = account.usable()
        pending = account.awaited(items)
        withheld = [] if refuted is None else _withheld(account, evidence, refuted[0], items)
        pending = [item for item in pending if item not in withheld]
        state = State(
            values=evidence.values,
            answered=evidence.answered,
            bought=_marked(len(catalog), items),
            closed=_closed(account),
            given=_given(account),
            payments=np.array([[bought.count(fee.name) for fee in catalog.fees]], int),
            rounds=np.array([rounds]),
            audited=_audited(policy, case_id),
            seeds=_seeds(policy, case_id),
            confirmed=_marked(catalog.width, list(account.confirmed)),
            pending=_marked(len(catalog), pending),
        )
        covered: list[str] = []
        paid_ahead = 0.0
        if catalog.fees:
            needed = {fee for item in items for fee in catalog.fees_of[item]}
            unused = [fee for at, fee in enumerate(catalog.fees) if at not in needed and not fee.each_round]
            paid_ahead = sum(fee.cost for fee in unused if fee.name in bought)
            covered = [fee.name for fee in unused if fee.name in bought]
            covered += account.waived().difference(bought)
        if covered:
            prices = catalog.repriced(dict.fromkeys(covered, 0.0))
            policy = replace(policy, catalog=prices, budget=policy.budget - paid_ahead)
        names = [catalog.names[item] for item in pending]
        reasons = [Fields(item=catalog.names[item], reason=_why_withheld(catalog, item)) for item in withheld]
        return cls(account, case_id, state, policy, bought, covered, paid_ahead, names, reasons)


def _marked(width: int, positions: list[int]) -> Bools:
    marks = np.zeros((1, width), bool)
    if positions:
        marks.put(positions, True)
    return marks


def _closed(account: Account) -> Bools:
    """Waiting in vain for a time step still lets the earlier ones go by."""
    catalog = account.catalog
    closed = catalog.closed_by(account.unavailable)
    if account.fitted.layout.ordered and account.unavailable:
        tried = [name for order in account.orders for name in order.names if name in account.unavailable]
        closed = closed | catalog.passed(catalog.closed_by(tried))
    return closed


def _given(account: Account) -> Bools:
    """The items of which every column is free."""
    catalog = account.catalog
    if not account.free_columns:
        return _marked(len(catalog), [])
    return ~catalog.touched(~_marked(catalog.width, list(account.free_columns)))


def _withheld(account: Account, usable: Cases, refuted: Bools, billed: list[int]) -> list[int]:
    """The billed items whose condition fails, and an item for each free value that is not used."""
    catalog = account.catalog
    unused = (account.evidence.answered & ~usable.answered)[0]
    items = [
        item for item in billed if refuted[item] and not usable.answered[0, catalog.items[item].columns].all()
    ]
    items += [catalog.sources[column][0] for column in account.free_columns if unused[column]]
    return list(dict.fromkeys(items))


def _why_withheld(catalog: Catalog, item: int) -> str:
    entries = [catalog.items[item], *(catalog.fees[fee] for fee in catalog.fees_of[item])]
    condition = " and ".join(entry.only_if for entry in entries if entry.only_if)
    return f"It applies only if {condition}, which does not hold for this case."


def _seeds(policy: Policy, case_id: Any) -> Ints:
    seeds = np.array([policy.seed], np.uint64)
    return seeds if case_id is None else seeds + hashes_of([case_id])


def _audited(policy: Policy, case_id: Any) -> Bools:
    if not policy.audit:
        return np.zeros(1, bool)
    if case_id is not None:
        return is_audited([case_id], policy.audit)
    if policy.audit < 1:
        raise AskwiseError(
            "audit chooses cases by their ids. Give this case's id as case_id (--case-id).", ("case_id",)
        )
    return np.ones(1, bool)


def advise_together(cases: Sequence[BilledCase], explain: Sequence[bool]) -> list[Advice]:
    """The advice for cases of one model. Those that have the same policy share a step."""
    groups = defaultdict(list)
    for number, case in enumerate(cases):
        groups[id(case.policy)].append(number)
    advice = {}
    for numbers in groups.values():
        first = cases[numbers[0]]
        state = State.joined([cases[number].state for number in numbers])
        step = Step(first.account.fitted.advisor, state, first.policy)
        chosen = next_round(step) if first.policy.in_rounds else None
        figures = np.concatenate([step.assessment.gain, step.score, step.prediction], axis=1, dtype=float)
        figures = _rounded(figures)
        for row, number in enumerate(numbers):
            advice[number] = _advice(cases[number], step, chosen, row, figures[row], explain[number])
    return [advice[number] for number in range(len(cases))]


def _rounded(figures: Floats) -> Floats:
    """To `_DIGITS` significant digits, since the last ones depend on the size of the batch."""
    size = np.minimum(np.abs(figures) + 1e-200, 1e200)
    scale = 10.0 ** (_DIGITS - np.ceil(np.log10(size)))
    return np.rint(figures * scale) / scale


def _advice(
    case: BilledCase, step: Step, chosen: Round | None, row: int, figures: Floats, explain: bool
) -> Advice:
    """`figures` holds the case's gains, then its scores, then its prediction."""
    fitted, policy = case.account.fitted, step.policy
    catalog = policy.catalog
    count = len(catalog)
    gains = figures[:count]
    scores = figures[count : 2 * count]
    prediction = figures[None, 2 * count :]

    items = [int(step.item[row])] if chosen is None else chosen.items[row].tolist()
    items = [item for item in items if item >= 0]
    entry = catalog.items[items[0]] if items else None
    stop = int(step.stop[row])
    far = step.far[row].nonzero()[0].tolist()
    return Advice(
        item=None if entry is None else entry.name,
        columns=[] if entry is None else [fitted.schema.names[column] for column in entry.columns],
        question=None if entry is None else entry.question or entry.name,
        ranking=_ranking(step, row, items[:1], gains, scores),
        bought=case.bought,
        spent=round(float(step.situation.spent[row]) + case.paid_ahead, catalog.decimals),
        stop=None if stop == GOING else STOPS[stop],
        guarantee=None if stop == CHECK else _guarantee(case, far),
        explanation=explanation(case, entry, prediction[0]) if explain else None,
        items=[catalog.names[item] for item in items],
        fees=fees_with(items, case),
        next_round=None if chosen is None else int(step.state.rounds[row] + chosen.use_round[row].any()),
        audited=None if policy.audit is None else bool(step.state.audited[row]),
        warnings=_warnings(case, step.far[row]) if far else [],
        pending=case.pending,
        withheld=case.withheld,
        reasons=_reasons(case, prediction[0]) if explain else None,
        model_id=fitted.id,
        **prediction_fields(prediction, fitted.task, policy, held_up=bool(far)),
    )


def fees_with(items: list[int], case: BilledCase) -> list[str]:
    """The fees that are still to be paid for a round of `items`."""
    catalog = case.policy.catalog
    if not catalog.fees:
        return []
    needed = (
        catalog.fees[fee] for fee in dict.fromkeys(fee for item in items for fee in catalog.fees_of[item])
    )
    paid = case.bought + case.covered
    return [fee.name for fee in needed if fee.each_round or fee.name not in paid]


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


def _warnings(case: BilledCase, far: Bools) -> list[str]:
    far_only = Cases(np.where(far, case.state.values, np.nan), case.state.answered)
    return case.account.fitted.schema.warnings(far_only)


def _guarantee(case: BilledCase, far: list[int]) -> str | None:
    """The calibrated promise, if this case follows the policy that was calibrated. Otherwise, why not."""
    fitted, policy, state = case.account.fitted, case.policy, case.state
    if policy.void or fitted.certificate is None:
        return policy.void
    if case.pending:
        return VOID.format(f"the result of {listing(case.pending)} has not come yet")
    catalog = policy.catalog
    without_result = state.bought & ~catalog.touched(case.account.evidence.answered)
    allows_gaps = fitted.certificate.facts.get("gaps") == "stay"
    expected = case.account.unavailable if allows_gaps else policy.unavailable or ()
    lacking = [name for name in case.account.unavailable if name not in expected]
    if lacking := lacking + [catalog.names[item] for item in np.flatnonzero(without_result)]:
        return VOID.format(f"{listing(lacking)} could not be had")
    if far:
        names = listing(fitted.schema.names[column] for column in far)
        return VOID.format(f"its value for {names} is far outside what training saw")
    if state.audited[0]:
        return VOID.format("it is audited, and buys more than the policy that was calibrated")
    if policy.order in ("random", "thompson") and case.case_id is None:
        return VOID.format(
            "the policy was calibrated with a random order for each case, which needs a case_id"
        )
    return fitted.certificate.sentence


def _reasons(case: BilledCase, prediction: Floats) -> Any:
    state, task = case.state, case.account.fitted.task
    had = (state.bought | state.given)[0]
    found = reasons(case.account.fitted.advisor, case.policy, state.values[0], had, prediction)
    lists = found.values() if isinstance(found, dict) else [found]
    return task.by_target([list(map(Fields, effects)) for effects in lists])


def explanation(case: BilledCase, entry: Entry | None, now: Floats) -> list[Fields]:
    """The likely answers to `entry`, and the prediction that each would make of the prediction `now`.

    A model of images has no simulator, and so gives none.
    """
    fitted, state, policy = case.account.fitted, case.state, case.policy
    simulator = fitted.simulator
    if simulator is None or entry is None:
        return []
    open_columns = [column for column in entry.columns if not state.answered[0, column]]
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
