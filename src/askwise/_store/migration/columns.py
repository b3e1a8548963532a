"""Older records of a table's columns, and of how its files are read."""

from askwise._utils.arrays import Record
from askwise.schema.far_values import around


def upgraded_schema(schema: Record, version: int) -> Record:
    for column in schema["columns"]:
        if column["type"] in (
            "number",
            "duration",
        ):  # Only their range was stored, and nothing of their tails.
            column["ends"] = list(around(column["min"], column["max"], float(column.get("integer", 0))))
    return schema
