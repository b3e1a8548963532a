"""`askwise serve`."""

import os
from typing import Annotated, Any

import typer

from askwise.cli.options import ModelPath, with_policy


@with_policy
def serve(
    model: ModelPath,
    policy: dict[str, Any],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer, one for each core.")] = 1,
    allow_no_token: Annotated[
        bool, typer.Option("--allow-no-token", help="Listen beyond loopback although no token is set.")
    ] = False,
) -> None:
    """Serve advice over HTTP, and an interview page.

    If the environment sets ASKWISE_TOKEN, the API needs it as a bearer token.
    """
    # A step is too small to share among threads. The libraries read this when they load.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    from askwise.server.process import run

    run(model, policy, host, port, workers, allow_no_token)
