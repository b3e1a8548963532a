"""The whole loop for one case: advise, fetch, and advise again.

Money is spent on the way, so whatever ends the loop early carries `progress`: the arguments with which to
go on from there.
"""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from askwise._core.fetching import Reply, copy_of
from askwise._core.fitted import Fitted
from askwise._core.inquiry import Inquiry, as_mapping
from askwise._core.live import advise_together, forgone
from askwise.errors import AskwiseError, listing, warn
from askwise.policy.advice import Advice
from askwise.policy.billing import entries_named, names_in
from askwise.policy.options import Policy

Fetch = Callable[[str], Any]
_IS_ASYNC = "fetch is an async function. Use `await model.acquire_async(fetch)`."


def acquire(fitted: Fitted, policy: Policy, fetch: Fetch, *case: Any) -> Advice:
    """Fetch one item after another until the policy stops. `case` is the rest of what `Acquisition` takes."""
    if inspect.iscoroutinefunction(fetch):
        raise AskwiseError(_IS_ASYNC)
    acquisition = Acquisition(fitted, policy, *case)
    try:
        while (advice := acquisition.advise()).items:
            while ready := acquisition.ready():
                acquisition.record(ready[0], _not_awaitable(fetch(ready[0])))
    except BaseException as error:
        raise acquisition.with_progress(error) from error
    return advice


async def acquire_async(
    fitted: Fitted, policy: Policy, fetch: Fetch, *case: Any, timeout: float | None = None
) -> Advice:
    """Fetch the items of each round at once. Only one that requires another of its round waits for it."""
    acquisition = Acquisition(fitted, policy, *case)
    try:
        async with asyncio.timeout(timeout):
            while (advice := acquisition.advise()).items:
                while ready := acquisition.ready():
                    await _fetch_together(acquisition, fetch, ready)
    except BaseException as error:
        raise acquisition.with_progress(error) from error
    return advice


class Acquisition:
    """One case on its way: what it knows, what it has paid for, and what its round still lacks."""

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
    ) -> None:
        self.fitted = fitted
        self.policy = policy
        self.known = dict(as_mapping(known))
        self.bought = entries_named(policy.catalog, bought, "bought")
        self.unavailable = entries_named(policy.catalog, unavailable, "unavailable")
        self.free = names_in(free, "free", policy.catalog)
        self.round = 0 if round is None and policy.in_rounds else round
        self.case_id = case_id
        self._case = fitted.schema.case(self.known, strict=False)
        self._advice: Advice | None = None
        self._waiting: list[str] = []
        self._unpaid_fees: list[str] = []
        self._round_is_used = False
        self._has_warned = False

    def advise(self, explain: bool = False) -> Advice:
        """The next round, or the reason to stop."""
        inquiry = Inquiry.of(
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
        advice = self._advice = advise_together(self.fitted, [inquiry])[0]
        self.bought = list(advice.bought)
        self._waiting = list(advice.items)
        self._unpaid_fees = list(advice.fees)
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
            self._give_up(item)
        if not self._waiting and self._round_is_used and self.round is not None:
            self.round += 1
            self._round_is_used = False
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
            warn(
                f"fetch({item!r}) also returned {listing(reply.unknown_keys)}, which the model does not use."
            )

    def progress(self) -> dict[str, Any]:
        """The arguments with which to go on. `round` and `case_id` are among them where they are in use."""
        progress = {
            "known": dict(self.known),
            "bought": list(self.bought),
            "unavailable": list(self.unavailable),
            "free": list(self.free),
        }
        optional = {"round": self.round, "case_id": self.case_id}
        return progress | {name: value for name, value in optional.items() if value is not None}

    def with_progress(self, error: BaseException) -> BaseException:
        """A copy of `error` that carries `progress`. The original may be shared with other cases."""
        twin = copy_of(error)
        notes = list(getattr(error, "__notes__", ()))
        if self._advice is not None:
            notes.append(
                f"askwise was fetching {listing(self._waiting or self._advice.items)}. Nothing is lost: "
                "go on with model.acquire(fetch, **error.progress) and the same policy options."
            )
        vars(twin).update(progress=self.progress(), __notes__=notes)
        return twin

    def _required(self, item: str) -> list[str]:
        catalog = self.policy.catalog
        return [catalog.names[other] for other in catalog.required_items[catalog.index[item]]]

    def _pay(self, item: str) -> None:
        assert self._advice is not None
        catalog = self.policy.catalog
        number = catalog.index[item]
        fees = [catalog.fees[fee] for fee in catalog.fees_of[number]]
        fees = [fee for fee in fees if fee.name in self._advice.fees]
        self.bought += [*(fee.name for fee in fees if fee.name in self._unpaid_fees), item]
        self._unpaid_fees = [name for name in self._unpaid_fees if name not in {fee.name for fee in fees}]
        self._waiting.remove(item)
        price = catalog.costs[number] + sum(fee.cost for fee in fees)
        self._round_is_used |= bool(price > 0 and not catalog.immediate[number])

    def _give_up(self, item: str) -> None:
        """`item` cannot be had, and so neither can the items of its round that require it."""
        self.unavailable += forgone(self.fitted, item)
        lost = {item}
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
