"""`askwise monitor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.evaluate import IdColumn, ReportPath, TargetColumn, as_logged, maybe_labelled, show
from askwise.cli.options import (
    AsJson,
    ModelPath,
    OutcomesPath,
    PolicyFlags,
    PredictorName,
    with_policy,
    with_reading,
)

ALARM = 3
"""The exit status if there is an alarm. A crash has 1, and a user's mistake 2."""


@with_reading
@with_policy
def monitor(
    model: ModelPath,
    log: Annotated[
        Path, typer.Argument(metavar="LOG", help="A table of cases as the policy left them, or a store.")
    ],
    policy: PolicyFlags,
    reading: Any,
    as_json: AsJson = False,
    report: ReportPath = None,
    target: TargetColumn = None,
    outcomes: OutcomesPath = None,
    case_id: IdColumn = None,
    predictor: PredictorName = None,
    date: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Dates each case. By default, a column of dates that is in order."
        ),
    ] = None,
) -> None:
    """Compare a log with what the model expects. Exits with 3 if there is an alarm.

    For a table, give the policy options that it was made with. With outcomes, the error is checked too.
    """
    from askwise._utils.files import check_output

    if report is not None:
        check_output(report, model, log, outcomes, *policy.files)

    from askwise.cli.inputs import priced
    from askwise.estimators import load

    estimator = load(model, predictor=predictor)
    cases, labels = maybe_labelled(estimator.fitted_, log, reading, target, outcomes, case_id)
    options = as_logged(log, cases, priced(policy, reading), case_id)
    result = estimator.monitor(cases, labels, date=date, name=log.name, **options)
    show(result, report, as_json)
    if result.alarms:
        raise typer.Exit(ALARM)
