"""The operations for programs and for the interview page: POST /v1/advise and GET /v1/model."""

import math

from fastapi import Request

from askwise._utils.arrays import Record
from askwise.server.bodies import SPARE, Allowance, characters_in, parse, read_body
from askwise.server.operations import Operation, as_json
from askwise.server.pacing import Pacer
from askwise.server.schemas import Schemas
from askwise.server.service import Service

_USES_OF_A_NAME = 10
_ANSWER_LENGTH = 100


def operations(service: Service, token: str) -> list[Operation]:
    description = service.describe()
    schemas = Schemas(description, service.fitted.task)
    case_model = schemas.case()
    allowance = _allowance(description)

    def fields_of(body: bytes) -> Record:
        case = parse(body, case_model, allowance)
        return {name: value for name, value in vars(case).items() if value is not None}

    def replies(bodies: list[bytes]) -> list[bytes]:
        advices = service.advise([fields_of(body) for body in bodies])
        return [as_json(advice.to_dict()) for advice in advices]

    # The slow methods compute in single precision, where a reply would depend on the rest of its batch.
    step = Pacer(replies, may_batch=not service.fitted.advisor.model.is_slow)

    async def advise(request: Request) -> bytes:
        return await step(await read_body(request))

    async def describe(_: Request) -> bytes:
        return as_json(description)

    return [
        Operation(
            "advise",
            "/v1/advise",
            advise,
            "What to get next for one case, or why to stop.",
            body=case_model,
            reply=schemas.advice(),
            token=token,
        ),
        Operation(
            "model",
            "/v1/model",
            describe,
            "The items, the columns and the server's policy.",
            reply=schemas.model(),
            token=token,
        ),
    ]


def _allowance(description: Record) -> Allowance:
    """More than any request needs: for its lists of names, its pixels and its table of error costs."""
    columns = description["columns"]
    entries = description["items"] + description["fees"]
    names = [column["name"] for column in columns] + [entry["item"] for entry in entries]
    classes = [str(label) for label in description["classes"] or ()]
    pixels = sum(math.prod(column["shape"]) for column in columns if "shape" in column)
    # A pixel may be the only number in its list, and that list the only one in another.
    values = _USES_OF_A_NAME * len(names) + 3 * pixels + len(classes) ** 2
    characters = (
        _USES_OF_A_NAME * characters_in(names)
        + _ANSWER_LENGTH * len(columns)
        + len(classes) * characters_in(classes)
    )
    return Allowance(SPARE.values + values, SPARE.characters + characters)
