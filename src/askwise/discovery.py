"""Learning a Bayesian network over a table's columns and its target."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted, layout_of
from askwise._utils.arrays import Floats, Ints
from askwise._utils.limits import check_effort, check_seed
from askwise.catalog.items import Catalog
from askwise.density import generative
from askwise.errors import AskwiseError, suggestion
from askwise.models._generative.interface import Conditionals
from askwise.models.base import Problem
from askwise.schema.table import TableSchema, as_frame
from askwise.structure.grow_shrink import flow_test, gaussian_test, grow_shrink, with_useful_columns
from askwise.tasks import Task, has_several, infer_task, looks_numeric
from askwise.tasks.labelled import recorded_labels

MOST_COLUMNS: Mapping[str, int] = {"flow": 80, "gaussian": 400}
_LEAST_ROWS = 30
_MOST_TEST_ROWS = 5000


def learn_graph(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    test: str = "flow",
    task: str | None = None,
    effort: float = 1.0,
    random_state: int = 0,
) -> pd.DataFrame:
    """A Bayesian network by Grow-Shrink, as an edge list with the columns `parent` and `child`.

    The target goes by the name of `y`, or else "y". Pass the result to a policy as ``graph=``.

    Parameters
    ----------
    X : DataFrame or array
        The cases, one in each row.
    y : Series or array
        The target of each case.
    model : Classifier or Regressor, optional
        A fitted "acflow" model, whose flow is reused on its unchanged training table or on new rows.
        Otherwise a flow is fitted here.
    test : str
        "flow", or "gaussian" for partial correlations, which are fast and see only linear dependence.
    task : str, optional
        "classification" or "regression". Found from `y` if not given.
    effort, random_state
        For the flow that is fitted here.

    Examples
    --------
    >>> import askwise, numpy as np, pandas as pd
    >>> cause, first, second = np.random.default_rng(0).normal(size=(3, 2000))
    >>> X = pd.DataFrame({"sign": cause + first, "echo": cause + first + second})
    >>> edges = askwise.learn_graph(X, pd.Series(cause, name="cause"), test="gaussian")
    >>> sorted(sorted(edge) for edge in edges.to_numpy().tolist())
    [['cause', 'sign'], ['echo', 'sign']]
    """
    _check(test, task, effort, random_state)
    fitted = _fitted_of(model)
    frame = as_frame(X)
    _refuse_size(len(fitted.schema.names) if fitted else frame.shape[1], len(frame), test)
    if has_several(y):
        raise AskwiseError("A graph has one target. Give one column as y, and the others among the cases.")
    kept, labels = recorded_labels(y, len(frame))
    frame = frame.iloc[kept]
    if fitted is None:
        name = getattr(y, "name", None)
        is_numeric = looks_numeric(labels) if task is None else task == "regression"
        schema = TableSchema.infer(frame)
        target = infer_task(labels, "y" if name is None else str(name), is_numeric)
    else:
        schema = generative(fitted)[1]
        target = fitted.task
    if target.name in schema.names:
        raise AskwiseError(
            f"The target and a column are both named {target.name!r}. Drop the column, or rename it."
        )
    _refuse_size(len(schema.names), len(frame), test)

    names = [*schema.names, target.name]
    values = schema.encode(frame).values
    outcome = target.encode(labels)
    if test == "gaussian":
        levels = np.r_[schema.levels, target.class_count]
        make_test = partial(gaussian_test, np.c_[values, outcome], levels=levels)
    else:
        conditionals = _reused_flow(values, outcome, fitted) if fitted else None
        conditionals = conditionals or _new_flow(values, outcome, schema, target, effort, random_state)
        make_test = partial(flow_test, conditionals, len(names))
    edges = grow_shrink(len(names), make_test(strict=True))
    edges = with_useful_columns(edges, len(names), make_test(strict=False))
    return pd.DataFrame(
        [(names[parent], names[child]) for parent, child in edges], columns=["parent", "child"]
    )


def _check(test: str, task: str | None, effort: float, seed: int) -> None:
    if test not in MOST_COLUMNS:
        raise AskwiseError(f"There is no test {test!r}. {suggestion(test, MOST_COLUMNS)}")
    if task not in (None, "classification", "regression"):
        raise AskwiseError(f"The task must be classification or regression, not {task!r}.")
    check_effort(effort)
    check_seed(seed)


def _fitted_of(model: Any) -> Fitted | None:
    if model is None:
        return None
    if not isinstance(fitted := getattr(model, "fitted_", None), Fitted):
        raise AskwiseError("model must be a fitted askwise model, as `fit` and `askwise.load` return.")
    generative(fitted)
    return fitted


def _refuse_size(columns: int, rows: int, test: str) -> None:
    if columns > MOST_COLUMNS[test]:
        other = f", or use the test 'gaussian' (up to {MOST_COLUMNS['gaussian']})" if test == "flow" else ""
        raise AskwiseError(
            f"The table has {columns:,} columns, and the test {test!r} can finish only {MOST_COLUMNS[test]}, "
            f"since it tests every pair. Leave some columns out{other}. Advice needs no graph."
        )
    if rows < (least := max(_LEAST_ROWS, columns + 10)):
        raise AskwiseError(
            f"Learning a graph of these columns needs {least} rows or more, and there are {rows}."
        )


def _new_flow(
    values: Floats, outcome: Any, schema: TableSchema, target: Task, effort: float, seed: int
) -> Conditionals:
    """Two flows, each fitted on one half of the rows and tested on the other."""
    from askwise.models.acflow.model import LoneFlow

    layout = layout_of(schema, target, Catalog.uniform(schema.names), len(schema.names), ordered=False)
    rng = np.random.default_rng(seed)
    table = np.c_[values, outcome]
    fold = target.folds(outcome, 2, rng)
    halves = []
    for half in (0, 1):
        held_out = rng.permutation(np.flatnonzero(fold == half))[:_MOST_TEST_ROWS]
        problem = Problem(
            layout, values, outcome, np.flatnonzero(fold != half), held_out, effort, seed + half
        )
        halves.append(LoneFlow.fit(problem).conditionals(table[held_out]))
    return lambda column, given: np.concatenate([each(column, given) for each in halves])


def _reused_flow(values: Floats, outcome: Any, fitted: Fitted) -> Conditionals | None:
    """On rows that it has not learned from. None if those cannot be told from the others."""
    flow, _ = generative(fitted)
    rows: Ints | None = flow.held_out(outcome)
    if rows is None:
        if fitted.share_seen([values]):
            return None
        rows = np.arange(len(values))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_TEST_ROWS]
    return flow.conditionals(np.c_[values, outcome][rows])
