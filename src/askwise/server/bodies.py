"""The bodies of requests: JSON whatever their content type, within limits, with one message for a mistake."""

import math
from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json
from starlette.datastructures import Headers

from askwise._utils import limits
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, suggestion
from askwise.policy import option_schema

_USES_OF_A_NAME = 20
_ANSWER_LENGTH = 100
_SMALL_BYTES = 2**15


class Body(BaseModel):
    """The base of every request's model."""

    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> Record:
        """The fields that are set and are not null."""
        fields = vars(self)
        return {name: fields[name] for name in self.model_fields_set if fields[name] is not None}


@dataclass(frozen=True)
class MustBe:
    """Annotates a field of a `Body` with the words that complete "... must be"."""

    words: str


class Error(BaseModel):
    detail: str
    field: Annotated[list[str], Field(description='The place, as in ["known", "age"].')]


def refusals(reasons: dict[int, str]) -> dict[int | str, Record]:
    """For the description of a route."""
    return {status: {"model": Error, "description": reason} for status, reason in reasons.items()}


BODY_REFUSALS = refusals(
    {
        400: "The body is not JSON.",
        413: f"The body is over {limits.REQUEST_BYTES:,} bytes, or holds far more values than a case can.",
        422: "A mistake in the request, which `field` locates.",
    }
)


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


@dataclass(frozen=True)
class Allowance:
    """The most that a body may hold. The work of a request grows with both, so they bound it."""

    values: int = 10_000
    characters: int = 100_000
    """Of all its names and text together."""

    @classmethod
    def for_model(cls, description: Record) -> Self:
        """The default, plus what this model's names, pixels and table of error costs could need."""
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
        return cls(cls.values + values, cls.characters + characters)


class _JsonRequest(Request):
    """Starlette's own limit on a body answers in plain text, and every refusal here is JSON."""

    headers: Headers = None  # type: ignore[assignment]
    parsed: Any

    async def stream(self) -> AsyncGenerator[bytes, None]:
        _check_size(int(self.headers.get("content-length", 0)))
        size = 0
        async for chunk in super().stream():
            _check_size(size := size + len(chunk))
            yield chunk

    async def json(self) -> Any:
        return self.parsed


class JsonRoute(APIRoute):
    """A route whose body is read as JSON even if it is sent as a form, which is what `curl -d` does.

    The app's `state.allowance` bounds the body before it is parsed.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        model: Any = self.body_field.field_info.annotation

        async def handle_json(request: Request) -> Response:
            as_json = _JsonRequest(request.scope, request.receive)
            as_json.headers = Headers(raw=[(b"content-type", b"application/json"), *request.headers.raw])
            as_json.parsed = _parse(await as_json.body(), request.app.state.allowance)
            try:
                return await handle(as_json)
            except RequestValidationError as error:
                first = error.errors()[0]
                raise _refusal(first["loc"][1:], first["input"], model) from None

        return handle_json


async def is_small(request: Request) -> bool:
    return len(await request.body()) < _SMALL_BYTES


def _parse(body: bytes, allowance: Allowance) -> Record:
    """An ordinary body is too short to pass the allowance, so nothing in it is counted."""
    if len(body) > allowance.values:
        _check_values(body, allowance.values)
    try:
        parsed = from_json(body, cache_strings=False)
    except ValueError as cause:
        raise HTTPException(400, f"The body is not valid JSON: {cause}. For a new case, send {{}}.") from None
    if not isinstance(parsed, dict):
        raise AskwiseError("The body must be a JSON object, in braces.")
    if len(body) > allowance.characters:
        _check_characters(parsed, allowance.characters)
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


def _refusal(place: tuple[Any, ...], value: Any, model: type[Body]) -> AskwiseError:
    name = str(place[0])
    if name not in model.model_fields:
        return _unknown_field(name, model)
    field = model.model_fields[name]
    for kind in get_args(field.annotation):
        if len(place) > 1 and isinstance(kind, type) and issubclass(kind, Body):
            return _refusal(place[1:], value, kind)
    for annotation in field.metadata:
        if isinstance(annotation, MustBe):
            return AskwiseError(f"{name} must be {annotation.words}.", (name,))
    return option_schema.wrong_value(name, value)


def _unknown_field(name: str, model: type[Body]) -> AskwiseError:
    if name in option_schema.FIELDS and "policy" in model.model_fields:
        return AskwiseError(f'Give {name} under "policy".', (name,))
    if name in option_schema.FIELDS:
        flag = "--" + name.replace("_", "-")
        return AskwiseError(f"A request cannot set {name}. Start the server with {flag}.", (name,))
    hint = suggestion(name, model.model_fields)
    return AskwiseError(f"There is no field {listing([name])}. {hint}", (name,))
