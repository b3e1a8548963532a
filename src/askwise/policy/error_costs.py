"""The prices that a user puts on mistakes, as a matrix of (true class, predicted class)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats
from askwise.errors import AskwiseError
from askwise.tasks import Task

_FIELD = ("error_costs",)
_FORM = 'Give {true class: {predicted class: cost}}, as in {"yes": {"no": 500}, "no": {"yes": 50}}.'
_LARGEST = 1e300


def read_error_costs(given: Any, task: Task) -> Floats:
    """A matrix from nested mappings, pairs as keys, a frame, or rows in the order of the classes.

    ``{true class: cost}`` prices every mistake on that class alike.
    """
    count = task.class_count
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("index")
    try:
        costs = _from_mapping(given, task) if isinstance(given, Mapping) else np.array(given, dtype=float)
    except AskwiseError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise AskwiseError(f"error_costs must hold numbers. {_FORM}", _FIELD) from None
    if costs.shape != (count, count):
        raise AskwiseError(f"error_costs must cover {count} by {count} classes. {_FORM}", _FIELD)
    is_valid = (costs >= 0) & (costs < _LARGEST)
    if not is_valid.all():
        true, predicted = np.argwhere(~is_valid)[0]
        raise AskwiseError(
            f"error_costs needs a cost of 0 or more for predicting {task.labels[predicted]!r} "
            f"when the truth is {task.labels[true]!r}. {_FORM}",
            _FIELD,
        )
    return costs


def _from_mapping(given: Mapping[Any, Any], task: Task) -> Floats:
    """A right answer costs nothing unless it is priced. A mistake that is not priced is NaN."""
    costs = np.full((task.class_count, task.class_count), np.nan)
    np.fill_diagonal(costs, 0.0)
    for key, value in given.items():
        is_pair = isinstance(key, tuple) and len(key) == 2
        true = task.class_number(key[0] if is_pair else key, _FIELD)
        row = {key[1]: value} if is_pair else value
        if isinstance(row, Mapping):
            for predicted, cost in row.items():
                costs[true, task.class_number(predicted, _FIELD)] = float(cost)
        else:
            costs[true] = float(row)
            costs[true, true] = 0.0
    return costs
