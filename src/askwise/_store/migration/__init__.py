"""Brings the record of an older model file up to the present format.

This package is the only code that knows what earlier releases wrote. Where an old model behaved otherwise
than a new one, the migration stores that as an ordinary setting.
"""

from askwise._store.migration.columns import upgraded_schema
from askwise._store.migration.methods import upgraded_model, upgraded_simulator
from askwise._store.overlap import RowSketch
from askwise._utils.arrays import Ints, Record

FORMAT = 3


def upgraded(record: Record, version: int) -> Record:
    """`record` was written in the format `version`. It is changed in place."""
    if version == FORMAT:
        return record
    if version == 1:
        _from_format_1(record)
    record["seen_rows"] = _as_sketches(record.pop("fingerprints"), record["settings"]["rows"])
    record["stopping"] = None
    record["approved"] = None
    record["standing_cutoffs"] = {"set_at": None}
    for part in record["task"].get("parts", [record["task"]]):
        _complete_target(part)
    record["catalog"].setdefault("empty_columns", [])
    for entry in record["catalog"]["entries"]:
        entry.setdefault("clauses", [])
    if record["kind"] == "table":
        record["schema"] = upgraded_schema(record["schema"], version)
    record["simulator"] = upgraded_simulator(record)
    advisors = {"advisor": record["advisor"]} | record["baselines"]
    for name, advisor in advisors.items():
        is_main = name == "advisor"
        if isinstance(advisor, dict) and not (is_main and record["own_method"]):
            method = record["settings"]["method"] if is_main else name
            advisor["model"] = upgraded_model(method, advisor["model"], version, record)
    return record


def _as_sketches(hashes: Ints, rows: int) -> list[Record]:
    """Older files hold the distinct hashes of up to 2,000 rows, from which those rows can be recovered."""
    if not len(hashes):
        return []
    sampled = min(rows, 2000)
    sketch = RowSketch.of_hashes(hashes, sampled, pairs=max(0, sampled - len(hashes)))
    share = sampled / rows
    return [
        sketch.to_record() | {"coverage": sketch.coverage * share, "coincidence": sketch.coincidence * share}
    ]


def _complete_target(target: Record) -> None:
    """A number had no ceiling, and in format 1 neither a floor nor a keyed sum."""
    if target.get("dtype") is None:
        target.pop("dtype", None)
        target.pop("labels", None)
        for name in ("floor", "keyed_sum", "ceiling"):
            target.setdefault(name, None)


def _from_format_1(record: Record) -> None:
    """Format 1 had one baseline at most, the panel, no simulator, and only methods of the package."""
    panel = record.pop("baseline")
    record["baselines"] = {} if panel is None else {"panel": panel}
    record["task"] = record.pop("target")
    record["answer_table"] = record.pop("answers")
    record["simulator"] = None
    record["own_method"] = False
    record["standing_options"] = {}
