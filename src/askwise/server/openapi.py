"""The OpenAPI description, made from one model's columns, items and classes."""

from typing import Any

from askwise import __version__
from askwise._utils import limits
from askwise._utils.arrays import Record
from askwise.policy.options import ORDERS, TIME_ORDERS
from askwise.policy.step import STOPS

_NUMBER, _TEXT = {"type": "number"}, {"type": "string"}
_REFUSALS = {
    "400": "The body is not JSON.",
    "413": f"The body is over {limits.REQUEST_BYTES:,} bytes.",
    "422": "A mistake in the request, which `field` locates.",
}


def description(model: Record, protected: bool) -> Record:
    """`model` is the answer to GET /v1/model."""
    denied = {"401": _content("Error", "The token is missing or wrong.")} if protected else {}
    refusals = {status: _content("Error", text) for status, text in _REFUSALS.items()}
    advise = _operation(
        "advise", "What to get next for one case, or why to stop.", "Advice", refusals | denied
    )
    advise["requestBody"] = _content("Case", "All that is known of the case so far.") | {"required": True}
    describe = _operation("model", "The items, the columns and the server's policy.", "Model", denied)
    health: Record = _operation("health", "Whether the server answers.", "Health", {}) | {"security": []}
    components = {"schemas": _schemas(model)}
    if protected:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "askwise", "version": __version__, "summary": f"Predicts {model['target']}."},
        "paths": {
            "/v1/advise": {"post": advise},
            "/v1/model": {"get": describe},
            "/healthz": {"get": health},
        },
        "security": [{"token": []}] if protected else [],
        "components": components,
    }


def _operation(name: str, summary: str, schema: str, others: Record) -> Record:
    return {"operationId": name, "summary": summary, "responses": {"200": _content(schema, "OK")} | others}


def _content(schema: str, text: str) -> Record:
    return {"description": text, "content": {"application/json": {"schema": _named(schema)}}}


def _named(schema: str) -> Record:
    return {"$ref": f"#/components/schemas/{schema}"}


def _list(items: Record, text: str = "") -> Record:
    return {"type": "array", "items": items} | ({"description": text} if text else {})


def _object(required: Record, optional: Record | None = None) -> Record:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _closed(properties: Record) -> Record:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _amount(text: str, **limits: float) -> Record:
    return _NUMBER | {"minimum": 0, "description": text} | limits


def _schemas(model: Record) -> Record:
    questions = {item["columns"][0]: item["question"] for item in model["items"] if len(item["columns"]) == 1}
    known = {column["name"]: _column(column, questions.get(column["name"])) for column in model["columns"]}
    if known and model["columns"][0]["type"] == "patch":
        whole = (item for item in model["items"] if len(item["columns"]) > 1)
        known |= {item["item"]: {"type": "array", "description": item["question"]} for item in whole}
    entry = _object(
        {"item": _named("Item"), "cost": _NUMBER, "question": _TEXT}
        | {"columns": _list(_named("Column")), "requires": _list(_named("Item"))}
    )
    return {
        "Item": _TEXT | {"enum": [entry["item"] for entry in model["items"] + model["fees"]]},
        "Column": _TEXT | {"enum": [column["name"] for column in model["columns"]]},
        "Known": _closed(known),
        "Case": _closed(_case() | _options(model)) | {"examples": [{"known": {}}]},
        "Advice": _advice(model["classes"]),
        "Model": _object(
            {"target": _TEXT, "task": {"enum": ["classification", "regression"]}, "method": _TEXT}
            | {"items": _list(entry), "fees": _list(entry), "policy": {"type": "object"}}
            | {"columns": _list(_object({"name": _named("Column"), "type": _TEXT}))}
        ),
        "Health": _object({"status": _TEXT}),
        "Error": _object({"detail": _TEXT, "field": _list(_TEXT, 'The place, as in ["known", "age"].')}),
    }


def _column(column: Record, question: str | None) -> Record:
    """The range of training is told and not enforced, since a new case may lie outside it."""
    seen = {"description": f"From {column['min']} to {column['max']} in training."} if "min" in column else {}
    schema: Record = {"title": question or column["name"]} | seen
    match column["type"]:
        case "number":
            return schema | {"type": ["number", "null"]}
        case "boolean":
            return schema | {"type": ["boolean", "null"]}
        case "category":
            return schema | {"enum": [*column["categories"], None]}
        case "date":
            return schema | {"type": ["string", "null"], "format": "date"}
        case "patch":
            pixels = _NUMBER | {"minimum": column["min"], "maximum": column["max"]}
            for size in reversed(column["shape"]):
                pixels = _list(pixels) | {"minItems": size, "maxItems": size}
            return schema | pixels
    return schema | {"type": ["string", "null"]}


def _case() -> Record:
    return {
        "known": _named("Known"),
        "bought": _list(_named("Item"), "The items taken. By default, the cheapest that reveal `known`."),
        "unavailable": _list(_named("Item"), "Items that cannot be had."),
        "tried": _list(_named("Item"), "Items tried in vain. Among time steps, earlier ones are lost too."),
        "free": _list(_named("Column"), "Known columns that are not billed."),
        "explain": {"type": "boolean", "description": "Add the likely answers to the next item."},
    }


def _options(model: Record) -> Record:
    orders = [order for order in ORDERS if model["ordered"] or order not in TIME_ORDERS]
    node = {"anyOf": [_named("Column"), {"const": model["target"]}]}
    options = {
        "budget": _amount("Never spend more on this case. The server's budget holds if it is lower."),
        "min_gain": _amount("Stop when nothing gains this much for each unit of cost."),
        "order": _TEXT | {"enum": orders},
        "seed": {"type": "integer", "minimum": 0, "description": "Varies the orders random and thompson."},
        "temperature": _amount("Below 1, thompson follows the gains more and time less.", minimum=1e-6),
        "graph": _list(_list(node) | {"minItems": 2, "maxItems": 2}, "Edges, each a parent and a child."),
    }
    if model["classes"] is None:
        return options | {"max_std": _amount("Stop once the standard deviation is this small.")}
    by_class = {"type": "object", "propertyNames": {"enum": [str(label) for label in model["classes"]]}}
    costs = by_class | {"additionalProperties": by_class | {"additionalProperties": _NUMBER | {"minimum": 0}}}
    return options | {
        "confidence": _amount("Stop once the top class has this probability.", maximum=1),
        "error_costs": costs | {"description": "The price of each mistake, by true and predicted class."},
    }


def _advice(classes: list[Any] | None) -> Record:
    if classes is None:
        predicted: Record = {"prediction": _NUMBER, "std": _NUMBER}
        calibrated = {"interval": _list(_NUMBER)}
    else:
        predicted = {
            "prediction": {"enum": classes},
            "proba": _object(dict.fromkeys(map(str, classes), _NUMBER)),
        }
        calibrated = {"prediction_set": _list({"enum": classes})}
    offer = _object({"item": _named("Item"), "gain": _NUMBER, "score": _NUMBER, "cost": _NUMBER})
    answer = _object(
        {"answer": {"type": "object"}, "label": _TEXT, "chance": _NUMBER} | predicted, calibrated
    )
    step = {
        "item": {"anyOf": [_named("Item"), {"type": "null"}], "description": "What to get next."},
        "columns": _list(_named("Column")),
        "question": {"type": ["string", "null"]},
        "ranking": _list(offer, "The items on offer, best first."),
        "bought": _list(_named("Item"), "Every item taken, free ones and fees too."),
        "spent": _NUMBER,
        "stop": {"enum": [*STOPS, None]},
    }
    return _object(step | predicted, calibrated | {"guarantee": _TEXT, "explanation": _list(answer)})
