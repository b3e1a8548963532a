"""The service as a process of its own, under uvicorn."""

import ipaddress
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from askwise.errors import AskwiseError, require
from askwise.server.access import TOKEN_VARIABLE, read_token
from askwise.server.app import create_app

_SETTINGS = "_ASKWISE_WORKER"
"""Workers start as new interpreters, and find the model and the policy in this variable."""
_GRACE_SECONDS = 30


def run(
    model: Path, policy: dict[str, Any], host: str, port: int, workers: int, allow_no_token: bool
) -> None:
    """Serve until SIGTERM or Ctrl-C. Any mistake is reported before the first worker starts."""
    uvicorn = require("uvicorn", "serve")
    if not (_is_loopback(host) or read_token() or allow_no_token):
        raise AskwiseError(
            f"With --host {host}, anyone who can reach this machine could use the model. "
            f"Set a token in {TOKEN_VARIABLE}, or give --allow-no-token."
        )
    app = create_app(model, **policy)
    port = _free_port(host, port)
    os.environ[_SETTINGS] = json.dumps({"model": model, **policy}, default=os.fspath)
    address = f"[{host}]" if ":" in host else host
    print(f"The interview page is at http://{address}:{port}/ and the API under /v1/.", file=sys.stderr)
    # uvicorn raises the signal again once it has finished its requests, and that is a normal end.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        app if workers == 1 else f"{__name__}:worker_app",
        factory=workers > 1,
        host=host,
        port=port,
        workers=workers,
        ws="none",
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        # Loading PyTorch on a busy machine can keep a worker silent for longer than the default.
        timeout_worker_healthcheck=60,
    )


def worker_app() -> FastAPI:
    return create_app(**json.loads(os.environ[_SETTINGS]))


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
