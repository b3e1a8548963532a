"""The app: the API and the interview page, or else the respondent's page, with what they share."""

import logging
import mimetypes
import os
import time
import traceback
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from askwise import __version__
from askwise._live.store import DEFAULT_PATH, Store
from askwise._store.fitted import Fitted, read_model
from askwise.errors import AskwiseError
from askwise.server import api
from askwise.server.access import TOKEN_VARIABLE, read_origins, read_token, token_check
from askwise.server.bodies import Allowance, JsonResponse, JsonRoute
from askwise.server.prometheus import MEDIA_TYPE
from askwise.server.respondents import interviews
from askwise.server.respondents.links import Links
from askwise.server.respondents.words import read_words
from askwise.server.scheduling import Writer
from askwise.server.schemas import Health
from askwise.server.service import Service

_MODEL_HEADER = "Askwise-Model"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",  # A respondent's id is in the page's address.
}
_LONGEST_NAME = 1000
"""A refusal repeats no more than this of a name that it was sent."""
_log = logging.getLogger("askwise.server")

mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text.


def create_app(
    model: Any,
    token: str | None = None,
    *,
    predictor: Any = None,
    respondent: bool = False,
    store: str | os.PathLike[str] | None = None,
    finish_url: str | None = None,
    id_parameter: str | None = None,
    ids: str | os.PathLike[str] | Iterable[str] | None = None,
    words: str | os.PathLike[str] | None = None,
    allow_origin: str | Iterable[str] = (),
    **policy: Any,
) -> FastAPI:
    """The service as an app, to run or to mount in another app.

    Parameters
    ----------
    model : a fitted estimator, or the path of a model file
    token : str, optional
        Protects the API. By default it is ASKWISE_TOKEN, and "" means none. Respondents do not need it.
    predictor : object or str, optional
        With the path of a model that was fitted for an approved model: that model, or its "module:name".
    respondent : bool
        Serve the respondent's page in place of the interview page and its API. No route then sends a
        prediction or a price.
    store : path, optional
        The SQLite file that keeps every case that has an id. For respondents the default is answers.sqlite.
    finish_url : str, optional
        Where a respondent goes at the end. "{id}" in it stands for the respondent's id, and "{NAME}" for
        the parameter of that name in their link.
    id_parameter : str, optional
        The parameter of a respondent's link that holds their id, such as "PROLIFIC_PID". A link must then
        have it. By default it is "id", and a link without one starts an anonymous interview.
    ids : path or list of str, optional
        The only ids that are admitted. A file has one on each line.
    words : str or path, optional
        The words of the respondent's page: "en", "de", "es", or a JSON file with the same keys.
    allow_origin : str or list of str
        The sites whose pages may call the API, such as "https://survey.example.org".
    **policy
        Policy options. They hold for each request that does not give its own, and no request can lift
        `budget`. A request's `unavailable` adds to the server's.

    Examples
    --------
    >>> import askwise
    >>> from fastapi.testclient import TestClient
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = askwise.Classifier(method="tree", baseline=False).fit(X, y)
    >>> client = TestClient(create_app(model, token="", budget=2))
    >>> client.post("/v1/advise", json={}).json()["item"] in X.columns
    True
    """
    if not respondent and any(option is not None for option in (finish_url, id_parameter, ids, words)):
        raise AskwiseError(
            "--finish-url, --id-parameter, --ids and --words are for the respondent's page. Add --respondent."
        )
    token = read_token(token)
    origins = read_origins(allow_origin)
    if store is not None and not respondent and not token and "*" in origins:
        raise AskwiseError(
            f"With --allow-origin *, any site could read the stored cases. Set a token in {TOKEN_VARIABLE}."
        )
    service = Service(_fitted(model, predictor), policy)

    app = FastAPI(
        title="askwise",
        version=__version__,
        summary="Interviews respondents." if respondent else f"Predicts {service.fitted.task.name}.",
        openapi_url=None,  # FastAPI's own pages of documentation load scripts from elsewhere.
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([AskwiseError, HTTPException, ClientDisconnect], _refuse),
    )
    app.router.route_class = JsonRoute
    app.state.allowance = Allowance.for_model(service.description)
    if respondent:
        links, wording = Links(id_parameter, ids, finish_url), read_words(words or "en")
        database = Store.for_writing(store or DEFAULT_PATH, service.fitted)
        interviews.add_routes(app.router, service, Writer(database), links, wording)
    else:
        writer = None if store is None else Writer(Store.for_writing(store, service.fitted))
        api.add_routes(app.router, service, writer, token)
    _add_common_routes(app.router, service, token)
    app.mount("/static", StaticFiles(directory=api.STATIC))
    app.add_middleware(_Supervisor, service=service)
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
            expose_headers=[_MODEL_HEADER],
        )
    return app


def _fitted(model: Any, predictor: Any) -> Fitted:
    if isinstance(model, str | os.PathLike):
        return read_model(model, predictor=predictor)
    if not isinstance(getattr(model, "fitted_", None), Fitted):
        raise AskwiseError("create_app takes a fitted Classifier or Regressor, or the path of a model file.")
    if predictor is not None:
        raise AskwiseError("A fitted estimator has its predictor already. Give predictor only with a path.")
    return model.fitted_


def _add_common_routes(router: APIRouter, service: Service, token: str) -> None:
    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz", response_model=Health, summary="Whether the server answers.")
    async def health() -> Response:
        return JsonResponse({"status": "ok"})

    @router.get("/openapi.json", dependencies=token_check(token), include_in_schema=False)
    async def openapi(request: Request) -> Response:
        prefix = request.scope.get("root_path")
        return JsonResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))

    @router.get("/metrics", dependencies=token_check(token), include_in_schema=False)
    async def metrics() -> Response:
        return Response(service.metrics.text(), media_type=MEDIA_TYPE)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JsonResponse({"detail": error.detail, "field": []}, error.status_code, error.headers)
    if isinstance(error, AskwiseError):
        return JsonResponse(
            {"detail": str(error), "field": [name[:_LONGEST_NAME] for name in error.field]}, 422
        )
    return JsonResponse({"detail": "The body was cut short.", "field": []}, 400)


class _Supervisor:
    """Middleware that adds the headers, counts each request, and logs a failure without its case."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._metrics = service.metrics
        self._api_headers = _raw({"Cache-Control": "no-store", _MODEL_HEADER: service.fitted.id})
        self._page_headers = _raw({"Cache-Control": "no-cache"} | _PAGE_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope.get("route")
                if isinstance(route, APIRoute) and route.path != "/":
                    message["headers"] += self._api_headers
                    self._metrics.count_request(route.path, message["status"], time.perf_counter() - start)
                else:
                    message["headers"] += self._page_headers
            await send(message)

        try:
            await self._app(scope, receive, send_counted)
        except Exception as failure:
            # An exception's message may quote the case, so only its kind and place are logged.
            _log.error(
                "%s at\n%s", type(failure).__name__, "".join(traceback.format_tb(failure.__traceback__))
            )
            content = {"detail": "The server failed on this request. Its log says where.", "field": []}
            await JsonResponse(content, 500)(scope, receive, send_counted)


def _raw(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]
