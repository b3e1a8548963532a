"""Older records of a table's columns, and of how its files are read."""

from askwise._utils.arrays import Record
from askwise.schema.far_values import around, rounded

_FORMAT_1_ORIGIN = {
    "decimal": None,
    "na_is_word": True,
    "percent_is_fraction": True,
    "joins_header_rows": False,
    "joins_instruments": False,
}
"""The first release learned its categories, numbers and names from files that were read in this way."""
_MAY_BE_CLASSES = [
    "na",
    "n/a",
    "null",
    "unk",
    "missing",
    "-1",
    "7",
    "8",
    "9",
    "77",
    "88",
    "97",
    "98",
    "99",
    "999",
]
"""No earlier format says which outcomes were real, and these were learned as they stood."""


def upgraded_schema(schema: Record, version: int) -> Record:
    for column in schema["columns"]:
        if column["type"] in (
            "number",
            "duration",
        ):  # Only their range was stored, and nothing of their tails.
            column["ends"] = rounded(around(column["min"], column["max"], float(column.get("integer", 0))))
    origin = dict(schema.get("origin", {}))
    if origin.pop("joined", False):
        origin["id_column"] = origin["options"].get("long", ["record_id"])[0]
    if origin.get("decimal") is None:  # Also a model of format 1 that the second release saved again.
        origin |= _FORMAT_1_ORIGIN
    compounds = schema.pop("splits", [])
    return {
        "codebook": [],
        **schema,
        "compounds": compounds,
        "origin": origin,
        "real_outcomes": _MAY_BE_CLASSES,
    }
