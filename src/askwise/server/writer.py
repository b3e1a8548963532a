"""The one thread that writes to the store."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from askwise._live.store import Store, Transaction

_LARGEST_BATCH = 100
Result = TypeVar("Result")


@dataclass
class _Job:
    work: Callable[[Transaction], Any]
    future: Future[Any] = field(default_factory=Future)


class Writer:
    """Work that waits shares one transaction, because a commit waits for the disk for longer than a step.

    SQLite takes one writer at a time, so more threads would only wait for each other.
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
        count = min(len(self._waiting), _LARGEST_BATCH)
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
