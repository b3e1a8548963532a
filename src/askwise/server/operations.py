"""The operations of the API: what they share, and their OpenAPI description.

FastAPI writes the description from the pydantic models. The requests themselves go through plain routes.
A body must count as JSON whatever its content type says, and FastAPI's own handling of a request was measured
at 55 microseconds more, which is a fifth of a step under load.
"""

import inspect
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import HTTPException, Request, Response, Security
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from askwise import __version__
from askwise._utils import limits
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError
from askwise.server.access import has_token
from askwise.server.prometheus import Metrics

MODEL_HEADER = "Askwise-Model"
_NO_TOKEN = "Send the server's token in a header: Authorization: Bearer TOKEN."
_LONGEST_NAME = 1000
"""A refusal repeats no more than this of a name that it was sent."""
_BODY_REFUSALS = {
    400: "The body is not JSON.",
    413: f"The body is over {limits.REQUEST_BYTES:,} bytes, or holds far more values than a case can.",
    422: "A mistake in the request, which `field` locates.",
}
_log = logging.getLogger("askwise.server")


class Error(BaseModel):
    detail: str
    field: Annotated[list[str], Field(description='The place, as in ["known", "age"].')]


@dataclass(frozen=True)
class Operation:
    name: str
    path: str
    answer: Callable[[Request], Awaitable[bytes]]
    summary: str = ""
    reply: type[BaseModel] | None = None
    """An operation that has none is left out of the description."""
    body: type[BaseModel] | None = None
    """An operation that has one is a POST."""
    token: str = ""
    """The token that it needs, if any."""
    media_type: str = "application/json"
    refusals: dict[int, str] = field(default_factory=dict)
    """Its own reasons to refuse, by status."""

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


def route_for(operation: Operation, model_id: str, metrics: Metrics) -> Route:
    """The operation behind its token, with whatever goes wrong as JSON."""
    headers = {"Cache-Control": "no-store", MODEL_HEADER: model_id}
    count = metrics.counter_for(operation.path)

    def error(status: int, message: str, field: tuple[str, ...] = ()) -> Response:
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        content = as_json({"detail": message, "field": [name[:_LONGEST_NAME] for name in field]})
        return Response(content, status, headers | challenge, "application/json")

    async def respond(request: Request) -> Response:
        if operation.token and not has_token(request.headers.get("authorization", ""), operation.token):
            return error(401, _NO_TOKEN)
        try:
            return Response(await operation.answer(request), 200, headers, operation.media_type)
        except AskwiseError as mistake:
            return error(422, str(mistake), mistake.field)
        except HTTPException as refusal:
            return error(refusal.status_code, refusal.detail)
        except ClientDisconnect:
            return error(400, "The body was cut short.")
        except Exception as failure:
            # An exception's message may quote the case, so only its kind and place are logged.
            place = "".join(traceback.format_tb(failure.__traceback__))
            _log.error("%s at\n%s", type(failure).__name__, place)
            return error(500, "The server failed on this request. Its log says where.")

    async def endpoint(request: Request) -> Response:
        start = time.perf_counter()
        response = await respond(request)
        count(response.status_code, time.perf_counter() - start)
        return response

    return Route(operation.path, endpoint, methods=[operation.method], name=operation.name)


def as_json(content: Any) -> bytes:
    return to_json(content, inf_nan_mode="null")


def openapi_of(operations: Sequence[Operation], summary: str) -> Record:
    routes = [_described(operation) for operation in operations if operation.reply is not None]
    return get_openapi(
        title="askwise",
        version=__version__,
        summary=summary,
        routes=routes,
        separate_input_output_schemas=False,
    )


def _described(operation: Operation) -> APIRoute:
    """The operation as FastAPI would declare it."""

    def declaration() -> None: ...

    refusals = dict(operation.refusals)
    if operation.body is not None:
        body = inspect.Parameter("body", inspect.Parameter.KEYWORD_ONLY, annotation=operation.body)
        vars(declaration)["__signature__"] = inspect.Signature([body])
        refusals |= _BODY_REFUSALS
    if operation.token:
        refusals[401] = "The token is missing or wrong."
    return APIRoute(
        operation.path,
        declaration,
        methods=[operation.method],
        operation_id=operation.name,
        summary=operation.summary,
        response_model=operation.reply,
        responses={status: {"model": Error, "description": text} for status, text in refusals.items()},
        dependencies=[Security(HTTPBearer(scheme_name="token"))] if operation.token else [],
    )
