"""Finds the task in a user's outcomes, or in a model file."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats, Record
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema import target_cells
from askwise.tasks.base import Task, as_series
from askwise.tasks.classes import ClassTask
from askwise.tasks.number import NumberTask
from askwise.tasks.several import SeveralTasks


def infer_task(
    y: Any,
    name: str,
    numeric: bool,
    target_weights: Mapping[Any, float] | None = None,
    row_weights: Floats | None = None,
) -> Task:
    """A table of several columns gives several targets. Those of an array are named y0, y1, ..."""
    if not has_several(y):
        _target_weights([name], target_weights or {})
        return _single_task(y, name, numeric, row_weights)
    table = y.rename(columns=str) if isinstance(y, pd.DataFrame) else pd.DataFrame(y).add_prefix(name)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise AskwiseError(f"The target {listing(repeated)} is given twice. Give each target once.")
    if not numeric or not table.select_dtypes(["bool", "boolean", "category"]).empty:
        _all_look_numeric(table)
    try:
        parts = [_single_task(table[column], column, numeric, row_weights) for column in table]
    except AskwiseError:
        _all_look_numeric(table)  # If the cause is a mix of numbers and classes, this says so.
        raise
    return SeveralTasks(parts, _target_weights(list(table), target_weights or {}))


def unnamed_task(classes: int) -> Task:
    """A task with this many classes, or for 0 a number that is already standardised."""
    return ClassTask("y", np.arange(classes)) if classes else NumberTask("y")


def task_from_record(record: Record) -> Task:
    if "parts" in record:
        return SeveralTasks([task_from_record(part) for part in record["parts"]], record["weights"])
    if "labels" not in record:
        return NumberTask.from_record(record)
    return ClassTask(record["name"], np.array(record["labels"], dtype=record["dtype"]))


def has_several(y: Any) -> bool:
    """Whether `y` is a table with more than one column."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def recorded_rows(y: Any) -> Bools:
    """The rows in which every target is filled in."""
    if has_several(y):
        return np.all([recorded_rows(cells) for _, cells in pd.DataFrame(y).items()], axis=0)
    return target_cells.recorded(as_series(y))


def looks_numeric(y: Any) -> bool:
    """Whether `y` is a quantity rather than classes: numbers with fractions, or many distinct ones.

    Several targets must agree.
    """
    if has_several(y):
        return _all_look_numeric(pd.DataFrame(y))
    return target_cells.looks_numeric(as_series(y))


def _all_look_numeric(table: pd.DataFrame) -> bool:
    """A mix of numbers and classes is refused."""
    numeric = np.array([looks_numeric(cells) for _, cells in table.items()])
    if numeric.any() and not numeric.all():
        raise AskwiseError(
            f"The targets are a mix of numbers ({listing(table.columns[numeric])}) and classes "
            f"({listing(table.columns[~numeric])}), and one model predicts only one kind. Fit a model for "
            "each kind. If all are quantities, give them as numbers to askwise.Regressor (--task "
            "regression). If all are classes, mark the numbered ones with --categorical, or as "
            "the dtype 'category'."
        )
    return bool(numeric.all())


def _single_task(y: Any, name: str, numeric: bool, row_weights: Floats | None) -> Task:
    recorded = recorded_rows(y)
    cells = as_series(y)[recorded]
    if cells.empty:
        raise AskwiseError(f"The target {name!r} is empty (NaN) in every row. Fill it in, or name another.")
    if numeric:
        return NumberTask.infer(cells, name, None if row_weights is None else row_weights[recorded])
    dtype = y.dtype if isinstance(y, np.ndarray) else cells.to_numpy().dtype
    return ClassTask.infer(cells, name, dtype)


def _target_weights(names: list[str], given: Mapping[Any, float]) -> list[float]:
    """A target that is not named has weight 1."""
    weights = dict.fromkeys(names, 1.0)
    for name, weight in given.items():
        if str(name) not in weights:
            raise AskwiseError(f"There is no target {name!r} to give a weight. {suggestion(name, names)}")
        if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
            raise AskwiseError(f"The weight of the target {name!r} must be a number above 0, not {weight!r}.")
        weights[str(name)] = float(weight)
    return list(weights.values())
