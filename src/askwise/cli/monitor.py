"""`askwise monitor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.evaluate import IdColumn, ReportPath, TargetColumn, show
from askwise.cli.options import AsJson, ModelPath, PolicyFlags, with_policy, with_reading

ALARM = 3
"""The exit status if there is an alarm. A crash has 1, and a user's mistake 2."""


@with_reading
@with_policy
def monitor(
    model: ModelPath,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A table of cases as the policy left them.")],
    policy: PolicyFlags,
    reading: Any,
    as_json: AsJson = False,
    report: ReportPath = None,
    target: TargetColumn = None,
    case_id: IdColumn = None,
) -> None:
    """Compare a log with what the model expects. Exits with 3 if there is an alarm.

    Give the policy options that the log was made with. If LOG has the outcomes, the error is checked too.
    """
    from askwise._utils.files import check_output

    if report is not None:
        check_output(report, model, log, *policy.files)

    from askwise.cli.inputs import labelled, later_table, priced
    from askwise.data.spelling import fold
    from askwise.estimators import load

    estimator = load(model)
    fitted = estimator.fitted_
    names = target or [part.name for part in fitted.task.parts]
    cases = later_table(fitted, log, reading, names)
    outcomes = None
    if target or {fold(name) for name in names} <= {fold(column) for column in cases}:
        cases, outcomes = labelled(fitted, log, reading, target)
    result = estimator.monitor(cases, outcomes, case_id=case_id, **priced(policy, reading))
    show(result, report, as_json)
    if result.alarms:
        raise typer.Exit(ALARM)
