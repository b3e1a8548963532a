"""Batches on this machine's cores. The models compute outside Python's lock, so threads are enough."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from askwise.jobs.batches import Batch, Job, Result

_MOST_THREADS = 8


def on_threads(job: Job, batches: Iterable[Batch]) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    with _libraries_on_one_thread():
        try:
            yield from in_order((pool.submit(job, batch) for batch in batches), 4 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _libraries_on_one_thread() -> Iterator[None]:
    """Each batch has a core to itself, so the libraries' own threads would only get in its way."""
    with ExitStack() as undo:
        undo.enter_context(threadpool_limits(1, "blas"))
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def in_order(futures: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The results of `futures`, starting at most `ahead` of them before their turn."""
    started = deque(islice(futures, ahead))
    while started:
        yield started.popleft().result()
        started.extend(islice(futures, 1))
