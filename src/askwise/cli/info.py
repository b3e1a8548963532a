"""`askwise info`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from askwise._utils.text import amount
from askwise.cli.fit import Categorical, CodebookPath, Ignored, TaskName, check_task
from askwise.cli.options import AsJson, PredictorName, with_reading
from askwise.cli.printing import say, say_table
from askwise.errors import AskwiseError, listing

if TYPE_CHECKING:
    from askwise._utils.arrays import Record
    from askwise.cli.inputs import TrainingTable

_MOST_ITEMS = 60


@with_reading
def info(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A model, or a table to check before fitting.")
    ],
    reading: Any,
    as_json: AsJson = False,
    target: Annotated[
        list[str] | None, typer.Option(help="For a table: the column to predict. May be repeated.")
    ] = None,
    codebook: CodebookPath = None,
    task: TaskName = None,
    ignore: Ignored = None,
    categorical: Categorical = None,
    predictor: PredictorName = None,
) -> None:
    """Describe a model, or show how `fit` would read a table."""
    from askwise._output.description import describe
    from askwise._store.fitted import read_model
    from askwise.cli.inputs import Roles, TrainingTable
    from askwise.data.tables import is_named_as_table
    from askwise.schema.images import is_images

    check_task(task)
    try:
        facts = describe(read_model(file, predictor=predictor))
        show = _say_model
    except AskwiseError:
        if is_images(file):
            raise AskwiseError(f"{file} holds images. Give a model or a table.") from None
        if not (target or is_named_as_table(file)):
            raise
        reading = replace(reading, categorical=tuple(categorical or ()))
        table = TrainingTable.read(file, reading, Roles(target or (), ignore or ()), codebook)
        facts = _describe_table(table, task)
        show = _say_table
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        show(facts)


def _describe_table(table: "TrainingTable", task: str | None) -> "Record":
    """As in `fit`, the columns are described from the rows that have a target."""
    import numpy as np

    from askwise._fit.checks import without_identifiers
    from askwise._fit.history import infer_schema
    from askwise.cli.summary import describe_targets
    from askwise.data.shapes import check_rows_are_cases
    from askwise.schema.table import TableSchema
    from askwise.tasks import infer_task
    from askwise.tasks.labelled import LabelledCases

    targets = []
    if table.targets.size:
        cases = LabelledCases.unencoded(table.cases, table.labels, None, table.groups)
        found = infer_task(cases.target, str(table.targets.columns[0]), table.is_numeric(task))
        targets = describe_targets(found, table.targets)
        schema, cases = infer_schema(cases, found, table.codebook)
    else:
        check_rows_are_cases(table.cases)
        table.codebook.check_against(list(map(str, table.cases.columns)))
        cases = LabelledCases(table.cases, None, np.arange(len(table.cases)))
        schema = TableSchema.infer(table.cases, table.codebook)
    schema, _ = without_identifiers(cases, schema, named=table.codebook)
    schema.encode(cases.data)  # For its warnings.
    return {
        "rows_read": len(table.cases),
        "rows": len(cases),
        "targets": targets,
        "columns": schema.describe(),
    }


def _say_table(facts: "Record") -> None:
    from askwise.cli import summary

    summary.say_rows(facts["rows_read"], facts["rows"])
    summary.say_targets(facts["targets"])
    summary.say_columns(facts["columns"])


def _say_model(facts: "Record") -> None:
    from askwise.cli import summary

    for target in facts["targets"]:
        answer = f"one of {listing(target['classes'], 12)}" if target["classes"] else "a number"
        say(f"Predicts {target['name']}, {answer}.")
    say(f"Method {facts['method']}, fitted on {facts['rows']:,} cases, horizon {facts['horizon']} items.")
    say(f"Model id: {facts['id']}")
    if facts["ordered"]:
        say("The items are time steps: there is no going back.")
    if facts["guarantee"]:
        say(f"Guarantee: {facts['guarantee']['sentence']}")
    _say_items(facts)
    if facts["columns"][0]["type"] != "patch":
        summary.say_columns(facts["columns"])


def _say_items(facts: "Record") -> None:
    """The catalog. A field that no item has is left out."""
    rows = [_item_row(item) for item in facts["fees"] + facts["items"]]
    header = [field for field in rows[0] if any(row[field] for row in rows)]
    say(f"\n{len(facts['items'])} items:")
    say_table(header, ([row[field] for field in header] for row in rows[:_MOST_ITEMS]), right=[1])
    if len(rows) > _MOST_ITEMS:
        say(f"  and {len(rows) - _MOST_ITEMS} more; --json lists them all.")


def _item_row(item: "Record") -> dict[str, str]:
    is_own_column = item["columns"] == [item["item"]]
    return {
        "item": item["item"],
        "cost": amount(item["cost"]),
        "columns": "" if is_own_column else listing(item["columns"], 3) or "(a shared fee)",
        "requires": ", ".join(item["requires"]),
        "only_if": item.get("only_if") or "",
        "always": "yes" if item.get("always") else "",
        "delay": "" if item.get("delay") is None else amount(item["delay"]),
        "each_round": "yes" if item.get("each_round") else "",
        "question": item["question"],
    }
