"""`askwise evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import (
    AsJson,
    DataPath,
    ModelPath,
    OutcomesPath,
    PolicyFlags,
    PredictorName,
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
    str | None,
    typer.Option(metavar="COLUMN", help="The cases' ids, for --outcomes, --audit and random orders."),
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
    outcomes: OutcomesPath = None,
    metric: Annotated[
        str | None, typer.Option(help="What to compare by, such as auroc. By default, the model's own.")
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
    predictor: PredictorName = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD", help="An earlier model or protocol to compare with.")
    ] = None,
    real_cases: Annotated[
        bool, typer.Option("--real-cases", help="Show real cases step by step, in place of simulated ones.")
    ] = False,
) -> None:
    """Set a policy beside today's practice and the best simple rival, on cases that it has not seen."""
    from askwise._utils.files import check_output

    if report is not None:
        check_output(report, model, data, against, outcomes, *policy.files)

    from askwise.cli.inputs import labelled, priced
    from askwise.estimators import load

    estimator = load(model, predictor=predictor)
    read = labelled if predictor is None else maybe_labelled
    cases, labels = read(estimator.fitted_, data, reading, target, outcomes, case_id)
    result = estimator.evaluate(
        cases,
        labels,
        by=by,
        metric=metric,
        rows=rows,
        sample_weight=weight,
        groups=group,
        cv=cv,
        against=against and _old_model(against, predictor),
        real_cases=real_cases,
        **as_logged(data, cases, priced(policy, reading), case_id),
    )
    show(result, report, as_json)


def _old_model(path: Path, predictor: str | None) -> Any:
    """It gets the approved model only if it was fitted for one."""
    from askwise.errors import AskwiseError
    from askwise.estimators import load

    try:
        return load(path)
    except AskwiseError:
        if predictor is None:
            raise
        return load(path, predictor=predictor)


def maybe_labelled(
    fitted: Any,
    data: Path,
    reading: Any,
    target: list[str] | None,
    outcomes: Path | None,
    case_id: str | None,
) -> tuple[Any, Any]:
    """The cases, with their outcomes if those are named or `data` has them, and otherwise None."""
    from askwise.cli.inputs import labelled, later_table
    from askwise.data.spelling import fold

    names = target or [part.name for part in fitted.task.parts]
    cases = later_table(fitted, data, reading, names)
    if target or outcomes or {fold(name) for name in names} <= {fold(column) for column in cases}:
        return labelled(fitted, data, reading, target, outcomes, case_id)
    return cases, None


def as_logged(path: Path, cases: Any, options: dict[str, Any], case_id: str | None) -> dict[str, Any]:
    """The policy options and `case_id`. A store knows its cases' ids, and the policy that they followed."""
    from askwise._live.stored_table import is_store
    from askwise.errors import AskwiseError
    from askwise.policy.options import has_stopping_option

    if not is_store(path):
        return options | {"case_id": case_id}
    stored = {} if has_stopping_option(options) else cases.attrs["policy"]
    if stored is None:
        raise AskwiseError(
            f"The cases in {path} followed several policies. Give the options of the one that you mean, "
            "such as --mean-cost."
        )
    return stored | options | {"case_id": case_id or cases.columns[0]}


def show(result: Any, report: Path | None, as_json: bool) -> None:
    """Print a report, after writing its page if one was asked for."""
    if report is not None:
        result.save(report)
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result)
