"""One live case: what the user says of it, checked and billed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from askwise._live.billing import cheapest_cover, closed_by, entries_named, names_in, receipt_of
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.errors import AskwiseError, listing
from askwise.models._protocol import Protocol
from askwise.policy.options import Policy
from askwise.policy.state import State, hashes_of, is_audited
from askwise.schema.cases import Cases, Schema

_VOID = "The guarantee no longer applies to this case, because {}."
_MOST_ROUNDS = 10**9


@dataclass(slots=True)
class BilledCase:
    state: State
    policy: Policy
    """The fees that are `settled` cost nothing in it, and its budget is less by `prepaid`."""
    bought: list[str]
    settled: list[str]
    """The fees that were waived, or paid ahead of any item that needs them."""
    prepaid: float
    guarantee: str | None
    warnings: list[str]
    explain: bool

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        policy: Policy,
        case: Cases,
        bought: Any = None,
        unavailable: Any = None,
        free: Any = None,
        explain: bool = False,
        round: Any = None,
        case_id: Any = None,
    ) -> Self:
        """The arguments after `case` are those of an estimator's `advise`, as the user gave them."""
        catalog = policy.catalog
        listed = entries_named(catalog, bought, "bought")
        missing = entries_named(catalog, unavailable, "unavailable")
        closed = closed_by(catalog, missing)
        rounds = _rounds_done(round, policy)

        billed = case.answered
        given = np.zeros(closed.shape, bool)
        waived = []
        if free := names_in(free, "free", catalog):
            free_columns, free_fees = _free(fitted, free)
            unbilled = free_columns & case.answered
            billed = case.answered & ~unbilled
            given = ~catalog.touched(~unbilled)
            waived = [fee for fee in free_fees if fee not in listed]

        path = _items_had(fitted, catalog, listed, case.values, billed, closed[0])
        taken = np.zeros(closed.shape, bool)
        taken.put(path, True)
        receipt = receipt_of(catalog, path, listed, rounds)
        prepaid = [name for name in listed if name in catalog.fee_index and name not in receipt]

        state = State(
            values=case.values,
            answered=case.answered,
            bought=taken,
            closed=closed,
            given=given,
            payments=np.array([[receipt.count(fee.name) for fee in catalog.fees]], int),
            rounds=np.array([rounds or 0]),
            audited=_audited(policy, case_id),
            seeds=_seeds(policy, case_id),
        )
        paid_ahead = sum(catalog.fees[catalog.fee_index[name]].cost for name in prepaid)
        if settled := prepaid + waived:
            prices = catalog.repriced(dict.fromkeys(settled, 0.0))
            policy = replace(policy, catalog=prices, budget=policy.budget - paid_ahead)
            receipt = prepaid + [name for name in receipt if name not in waived]
        guarantee = _guarantee(fitted, policy, state, missing, case_id)
        warnings = fitted.schema.warnings(case)
        return cls(state, policy, receipt, settled, paid_ahead, guarantee, warnings, explain)


def as_mapping(known: Any) -> Mapping[Any, Any]:
    """One case's values by column, from a mapping, a Series or a table of one row."""
    if known is None or isinstance(known, Mapping):
        return known or {}
    if hasattr(known, "to_dict") and getattr(known, "ndim", 0) == 1:
        return dict(known.to_dict())
    if hasattr(known, "to_dict") and len(known) == 1:
        return dict(known.to_dict("records")[0])
    raise AskwiseError('known must map columns to values for one case, as in {"age": 63}.', ("known",))


def columns_named(schema: Schema, name: Any, field: tuple[str, ...] = ()) -> tuple[int, ...]:
    """The columns that a user means by `name`: one, or the parts of one that was split."""
    return schema.sources.get(name) or (schema.number_of(name, field),)


def _items_had(
    fitted: Fitted, catalog: Catalog, listed: list[str], values: Floats, billed: Bools, closed: Bools
) -> list[int]:
    """The items that are `listed`, then those that must have revealed the other `billed` columns.

    These are the cheapest that could have, except that a protocol knows which it would have ordered.
    """
    path = [catalog.index[name] for name in listed if name in catalog.index]
    avoided = closed
    if isinstance(model := fitted.advisor.model, Protocol):
        path, avoided = model.progress(values, billed, path, closed)
    return cheapest_cover(catalog, billed.nonzero()[1].tolist(), path, avoided)


def _rounds_done(given: Any, policy: Policy) -> int | None:
    """None if the case does not go by rounds."""
    if given is None:
        return 0 if policy.in_rounds else None
    if isinstance(given, bool) or not isinstance(given, Integral) or not 0 <= int(given) <= _MOST_ROUNDS:
        raise AskwiseError(
            f"round is the number of rounds that are done: a whole number of 0 or more, not {given!r:.40}.",
            ("round",),
        )
    return int(given)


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


def _free(fitted: Fitted, names: list[Any]) -> tuple[Bools, list[str]]:
    """The columns that `names` stand for, (1, columns), and the fees among them that are paid only once."""
    catalog = fitted.layout.catalog
    columns = np.zeros((1, catalog.width), bool)
    fees = []
    for name in dict.fromkeys(map(str, names)):
        entry = catalog.entry_named(name)
        if entry is not None and not entry.columns:
            fees += [] if entry.each_round else [entry.name]
        elif name in catalog.index and name not in fitted.schema.sources:
            columns[0, list(catalog.items[catalog.index[name]].columns)] = True
        else:
            columns[0, list(columns_named(fitted.schema, name, ("free",)))] = True
    return columns, fees


def _guarantee(
    fitted: Fitted, policy: Policy, state: State, unavailable: list[str], case_id: Any
) -> str | None:
    """The calibrated promise, if this case follows the policy that was calibrated. Otherwise, why not."""
    if policy.void or fitted.certificate is None:
        return policy.void
    catalog = policy.catalog
    without_result = state.bought & ~catalog.touched(state.answered)
    if lacking := unavailable + [catalog.names[item] for item in np.flatnonzero(without_result)]:
        return _VOID.format(f"{listing(lacking)} could not be had")
    if unusual := np.flatnonzero(fitted.schema.unusual(state.values)[0]).tolist():
        names = listing(fitted.schema.names[column] for column in unusual)
        return _VOID.format(f"its value for {names} is far outside what training saw")
    if state.audited[0]:
        return _VOID.format("it is audited, and buys more than the policy that was calibrated")
    if policy.order in ("random", "thompson") and case_id is None:
        return _VOID.format(
            "the policy was calibrated with a random order for each case, which needs a case_id"
        )
    return fitted.certificate.sentence
