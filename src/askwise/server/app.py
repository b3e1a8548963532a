"""The app: the operations and the page, for programs and interviewers or for respondents."""

import functools
import os
from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware

from askwise import __version__
from askwise._store.fitted import Fitted, read_model
from askwise.errors import AskwiseError
from askwise.server import advising, static_files
from askwise.server.access import read_origins, read_token
from askwise.server.operations import MODEL_HEADER, Operation, as_json, openapi_of, route_for
from askwise.server.prometheus import MEDIA_TYPE, Metrics
from askwise.server.respondents import api as respondents
from askwise.server.schemas import Health
from askwise.server.service import Service


def create_app(
    model: Any,
    token: str | None = None,
    *,
    respondent: bool = False,
    store: str | os.PathLike[str] | None = None,
    finish_url: str | None = None,
    allow_origin: str | Iterable[str] = (),
    **policy: Any,
) -> FastAPI:
    """The service as an app, to run or to mount in another app.

    Parameters
    ----------
    model : a fitted estimator, or the path of a model file
    token : str, optional
        Protects the API. By default it is ASKWISE_TOKEN, and "" means none. Respondents do not need it.
    respondent : bool
        Serve the respondent's page in place of the interview page and its API. No route then sends a
        prediction or a price.
    store : path, optional
        The SQLite file that keeps the respondents' answers. Without it they end with the app.
    finish_url : str, optional
        Where a respondent goes at the end. "{id}" in it stands for the respondent's id.
    allow_origin : str or list of str
        The sites whose pages may call the API, such as "https://survey.example.org".
    **policy
        Policy options. They hold for each request that does not give its own, and no request can lift
        `budget`.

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
    if not respondent and (store is not None or finish_url is not None):
        raise AskwiseError("--store and --finish-url are for the respondent's page. Add --respondent.")
    token = read_token(token)
    origins = read_origins(allow_origin)
    service = Service(_fitted(model), policy)
    metrics = service.metrics

    # FastAPI's own pages of documentation load scripts from elsewhere, and need no token.
    app = FastAPI(title="askwise", version=__version__, openapi_url=None)
    if respondent:
        operations = respondents.operations(service, store, finish_url)
        summary = "Interviews respondents."
    else:
        operations = advising.operations(service, token)
        summary = f"Predicts {service.fitted.task.name}."
    operations += _common_operations(app, token, metrics)
    app.openapi = functools.cache(lambda: openapi_of(operations, summary))  # type: ignore[method-assign]
    app.router.routes += [route_for(operation, service.fitted.id, metrics) for operation in operations]
    app.router.routes += static_files.routes("respondent.html" if respondent else "index.html")
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
            expose_headers=[MODEL_HEADER],
        )
    return app


def _fitted(model: Any) -> Fitted:
    if isinstance(model, str | os.PathLike):
        return read_model(model)
    if not isinstance(getattr(model, "fitted_", None), Fitted):
        raise AskwiseError("create_app takes a fitted Classifier or Regressor, or the path of a model file.")
    return model.fitted_


def _common_operations(app: FastAPI, token: str, metrics: Metrics) -> list[Operation]:
    async def health(_: Request) -> bytes:
        return b'{"status":"ok"}'

    async def openapi(request: Request) -> bytes:
        prefix = request.scope.get("root_path")
        servers = {"servers": [{"url": prefix}]} if prefix else {}
        return as_json(app.openapi() | servers)

    async def scrape(_: Request) -> bytes:
        return metrics.text()

    return [
        Operation("health", "/healthz", health, "Whether the server answers.", reply=Health),
        Operation("openapi", "/openapi.json", openapi, token=token),
        Operation("metrics", "/metrics", scrape, token=token, media_type=MEDIA_TYPE),
    ]
