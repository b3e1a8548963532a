"""`askwise graph`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import PredictorName, with_reading
from askwise.errors import AskwiseError


@with_reading
def graph(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx table.")],
    target: Annotated[str, typer.Option(help="The column to predict.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The edge list to write (parent,child).")],
    reading: Any,
    model: Annotated[Path | None, typer.Option(help="An acflow model, whose flow is reused.")] = None,
    predictor: PredictorName = None,
    test: Annotated[str, typer.Option(help="flow, or gaussian: fast, but only linear.")] = "flow",
    picture: Annotated[Path | None, typer.Option(help="Draw the graph too, as .png, .svg or .pdf.")] = None,
    task: Annotated[
        str | None, typer.Option(help="classification or regression. Found if not given.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="A column of codes, not of numbers.")] = None,
    effort: Annotated[float, typer.Option(help="Scales the time spent on fitting the flow.")] = 1.0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same graph.")] = 0,
) -> None:
    """Learn a Bayesian network over the columns and the target, for --graph to prune by."""
    from askwise._utils.files import check_output
    from askwise.data.tables import find_column, read_table
    from askwise.data.writing import write_table

    for path in filter(None, (output, picture)):
        check_output(path, data, model)
    if picture is not None:
        from askwise.structure.picture import draw, format_of

        format_of(picture)
        if picture.resolve() == output.resolve():
            raise AskwiseError("The picture and the edge list have one name. Give each its own.")
    if model is not None and ignore:
        raise AskwiseError("With --model the columns are the model's own. Leave out --ignore, or the model.")
    frame = read_table(data, replace(reading, categorical=tuple(categorical or ())), expect=[target])
    column = find_column(frame, target)
    cases = frame.drop(columns=[column, *(find_column(frame, name) for name in ignore or [])])

    from askwise.discovery import learn_graph
    from askwise.estimators import load

    reused = None if model is None else load(model, predictor=predictor)
    edges = learn_graph(
        cases, frame[column], model=reused, test=test, task=task, effort=effort, random_state=seed
    )
    write_table(edges, output)
    name = str(column) if reused is None else reused.fitted_.task.name
    if picture is not None:
        draw(edges.itertuples(index=False, name=None), name, picture)
    print(f"Wrote {output}: {len(edges):,} edges, {edges.eq(name).sum().sum()} of them at {name}.")
