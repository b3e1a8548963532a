"""Reading the body of a request into a pydantic model, with one message for its first mistake."""

from dataclasses import dataclass
from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from askwise._utils import limits
from askwise.errors import AskwiseError, listing, suggestion
from askwise.policy import option_schema


class Body(BaseModel):
    """The base of every request's model."""

    model_config = ConfigDict(extra="forbid", strict=True, cache_strings=False)


@dataclass(frozen=True)
class MustBe:
    """Annotates a field of a `Body` with the words that complete "... must be"."""

    words: str


Parsed = TypeVar("Parsed", bound=Body)


async def read_body(request: Request) -> bytes:
    """A body that is too long is refused as soon as that is known."""
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def parse(body: bytes, model: type[Parsed], most_values: int) -> Parsed:
    """The time of parsing grows with the number of values, so a body with too many is not parsed."""
    if len(body) > most_values and sum(map(body.count, (b",", b"[", b"{"))) > most_values:
        raise HTTPException(
            413, f"The body holds more than {most_values:,} values, the limit for this model."
        )
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise _refusal(error.errors(include_url=False)[0], model) from None


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise HTTPException(413, f"The body is over the limit of {limits.REQUEST_BYTES:,} bytes.")


def _refusal(mistake: ErrorDetails, model: type[Body]) -> Exception:
    if mistake["type"] == "json_invalid":
        cause = mistake["ctx"]["error"]
        return HTTPException(400, f"The body is not valid JSON: {cause}. For a new case, send {{}}.")
    if not mistake["loc"]:
        return AskwiseError("The body must be a JSON object, in braces.")
    name = str(mistake["loc"][0])
    if name not in model.model_fields:
        return _unknown_field(name, model)
    for annotation in model.model_fields[name].metadata:
        if isinstance(annotation, MustBe):
            return AskwiseError(f"{name} must be {annotation.words}.", (name,))
    return option_schema.wrong_value(name, mistake["input"])


def _unknown_field(name: str, model: type[Body]) -> AskwiseError:
    if name in option_schema.FIELDS:
        flag = "--" + name.replace("_", "-")
        return AskwiseError(f"A request cannot set {name}. Start the server with {flag}.", (name,))
    hint = suggestion(name, model.model_fields)
    return AskwiseError(f"There is no field {listing([name])}. {hint}", (name,))
