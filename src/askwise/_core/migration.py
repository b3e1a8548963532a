"""Brings the record in an older model file up to the present format."""

from askwise._utils.arrays import Record


def upgraded(record: Record, version: int) -> Record:
    """`record`, written in format `version`. Schemas, catalogs and methods read their own older records."""
    if version < 2:
        record = _to_format_2(record)
    return record


def _to_format_2(record: Record) -> Record:
    """Format 1 had one baseline at most, the panel, no simulator, and only methods of the package."""
    record = dict(record)
    panel = record.pop("baseline")
    record["baselines"] = {} if panel is None else {"panel": panel}
    record["task"] = record.pop("target")
    record["answer_table"] = record.pop("answers")
    record["simulator"] = None
    record["own_method"] = False
    record["standing_options"] = {}
    return record
