"""Work that is shared out one job to a thread, so that results do not depend on the machine."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

A = TypeVar("A")
B = TypeVar("B")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def in_threads(work: Callable[[A], B], jobs: Iterable[A]) -> list[B]:
    """Map `work` over `jobs` on as many threads as OpenMP is allowed."""
    allowed = [pool["num_threads"] for pool in _libraries().select(user_api="openmp").info()]
    pool = ThreadPoolExecutor(min([8, *allowed]))
    try:
        return list(pool.map(work, jobs))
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
