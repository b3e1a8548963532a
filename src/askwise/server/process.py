"""The service as a process of its own, under uvicorn."""

import asyncio
import gc
import ipaddress
import json
import logging
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

import h11
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from askwise._utils import limits
from askwise.errors import AskwiseError
from askwise.server import prometheus
from askwise.server.access import TOKEN_VARIABLE, read_token
from askwise.server.app import create_app

_SETTINGS = "_ASKWISE_WORKER"
"""Workers start as new interpreters, and find the arguments of `create_app` in this variable."""
_GRACE_SECONDS = 30
_MOST_HEADER_BYTES = 2**16
STALL_SECONDS = 10.0
_LEAST_BYTES = 10_000
_MOST_BYTES = 2 * limits.REQUEST_BYTES
"""Past this, a request that is still arriving can only be refused."""
_ABOUT_UPGRADES = ("Unsupported upgrade request", "No supported WebSocket library")

# An offer to upgrade is declined and the request is answered, so there is nothing to warn of.
logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_ABOUT_UPGRADES))


def run(
    model: Path, settings: dict[str, Any], host: str, port: int, workers: int, allow_no_token: bool
) -> None:
    """Serve until SIGTERM or Ctrl-C. Any mistake is reported before the first worker starts.

    `settings` are the keyword arguments of `create_app`.
    """
    if not (_is_loopback(host) or read_token()):
        _refuse_if_exposed(host, settings, allow_no_token)
    port = _free_port(host, port)
    with tempfile.TemporaryDirectory(prefix="askwise-") as folder:
        app = _loaded_app(model=model, **settings)
        if workers > 1:
            os.environ[_SETTINGS] = json.dumps({"model": model, **settings}, default=os.fspath)
            os.environ[prometheus.FOLDER_VARIABLE] = folder
        _announce(host, port, settings)
        # uvicorn raises the signal again once it has finished its requests, and that is a normal end.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        uvicorn.run(
            app if workers == 1 else f"{__name__}:worker_app",
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            http=f"{__name__}:StallGuard",
            h11_max_incomplete_event_size=_MOST_HEADER_BYTES,
            ws="none",
            access_log=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            # Loading PyTorch on a busy machine can keep a worker silent for longer than the default.
            timeout_worker_healthcheck=60,
        )


class StallGuard(H11Protocol):
    """Closes a connection that stalls. uvicorn has a timeout between requests, but none within one.

    In each period, a client that the server waits for must finish a request or send `_LEAST_BYTES`.
    The parser is h11, because uvicorn's other one loses the body of a request that offers an upgrade to
    HTTP/2, as Java's client and `curl --http2` do.
    """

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


def worker_app() -> FastAPI:
    return _loaded_app(**json.loads(os.environ[_SETTINGS]))


def _loaded_app(**settings: Any) -> FastAPI:
    """The libraries and the model stay for good, so the garbage collector need not pause to look at them."""
    app = create_app(**settings)
    gc.freeze()
    return app


def _refuse_if_exposed(host: str, settings: dict[str, Any], allow_no_token: bool) -> None:
    """For a server that listens beyond loopback and has no token."""
    anyone = f"With --host {host}, anyone who can reach this machine could"
    if settings["store"] is not None and not settings["respondent"]:
        raise AskwiseError(f"{anyone} read and change the stored cases. Set a token in {TOKEN_VARIABLE}.")
    if not allow_no_token:
        exposed = "read /metrics" if settings["respondent"] else "use the model"
        raise AskwiseError(f"{anyone} {exposed}. Set a token in {TOKEN_VARIABLE}, or give --allow-no-token.")


def _announce(host: str, port: int, settings: dict[str, Any]) -> None:
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    if settings["respondent"]:
        link = f"{address}?{settings['id_parameter'] or 'id'}=ID"
        needs_id = settings["id_parameter"] or settings["ids"]
        places = link if needs_id else f"{address} or, with an id, at {link}"
        print(f"The respondent's page is at {places}.", file=sys.stderr)
    else:
        print(f"The interview page is at {address} and the API under /v1/.", file=sys.stderr)
    if settings["store"] is not None:
        print(f"Cases are kept in {Path(settings['store']).resolve()}.", file=sys.stderr)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _free_port(host: str, port: int) -> int:
    """`port` if it can be had, or for 0 one that the system picks."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise AskwiseError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from None
