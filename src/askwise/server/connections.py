"""Closing connections that stall. uvicorn has a timeout between requests, but none within one.

The parser is h11. uvicorn's other one, httptools, loses the body of a request that offers an upgrade to
HTTP/2, as Java's client and `curl --http2` do.
"""

import asyncio
import logging

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from askwise._utils import limits

STALL_SECONDS = 10.0
_LEAST_BYTES = 10_000
_MOST_BYTES = 2 * limits.REQUEST_BYTES
"""Past this, a request that is still arriving can only be refused."""
_ABOUT_UPGRADES = ("Unsupported upgrade request", "No supported WebSocket library")

# Such an offer is declined and the request is answered, so there is nothing to warn of.
logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_ABOUT_UPGRADES))


class StallGuard(H11Protocol):
    """In each period, a client that the server waits for must finish a request or send `_LEAST_BYTES`."""

    _received = 0
    """The bytes since the last reply."""
    _replies = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_period()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._received = 0
        self._replies += 1
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._period.cancel()
        super().connection_lost(exc)

    def _start_period(self) -> None:
        self._period = self.loop.call_later(STALL_SECONDS, self._end_period, self._received, self._replies)

    def _end_period(self, received_before: int, replies_before: int) -> None:
        is_waiting = self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and self._replies == replies_before
        if is_waiting and not received_before + _LEAST_BYTES <= self._received <= _MOST_BYTES:
            self.transport.close()
        else:
            self._start_period()
