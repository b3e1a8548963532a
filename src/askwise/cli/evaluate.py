"""`askwise evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import (
    AsJson,
    DataPath,
    ModelPath,
    PolicyFlags,
    with_policy,
    with_reading,
)

ReportPath = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write the full report, as one page.")
]
TargetColumn = Annotated[
    list[str] | None,
    typer.Option(
        help="The column of outcomes, if its name differs from that in training. One for each target."
    ),
]
WeightColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Each row's weight, as in a survey or a case-control study."),
]
GroupColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Marks rows that belong together, such as one patient's.")
]
IdColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The cases' ids, for --audit and the random orders.")
]


@with_reading
@with_policy
def evaluate(
    model: ModelPath,
    data: DataPath,
    policy: PolicyFlags,
    reading: Any,
    as_json: AsJson = False,
    report: ReportPath = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Add cost and quality for each value of this column.")
    ] = None,
    target: TargetColumn = None,
    metric: Annotated[
        str | None, typer.Option(help="What to compare by: accuracy or auroc; for a number, rmse or mae.")
    ] = None,
    rows: Annotated[
        int | None, typer.Option(help="The most cases to use. Without it, a long table is sampled.")
    ] = None,
    weight: WeightColumn = None,
    group: GroupColumn = None,
    cv: Annotated[
        int | None,
        typer.Option(
            metavar="FOLDS", help="Cross-validate: fit the model's settings again in each fold of DATA."
        ),
    ] = None,
    case_id: IdColumn = None,
) -> None:
    """Show quality against cost on held-out cases, and the saving over the best simple rival."""
    from askwise._utils.files import check_output

    if report is not None:
        check_output(report, model, data, *policy.files)

    from askwise.cli.inputs import labelled, priced
    from askwise.estimators import load

    estimator = load(model)
    cases, outcomes = labelled(estimator.fitted_, data, reading, target)
    result = estimator.evaluate(
        cases,
        outcomes,
        by=by,
        metric=metric,
        rows=rows,
        sample_weight=weight,
        groups=group,
        cv=cv,
        case_id=case_id,
        **priced(policy, reading),
    )
    show(result, report, as_json)


def show(result: Any, report: Path | None, as_json: bool) -> None:
    """Print a report, after writing its page if one was asked for."""
    if report is not None:
        result.save(report)
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result)
