"""Why an item is worth getting: its likely answers, and the prediction that each would lead to."""

import numpy as np

from askwise._core.fitted import Fitted
from askwise._core.results import prediction_fields
from askwise._utils.arrays import Floats
from askwise.catalog.items import Entry
from askwise.errors import AskwiseError
from askwise.models._mixture.simulator import Answer
from askwise.policy.advice import Fields
from askwise.policy.options import Policy
from askwise.policy.state import State
from askwise.policy.step import predict
from askwise.schema.cases import Schema


def explanation(
    fitted: Fitted, state: State, policy: Policy, entry: Entry | None, now: Floats
) -> list[Fields]:
    """For one case, whose next item is `entry` and whose prediction is `now`. Empty once it has stopped."""
    simulator = fitted.simulator or fitted.answer_table
    if simulator is None:
        raise AskwiseError("Answers can be explained for tables only. Leave out explain.", ("explain",))
    open_columns = (
        [] if entry is None else [column for column in entry.columns if not state.answered[0, column]]
    )
    columns = [column for column in open_columns if column not in policy.catalog.empty_columns]
    if not columns:
        return []
    task = fitted.task
    proba = None if task.is_numeric else task.split(now)[0]
    answers = simulator.likely(state.values[0], columns, proba)
    if not answers:
        return []

    after = state[np.zeros(len(answers), int)]
    after.values[:, columns] = [answer.typical for answer in answers]
    after.answered[:, columns] = True
    predictions = predict(fitted.advisor, after, policy)
    schema = fitted.schema
    return [
        Fields(
            answer={schema.names[column]: schema.spell(column, values[column]) for column in columns},
            label=_label(answer, columns, schema),
            chance=answer.chance,
            **prediction_fields(prediction[None], task, policy),
        )
        for answer, values, prediction in zip(answers, after.values, predictions, strict=True)
    ]


def _label(answer: Answer, columns: list[int], schema: Schema) -> str:
    """Such as "yes" or "120 to 140". With several columns, each comes after its name."""
    parts = []
    for position, column in enumerate(columns):
        low = _text(schema.spell(column, answer.low[position]))
        high = _text(schema.spell(column, answer.high[position]))
        span = low if low == high else f"{low} to {high}"
        parts.append(span if len(columns) == 1 else f"{schema.names[column]} {span}")
    return ", ".join(parts)


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
