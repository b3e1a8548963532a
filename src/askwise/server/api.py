"""The routes for programs and for the interview page."""

from functools import partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from askwise._live.typed_answers import read_answer
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError
from askwise.server.access import token_check
from askwise.server.bodies import BODY_REFUSALS, JsonResponse, is_small, refusals
from askwise.server.scheduling import Pacer, Writer
from askwise.server.schemas import Answers, AwaitingCase, ReadAnswers, Schemas
from askwise.server.service import CONFLICT, Service

STATIC = Path(__file__).parent / "static"
"""The files of the pages. They hold nothing of the model, so they need no token."""
_MOST_LISTED = 500


def add_routes(router: APIRouter, service: Service, writer: Writer | None, token: str) -> None:
    """With a `writer`, each case that has an id is kept."""
    description = service.description | {"keeps_cases": writer is not None}
    schemas = Schemas(description, service.fitted.task)
    loose_case: Any = schemas.loose_case
    case_record: Any = schemas.case_record
    # The slow methods compute in single precision, where a reply would depend on the rest of its batch.
    advise_paced = Pacer(service.advise, may_batch=not service.fitted.advisor.model.is_slow)
    follow_paced = Pacer(lambda requests: list(map(service.follow, requests)), may_batch=False)

    no_token = refusals({401: "The token is missing or wrong."} if token else {})
    conflict = refusals({} if writer is None else {409: CONFLICT})
    get = partial(router.get, dependencies=token_check(token), responses=no_token)
    post = partial(
        router.post, dependencies=token_check(token), responses=no_token | conflict | BODY_REFUSALS
    )

    @post(
        "/v1/advise", response_model=schemas.advice, summary="What to get next for one case, or why to stop."
    )
    async def advise(body: loose_case, request: Request) -> Response:
        case, advice = await advise_paced(body.given(), await is_small(request))
        if writer is not None and case.case_id is not None:
            await writer.run(partial(service.keep, case, advice))
        return JsonResponse(advice.to_dict())

    @post("/v1/case", response_model=schemas.case_reply(), summary="A case's events, with its advice.")
    async def case(body: case_record, request: Request) -> Response:
        fields = body.given() | {"policy": body.policy.given() if body.policy else {}}
        if writer is not None and body.case_id is not None:
            return JsonResponse(await writer.run(partial(service.follow, fields)))
        return JsonResponse(await follow_paced(fields, await is_small(request)))

    @post("/v1/read", response_model=ReadAnswers, summary="Read answers as a person has typed them.")
    def read(body: Answers) -> Response:
        return JsonResponse(_read(service, body.answers))

    @get(
        "/v1/model", response_model=schemas.model(), summary="The items, the columns and the server's policy."
    )
    async def model() -> Response:
        return JsonResponse(description)

    if writer is not None:

        @get("/v1/pending", summary="The latest stored cases that have results pending.")
        async def pending() -> list[AwaitingCase]:
            cases = await writer.run(lambda database: database.awaiting(_MOST_LISTED))
            return [
                AwaitingCase(case_id=case.id, started=case.started, pending=case.pending) for case in cases
            ]

    @router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")


def _read(service: Service, answers: Record) -> Record:
    read = {}
    for name, given in answers.items():
        try:
            read[name] = read_answer(service.fitted, name, given)
        except AskwiseError as error:
            raise AskwiseError(str(error), ("answers", name)) from None
    return {
        "values": {name: answer.value for name, answer in read.items()},
        "notes": {
            name: f"{answers[name]} is {answer.converted}."
            for name, answer in read.items()
            if answer.converted
        },
        "doubts": {name: answer.doubt for name, answer in read.items() if answer.doubt},
    }
