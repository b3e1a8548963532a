"""What is kept of an `Advice` for each respondent: the prediction, under the names of `replay`'s columns."""

from typing import Any

from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.policy.advice import Advice
from askwise.tasks import Task


def scores_of(advice: Advice, task: Task) -> Record:
    scores: Record = {}
    for part in task.parts:
        scores |= _for_target(advice, part.name if task.is_several else None)
    if advice.zone is not None:
        scores["zone"] = advice.zone
    if advice.audited is not None:
        scores["audited"] = advice.audited
    return scores


def _for_target(advice: Advice, target: str | None) -> Record:
    """`target` is None if there is only one."""
    suffix = "" if target is None else f"_{target}"

    def own(field: Any) -> Any:
        return field if target is None else field[target]

    scores = {f"prediction{suffix}": own(advice.prediction)}
    if advice.proba is None:
        scores[f"std{suffix}"] = own(advice.std)
    else:
        scores |= {f"p{suffix}_{label}": chance for label, chance in own(advice.proba).items()}
    if advice.interval is not None:
        scores[f"lower{suffix}"], scores[f"upper{suffix}"] = own(advice.interval)
    if advice.prediction_set is not None:
        scores[f"prediction_set{suffix}"] = join_names(map(str, own(advice.prediction_set)))
    return scores
