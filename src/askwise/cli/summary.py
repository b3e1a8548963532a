"""What `fit` and `info` say of a table, so that a user sees how it was read."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from askwise._utils.arrays import Record
from askwise.cli.printing import say, say_table
from askwise.errors import listing
from askwise.tasks import Task, recorded_rows

_MOST_ROWS = 200
_MOST_NAMES = 5
_MOST_CHOICES = 7
_KINDS = {"boolean": "true or false", "time": "time of day"}
_PLURALS = {
    "number": "numbers",
    "category": "categories",
    "ordered scale": "ordered scales",
    "date": "dates",
    "time of day": "times of day",
    "duration": "durations",
}


def describe_targets(task: Task, targets: pd.DataFrame) -> list[Record]:
    """For each target, the rows in each class, or the range of its numbers."""
    recorded = targets[recorded_rows(targets.squeeze(axis="columns"))]
    return [
        {"name": part.name, "rows": len(recorded)} | part.describe(part.encode(cells))
        for part, (_, cells) in zip(task.parts, recorded.items(), strict=True)
    ]


def say_rows(read: int, used: int) -> None:
    left_out = f", of which {read - used:,} are left out" if used < read else ""
    say(f"Rows: {read:,}{left_out}.")


def say_targets(targets: Sequence[Record]) -> None:
    for target in targets:
        if "classes" in target:
            counts = zip(target["classes"], target["counts"], strict=True)
            found = _first([f"{listing([label])} ({count:,})" for label, count in counts], 12)
        else:
            found = f"a number from {_shown(target['min'])} to {_shown(target['max'])}"
        say(f"Target {target['name']}: {found}.")


def say_kinds(columns: Sequence[Record]) -> None:
    """The names of the columns of each kind."""
    names: dict[str, list[str]] = {}
    for column in _by_source(columns):
        names.setdefault(_kind(column), []).append(column["name"])
    say("Columns:")
    for kind, found in names.items():
        say(f"  {_PLURALS.get(kind, kind)} ({len(found):,}): {_first(found, _MOST_NAMES)}")


def say_columns(columns: Sequence[Record]) -> None:
    """A row for each column: its type, its share of empty cells, and its range or choices."""
    columns = _by_source(columns)
    say(f"\n{len(columns):,} columns:" if len(columns) != 1 else "\n1 column:")
    rows = [(each["name"], _kind(each), _share(each.get("empty")), _values(each)) for each in columns]
    say_table(("column", "type", "empty", "values"), rows[:_MOST_ROWS], right=[2])
    if len(rows) > _MOST_ROWS:
        say(f"  and {len(rows) - _MOST_ROWS:,} more; --json lists them all.")


def _by_source(columns: Sequence[Record]) -> list[Record]:
    """With the flags of a column of several choices joined again."""
    joined: dict[str, Record] = {}
    for column in columns:
        if "choice" in column:
            source = {"name": column["source"], "type": "several choices", "empty": column.get("empty")}
            joined.setdefault(column["source"], source).setdefault("categories", []).append(column["choice"])
        else:
            joined[column["name"]] = column
    return list(joined.values())


def _kind(column: Record) -> str:
    if column["type"] == "text":
        return "empty, not used" if column.get("empty") == 1 else "text, not used"
    if column.get("ordered"):
        return "ordered scale"
    kind: str = column["type"]
    return _KINDS.get(kind, kind)


def _share(share: float | None) -> str:
    """A few empty cells are not shown as none, and most are not shown as all."""
    if share is None:
        return ""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _values(column: Record) -> str:
    declined = column.get("declined", [])
    parts = []
    if "min" in column:
        parts.append(f"{_shown(column['min'])} to {_shown(column['max'])} {column.get('unit', '')}".strip())
    elif "categories" in column and column["type"] != "boolean":
        choices = [str(choice) for choice in column["categories"] if choice not in declined]
        parts.append(_first(choices, _MOST_CHOICES, " < " if column.get("ordered") else ", "))
    if "range" in column:
        ends = ["" if end is None else _shown(end) for end in column["range"]]
        parts.append(f"possible: {'..'.join(ends)}")
    if "limits" in column:
        parts.append(f"at a limit: {_first(column['limits'], 3)}")
    if "missing" in column:
        parts.append(f"read as empty: {_first(column['missing'], 3)}")
    if "other" in column:
        parts.append(f"rare ones are {column['other']}")
    if declined:
        parts.append(f"no evidence: {_first(declined, 3)}")
    return "; ".join(parts)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:,.6g}"


def _first(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(text if len(text) <= 80 else f"{text[:77]}..." for text in texts[:most]) + rest
