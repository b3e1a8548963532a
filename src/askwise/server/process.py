"""The service as a process of its own, under uvicorn."""

import ipaddress
import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from askwise.errors import AskwiseError, require
from askwise.server import prometheus
from askwise.server.access import TOKEN_VARIABLE, read_token
from askwise.server.app import create_app
from askwise.server.respondents.api import temporary_store

_SETTINGS = "_ASKWISE_WORKER"
"""Workers start as new interpreters, and find the arguments of `create_app` in this variable."""
_GRACE_SECONDS = 30


def run(
    model: Path, settings: dict[str, Any], host: str, port: int, workers: int, allow_no_token: bool
) -> None:
    """Serve until SIGTERM or Ctrl-C. Any mistake is reported before the first worker starts.

    `settings` are the keyword arguments of `create_app`.
    """
    uvicorn = require("uvicorn", "serve")
    if not (_is_loopback(host) or read_token() or allow_no_token):
        exposed = "read /metrics" if settings["respondent"] else "use the model"
        raise AskwiseError(
            f"With --host {host}, anyone who can reach this machine could {exposed}. "
            f"Set a token in {TOKEN_VARIABLE}, or give --allow-no-token."
        )
    port = _free_port(host, port)
    with tempfile.TemporaryDirectory(prefix="askwise-") as folder:
        if settings["respondent"] and settings["store"] is None:
            settings = settings | {"store": temporary_store(folder)}  # One file, for all the workers.
        app = create_app(model, **settings)
        if workers > 1:
            os.environ[_SETTINGS] = json.dumps({"model": model, **settings}, default=os.fspath)
            os.environ[prometheus.FOLDER_VARIABLE] = folder
        _announce(host, port, settings["respondent"])
        # uvicorn raises the signal again once it has finished its requests, and that is a normal end.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        uvicorn.run(
            app if workers == 1 else f"{__name__}:worker_app",
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            http="askwise.server.connections:StallProtocol",
            ws="none",
            access_log=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            # Loading PyTorch on a busy machine can keep a worker silent for longer than the default.
            timeout_worker_healthcheck=60,
        )


def worker_app() -> FastAPI:
    return create_app(**json.loads(os.environ[_SETTINGS]))


def _announce(host: str, port: int, respondent: bool) -> None:
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    if respondent:
        print(f"The respondent's page is at {address} or, with an id, at {address}?id=ID.", file=sys.stderr)
    else:
        print(f"The interview page is at {address} and the API under /v1/.", file=sys.stderr)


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
