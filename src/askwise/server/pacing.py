"""Where a step runs: quick ones on the event loop, together if many wait, and slow ones on a thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

_QUICK_SECONDS = 0.01
_QUICK_BYTES = 2**15
_MEMORY = 0.9
_FEWEST, _MOST = 4, 32
"""Requests in a shared step. Fewer are as quick one by one."""


@dataclass
class _Request:
    body: bytes
    reply: bytes | None = None


class Pacer:
    """A hop to a thread would cost a quick step much of its time, and a slow step on the loop would
    keep every other request waiting, the health check too.
    """

    def __init__(self, step: Callable[[list[bytes]], list[bytes]], sharing: bool) -> None:
        self._step, self._sharing = step, sharing
        self._thread = ThreadPoolExecutor(1, "askwise")
        self._slowest = _QUICK_SECONDS
        """Processor time of the slowest recent step, for one case. It fades with each step that follows."""
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, tuple[asyncio.Lock, list[_Request]]]
        self._queues = WeakKeyDictionary()
        """Steps take turns, or those on the loop would starve the thread. A lock serves only one loop."""

    async def __call__(self, body: bytes) -> bytes:
        loop, request, small = asyncio.get_running_loop(), _Request(body), len(body) < _QUICK_BYTES
        turn, waiting = self._queues.setdefault(loop, (asyncio.Lock(), []))
        if small:
            waiting.append(request)
            await asyncio.sleep(0)  # Lets in the requests that came with this one.
        async with turn:
            batch, waiting[:] = waiting[:_MOST], waiting[_MOST:]
            quick = small and self._slowest < _QUICK_SECONDS
            if quick and self._sharing and len(batch) >= _FEWEST:
                with suppress(Exception):  # Each then goes alone, and the one at fault gets its own error.
                    self._answer(batch)
            if request.reply is None and quick:
                self._answer([request])
            elif request.reply is None:
                await loop.run_in_executor(self._thread, self._answer, [request])
        assert request.reply is not None
        return request.reply

    def _answer(self, requests: list[_Request]) -> None:
        start = time.thread_time()
        try:
            for request, reply in zip(requests, self._step([each.body for each in requests]), strict=True):
                request.reply = reply
        finally:
            self._slowest = max((time.thread_time() - start) / len(requests), _MEMORY * self._slowest)
