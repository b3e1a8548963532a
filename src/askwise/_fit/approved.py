"""Learning what a user's own model would say. It needs no outcomes, and can label any number of rows."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from askwise._fit.history import History, read_history
from askwise._fit.parameters import Parameters
from askwise._utils.arrays import Bools, Floats
from askwise.data.spelling import as_json
from askwise.errors import AskwiseError, listing
from askwise.models.base import Problem
from askwise.models.mixture import Simulator
from askwise.policy.approved import Approved, CellForm, call, decided_at, imported, is_same
from askwise.schema.columns import Category
from askwise.schema.images import is_images
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks.labelled import one_for_each, take

_ROWS = 40_000
_CELLS = 1_500_000
"""Simulated rows are added until there are this many rows or cells, times the effort."""
_REDRAWN = (0.15, 0.7)
"""The least and the most of a real row's cells that a simulated one draws anew."""
_CHECKED_ROWS = 5000
_PROBES = 32


def read_for_predictor(
    X: Any, y: Any, sample_weight: Any, groups: Any, parameters: Parameters, numeric: bool
) -> tuple[History, Approved]:
    """The history whose outcomes are the predictor's answers. `y` only names the target and its classes."""
    if is_images(X):
        raise AskwiseError("predictor is for tables, and these are images.", ("predictor",))
    predictor = imported(parameters.predictor)
    frame = as_frame(X)
    is_array = isinstance(X, np.ndarray)
    rows = np.arange(len(frame))
    try:
        outputs, classes = call(predictor, X if is_array else frame, numeric)
    except AskwiseError:
        # Many models take no empty cell, and then the complete rows are all that can be learned from.
        rows = np.flatnonzero(frame.notna().all(axis=1))
        if len(rows) in (0, len(frame)):
            raise
        outputs, classes = call(predictor, take(X if is_array else frame, rows), numeric)

    threshold = _threshold(parameters.threshold, predictor, outputs)
    outputs = decided_at(outputs, threshold)
    if outputs.ndim == 2:
        classes = _classes(classes, y, outputs.shape[1])
    answers = pd.Series(classes[outputs.argmax(axis=1)] if outputs.ndim == 2 else outputs)
    if not numeric and parameters.threshold is None and hasattr(predictor, "predict_proba"):
        _check_own_decisions(predictor, take(X if is_array else frame, rows), answers)
    name = getattr(y, "name", None) or ("score" if numeric else "decision")
    weights, groups = (
        None if given is None else one_for_each(given, len(frame), noun).iloc[rows]
        for given, noun in ((sample_weight, "weight"), (groups, "group"))
    )
    history = read_history(frame.iloc[rows], answers.rename(name), weights, groups, parameters, numeric)
    if outputs.ndim == 2 and len(history.task.labels) < len(classes):
        never = [label for label in classes if label not in set(answers)]
        raise AskwiseError(
            f"The predictor never decides for {listing(never)} in these rows. Give rows where it does."
        )

    schema = history.schema
    assert isinstance(schema, TableSchema)
    approved = Approved(predictor, schema, history.task, _forms(history, schema), threshold)
    sample = np.random.default_rng(0).permutation(len(history.values))[:_CHECKED_ROWS]
    expected = history.task.from_predictor(outputs[history.outcomes.rows[sample]], classes)
    _check_cells_come_back(approved, history.outcomes.data.iloc[sample], history.values[sample], expected)
    return history, replace(approved, takes_gaps=_takes_gaps(approved, history.values[sample[0]]))


def with_simulated_rows(
    problem: Problem, recorded: Floats, simulator: Simulator, approved: Approved
) -> Problem:
    """`problem` with variants of its rows, labelled by the predictor. Each stays on the side of its row.

    A variant keeps some cells of a real row and draws the others given those, so it is near real cases.
    The predictor's answer depends on which cells are empty, so all rows keep the gaps of `recorded`.
    """
    problem = replace(problem, values=recorded)
    count, width = problem.values.shape
    wanted = int(problem.effort * min(_ROWS, _CELLS / width)) - count
    if wanted <= 0:
        return problem
    rng = np.random.default_rng(problem.seed)
    origins = np.resize(rng.permutation(count), wanted)
    variants = problem.values[origins]
    variants[rng.random(variants.shape) < rng.uniform(*_REDRAWN, (wanted, 1))] = np.nan
    # The cases of one call share their random numbers, so there are many calls.
    for seed, rows in enumerate(np.array_split(np.arange(wanted), 200)):
        draws = simulator.draw(variants[rows], 8, seed) if len(rows) else np.empty((0, 8, width))
        variants[rows] = draws[np.arange(len(rows)), rng.integers(8, size=len(rows))]
    variants[problem.layout.catalog.ruled_out(variants) | np.isnan(recorded[origins])] = np.nan
    usable = approved.can_answer(variants)

    groups = np.arange(count) if problem.groups is None else problem.groups
    grown = replace(problem, groups=groups).subset(np.r_[np.arange(count), origins[usable]])
    grown.values[count:] = variants[usable]
    grown.target[count:] = problem.task.decide(approved.predict(variants[usable]))
    return grown


def with_probes(approved: Approved, simulator: Simulator) -> Approved:
    """They are simulated, since the model file must hold no real row."""
    probes = simulator.draw(approved.schema.case({}).values, _PROBES)[0]
    return replace(approved, probes=probes, answers=approved.predict(probes))


def _threshold(given: Any, predictor: Any, outputs: Any) -> float:
    """scikit-learn's classifiers with a fixed or a tuned threshold bring their own."""
    if given is None:
        own = getattr(predictor, "best_threshold_", getattr(predictor, "threshold", None))
        return float(own) if isinstance(own, float) and 0 < own < 1 and outputs.shape[1:] == (2,) else 0.5
    if not isinstance(given, Real) or not 0 < float(given) < 1 or outputs.shape[1:] != (2,):
        raise AskwiseError(
            "threshold must be a number above 0 and below 1, and is for a predictor that gives the "
            "probabilities of two classes.",
            ("threshold",),
        )
    return float(given)


def _classes(own: Any, y: Any, count: int) -> Any:
    """The class of each column of probabilities: the predictor's, those of `y` in order, or 0, 1, ..."""
    if own is not None:
        return np.asarray(own)
    given: Any = [] if y is None else np.unique(pd.Series(y).dropna())
    return np.asarray(given) if len(given) == count else np.arange(count)


def _check_own_decisions(predictor: Any, table: Any, answers: pd.Series) -> None:
    if hasattr(predictor, "predict") and (differing := np.ravel(predictor.predict(table)) != answers).any():
        raise AskwiseError(
            f"In {differing.sum():,} rows the predictor's predict is not its likeliest class. Give the "
            "probability of the second class from which it decides for that class, as threshold.",
            ("threshold",),
        )


def _forms(history: History, schema: TableSchema) -> list[CellForm]:
    """Each encoded value is written as the first cell that gave it."""
    forms = []
    for name, (_, cells) in zip(schema.header, history.outcomes.data.items(), strict=True):
        blank = by_category = declared = None
        if name in schema.names:
            column = schema.columns[schema.names.index(name)]
            values = history.values[:, schema.names.index(name)]
            blanks = cells[np.isnan(values)].astype(object).mode(dropna=False)
            blank = None if blanks.empty or pd.isna(blanks.iloc[0]) else as_json(blanks.iloc[0])
            if isinstance(column, Category):
                positions, firsts = np.unique(values, return_index=True)
                seen = dict(zip(positions, cells.iloc[firsts], strict=True))
                by_category = [
                    as_json(seen.get(at, category)) for at, category in enumerate(column.categories)
                ]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            declared = [as_json(label) for label in cells.cat.categories] if name in schema.names else []
        is_ordered = declared is not None and bool(cells.cat.ordered)
        forms.append(CellForm(name, str(cells.dtype), blank, by_category, declared, is_ordered))
    return forms


def _check_cells_come_back(approved: Approved, table: pd.DataFrame, values: Floats, expected: Floats) -> None:
    """The answer with everything known must be exactly the predictor's own."""
    try:
        cause = "" if is_same(approved.predict(values), expected).all() else "It then gives other answers."
    except AskwiseError as error:
        cause = str(error)
    if not cause:
        return
    schema = approved.schema
    changed = []
    for form, (_, cells) in zip(approved.forms, table.items(), strict=True):
        known = values[:, schema.names.index(form.name)] if form.name in schema.names else None
        if form.written(known, schema, len(table)).astype(str).tolist() != cells.astype(str).tolist():
            changed.append(form.name)
    remedy = (
        f"askwise leaves out or changes cells of {listing(changed)}. Name each column that the predictor "
        "reads in the catalog, with one number or category in a cell."
        if changed
        else "It must give the same answer for a row each time, in any batch."
    )
    raise AskwiseError(
        f"The predictor cannot be given the cases as they were. {cause} {remedy}", ("predictor",)
    )


def _takes_gaps(approved: Approved, case: Floats) -> Bools:
    """(columns,). A pipeline may fill in some columns and not others."""

    def answers(cases: Floats) -> bool:
        try:
            approved.predict(cases)
        except AskwiseError:
            return False
        return True

    with_a_gap = np.where(np.eye(len(case), dtype=bool), np.nan, case)
    if answers(with_a_gap):
        return np.ones(len(case), bool)
    return np.array([answers(row[None]) for row in with_a_gap])
