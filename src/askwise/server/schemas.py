"""The pydantic models of the API, made for one fitted model so that they name its columns, items and classes.

The fields of a request come from the policy's options, and those of a reply from `Advice`. Names and
answers are only described here. They are checked where Python's are, which forgives case and spacing.
"""

import dataclasses
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, Field, WithJsonSchema, create_model
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType

from askwise._live.account import EVENTS
from askwise._live.advice import Advice
from askwise._utils.arrays import Record
from askwise._utils.lazy import lazy
from askwise.policy import option_schema
from askwise.policy.options import suits
from askwise.policy.stops import STOPS
from askwise.server.bodies import Body, MustBe
from askwise.server.service import LISTS
from askwise.tasks import Task

REQUEST_OPTIONS = tuple(name for name in option_schema.FIELDS if name != "catalog")
"""The policy options that a request may set. Prices are the server's alone."""
_ALWAYS_SENT = ("item", "question", "stop")
_NAMES = "a list of names"


class Health(BaseModel):
    status: str


class Answers(Body):
    answers: Annotated[dict[str, Any], MustBe("an object of columns and answers")]


class ReadAnswers(BaseModel):
    values: Annotated[dict[str, Any], Field(description="Each answer as a case takes it.")]
    notes: Annotated[dict[str, str], Field(description="The result of each conversion of a unit.")]
    doubts: Annotated[dict[str, str], Field(description="Why a person should check an answer.")]


class AwaitingCase(BaseModel):
    case_id: str
    started: str
    pending: list[str]


class Schemas:
    """`description` is the answer to GET /v1/model."""

    def __init__(self, description: Record, task: Task) -> None:
        self._description = description
        self._task = task
        entries = description["items"] + description["fees"]
        self._item = _name_among("Item", [entry["item"] for entry in entries])
        self._column = _name_among("Column", [column["name"] for column in description["columns"]])

    @lazy
    def loose_case(self) -> type[Body]:
        """The body of POST /v1/advise. Every field may be left out or null."""
        known = _named("Known", dict[str, Any], _known_schema(self._description))
        items = _list_of(self._item)
        fields = {name: self._option(name) for name in REQUEST_OPTIONS} | self._common_fields()
        fields |= {
            "known": _optional(known, 'an object of columns and values, as in {"age": 63}'),
            "bought": _optional(
                items, _NAMES, "The items taken. By default, the cheapest that reveal `known`."
            ),
            "tried": _optional(items, _NAMES, "Items tried in vain. Earlier time steps are lost with them."),
            "free": _optional(
                _list_of(self._column | self._item), _NAMES, "Known columns and fees that are not billed."
            ),
            "round": _optional(
                Annotated[int, Field(ge=0, le=10**9)],
                "a whole number of 0 or more",
                "The rounds that are done.",
            ),
        }
        return create_model("Case", __base__=Body, **fields)

    @lazy
    def case_record(self) -> type[Body]:
        """The body of POST /v1/case. A reply can be sent back as it is, and its advice is not read."""
        options = {name: self._option(name) for name in REQUEST_OPTIONS}
        policy = create_model("Policy", __base__=Body, **options)
        fields: Record = self._common_fields() | {
            "policy": _optional(policy, "an object of policy options"),
            "events": _optional(_list_of(self._event), "a list of events", "What has happened, in order."),
            "page": _optional(dict[str, Any], "an object", "Add what the interview page shows."),
            "advice": (Annotated[Any, SkipJsonSchema()], None),
        }
        return create_model("CaseRecord", __base__=Body, **fields)

    def case_reply(self) -> type[BaseModel]:
        return create_model(
            "CaseReply",
            case_id=(str | int | None, ...),
            policy=(dict[str, Any], ...),
            events=(list[dict[str, Any]], ...),
            advice=(self.advice, ...),
            page=(dict[str, Any], None),
        )

    def _common_fields(self) -> Record:
        return {
            "case_id": _optional(
                Annotated[str, Field(max_length=200)] | int,
                "a whole number, or text of at most 200 characters",
                "The case's own id, by which `audit` chooses and the store keeps it.",
            ),
            "explain": _optional(
                bool, "true or false", "Add the next item's likely answers, and the reasons."
            ),
        }

    @property
    def _event(self) -> Any:
        values = {"type": "object", "description": "Values by column."}
        names = {"type": "array", "items": {"type": "string"}}
        special = {"answer": values, "know": values, "start": {"type": "object"}}
        further = {"round": {"type": "integer", "minimum": 1}, "with_fees": {"type": "boolean"}}
        kinds = [
            {
                "type": "object",
                "properties": {kind: special.get(kind, names)} | {key: further[key] for key in keys},
                "required": [kind],
                "additionalProperties": False,
            }
            for kind, keys in EVENTS.items()
        ]
        return _named("Event", dict[str, Any], {"oneOf": kinds})

    def _option(self, name: str) -> Any:
        field = option_schema.FIELDS[name]
        if name in LISTS:
            names = _list_of(self._column if name == "confirmed" else self._item)
            return _optional(names, _NAMES, field.description)
        # Elsewhere a graph may be a file, but a request must not make the server read one.
        if name == "graph":
            edges = Annotated[list[Any], *field.metadata]
            words = 'a list of edges, as in [["parent", "child"]], and never a path'
            return _optional(edges, words, field.description)
        kind: Any = Annotated[field.annotation, *field.metadata]
        if name == "order" and not self._description["ordered"]:
            orders = [order for order in option_schema.ORDERS if order not in option_schema.TIME_ORDERS]
            kind = Annotated[kind, WithJsonSchema({"type": "string", "enum": orders})]
        if not suits(name, self._task):
            # It is left out of the description, and the policy's refusal names the option to use instead.
            return Annotated[kind | None, SkipJsonSchema()], None
        return kind | None, Field(None, description=field.description)

    @lazy
    def advice(self) -> type[BaseModel]:
        """The fields of `Advice.to_dict`, where a field that is None is left out."""
        predicted = self._predicted()
        offer = create_model(
            "Offer", item=(self._item, ...), gain=(float, ...), score=(float, ...), cost=(float, ...)
        )
        likely = create_model(
            "LikelyAnswer", answer=(dict[str, Any], ...), label=(str, ...), chance=(float, ...), **predicted
        )
        reason = create_model("Reason", item=(self._item, ...), effect=(float, ...))
        narrowed = {
            "item": self._item | None,
            "items": _list_of(self._item),
            "columns": _list_of(self._column),
            "ranking": _list_of(offer),
            "bought": _list_of(self._item),
            "stop": _one_of(*STOPS, None),
            "explanation": _list_of(likely),
            "reasons": self._by_target("Reasons", [_list_of(reason)] * len(self._task.parts)),
            "pending": _list_of(self._item),
            "withheld": _list_of(create_model("Withheld", item=(self._item, ...), reason=(str, ...))),
        }
        kinds = get_type_hints(Advice) | narrowed
        fields: dict[str, Any] = {}
        for field in dataclasses.fields(Advice):
            is_required = field.default is not None or field.name in _ALWAYS_SENT
            if field.name not in ("proba", "std", "interval", "prediction_set"):
                fields[field.name] = (kinds[field.name], ... if is_required else None)
        return create_model("Advice", **fields | predicted)

    def _predicted(self) -> dict[str, Any]:
        """The fields that tell the prediction. With several targets, each is an object by target."""
        by_target = [_prediction_types(part) for part in self._task.parts]
        fields = {}
        for name in by_target[0]:
            kind = self._by_target(name.title(), [kinds[name] for kinds in by_target])
            fields[name] = (kind, None if name == self._task.range_name else ...)
        return fields

    def _by_target(self, title: str, kinds: list[Any]) -> Any:
        kind = self._task.by_target(kinds)
        return _object_of(title, kind) if isinstance(kind, dict) else kind

    def model(self) -> type[BaseModel]:
        """The main fields of the answer to GET /v1/model."""
        entry = create_model(
            "Entry",
            item=(self._item, ...),
            cost=(float, ...),
            question=(str, ...),
            columns=(_list_of(self._column), ...),
            requires=(_list_of(self._item), ...),
        )
        column = create_model("ColumnDescription", name=(self._column, ...), type=(str, ...))
        return create_model(
            "Model",
            id=(str, ...),
            target=(str, ...),
            targets=(list[dict[str, Any]], ...),
            task=(_one_of("classification", "regression"), ...),
            method=(str, ...),
            items=(_list_of(entry), ...),
            fees=(_list_of(entry), ...),
            columns=(_list_of(column), ...),
            policy=(dict[str, Any], ...),
        )


def _prediction_types(task: Task) -> dict[str, Any]:
    if not task.labels:
        return {"prediction": float, "std": float, "interval": list[float]}
    label = _one_of(*task.labels)
    proba = _object_of("Probabilities", dict.fromkeys(map(str, task.labels), float))
    return {"prediction": label, "proba": proba, "prediction_set": _list_of(label)}


def _known_schema(description: Record) -> Record:
    """Each column with the answers that it takes, under the question that asks for it."""
    items = description["items"]
    questions = {item["columns"][0]: item["question"] for item in items if len(item["columns"]) == 1}
    properties = {}
    for column in description["columns"]:
        title = questions.get(column["name"]) or column.get("question") or column["name"]
        properties[column["name"]] = {"title": title} | _answer_schema(column)
    if description["columns"][0]["type"] == "patch":
        several_patches = [item for item in items if len(item["columns"]) > 1]
        properties |= {item["item"]: {"type": "array", "title": item["question"]} for item in several_patches}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _answer_schema(column: Record) -> Record:
    """The range of training is stated and not enforced, since a new case may lie outside it."""
    schema: Record = {}
    if "min" in column:
        unit = f" {column['unit']}" if column.get("unit") else ""
        schema["description"] = f"From {column['min']} to {column['max']}{unit} in training."
    match column["type"]:
        case "number":
            declared = zip(("minimum", "maximum"), column.get("range", ()), strict=False)
            return (
                schema | {"type": ["number", "null"]} | {key: end for key, end in declared if end is not None}
            )
        case "boolean":
            return schema | {"type": ["boolean", "null"]}
        case "category":
            return schema | {"enum": [*column["categories"], *column.get("codes", ()), None]}
        case "date":
            return schema | {"type": ["string", "null"], "format": "date"}
        case "patch":
            pixels: Record = {"type": "number", "minimum": column["min"], "maximum": column["max"]}
            for size in reversed(column["shape"]):
                pixels = {"type": "array", "items": pixels, "minItems": size, "maxItems": size}
            return schema | pixels
    return schema | {"type": ["string", "null"]}


# Types that are put together while the program runs.


def _named(name: str, kind: Any, schema: Record) -> Any:
    """`kind`, described by `schema`, which the description holds once under `name`."""
    make_alias: Any = TypeAliasType
    return make_alias(name, Annotated[kind, WithJsonSchema(schema)])


def _name_among(title: str, names: list[str]) -> Any:
    return _named(title, str | int, {"type": "string", "enum": names})


def _optional(kind: Any, must_be: str, description: str | None = None) -> Any:
    return Annotated[kind | None, MustBe(must_be), Field(description=description)], None


def _list_of(kind: Any) -> Any:
    return Annotated[list[kind], Field(fail_fast=True)]


def _one_of(*values: Any) -> Any:
    return Annotated[Any, WithJsonSchema({"enum": list(values)})]


def _object_of(title: str, kinds: dict[str, Any]) -> Any:
    """The keys are the user's own text, which need not be Python names, so they are aliases."""
    fields: Record = {
        f"field_{number}": (kind, Field(alias=key, title=key))
        for number, (key, kind) in enumerate(kinds.items())
    }
    return create_model(title, **fields)
