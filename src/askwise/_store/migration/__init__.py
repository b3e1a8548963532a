"""Brings the record of an older model file up to the present format.

This package is the only code that knows what earlier releases wrote. Where an old model behaved otherwise
than a new one, the migration stores that as an ordinary setting.
"""

from askwise._store.migration.columns import upgraded_schema
from askwise._store.migration.methods import upgraded_model
from askwise._utils.arrays import Record

FORMAT = 3


def upgraded(record: Record, version: int) -> Record:
    """`record` was written in the format `version`. It is changed in place."""
    if version == FORMAT:
        return record
    if version == 1:
        _from_format_1(record)
    if record["kind"] == "table":
        record["schema"] = upgraded_schema(record["schema"], version)
    advisors = {"advisor": record["advisor"]} | record["baselines"]
    for name, advisor in advisors.items():
        is_main = name == "advisor"
        if isinstance(advisor, dict) and not (is_main and record["own_method"]):
            method = record["settings"]["method"] if is_main else name
            advisor["model"] = upgraded_model(method, advisor["model"], version, record)
    return record


def _from_format_1(record: Record) -> None:
    """Format 1 had one baseline at most, the panel, no simulator, and only methods of the package."""
    panel = record.pop("baseline")
    record["baselines"] = {} if panel is None else {"panel": panel}
    record["task"] = record.pop("target")
    record["answer_table"] = record.pop("answers")
    record["simulator"] = None
    record["own_method"] = False
    record["standing_options"] = {}
