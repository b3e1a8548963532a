"""`askwise fit`."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from askwise._utils.files import check_output
from askwise.cli.calibrate import with_goal
from askwise.cli.options import DataPath, OutcomesPath, PolicyFlags, with_policy, with_reading
from askwise.cli.printing import say
from askwise.errors import AskwiseError

if TYPE_CHECKING:
    from askwise._store.fitted import Fitted
    from askwise.cli.inputs import TrainingTable

Targets = Annotated[
    list[str] | None, typer.Option(help="The column to predict. Repeat it for several. Not for images.")
]
TaskName = Annotated[str | None, typer.Option(help="classification or regression. Found if not given.")]
Ignored = Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")]
Categorical = Annotated[
    list[str] | None, typer.Option(help="A column of codes, not of numbers. May be repeated.")
]
CodebookPath = Annotated[
    Path | None,
    typer.Option(help="A table of each column's question, choices, range, unit and missing codes."),
]


@with_reading
@with_policy
@with_goal
def fit(
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    goal: dict[str, Any],
    policy: PolicyFlags,
    reading: Any,
    target: Targets = None,
    target_weight: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET=WEIGHT", help="How much one of several targets counts. The default is 1."
        ),
    ] = None,
    catalog: Annotated[
        Path | None, typer.Option(help="The price list. Without it each column costs 1.")
    ] = None,
    codebook: CodebookPath = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much each row counts, as a survey's weights do.")
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Rows that belong together, such as the visits of one patient."),
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, mixture, dime, acflow, eddi, panel, tree or vit.")
    ] = "auto",
    horizon: Annotated[
        int | None, typer.Option(help="The most items that a case is expected to use.")
    ] = None,
    ordered: Annotated[
        bool, typer.Option("--ordered", help="The items are time steps: no going back.")
    ] = False,
    task: TaskName = None,
    ignore: Ignored = None,
    categorical: Categorical = None,
    patch: Annotated[int | None, typer.Option(help="For images: the side of an item, in pixels.")] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            help="What the policy gets the best of: accuracy, auroc, rmse or mae. Found if not given."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="An HTML report to write, on a fifth of the rows that is set aside.")
    ] = None,
    outcomes: OutcomesPath = None,
    case_id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of ids by which --outcomes is joined.")
    ] = None,
    predictor: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:NAME", help="An approved model, whose answers are learned. It needs no --target."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="With --predictor: the probability from which it decides for its second class."),
    ] = None,
    effort: Annotated[float, typer.Option(help="Scales the time spent on fitting.")] = 1.0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    option: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, a setting of the method.")] = None,
    baseline: Annotated[
        bool, typer.Option(help="Fit a fixed panel and a cascade too, for evaluate to compare with.")
    ] = True,
) -> None:
    """Learn from past cases, and write a model file.

    With a goal, some rows are set aside and the model is certified on them. Policy options go with a goal.
    """
    check_task(task)
    for path in filter(None, [output, report]):
        check_output(path, data, catalog, codebook, outcomes, *policy.files)
    if report is not None and report.resolve() == output.resolve():
        raise AskwiseError("--report and --output name the same file. Give each its own.")
    options = _pairs(option, "--option", "NAME=VALUE")
    target_weights = _pairs(target_weight, "--target-weight", "TARGET=WEIGHT")

    from askwise.catalog.price_list import read_prices
    from askwise.cli.inputs import Roles, TrainingTable
    from askwise.data.tables import find_column
    from askwise.schema.images import is_images, open_images

    roles = Roles(target or (), ignore or (), weight, group)
    table = None
    if not is_images(data):
        table = TrainingTable.read(
            data, replace(reading, categorical=tuple(categorical or ())), roles, codebook, outcomes, case_id
        )
        if not target and predictor is None:
            example = str(table.cases.columns[-1]) if table.cases.shape[1] else "outcome"
            raise AskwiseError(f"Name the column to predict with --target, as in --target {example!r}.")
        target_weights = {find_column(table.targets, name): value for name, value in target_weights.items()}
    elif roles.names:
        raise AskwiseError(
            "--target, --ignore, --weight and --group are for tables. Images bring their own labels."
        )

    from askwise.estimators import Classifier, Regressor
    from askwise.policy.approved import imported, is_regressor

    is_numeric = task == "regression" if table is None or not target else table.is_numeric(task)
    if predictor is not None and task is None and not target:
        is_numeric = is_regressor(imported(predictor))
    model = (Regressor if is_numeric else Classifier)(
        catalog=catalog and read_prices(catalog, reading.decimal),
        method=method,
        horizon=horizon,
        ordered=ordered,
        effort=effort,
        device=device,
        random_state=seed,
        patch=patch,
        options=options,
        baseline=baseline,
        codebook=codebook,
        target_weights=target_weights or None,
        metric=metric,
        predictor=predictor,
        threshold=threshold,
        goal=goal | policy or None,
    )
    if table is None:
        used, unseen = model._fit(open_images(data), None, None, None, report is not None)
    else:
        labels = table.labels if target else None
        used, unseen = model._fit(table.cases, labels, table.weights, table.groups, report is not None)
    model.save(output)
    _say_summary(model.fitted_, table, output, used)
    facts = model.info()
    say((facts["guarantee"] or facts["default_policy"])["sentence"])
    if report is not None and unseen is not None:
        from askwise.evaluation.evaluate import evaluate

        evaluation = evaluate(model.fitted_, unseen, {}, by=goal.get("by"))
        evaluation.save(report)
        say(f"Wrote {report}, on {len(unseen):,} cases that were set aside. {evaluation.headline}")


def check_task(task: str | None) -> None:
    if task not in (None, "classification", "regression"):
        raise AskwiseError(f"--task must be classification or regression, not {task!r}.")


def _pairs(texts: list[str] | None, flag: str, form: str) -> dict[str, Any]:
    """The values of a repeated NAME=VALUE flag. A value is JSON, or else text."""
    pairs: dict[str, Any] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise AskwiseError(f"{flag} takes {form}, not {text!r}.")
        pairs[name] = value
        with contextlib.suppress(ValueError):
            pairs[name] = json.loads(value)
    return pairs


def _say_summary(fitted: "Fitted", table: "TrainingTable | None", output: Path, used: int) -> None:
    from askwise.cli import summary

    rows = fitted.settings["rows"]
    learned = ", ".join(
        f"{part.name} ({'a number' if part.is_numeric else f'{len(part.labels)} classes'})"
        for part in fitted.task.parts
    )
    say(f"Wrote {output}: {learned} from {len(fitted.layout.catalog)} items, on {rows:,} cases.")
    if used > rows:
        say(f"Another {used - rows:,} cases were set aside, to test it on.")
    if table is not None:
        summary.say_rows(len(table.cases), used)
        counted = table.targets if table.weights is None else table.targets[table.weights.astype(float) > 0]
        if fitted.advisor.approved is None:
            summary.say_targets(summary.describe_targets(fitted.task, counted))
        summary.say_kinds(fitted.schema.describe())
        say(f"To check each column's range or choices: askwise info {output}")
