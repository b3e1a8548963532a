"""`askwise calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import DataPath, ModelPath, refuse_to_overwrite, with_policy, with_reading
from askwise.cli.printing import say


@with_reading
@with_policy
def calibrate(
    model: ModelPath,
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model file to write.")],
    policy: dict[str, Any],
    reading: Any,
    max_error: Annotated[float | None, typer.Option(help="The share of wrong predictions, at most.")] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of the class --positive that is found, at least.")
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The class that --sensitivity is about.")] = None,
    max_false_alarms: Annotated[
        float | None, typer.Option(help="With --sensitivity: the share of other cases flagged, at most.")
    ] = None,
    coverage: Annotated[
        float | None, typer.Option(help="The share of prediction sets or intervals that hold the truth.")
    ] = None,
    mean_cost: Annotated[float | None, typer.Option(help="The mean cost of a case, at most.")] = None,
    level: Annotated[float, typer.Option(help="The confidence with which the guarantee holds.")] = 0.95,
    target: Annotated[
        str | None, typer.Option(help="The column of outcomes, if its name differs from training.")
    ] = None,
) -> None:
    """Write a model that carries the cheapest policy that meets a goal. DATA must be unseen in training."""
    from askwise._utils.files import check_writable

    check_writable(output)
    refuse_to_overwrite(output, data, policy.get("catalog"), policy.get("graph"))

    from askwise.cli.inputs import labelled, priced
    from askwise.estimators import load

    estimator = load(model)
    certified = estimator.calibrate(
        *labelled(estimator.fitted_, data, reading, target),
        max_error=max_error,
        sensitivity=sensitivity,
        positive=positive,
        max_false_alarms=max_false_alarms,
        coverage=coverage,
        mean_cost=mean_cost,
        level=level,
        **priced(policy, reading),
    )
    certified.save(output)
    say(f"Wrote {output}. {certified.info()['guarantee']['sentence']}")
