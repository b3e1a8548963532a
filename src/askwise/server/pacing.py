"""Where a step runs: on the event loop while steps are quick, and on a thread once they are not."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

_QUICK_SECONDS = 0.01
_QUICK_BYTES = 2**15
_MEMORY = 0.9


class Pacer:
    """A hop to a thread would cost a quick step much of its time, and a slow step on the loop would
    keep every other request waiting, the health check too.
    """

    def __init__(self, step: Callable[[bytes], bytes]) -> None:
        self._step = step
        self._thread = ThreadPoolExecutor(1, "askwise")
        self._slowest = _QUICK_SECONDS
        """Processor time of the slowest recent step. It fades with each step that follows."""
        self._turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
        """Steps take turns, or those on the loop would starve the thread. A lock serves only one loop."""

    async def __call__(self, body: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        async with self._turns.setdefault(loop, asyncio.Lock()):
            if self._slowest < _QUICK_SECONDS and len(body) < _QUICK_BYTES:
                return self._timed(body)
            return await loop.run_in_executor(self._thread, self._timed, body)

    def _timed(self, body: bytes) -> bytes:
        start = time.thread_time()
        try:
            return self._step(body)
        finally:
            self._slowest = max(time.thread_time() - start, _MEMORY * self._slowest)
