"""Closing connections that stall. uvicorn has a timeout between requests, but none within one."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from askwise._utils import limits

STALL_SECONDS = 10.0
_LEAST_BYTES = 10_000
"""A request that takes longer than STALL_SECONDS must bring this much in each such period."""
_MOST_BYTES = 2 * limits.REQUEST_BYTES
"""Past this, a request that is still arriving can only be refused."""
_MOST_HEADER_BYTES = 2**16


class StallProtocol(HttpToolsProtocol):
    """A timer runs while the server waits for a connection's first request, or for the rest of a request."""

    _timer: asyncio.TimerHandle | None = None
    _is_waiting = True
    _has_headers = False
    _received = 0
    """The bytes of the request so far."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def data_received(self, data: bytes) -> None:
        self._is_waiting = True
        self._received += len(data)
        super().data_received(data)
        if not self._has_headers and self._received > _MOST_HEADER_BYTES:
            self.transport.close()
        # Most requests arrive in one piece, and never need a timer.
        elif self._is_waiting and self._timer is None:
            self._start_timer()

    def on_message_begin(self) -> None:
        self._is_waiting = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._has_headers = True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        # uvicorn starts its own timer with the reply. If the reply has already gone, this one must run.
        self._is_waiting = self.cycle is not None and self.cycle.response_complete
        self._has_headers = False
        self._received = 0
        self._stop_timer()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(STALL_SECONDS, self._check_progress, self._received)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _check_progress(self, received_before: int) -> None:
        if received_before + _LEAST_BYTES <= self._received <= _MOST_BYTES:
            self._start_timer()
        else:
            self.transport.close()
