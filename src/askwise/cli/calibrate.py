"""`askwise calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.evaluate import GroupColumn, TargetColumn, WeightColumn
from askwise.cli.options import (
    DataPath,
    ModelPath,
    PolicyFlags,
    with_policy,
    with_reading,
)
from askwise.cli.printing import say


@with_reading
@with_policy
def calibrate(
    model: ModelPath,
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write. It may be MODEL.")],
    policy: PolicyFlags,
    reading: Any,
    max_error: Annotated[float | None, typer.Option(help="The share of wrong predictions, at most.")] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of the class --positive that is found, at least.")
    ] = None,
    max_false_alarms: Annotated[
        float | None, typer.Option(help="With --sensitivity: the share of other cases flagged, at most.")
    ] = None,
    max_positives_low: Annotated[
        float | None, typer.Option(help="The share of the class --positive that is ruled out, at most.")
    ] = None,
    max_negatives_high: Annotated[
        float | None, typer.Option(help="The share of the other cases that is ruled in, at most.")
    ] = None,
    coverage: Annotated[
        float | None, typer.Option(help="The share of prediction sets or intervals that hold the truth.")
    ] = None,
    by_class: Annotated[
        bool, typer.Option("--by-class", help="With --coverage: guarantee it within each class.")
    ] = False,
    mean_cost: Annotated[float | None, typer.Option(help="The mean cost of a case, at most.")] = None,
    level: Annotated[float, typer.Option(help="The confidence with which the guarantee holds.")] = 0.95,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    group: GroupColumn = None,
) -> None:
    """Write a model that carries the cheapest policy that meets a goal. DATA must be unseen in training."""
    from askwise._utils.files import check_output

    check_output(output, data, *policy.files)

    from askwise.cli.inputs import labelled, priced
    from askwise.estimators import load

    estimator = load(model)
    certified = estimator.calibrate(
        *labelled(estimator.fitted_, data, reading, target),
        max_error=max_error,
        sensitivity=sensitivity,
        max_false_alarms=max_false_alarms,
        max_positives_low=max_positives_low,
        max_negatives_high=max_negatives_high,
        coverage=coverage,
        by_class=by_class,
        mean_cost=mean_cost,
        level=level,
        sample_weight=weight,
        groups=group,
        **priced(policy, reading),
    )
    certified.save(output)
    say(f"Wrote {output}. {certified.info()['guarantee']['sentence']}")
