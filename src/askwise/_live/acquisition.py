"""The whole loop for one case: advise, fetch, and advise again.

Money is spent on the way, so whatever ends the loop early carries `progress`: the arguments with which to
go on from there.
"""

import asyncio
import copy
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any, TypeVar

from askwise._live.advice import Advice
from askwise._live.arguments import as_mapping, columns_named, names_in
from askwise._live.case import NO_RESULT, case_of
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.catalog.items import Entry
from askwise.data.spelling import is_null
from askwise.errors import AskwiseError, listing, warn
from askwise.policy.options import Policy
from askwise.schema.cases import Schema

Error = TypeVar("Error", bound=BaseException)
Fetch = Callable[[str], Any]
_IS_ASYNC = "fetch is an async function. Use `await model.acquire_async(fetch)`."


def acquire(fitted: Fitted, policy: Policy, fetch: Fetch, start: Record, case_id: Any) -> Advice:
    """Fetch one item after another until the policy stops. `start` is the case's first event."""
    if inspect.iscoroutinefunction(fetch):
        raise AskwiseError(_IS_ASYNC)
    acquisition = Acquisition(fitted, policy, start, case_id)
    try:
        while True:
            while ready := acquisition.ready():
                acquisition.record(ready[0], _not_awaitable(fetch(ready[0])))
            advice = acquisition.order_next()
            if not advice.items:
                return advice
    except BaseException as error:
        raise acquisition.with_progress(error) from error


async def acquire_async(
    fitted: Fitted, policy: Policy, fetch: Fetch, start: Record, case_id: Any, timeout: float | None
) -> Advice:
    """Fetch the items of each round at once. Only one that requires another of its round waits for it."""
    acquisition = Acquisition(fitted, policy, start, case_id)
    try:
        async with asyncio.timeout(timeout):
            while True:
                while ready := acquisition.ready():
                    await _fetch_together(acquisition, fetch, ready)
                advice = acquisition.order_next()
                if not advice.items:
                    return advice
    except BaseException as error:
        raise acquisition.with_progress(error) from error


class Acquisition:
    """One case on its way, and the items of its round that are still to be fetched."""

    def __init__(self, fitted: Fitted, policy: Policy, start: Record, case_id: Any) -> None:
        self._catalog = catalog = policy.catalog
        self._schema = fitted.schema
        self._start = start | {"free": names_in(start["free"], "free", catalog)}
        self._has_warned = False
        self._case = case_of(fitted, policy, [{"start": self._start}], case_id, strict=False)
        account = self._case._account
        self._waiting = [name for order in account.orders[1:] for name in order.names]
        self._drop(list(account.unavailable))

    def order_next(self) -> Advice:
        """Order the round that is advised, if there is one."""
        advice = self._case.advice
        self._waiting = list(advice.items)
        self._case = self._case.order(*advice.items)
        return advice

    def ready(self) -> list[str]:
        """The items of this round that can be fetched now, since none of their prerequisites is waiting."""
        waiting = set(self._waiting)
        return [item for item in self._waiting if waiting.isdisjoint(self._required(item))]

    def record(self, name: str, fetched: Any) -> None:
        """Take in what was fetched for an item. A reply that cannot be used is billed, and then raised."""
        item = self._catalog.items[self._catalog.index[name]]
        refusals: list[Exception] = []
        is_billed = False
        try:
            own = self._own_entries(item, fetched)
        except Exception as error:
            own, refusals = {}, [error]
        for key, value in own.items():
            try:
                is_billed |= self._take_in(key, value)
            except Exception as error:
                refusals.append(error)

        if not (is_billed or refusals):
            self._case = self._case.unavailable(name)
            self._drop([name])
            return
        self._waiting.remove(name)
        self._case = self._case._after({"no_result": [name]})  # Nothing more will come of it.
        if refusals:
            vars(refusals[0])["reply"] = fetched
            refusals[0].add_note(
                f"{name!r} counts as paid for. To use the reply, which is error.reply, put its corrected "
                "values into error.progress['known']."
            )
            raise refusals[0]

    def progress(self) -> dict[str, Any]:
        """The arguments with which to go on. Those after the first four are there only if they are in use."""
        ordered = self._case._billed
        paid = self._case.cancel(*self._waiting)._billed
        policy = paid.policy
        passed_by = paid.state.closed & ~self._catalog.closed_by(paid.account.unavailable)
        progress = {
            "known": dict(paid.account.written),
            "bought": list(paid.bought),
            "unavailable": [*paid.account.unavailable, *compress(self._catalog.names, passed_by[0])],
            "free": list(self._start["free"]),
        }
        rounds = int(paid.state.rounds[0])
        is_counted = policy.in_rounds and self._waiting and rounds == ordered.state.rounds[0]
        unpaid_fees = Counter(ordered.bought) - Counter(paid.bought + self._waiting)
        optional = {
            "confirmed": [self._schema.names[column] for column in sorted(paid.account.confirmed)] or None,
            "round": rounds if policy.in_rounds or self._start["round"] is not None else None,
            "case_id": self._case.case_id,
            "pending": [*unpaid_fees, *self._waiting] if is_counted else None,
        }
        return progress | {name: value for name, value in optional.items() if value is not None}

    def with_progress(self, error: BaseException) -> BaseException:
        """A copy of `error` that carries `progress`. The original may be shared with other cases."""
        twin = _copy_of(error)
        fetching = f"askwise was fetching {listing(self._waiting)}. " if self._waiting else ""
        note = (
            f"{fetching}Nothing is lost: go on with model.acquire(fetch, **error.progress) "
            "and the same policy options."
        )
        vars(twin).update(progress=self.progress(), __notes__=[*getattr(error, "__notes__", ()), note])
        return twin

    def _own_entries(self, item: Entry, fetched: Any) -> dict[Any, Any]:
        """The reply by column. Other items' columns were not paid for, and are not looked at."""
        entries = _entries(fetched, item, self._schema)
        own = {}
        unknown = []
        for key, value in entries.items():
            try:
                if key == item.name or not set(item.columns).isdisjoint(columns_named(self._schema, key)):
                    own[key] = value
            except AskwiseError:
                unknown.append(key)
        if not own and not all(map(is_null, entries.values())):
            expected = listing(self._schema.names[column] for column in item.columns)
            raise AskwiseError(
                f"fetch({item.name!r}) returned {listing(entries)}. It should return {expected}, or None."
            )
        if unknown and not self._has_warned:
            self._has_warned = True
            warn(f"fetch also returned {listing(unknown)}, which the model does not use.")
        return own

    def _take_in(self, key: Any, value: Any) -> bool:
        """Whether the value is one to pay for. A column that is already known keeps its value."""
        if value is NO_RESULT:
            return True
        before = self._case._account.evidence.answered
        answered = self._case._after({"answer": {key: value}})
        after = answered._account.evidence.answered
        if (after & ~before).any():
            self._case = answered
        return bool((after & ~before).any() or self._schema.case({key: value}, strict=False).answered.any())

    def _required(self, item: str) -> list[str]:
        catalog = self._catalog
        return [catalog.names[other] for other in catalog.required_items[catalog.index[item]]]

    def _drop(self, items: list[str]) -> None:
        """`items` cannot be had, and so neither can those of the round that require them."""
        lost = set(items)
        for other in self._waiting:
            if not lost.isdisjoint(self._required(other)):
                lost.add(other)
        if stranded := [other for other in self._waiting if other in lost.difference(items)]:
            self._case = self._case.cancel(*stranded)
        self._waiting = [other for other in self._waiting if other not in lost]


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


def _copy_of(error: Error) -> Error:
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
