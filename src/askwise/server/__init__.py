"""The HTTP service and the interview page. It needs the `serve` extra."""

from askwise.errors import require

require("fastapi", "serve")

from askwise.server.app import create_app  # noqa: E402

__all__ = ["create_app"]
