"""The whole loop for one case: advise, fetch, and advise again.

Money is spent on the way, so whatever ends the loop early carries `progress`: the arguments with which to
go on from there.
"""

import asyncio
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self, TypeVar

from askwise._live.advice import Advice
from askwise._live.advising import advise_together, forgone
from askwise._live.billing import entries_named, names_in
from askwise._live.case import BilledCase, as_mapping, columns_named
from askwise._store.fitted import Fitted
from askwise.catalog.items import Entry
from askwise.data.spelling import is_null
from askwise.errors import AskwiseError, listing, warn
from askwise.policy.options import Policy
from askwise.schema.cases import Cases, Schema

# What a user's `fetch` gives back: a reply, the sign that nothing was found, or an exception.

Error = TypeVar("Error", bound=BaseException)


class _Sign(Enum):
    NO_RESULT = "no result"

    def __repr__(self) -> str:
        return "askwise.NO_RESULT"


NO_RESULT = _Sign.NO_RESULT
"""What `fetch` returns when the provider charged and found nothing. It is billed, and is no evidence."""


@dataclass
class Reply:
    """What was fetched for one item, sorted by what becomes of each part."""

    answers: list[tuple[Any, Any, Cases]] = field(default_factory=list)
    """Each of the item's own columns that is not empty: its key, its value, and the value encoded.
    Other items' columns were not paid for, and are not looked at."""
    unknown_keys: list[Any] = field(default_factory=list)
    is_billed: bool = False
    refusal: Exception | None = None

    @classmethod
    def read(cls, fetched: Any, item: Entry, schema: Schema) -> Self:
        """It raises nothing. A reply that cannot be used has a `refusal`, and is billed all the same."""
        reply = cls()
        with reply._refusing():
            entries = _entries(fetched, item, schema)
            own = {key: value for key, value in entries.items() if reply._belongs(key, item, schema)}
            if not own and not all(map(is_null, entries.values())):
                expected = listing(schema.names[column] for column in item.columns)
                raise AskwiseError(
                    f"fetch({item.name!r}) returned {listing(entries)}. It should return {expected}, or None."
                )
            for key, value in own.items():
                with reply._refusing():
                    reply._add(key, value, schema)
        return reply

    def _belongs(self, key: Any, item: Entry, schema: Schema) -> bool:
        try:
            return key == item.name or not set(item.columns).isdisjoint(columns_named(schema, key))
        except AskwiseError:
            self.unknown_keys.append(key)
            return False

    def _add(self, key: Any, value: Any, schema: Schema) -> None:
        if value is NO_RESULT:
            self.is_billed = True
            return
        encoded = schema.case({key: value}, strict=False)
        if encoded.answered.any():
            self.answers.append((key, value, encoded))
            self.is_billed = True

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_billed = True
            self.refusal = self.refusal or error


def _entries(fetched: Any, item: Entry, schema: Schema) -> Mapping[Any, Any]:
    """`fetched` by column. A bare value is that of the item's only column."""
    if fetched is NO_RESULT:
        return {item.name: NO_RESULT}
    if fetched is None or isinstance(fetched, Mapping) or hasattr(fetched, "to_dict"):
        return as_mapping(fetched)
    if len(item.columns) == 1:
        return {schema.names[item.columns[0]]: fetched}
    sources = {schema.source_of(schema.names[column]) for column in item.columns}
    return {sources.pop() if len(sources) == 1 else item.name: fetched}


def copy_of(error: Error) -> Error:
    """An exception of the same type and content. Its own `__init__`, which may take anything, is not run."""
    builtin: Any = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
    arguments = builtin.__reduce__(error)[1]
    try:
        twin: Error = builtin.__new__(type(error), *arguments)
        builtin.__init__(twin, *arguments)
    except TypeError:  # A type from an extension module can be made only in its own way.
        twin = copy.copy(error)
    vars(twin).update(vars(error))
    return twin


# The whole loop for one case: advise, fetch, and advise again.

Fetch = Callable[[str], Any]
_IS_ASYNC = "fetch is an async function. Use `await model.acquire_async(fetch)`."


def acquire(fitted: Fitted, policy: Policy, fetch: Fetch, *case: Any) -> Advice:
    """Fetch one item after another until the policy stops. `case` is the rest of what `Acquisition` takes."""
    if inspect.iscoroutinefunction(fetch):
        raise AskwiseError(_IS_ASYNC)
    acquisition = Acquisition(fitted, policy, *case)
    try:
        while True:
            while ready := acquisition.ready():
                acquisition.record(ready[0], _not_awaitable(fetch(ready[0])))
            advice = acquisition.advise()
            if not advice.items:
                return advice
    except BaseException as error:
        raise acquisition.with_progress(error) from error


async def acquire_async(
    fitted: Fitted, policy: Policy, fetch: Fetch, *case: Any, timeout: float | None = None
) -> Advice:
    """Fetch the items of each round at once. Only one that requires another of its round waits for it."""
    acquisition = Acquisition(fitted, policy, *case)
    try:
        async with asyncio.timeout(timeout):
            while True:
                while ready := acquisition.ready():
                    await _fetch_together(acquisition, fetch, ready)
                advice = acquisition.advise()
                if not advice.items:
                    return advice
    except BaseException as error:
        raise acquisition.with_progress(error) from error


class Acquisition:
    """One case on its way: what it knows, what it has paid for, and what its round still lacks.

    `pending` is what is left of a round that has been counted: its items, and the fees not yet paid.
    """

    def __init__(
        self,
        fitted: Fitted,
        policy: Policy,
        known: Any = None,
        bought: Any = None,
        unavailable: Any = None,
        free: Any = None,
        round: Any = None,
        case_id: Any = None,
        pending: Any = None,
    ) -> None:
        catalog = policy.catalog
        self.fitted = fitted
        self.policy = policy
        self.known = dict(as_mapping(known))
        self.bought = entries_named(catalog, bought, "bought")
        self.unavailable = entries_named(catalog, unavailable, "unavailable")
        self.free = names_in(free, "free", catalog)
        self.round = 0 if round is None and policy.in_rounds else round
        self.case_id = case_id
        self._case = fitted.schema.case(self.known, strict=False)
        self._has_warned = False

        left = entries_named(catalog, pending, "pending")
        self._waiting = [name for name in left if name in catalog.index and name not in self.bought]
        self._unpaid_fees = [name for name in left if name in catalog.fee_index]
        self._is_under_way = bool(self._waiting)
        """Whether an item of this round has been paid for and has used up the round."""
        self._round_after = self.round
        """What `round` becomes once an item that uses up a round has been paid for."""
        self._drop(self.unavailable)

    def advise(self, explain: bool = False) -> Advice:
        """The next round, or the reason to stop."""
        inquiry = BilledCase.of(
            self.fitted,
            self.policy,
            self._case,
            self.bought,
            self.unavailable,
            self.free,
            explain,
            self.round,
            self.case_id,
        )
        advice = advise_together(self.fitted, [inquiry])[0]
        self.bought = list(advice.bought)
        self._waiting = list(advice.items)
        self._unpaid_fees = list(advice.fees)
        self._is_under_way = False
        self._round_after = self.round if advice.next_round is None else advice.next_round
        return advice

    def ready(self) -> list[str]:
        """The items of this round that can be fetched now, since none of their prerequisites is waiting."""
        waiting = set(self._waiting)
        return [item for item in self._waiting if waiting.isdisjoint(self._required(item))]

    def record(self, item: str, fetched: Any) -> None:
        """Take in what was fetched for `item`. The bill is settled before anything is raised."""
        catalog = self.policy.catalog
        reply = Reply.read(fetched, catalog.items[catalog.index[item]], self.fitted.schema)
        if reply.is_billed:
            self._pay(item)
        else:
            self.unavailable += forgone(self.fitted, item)
            self._drop([item])
        self._learn(reply)
        if reply.refusal is not None:
            vars(reply.refusal)["reply"] = fetched
            reply.refusal.add_note(
                f"{item!r} counts as paid for. To use the reply, which is error.reply, put its corrected "
                "values into error.progress['known']."
            )
            raise reply.refusal
        if reply.unknown_keys and not self._has_warned:
            self._has_warned = True
            warn(f"fetch also returned {listing(reply.unknown_keys)}, which the model does not use.")

    def progress(self) -> dict[str, Any]:
        """The arguments with which to go on. `round`, `case_id` and `pending` are there only if in use."""
        progress = {
            "known": dict(self.known),
            "bought": list(self.bought),
            "unavailable": list(self.unavailable),
            "free": list(self.free),
        }
        optional = {"round": self.round, "case_id": self.case_id}
        if self.policy.in_rounds and self._waiting and self._is_under_way:
            optional["pending"] = self._unpaid_fees + self._waiting
        return progress | {name: value for name, value in optional.items() if value is not None}

    def with_progress(self, error: BaseException) -> BaseException:
        """A copy of `error` that carries `progress`. The original may be shared with other cases."""
        twin = copy_of(error)
        fetching = f"askwise was fetching {listing(self._waiting)}. " if self._waiting else ""
        note = (
            f"{fetching}Nothing is lost: go on with model.acquire(fetch, **error.progress) "
            "and the same policy options."
        )
        vars(twin).update(progress=self.progress(), __notes__=[*getattr(error, "__notes__", ()), note])
        return twin

    def _required(self, item: str) -> list[str]:
        catalog = self.policy.catalog
        return [catalog.names[other] for other in catalog.required_items[catalog.index[item]]]

    def _pay(self, item: str) -> None:
        catalog = self.policy.catalog
        number = catalog.index[item]
        needed = [catalog.fees[fee].name for fee in catalog.fees_of[number]]
        due = [name for name in needed if name in self._unpaid_fees]
        self.bought += [*due, item]
        self._unpaid_fees = [name for name in self._unpaid_fees if name not in due]
        self._waiting.remove(item)
        has_price = catalog.costs[number] > 0 or bool(due)
        if has_price and not catalog.immediate[number]:
            self.round = self._round_after
            self._is_under_way = True

    def _drop(self, items: list[str]) -> None:
        """`items` cannot be had, and so neither can those of the round that require them."""
        lost = set(items)
        for other in self._waiting:
            if not lost.isdisjoint(self._required(other)):
                lost.add(other)
        self._waiting = [other for other in self._waiting if other not in lost]

    def _learn(self, reply: Reply) -> None:
        """A column that is already known keeps its value."""
        case = self._case
        for key, value, encoded in reply.answers:
            new = encoded.answered & ~case.answered
            if new.any():
                self.known[key] = value
                case.values[new] = encoded.values[new]
                case.answered[new] = True


def _not_awaitable(fetched: Any) -> Any:
    if not inspect.isawaitable(fetched):
        return fetched
    if inspect.iscoroutine(fetched):
        fetched.close()
    raise AskwiseError(_IS_ASYNC)


async def _fetch_together(acquisition: Acquisition, fetch: Fetch, items: list[str]) -> None:
    """Every reply that comes is recorded, even if another fetch fails or the whole is cancelled."""
    replies: dict[str, Any] = {}

    async def fetch_one(item: str) -> None:
        fetched = fetch(item)
        replies[item] = await fetched if inspect.isawaitable(fetched) else fetched

    errors: list[BaseException] = []
    try:
        ends = await asyncio.gather(*map(fetch_one, items), return_exceptions=True)
        errors += [end for end in ends if end is not None]
    finally:
        for item in filter(replies.__contains__, items):
            try:
                acquisition.record(item, replies[item])
            except Exception as error:
                errors.append(error)
    if errors:
        raise errors[0]
