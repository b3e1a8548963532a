"""The operations for programs and for the interview page: POST /v1/advise and GET /v1/model."""

import math

from fastapi import Request

from askwise._utils.arrays import Record
from askwise.server.bodies import parse, read_body
from askwise.server.operations import Operation, as_json
from askwise.server.pacing import Pacer
from askwise.server.schemas import Schemas
from askwise.server.service import Service

_SPARE_VALUES = 10_000
_VALUES_PER_NAME = 10


def operations(service: Service, token: str) -> list[Operation]:
    description = service.describe()
    schemas = Schemas(description, service.fitted.task)
    case_model = schemas.case()
    most_values = _most_values(description)

    def fields_of(body: bytes) -> Record:
        case = parse(body, case_model, most_values)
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


def _most_values(description: Record) -> int:
    """More values than any request needs: for its lists of names, its pixels and its table of error costs."""
    columns = description["columns"]
    names = len(columns) + len(description["items"]) + len(description["fees"])
    pixels = sum(math.prod(column["shape"]) for column in columns if "shape" in column)
    error_costs = len(description["classes"] or ()) ** 2
    # A number may be the only one in its list, and that list the only one in another.
    return _SPARE_VALUES + _VALUES_PER_NAME * names + 3 * (pixels + error_costs)
