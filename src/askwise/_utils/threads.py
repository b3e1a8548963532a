"""Work that is shared out one job to a thread, so that results do not depend on the machine."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

A = TypeVar("A")
B = TypeVar("B")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _allowed_threads() -> int:
    limits = [pool["num_threads"] for pool in _libraries().select(user_api="openmp").info()]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([8, cores, *limits])


def streamed(work: Callable[[A], B], jobs: Iterable[A]) -> Iterator[B]:
    """As `in_threads`, but with only a few `jobs` in memory at a time.

    A single job runs on the caller's thread, and so do the jobs of a job.
    """
    jobs = iter(jobs)
    first_two = list(islice(jobs, 2))
    jobs = chain(first_two, jobs)
    is_nested = threading.current_thread().name.startswith(__name__)
    if len(first_two) < 2 or is_nested or (threads := _allowed_threads()) == 1:
        yield from map(work, jobs)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix=__name__)
    with one_thread():
        try:
            yield from in_order((pool.submit(work, job) for job in jobs), 4 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


def in_order(futures: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The results of `futures`, starting at most `ahead` of them before their turn."""
    started = deque(islice(futures, ahead))
    while started:
        yield started.popleft().result()
        started.extend(islice(futures, 1))


def in_threads(work: Callable[[A], B], jobs: Iterable[A]) -> list[B]:
    """Map `work` over `jobs` on as many threads as OpenMP is allowed."""
    pool = ThreadPoolExecutor(_allowed_threads())
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def alongside(work: Callable[[], B]) -> Iterator[Callable[[], B]]:
    """Do `work` on another thread while the block runs. Yields a function that waits for its result.

    Where only one thread is allowed, that function does the work itself.
    """
    if _allowed_threads() == 1:
        yield work
        return
    pool = ThreadPoolExecutor(1)
    try:
        yield pool.submit(work).result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS and PyTorch from starting threads of their own.

    On small arrays those gain nothing, and on a busy machine they spend most of their time waiting.
    """
    with ExitStack() as undo:
        if wanted:
            undo.enter_context(_libraries().select(user_api="blas").limit(limits=1))
        if wanted and (torch := sys.modules.get("torch")):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
