"""Batches on this machine's cores. The models compute outside Python's lock, so threads are enough."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from askwise._utils.threads import one_thread
from askwise.jobs.batches import Batch, ReplayJob, Result

_MOST_THREADS = 8


def on_threads(job: ReplayJob, batches: Iterable[Batch]) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    with one_thread():
        try:
            yield from in_order((pool.submit(job, batch) for batch in batches), 4 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


def in_order(futures: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The results of `futures`, starting at most `ahead` of them before their turn."""
    started = deque(islice(futures, ahead))
    while started:
        yield started.popleft().result()
        started.extend(islice(futures, 1))
