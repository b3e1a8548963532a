"""`Case`: the list of what has happened to one case, from which its bill and its advice are derived."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from numbers import Real
from typing import Any, Self

from askwise._live.account import Account
from askwise._live.advice import Advice, as_json_types
from askwise._live.advising import VOID, BilledCase, advise_together
from askwise._live.arguments import as_mapping
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.errors import AskwiseError
from askwise.policy.options import Policy

_KEYS = {"case_id", "policy", "events", "advice", "page"}
"""Those of `to_dict`, and those that the service adds to it."""


class _Sign(Enum):
    NO_RESULT = "no result"

    def __repr__(self) -> str:
        return "askwise.NO_RESULT"


NO_RESULT = _Sign.NO_RESULT
"""The result of an item whose provider charged and found nothing. It is billed, and is no evidence."""


@dataclass(frozen=True)
class Case:
    """One case, as the list of what has happened to it. An estimator's `case` makes one.

    A case never changes: each method returns a new one. The bill, the round and the advice are derived from
    the list. A case records what happened, so it takes an order that was not advised or is over the budget.

    Attributes
    ----------
    case_id : str or int or None
        Decides whether the case is audited, seeds the random orders, and names it in the service's store.

    Examples
    --------
    >>> case = model.case(budget=6).answer({"fever": True}).order("swab")
    >>> case.advice.pending, case.advice.spent
    (['swab'], 6.0)
    >>> case.answer({"swab": "positive"}).advice.prediction
    'ill'
    >>> case.unavailable("swab").advice.spent
    1.0
    """

    case_id: Any
    _options: Record
    _events: tuple[Record, ...]
    _account: Account = field(compare=False)

    def order(self, *items: str, round: int | None = None) -> Self:
        """Order items. They are billed now, and are pending until their results come.

        Parameters
        ----------
        *items : str
            The items of one round. One that is already ordered is not billed again.
        round : int, optional
            The number of an earlier round to add them to, counted from 1.
        """
        joined = {} if round is None else {"round": round}
        return self._then({"order": _names(items), **joined})

    def answer(self, values: Mapping[Any, Any]) -> Self:
        """Enter results. Items that were not ordered are ordered now, and a second answer corrects the first.

        Parameters
        ----------
        values : dict
            By column. None takes an answer back. ``{item: askwise.NO_RESULT}`` says that the item was
            charged for and found nothing.
        """
        values = as_mapping(values, "answer")
        found_nothing = [name for name, value in values.items() if value is NO_RESULT]
        results = {name: value for name, value in values.items() if value is not NO_RESULT}
        case = self._then({"answer": results}) if results else self
        return case._then({"no_result": found_nothing}) if found_nothing else case

    def know(self, values: Mapping[Any, Any], with_fees: bool = False) -> Self:
        """Enter values that the case already has, as from a chart. They are not billed.

        Parameters
        ----------
        values : dict
            By column. None takes a value back.
        with_fees : bool
            Whether the one-time fees behind these values count as paid, so that no later item brings them.
        """
        fees = {"with_fees": True} if with_fees else {}
        return self._then({"know": dict(as_mapping(values, "know")), **fees})

    def unavailable(self, *items: str) -> Self:
        """Say that items cannot be had. They are not billed after all, and are not offered again.

        Parameters
        ----------
        *items : str
            Items or fees. If a result comes after all, `answer` puts the item back into its round.
        """
        return self._then({"unavailable": _names(items)})

    def cancel(self, *items: str) -> Self:
        """Take back orders, with their results. The items are on offer again.

        Parameters
        ----------
        *items : str
            Items that were ordered, or that were said to be unavailable.
        """
        return self._then({"cancel": _names(items)})

    def confirm(self, *columns: str) -> Self:
        """Say that a person has checked values that lie far outside what training saw.

        Parameters
        ----------
        *columns : str
            The confirmation holds until the column's value is corrected.
        """
        return self._then({"confirm": _names(columns)})

    @lazy
    def advice(self) -> Advice:
        """What to get next, or why to stop, with the prediction and the bill."""
        return advise_cases([self], [False])[0]

    def explain(self) -> Advice:
        """Give `advice` with the next item's likely answers, and the reasons for the prediction."""
        return advise_cases([self], [True])[0]

    def to_dict(self) -> dict[str, Any]:
        """Give `case_id`, `policy` and `events` as JSON types, for an estimator's `case` or POST /v1/case."""
        return as_json_types({"case_id": self.case_id, "policy": self._options, "events": self._events})

    def __repr__(self) -> str:
        return f"Case({self.to_dict()})"

    def _then(self, event: Record) -> Self:
        return self._after(as_json_types(event))

    def _after(self, event: Record) -> Self:
        return replace(self, _events=(*self._events, event), _account=self._account.after(event))

    @lazy
    def _billed(self) -> BilledCase:
        return BilledCase.of(self._account, self.case_id)


def _names(given: tuple[Any, ...]) -> list[Any]:
    """Names may also come as one list."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], list | tuple | set) else given)


def case_of(
    fitted: Fitted,
    policy: Policy,
    events: Sequence[Record] = (),
    case_id: Any = None,
    options: Record | None = None,
    strict: bool = True,
) -> Case:
    """`options` are those that the user gave for `policy`, as JSON types. See `Account` for `strict`."""
    return Case(case_id, options or {}, tuple(events), Account(fitted, policy, events, strict))


def read_case(fitted: Fitted, record: Any, case_id: Any, options: Record) -> Case:
    """A new case, or the one whose `to_dict` gave `record`. The other arguments replace what it holds."""
    record = {} if record is None else record
    is_case = isinstance(record, Mapping) and record.keys() <= _KEYS
    if not (
        is_case and isinstance(record.get("events", []), list) and isinstance(record.get("policy", {}), dict)
    ):
        raise AskwiseError(
            "case takes what a Case's to_dict gave. To begin with values, use case().know(values)."
        )
    options = record.get("policy", {}) | options
    policy = fitted.policy(options)
    case_id = record.get("case_id") if case_id is None else case_id
    return case_of(
        fitted, policy, as_json_types(record.get("events", [])), case_id, plain_options(options, policy)
    )


def plain_options(options: Mapping[str, Any], policy: Policy) -> Record:
    """The `options` that are set, as JSON types. Files and tables are as `policy` has read them."""
    read = policy.to_options()
    return {
        name: as_json_types(value) if isinstance(value, Real) else read[name]
        for name, value in options.items()
        if value is not None and name in read
    }


def advise(
    fitted: Fitted, policy: Policy, start: Record, case_id: Any = None, explain: bool = False
) -> Advice:
    """For a case of which only the `start` is told: what it knows, what it has bought, and so on."""
    return advise_cases([case_of(fitted, policy, [{"start": start}], case_id)], [explain])[0]


def advise_cases(cases: Sequence[Case], explain: Sequence[bool]) -> list[Advice]:
    advice = advise_together([case._billed for case in cases], explain)
    return [_with_path_checked(*pair) for pair in zip(cases, advice, strict=True)]


def _with_path_checked(case: Case, advice: Advice) -> Advice:
    """A guarantee covers an ended case only if the policy would have bought the same items by itself.

    A case that is told only by its start has no history to check, and its user's word is taken.
    """
    certificate = case._account.fitted.certificate
    is_promised = (
        advice.stop is not None and certificate is not None and advice.guarantee == certificate.sentence
    )
    if not is_promised or (case._events and "start" in case._events[0]) or _is_on_path(case):
        return advice
    return replace(advice, guarantee=VOID.format("its items are not those that the calibrated policy buys"))


def _is_on_path(case: Case) -> bool:
    fitted, policy, state = case._account.fitted, case._account.policy, case._billed.state
    catalog = policy.catalog
    answers = case._account.answers()
    had = {catalog.names[item] for item in (state.bought | state.given)[0].nonzero()[0]}
    lacking = set(case._account.unavailable)
    if policy.stake_column is not None:  # The twin does not know that column yet.
        policy = replace(policy, stake=float(state.values[0, policy.stake_column]))
    twin = case_of(fitted, policy, case_id=case.case_id)
    while items := advise_together([twin._billed], [False])[0].items:
        if not (had | lacking).issuperset(items):
            return False
        columns = [column for name in items for column in catalog.items[catalog.index[name]].columns]
        results = {fitted.schema.names[column]: answers[column] for column in columns if column in answers}
        twin = twin.order(*items).unavailable(*lacking.intersection(items)).answer(results)
    return bool((twin._billed.state.answered == state.answered).all())
