"""Older records of the methods."""

from askwise._utils.arrays import Record


def upgraded_model(method: str, model: Record, version: int, whole: Record) -> Record:
    """`model` is the record of one method, and `whole` that of the file which holds it."""
    return model
