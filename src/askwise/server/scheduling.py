"""Where the work of a request runs, and how requests that wait share a step or a commit."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from askwise._live.store import Store, Transaction

Result = TypeVar("Result")
_QUICK_SECONDS = 0.01
_DECAY = 0.9
_SMALLEST_BATCH = 4
"""Fewer requests than this are as quick one by one."""
_LARGEST_BATCH = 32
_LARGEST_COMMIT = 100


@dataclass(eq=False)
class _Request:
    body: Any
    reply: Any = None


@dataclass
class _Queue:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Steps take turns, or those on the loop would starve the thread."""
    waiting: list[_Request] = field(default_factory=list)

    def next_batch(self) -> list[_Request]:
        batch = self.waiting[:_LARGEST_BATCH]
        del self.waiting[:_LARGEST_BATCH]
        return batch

    def drop_up_to(self, request: _Request) -> None:
        """Those before it have had their turn or were cancelled. Those after it may still share a batch."""
        if request in self.waiting:
            del self.waiting[: self.waiting.index(request) + 1]


class Pacer:
    """Runs `step`, which turns the bodies of requests into their replies, on the event loop or on a thread.

    A hop to a thread would cost a quick step much of its time, and a slow step on the loop would keep
    every other request waiting, the health check too. So the time of recent steps decides.
    """

    def __init__(self, step: Callable[[list[Any]], list[Any]], may_batch: bool) -> None:
        self._step = step
        self._may_batch = may_batch
        self._thread = ThreadPoolExecutor(1, "askwise")
        self._slowest = _QUICK_SECONDS
        """Processor time of the slowest recent step, for one case. It decays with each step that follows."""
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, _Queue] = WeakKeyDictionary()
        """A lock serves only one event loop, and an app may be called from several."""

    async def __call__(self, body: Any, is_small: bool = True) -> Any:
        """A body that is not small may be slow however quick the others were, so it gets the thread."""
        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            self._queues[loop] = _Queue()
        queue = self._queues[loop]
        request = _Request(body)
        if is_small:
            queue.waiting.append(request)
            await asyncio.sleep(0)  # Lets in the requests that came with this one.
        async with queue.turn:
            is_quick = is_small and self._slowest < _QUICK_SECONDS
            is_crowded = request.reply is None and len(queue.waiting) >= _SMALLEST_BATCH
            if is_quick and is_crowded and self._may_batch:
                with suppress(Exception):  # Each then goes alone, and the one at fault gets its own error.
                    self._answer(queue.next_batch())
            queue.drop_up_to(request)
            if request.reply is None and is_quick:
                self._answer([request])
            elif request.reply is None:
                await loop.run_in_executor(self._thread, self._answer, [request])
        return request.reply

    def _answer(self, requests: list[_Request]) -> None:
        start = time.thread_time()
        try:
            replies = self._step([request.body for request in requests])
        finally:
            seconds_each = (time.thread_time() - start) / len(requests)
            self._slowest = max(seconds_each, _DECAY * self._slowest)
        for request, reply in zip(requests, replies, strict=True):
            request.reply = reply


@dataclass
class _Job:
    work: Callable[[Transaction], Any]
    future: Future[Any] = field(default_factory=Future)


class Writer:
    """The one thread that writes to the store. SQLite takes one writer at a time, so more would only wait.

    Work that waits shares one transaction, because a commit waits for the disk for longer than a step.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "askwise")

    async def run(self, work: Callable[[Transaction], Result]) -> Result:
        """The result of `work`, once what it saved is on disk. If `work` raises, it has saved nothing."""
        job = _Job(work)
        self._waiting.append(job)
        self._thread.submit(self._run_waiting)
        return await asyncio.wrap_future(job.future)

    def _run_waiting(self) -> None:
        count = min(len(self._waiting), _LARGEST_COMMIT)
        jobs = [self._waiting.popleft() for _ in range(count)]
        jobs = [job for job in jobs if job.future.set_running_or_notify_cancel()]
        if not jobs:
            return
        try:
            with self._store.transaction() as database:
                outcomes = [_outcome(job, database) for job in jobs]
        except Exception as failure:
            outcomes = [failure] * len(jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)


def _outcome(job: _Job, database: Transaction) -> Any:
    """The job's result, or what it raised."""
    try:
        with database.savepoint():
            return job.work(database)
    except sqlite3.Error:
        raise  # SQLite may have undone the whole transaction, as it does when the disk is full.
    except Exception as refusal:
        return refusal
