"""Why an item is worth getting: its likely answers, and the prediction that each would lead to."""

import numpy as np

from askwise._core.fitted import Fitted
from askwise._core.results import prediction_fields
from askwise._utils.arrays import Floats
from askwise.catalog.items import Entry
from askwise.errors import AskwiseError
from askwise.policy.advice import Fields
from askwise.policy.options import Policy
from askwise.policy.step import State, predict


def explanation(
    fitted: Fitted, state: State, policy: Policy, entry: Entry | None, now: Floats
) -> list[Fields]:
    """For one case, whose next item is `entry` and whose prediction is `now`. Empty once it has stopped."""
    answers, schema = fitted.answers, fitted.schema
    if answers is None:
        raise AskwiseError("Answers can be explained for tables only. Leave out explain.", ("explain",))
    if entry is None:
        return []
    columns = [column for column in entry.columns if not state.answered[0, column]]
    likely = answers.likely(state.values[0], columns, now if fitted.layout.classes else None)
    if not likely or not columns:
        return []
    after = state[np.zeros(len(likely), int)]
    after.values[:, columns] = answers.typical[np.array([answer.bins for answer in likely])]
    after.answered[:, columns] = True
    predictions = predict(fitted.advisor, after, policy)

    def label(column: int, number: int) -> str:
        low, high = (schema.spell(column, end[number]) for end in (answers.low, answers.high))
        low, high = (f"{end:.6g}" if isinstance(end, float) else str(end) for end in (low, high))
        span = low if low == high else f"{low} to {high}"
        return span if len(columns) == 1 else f"{schema.names[column]} {span}"

    return [
        Fields(
            answer={schema.names[column]: schema.spell(column, values[column]) for column in columns},
            label=", ".join(map(label, columns, answer.bins)),
            chance=answer.chance,
            **prediction_fields(prediction[None], fitted.target, policy),
        )
        for answer, values, prediction in zip(likely, after.values, predictions, strict=True)
    ]
