"""Older records of a table's columns, and of how its files are read."""

from askwise._utils.arrays import Record


def upgraded_schema(schema: Record, version: int) -> Record:
    return schema
