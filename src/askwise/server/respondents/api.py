"""The routes for respondents: the page, and POST /v1/interview. Neither sends a prediction or a price."""

from functools import partial

import jinja2
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from askwise.server.bodies import BODY_REFUSALS, JsonResponse, refusals
from askwise.server.respondents.interviews import Interviews, Page, Turn
from askwise.server.respondents.links import Links
from askwise.server.respondents.words import Words
from askwise.server.service import Service
from askwise.server.writer import Writer

_REFUSALS = {
    403: "The link is not admitted, or the id belongs to another key.",
    409: "The page is closed, and other answers were saved for it.",
}


def add_routes(router: APIRouter, service: Service, writer: Writer, links: Links, words: Words) -> None:
    interviews = Interviews(service, links, words)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    settings = {"words": words.texts, "decimal": words.convention.decimal, "id_parameter": links.id_parameter}
    html = templates.get_template("page.html").render(words=words.texts, settings=settings)

    @router.post(
        "/v1/interview",
        response_model=Page,
        summary="Start or resume an interview, or save answers to its open page.",
        responses=BODY_REFUSALS | refusals(_REFUSALS),
    )
    async def interview(turn: Turn) -> Response:
        return JsonResponse(await writer.run(partial(interviews.take_turn, turn)))

    @router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html)
