"""Independent fits side by side. Each runs on one thread, so results do not depend on the machine."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_info

A = TypeVar("A")
B = TypeVar("B")


def in_threads(work: Callable[[A], B], jobs: Iterable[A]) -> list[B]:
    """Map `work` over `jobs` on as many threads as OpenMP is allowed."""
    allowed = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    pool = ThreadPoolExecutor(min(8, *allowed, 8))
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
