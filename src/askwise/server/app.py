"""The routes."""

import logging
import os
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from askwise import __version__
from askwise._core import model_file
from askwise._core.fitted import Fitted
from askwise._utils import limits
from askwise.errors import AskwiseError
from askwise.server import page
from askwise.server.access import bears, read_token
from askwise.server.openapi import description
from askwise.server.pacing import Pacer
from askwise.server.service import Service

Endpoint = Callable[[Request], Awaitable[bytes]]
_log = logging.getLogger("askwise.server")


def create_app(model: Any, token: str | None = None, **policy: Any) -> FastAPI:
    """The service for a fitted estimator or a model file, to run or to mount in another app.

    `token` protects the API. By default it is ASKWISE_TOKEN, and "" means none. The policy options hold for
    each request that does not give its own, and no request can lift `budget`.
    """
    token, service = read_token(token), Service(_fitted(model), policy)
    described = service.describe()
    specification = description(described, protected=bool(token))

    def replies(bodies: list[bytes]) -> list[bytes]:
        return [_json(advice) for advice in service.advise([_parsed(body) for body in bodies])]

    # In single precision, a reply would depend on which others came with it.
    step = Pacer(replies, sharing=not service.fitted.advisor.model.is_slow)

    async def advise(request: Request) -> bytes:
        return await step(await _body(request))

    async def describe(_: Request) -> bytes:
        return _json(described)

    async def openapi(request: Request) -> bytes:
        prefix = request.scope.get("root_path")
        return _json(specification | ({"servers": [{"url": prefix}]} if prefix else {}))

    async def health(_: Request) -> bytes:
        return b'{"status":"ok"}'

    # FastAPI's own pages of documentation load scripts from elsewhere, and need no token.
    app = FastAPI(title="askwise", version=__version__, openapi_url=None)
    app.openapi = lambda: specification  # type: ignore[method-assign]
    app.add_route("/v1/advise", _route(advise, token), ["POST"])
    app.add_route("/healthz", _route(health, ""))
    app.add_route("/v1/model", _route(describe, token))
    app.add_route("/openapi.json", _route(openapi, token))
    app.router.routes.extend(page.routes())
    return app


def _fitted(model: Any) -> Fitted:
    if isinstance(model, str | os.PathLike):
        return model_file.load(model)
    if not isinstance(getattr(model, "fitted_", None), Fitted):
        raise AskwiseError("create_app takes a fitted Classifier or Regressor, or the path of a model file.")
    return model.fitted_


def _route(endpoint: Endpoint, token: str) -> Callable[[Request], Awaitable[Response]]:
    """`endpoint` behind `token`, with whatever goes wrong as JSON."""

    async def route(request: Request) -> Response:
        if token and not bears(request.headers.get("authorization", ""), token):
            refusal = _error(401, "Send the server's token in a header: Authorization: Bearer TOKEN.")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        try:
            return _response(200, await endpoint(request))
        except AskwiseError as error:
            return _error(422, str(error), error.field)
        except HTTPException as error:
            return _error(error.status_code, error.detail)
        except ClientDisconnect:
            return _error(400, "The body was cut short.")
        except Exception as error:
            # An exception's message may quote the case, so only its kind and place are logged.
            _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            return _error(500, "The server failed on this request. Its log says where.")

    return route


async def _body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise HTTPException(413, f"The body is over the limit of {limits.REQUEST_BYTES:,} bytes.")


def _parsed(body: bytes) -> Any:
    try:
        return from_json(body, cache_strings=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}. For a new case, send {{}}.") from None


def _json(content: Any) -> bytes:
    return to_json(content, inf_nan_mode="null")


def _error(status: int, message: str, field: tuple[str, ...] = ()) -> Response:
    return _response(status, _json({"detail": message, "field": field}))


def _response(status: int, content: bytes) -> Response:
    return Response(content, status, {"Cache-Control": "no-store"}, "application/json")
