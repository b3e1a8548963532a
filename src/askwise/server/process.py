"""The service as a process of its own, under uvicorn."""

import gc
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
            http="askwise.server.connections:StallGuard",
            ws="none",
            access_log=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            # Loading PyTorch on a busy machine can keep a worker silent for longer than the default.
            timeout_worker_healthcheck=60,
        )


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
