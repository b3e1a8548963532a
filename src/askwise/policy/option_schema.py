"""The policy options, declared once.

The flags of the commands, the schema of a request, the reference page and the messages about a wrong
value all come from `PolicyOptions`. A new option is a field here and a rule in the step.

This module imports only pydantic, because `askwise --help` loads it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import pydantic
from pydantic import BeforeValidator, Field, ValidationError, WithJsonSchema
from pydantic.fields import FieldInfo

from askwise.errors import AskwiseError, suggestion

Order = Literal["dynamic", "static", "random", "thompson", "consecutive"]
ORDERS: tuple[str, ...] = get_args(Order)
TIME_ORDERS = ("thompson", "consecutive")
_LARGEST = 1e300
Marker = TypeVar("Marker")


@dataclass(frozen=True)
class Takes:
    """What an option takes: the type of its flag, and the words that complete "must be"."""

    flag: Any
    words: str = ""


@dataclass(frozen=True)
class OnlyFor:
    """The models that an option suits."""

    models: Literal["classes", "one class target", "numbers"]


class Kind(Enum):
    """What an option does. Code that treats several options alike asks `options_of` for them."""

    LIMIT = "limits what a case may buy"
    RULE = "stops a case that could still buy more"
    ZONE = "stops a case, and names its risk zone"
    MISTAKES = "stops a case, and chooses the class by the price of mistakes"
    ORDER = "changes which item comes next"
    DETAIL = "changes how the other options work"
    NEUTRAL = "leaves a guarantee as it is"


def _as_int(value: Any) -> Any:
    """NumPy's integers as Python's, which strict validation asks for."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _number(words: str, **bounds: Any) -> tuple[Any, ...]:
    return Field(strict=True, **bounds), Takes(float, f"a number {words}")


def _whole_number(words: str, **bounds: Any) -> tuple[Any, ...]:
    return Field(strict=True, **bounds), BeforeValidator(_as_int), Takes(int, f"a whole number {words}")


_BUDGET = _number("of 0 or more", ge=0)
_AMOUNT = _number("of 0 or more", ge=0, le=_LARGEST)
_POSITIVE_AMOUNT = _number("above 0", ge=1e-6, le=_LARGEST)
_SHARE = _number("from 0 to 1, such as 0.9", ge=0, le=1)
_COUNT = _whole_number("of 0 or more", ge=0, le=10**9)
_POSITIVE_COUNT = _whole_number("of 1 or more", ge=1, le=10**9)
_SEED = _whole_number("from 0 to 2**63 - 1", ge=0, lt=2**63)
_NAMES = Takes(list[str]), WithJsonSchema({"type": "array", "items": {"type": "string"}})
_ONE_CLASS_TARGET = OnlyFor("one class target")

_COST = {"type": "number", "minimum": 0}
_COSTS_BY_CLASS = {"anyOf": [_COST, {"type": "object", "additionalProperties": _COST}]}
_EDGE = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}


@pydantic.dataclasses.dataclass(frozen=True, kw_only=True, config=pydantic.ConfigDict(defer_build=True))
class PolicyOptions:
    """What a user may ask of a policy. Fields of type `Any` are checked against the model, in `Policy`."""

    mean_cost: Annotated[
        float | None,
        Kind.RULE,
        *_AMOUNT,
        Field(description="Get the best of the model's metric for about this much a case, on average."),
    ] = None
    budget: Annotated[
        float | None,
        Kind.LIMIT,
        *_BUDGET,
        Field(description="Never spend more than this on one case."),
    ] = None
    confidence: Annotated[
        float | None,
        Kind.RULE,
        *_SHARE,
        OnlyFor("classes"),
        Field(description="Stop once the top class has this probability."),
    ] = None
    max_std: Annotated[
        float | None,
        Kind.RULE,
        *_AMOUNT,
        OnlyFor("numbers"),
        Field(description="For a number: stop once its standard deviation is this small."),
    ] = None
    rule_out: Annotated[
        float | None,
        Kind.ZONE,
        *_SHARE,
        _ONE_CLASS_TARGET,
        Field(description="Stop once the probability of the positive class is at most this."),
    ] = None
    rule_in: Annotated[
        float | None,
        Kind.ZONE,
        *_SHARE,
        _ONE_CLASS_TARGET,
        Field(description="Stop once the probability of the positive class is at least this."),
    ] = None
    positive: Annotated[
        Any,
        Kind.DETAIL,
        Takes(str),
        _ONE_CLASS_TARGET,
        WithJsonSchema({"type": ["string", "number", "boolean"]}),
        Field(description="The class that is to be found, ruled out or ruled in."),
    ] = None
    min_gain: Annotated[
        float | None,
        Kind.RULE,
        *_AMOUNT,
        Field(description="Stop when nothing gains this much for each unit of cost. 0 buys everything."),
    ] = None
    error_costs: Annotated[
        Any,
        Kind.MISTAKES,
        Takes(str),
        _ONE_CLASS_TARGET,
        WithJsonSchema({"type": "object", "additionalProperties": _COSTS_BY_CLASS}),
        Field(description='The price of each mistake, as JSON: {"true class": {"predicted class": cost}}.'),
    ] = None
    stake: Annotated[
        Any,
        Kind.DETAIL,
        Takes(str),
        _ONE_CLASS_TARGET,
        WithJsonSchema({"anyOf": [_COST, {"type": "string"}]}),
        Field(
            description="What error_costs are multiplied by: a number, or a column such as a loan's amount."
        ),
    ] = None
    min_items: Annotated[
        int | None,
        Kind.DETAIL,
        *_COUNT,
        Field(description="Do not stop for confidence or gain before this many items."),
    ] = None
    rounds: Annotated[
        int | None,
        Kind.LIMIT,
        *_POSITIVE_COUNT,
        Field(description="At most this many rounds. The items of a round are chosen together."),
    ] = None
    per_round: Annotated[
        int | None,
        Kind.LIMIT,
        *_POSITIVE_COUNT,
        Field(description="At most this many items in a round."),
    ] = None
    audit: Annotated[
        float | None,
        Kind.NEUTRAL,
        *_SHARE,
        Field(description="The share of cases, chosen by their ids, that buy everything."),
    ] = None
    order: Annotated[
        Order,
        Kind.ORDER,
        Takes(str),
        Field(
            description="dynamic (default), static or random; for time steps also thompson or consecutive."
        ),
    ] = "dynamic"
    seed: Annotated[
        int,
        Kind.NEUTRAL,
        *_SEED,
        Field(description="Varies the orders random and thompson."),
    ] = 0
    temperature: Annotated[
        float,
        Kind.ORDER,
        *_POSITIVE_AMOUNT,
        Field(description="Below 1, thompson follows the gains more and time less."),
    ] = 1.0
    graph: Annotated[
        Any,
        Kind.ORDER,
        Takes(Path),
        WithJsonSchema({"type": "array", "items": _EDGE}),
        Field(description="An edge list (parent, child). Items d-separated from the target are not scored."),
    ] = None
    unavailable: Annotated[
        Any,
        Kind.ORDER,
        *_NAMES,
        Field(description="Items that cannot be had, such as those that a table lacks on purpose."),
    ] = None
    confirmed: Annotated[
        Any,
        Kind.NEUTRAL,
        *_NAMES,
        Field(description="Columns whose far values a person has checked."),
    ] = None
    catalog: Annotated[
        Any,
        Kind.DETAIL,
        Takes(Path),
        Field(description="New prices for the same items."),
    ] = None


FIELDS: dict[str, FieldInfo] = PolicyOptions.__pydantic_fields__  # type: ignore[attr-defined]


def marker(name: str, kind: type[Marker]) -> Marker | None:
    """The `Kind`, `Takes` or `OnlyFor` of an option."""
    return next((entry for entry in FIELDS[name].metadata if isinstance(entry, kind)), None)


def options_of(*kinds: Kind) -> tuple[str, ...]:
    return tuple(name for name in FIELDS if marker(name, Kind) in kinds)


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, each within its bounds. An option that is None is not set."""
    for name in options:
        if name not in FIELDS:
            raise AskwiseError(f"There is no option {name!r}. {suggestion(name, FIELDS)}", (name,))
    given = {name: value for name, value in options.items() if value is not None}
    if not given:
        return given
    try:
        valid = PolicyOptions(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise wrong_value(str(first["loc"][0]), first["input"]) from None
    return {name: getattr(valid, name) for name in given}


def wrong_value(name: str, value: Any) -> AskwiseError:
    """The error for a value that the option's field refuses."""
    if name == "order":
        return AskwiseError(f"There is no order {value!r:.40}. {suggestion(value, ORDERS)}", (name,))
    takes = marker(name, Takes)
    assert takes is not None
    return AskwiseError(f"{name} must be {takes.words}, not {value!r:.40}.", (name,))
