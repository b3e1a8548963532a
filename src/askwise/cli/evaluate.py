"""`askwise evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import AsJson, DataPath, ModelPath, refuse_to_overwrite, with_policy, with_reading


@with_reading
@with_policy
def evaluate(
    model: ModelPath,
    data: DataPath,
    policy: dict[str, Any],
    reading: Any,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the full report, as one page.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Add cost and quality for each group of this column.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The column of outcomes, if its name differs from that in training.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="What to compare by: accuracy or auroc; for a number, rmse or mae.")
    ] = None,
    rows: Annotated[
        int | None, typer.Option(help="The most cases to use. Without it, a long table is sampled.")
    ] = None,
) -> None:
    """Show quality against cost on held-out cases, and the saving over a fixed panel."""
    from askwise._utils.files import check_writable

    if report is not None:
        check_writable(report)
        refuse_to_overwrite(report, model, data, policy.get("catalog"), policy.get("graph"))

    from askwise.cli.inputs import labelled, priced
    from askwise.estimators import load

    estimator = load(model)
    cases, outcomes = labelled(estimator.fitted_, data, reading, target)
    result = estimator.evaluate(cases, outcomes, by=by, metric=metric, rows=rows, **priced(policy, reading))
    if report is not None:
        result.save(report)
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result)
