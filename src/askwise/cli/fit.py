"""`askwise fit`."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import DataPath, refuse_to_overwrite, with_reading
from askwise.errors import AskwiseError


@with_reading
def fit(
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    reading: Any,
    target: Annotated[str | None, typer.Option(help="The column to predict. Not for images.")] = None,
    catalog: Annotated[
        Path | None, typer.Option(help="The price list. Without it each column costs 1.")
    ] = None,
    method: Annotated[str, typer.Option(help="auto, dime, acflow, eddi, panel, tree or vit.")] = "auto",
    horizon: Annotated[
        int | None, typer.Option(help="The most items that a case is expected to use.")
    ] = None,
    ordered: Annotated[
        bool, typer.Option("--ordered", help="The items are time steps: no going back.")
    ] = False,
    task: Annotated[
        str | None, typer.Option(help="classification or regression. Found if not given.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="A column of codes, not of numbers.")] = None,
    patch: Annotated[int | None, typer.Option(help="For images: the side of an item, in pixels.")] = None,
    effort: Annotated[float, typer.Option(help="Scales the time spent on fitting.")] = 1.0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    option: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, a setting of the method.")] = None,
    baseline: Annotated[
        bool, typer.Option(help="Fit a fixed panel too, for evaluate to compare with.")
    ] = True,
) -> None:
    """Learn from past cases, and write a model file."""
    from askwise._utils.files import check_writable

    if task not in (None, "classification", "regression"):
        raise AskwiseError(f"--task must be classification or regression, not {task!r}.")
    check_writable(output)
    refuse_to_overwrite(output, data, catalog)
    cases, labels, numeric = _read(
        data, target, ignore or [], replace(reading, categorical=tuple(categorical or ()))
    )

    from askwise.catalog.price_list import read_prices
    from askwise.estimators import Classifier, Regressor

    prices = catalog and read_prices(catalog, reading.decimal)
    kind = Regressor if (numeric if task is None else task == "regression") else Classifier
    options = dict(map(_setting, option or []))
    model = kind(prices, method, horizon, ordered, effort, device, seed, patch, options, baseline).fit(
        cases, labels
    )
    model.save(output)
    facts = model.info()
    answer = f"{len(facts['classes'])} classes" if facts["classes"] else "a number"
    learned = f"{facts['target']} ({answer}) from {len(facts['items'])} items"
    print(f"Wrote {output}: {learned}, on {facts['rows']:,} cases.")


def _read(data: Path, target: str | None, ignore: list[str], reading: Any) -> tuple[Any, Any, bool]:
    """The cases, their outcomes, and whether those look like numbers."""
    from askwise.io.tables import find_column, read_table
    from askwise.schema.images import is_images, open_images
    from askwise.tasks.target import looks_numeric

    if is_images(data):
        if target is not None or ignore:
            raise AskwiseError("--target and --ignore are for tables. Images bring their own labels.")
        return open_images(data), None, False
    frame = read_table(data, reading, expect=[target] if target else [])
    if target is None:
        raise AskwiseError(
            f"Name the column to predict with --target, as in --target {str(frame.columns[-1])!r}."
        )
    column = find_column(frame, target)
    labels = frame[column]
    return (
        frame.drop(columns=[column, *(find_column(frame, name) for name in ignore)]),
        labels,
        looks_numeric(labels),
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise AskwiseError(f"--option takes NAME=VALUE, not {text!r}.")
    with contextlib.suppress(ValueError):
        return name, json.loads(value)
    return name, value
