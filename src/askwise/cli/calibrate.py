"""`askwise calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.evaluate import GroupColumn, TargetColumn, WeightColumn
from askwise.cli.options import (
    DataPath,
    ModelPath,
    OutcomesPath,
    PolicyFlags,
    PredictorName,
    option_group,
    with_policy,
    with_reading,
)
from askwise.cli.printing import say

_GOAL: dict[str, tuple[Any, str]] = {
    "max_error": (float, "A goal: the share of wrong predictions, at most."),
    "sensitivity": (float, "A goal: the share of the class --positive that is found, at least."),
    "max_false_alarms": (float, "With --sensitivity: the share of other cases flagged, at most."),
    "max_positives_low": (float, "A goal: the share of the class --positive that is ruled out, at most."),
    "max_negatives_high": (float, "A goal: the share of the other cases that is ruled in, at most."),
    "coverage": (float, "A goal: the share of prediction sets or intervals that hold the truth."),
    "by_class": (bool, "With --coverage: guarantee it within each class."),
    "mean_cost": (float, "A goal: the mean cost of a case, at most."),
    "level": (float, "The confidence with which the guarantee holds. The default is 0.95."),
    "by": (str, "A column of subgroups, such as sites, in each of which the promise must hold."),
    "gaps": (str, "stay: what is empty in these rows could not be had live either."),
}
with_goal = option_group("goal", _GOAL, dict)
"""The command takes `goal`, a dict of the arguments of `calibrate` that were given."""


@with_reading
@with_policy
@with_goal
def calibrate(
    model: ModelPath,
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write. It may be MODEL.")],
    goal: dict[str, Any],
    policy: PolicyFlags,
    reading: Any,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    group: GroupColumn = None,
    outcomes: OutcomesPath = None,
    predictor: PredictorName = None,
    case_id: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The ids by which --outcomes is joined, or --audit chose."),
    ] = None,
) -> None:
    """Write a model that carries the cheapest policy that meets a goal. DATA must be unseen in training."""
    from askwise._utils.files import check_output

    check_output(output, data, outcomes, *policy.files)

    from askwise.cli.inputs import labelled, later_table, priced
    from askwise.estimators import load

    estimator = load(model, predictor=predictor)
    if predictor is not None and not target and outcomes is None:
        cases, labels = later_table(estimator.fitted_, data, reading), None
    else:
        cases, labels = labelled(estimator.fitted_, data, reading, target, outcomes, case_id)
    certified = estimator.calibrate(
        cases,
        labels,
        case_id=case_id if "audit" in policy or outcomes is None else None,
        **goal,
        sample_weight=weight,
        groups=group,
        **priced(policy, reading),
    )
    certified.save(output)
    say(f"Wrote {output}. {certified.info()['guarantee']['sentence']}")
