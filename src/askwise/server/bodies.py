"""Reading the body of a request into a pydantic model, with one message for its first mistake."""

from dataclasses import dataclass
from typing import Any, TypeVar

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


@dataclass(frozen=True)
class Allowance:
    """The most that a body may hold. The work of a request grows with both, so they bound it."""

    values: int
    characters: int
    """Of all its names and text together."""


SPARE = Allowance(values=10_000, characters=100_000)
"""Beyond what a model's cases could need."""

Parsed = TypeVar("Parsed", bound=Body)


async def read_body(request: Request) -> bytes:
    """A body that is too long is refused as soon as that is known."""
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def parse(body: bytes, model: type[Parsed], allowance: Allowance) -> Parsed:
    """An ordinary body is too short to pass the allowance, so nothing in it is counted."""
    if len(body) > allowance.values:
        _check_values(body, allowance.values)
    try:
        parsed = model.model_validate_json(body)
    except ValidationError as error:
        raise _refusal(error.errors(include_url=False)[0], model) from None
    if len(body) > allowance.characters:
        _check_characters(vars(parsed), allowance.characters)
    return parsed


def characters_in(value: Any) -> int:
    """The length of all the text in a JSON value, with the keys of its objects."""
    if isinstance(value, dict):
        return sum(map(len, value)) + sum(map(characters_in, value.values()))
    if isinstance(value, list):
        return sum(map(characters_in, value))
    return len(value) if isinstance(value, str) else 0


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise HTTPException(413, f"The body is over the limit of {limits.REQUEST_BYTES:,} bytes.")


def _check_values(body: bytes, most: int) -> None:
    """Each value follows a comma or a bracket, so they can be counted without parsing."""
    if body.count(b",") + body.count(b"[") + body.count(b"{") > most:
        raise HTTPException(413, f"The body holds more than {most:,} values, the limit for this model.")


def _check_characters(fields: dict[str, Any], most: int) -> None:
    if characters_in(fields) <= most:
        return
    place = [_longest_entry(fields)]
    if isinstance(fields[place[0]], dict):
        place.append(_longest_entry(fields[place[0]]))
    raise AskwiseError(
        f"The names and values are too long. Together they may have {most:,} characters.", tuple(place)
    )


def _longest_entry(entries: dict[str, Any]) -> str:
    return max(entries, key=lambda name: len(name) + characters_in(entries[name]))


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
