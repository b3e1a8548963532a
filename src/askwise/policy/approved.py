"""A user's own model, whose answers askwise predicts and in the end gives.

While items are still to be had, askwise says what that model would probably answer. Once nothing is left,
the model itself is asked. It gets a table with the columns and types that it was given in `fit`.
"""

import pkgutil
import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats, Record
from askwise.errors import AskwiseError
from askwise.schema.table import TableSchema
from askwise.tasks import Task

_TOLERANCE = 1e-5


@dataclass(frozen=True)
class CellForm:
    """How one column of the user's table is written, as JSON types."""

    name: str
    dtype: str
    blank: Any
    """What stands where there is no evidence, such as None or -9999."""
    cells: list[Any] | None
    """For a column of categories, the cell of each."""
    declared: list[Any] | None
    """For pandas' dtype "category", its categories."""
    is_ordered: bool = False

    def written(self, values: Floats | None, schema: TableSchema, count: int) -> pd.Series:
        """Without `values`, the column is one that askwise left out, and is blank."""
        cells = np.full(count, self.blank, object)
        if values is not None:
            known = ~np.isnan(values)
            if self.cells is not None:
                positions = values[known].round().clip(0, len(self.cells) - 1).astype(int)
                cells[known] = np.array(self.cells, object)[positions]
            elif pd.api.types.is_numeric_dtype(self.dtype):
                cells[known] = values[known]
            else:
                cells[known] = [schema.spell(schema.names.index(self.name), value) for value in values[known]]
        series = pd.Series(cells, dtype=object).fillna(np.nan)
        if self.declared is not None:
            return series.astype(pd.CategoricalDtype(self.declared, self.is_ordered))
        if self.dtype.startswith(("int", "uint", "bool")):
            # NumPy's whole numbers have no room for a gap or a fraction, so pandas would have given floats.
            numbers = series.astype(float)
            return numbers if (numbers % 1 != 0).any() else numbers.astype(self.dtype)
        return series.astype(self.dtype)


@dataclass(frozen=True)
class Approved:
    predictor: Any
    schema: TableSchema
    task: Task
    forms: list[CellForm]
    threshold: float
    takes_gaps: Bools | bool = False
    """(columns,): whether it answers for a row in which the column is empty."""
    probes: Floats | None = None
    answers: Floats | None = None
    """A few simulated cases and its predictions for them, by which it is recognised after loading."""

    def predict(self, values: Floats) -> Floats:
        """(cases, width), in the task's own scale. The likeliest class is the one that it decides for."""
        at = {name: number for number, name in enumerate(self.schema.names)}
        columns = {
            form.name: form.written(
                values[:, at[form.name]] if form.name in at else None, self.schema, len(values)
            )
            for form in self.forms
        }
        table = pd.DataFrame(columns)
        outputs, classes = call(
            self.predictor, table if self.schema.named else table.to_numpy(), self.task.is_numeric
        )
        return self.task.from_predictor(decided_at(outputs, self.threshold), classes)

    def can_answer(self, values: Floats) -> Bools:
        """(cases,)."""
        return np.asarray((self.takes_gaps | ~np.isnan(values)).all(axis=1))

    def to_record(self) -> Record:
        """It holds no code. `load` is given the predictor again."""
        kept = {name: getattr(self, name) for name in ("threshold", "takes_gaps", "probes", "answers")}
        return kept | {"forms": [dict(vars(form)) for form in self.forms], "kind": _kind_of(self.predictor)}

    @classmethod
    def from_record(cls, record: Record, predictor: Any, schema: TableSchema, task: Task) -> Self:
        kind = record["kind"]
        if predictor is None:
            raise AskwiseError(
                f"This model was fitted for an approved model, a {kind}, and a model file holds no code. "
                "Give it again: askwise.load(path, predictor=...), or --predictor MODULE:NAME.",
                ("predictor",),
            )
        forms = [CellForm(**form) for form in record["forms"]]
        approved = cls(imported(predictor), schema, task, forms, record["threshold"], record["takes_gaps"])
        refusal = f"This predictor is not the {kind} that the model was fitted for. Give that one."
        try:
            answers = approved.predict(record["probes"])
        except AskwiseError as error:
            raise AskwiseError(f"{refusal} {error}", ("predictor",)) from error
        if not is_same(answers, record["answers"]).all():
            raise AskwiseError(f"{refusal} It gives other answers on simulated cases.", ("predictor",))
        return replace(approved, probes=record["probes"], answers=record["answers"])


def is_same(prediction: Floats, other: Floats) -> Bools:
    """(cases,), but for the rounding of single precision."""
    return np.asarray(np.isclose(prediction, other, rtol=0, atol=_TOLERANCE).all(axis=1))


def imported(predictor: Any) -> Any:
    """The predictor itself, or the object that "module:name" names. The working folder is searched first."""
    if not isinstance(predictor, str):
        return predictor
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(predictor)
    except (ImportError, AttributeError, ValueError) as error:
        raise AskwiseError(
            f"Cannot import the predictor {predictor!r}: {error}. Give MODULE:NAME, as in approved:model for "
            "the variable model in the file approved.py.",
            ("predictor",),
        ) from error
    finally:
        sys.path.remove("")


def call(predictor: Any, table: Any, is_numeric: bool) -> tuple[Any, Any]:
    """What a predictor gives for the rows of `table`, and the classes of its columns if it names them."""
    names = ("inplace_predict", "predict", "__call__")
    methods = [
        getattr(predictor, name, None) for name in (names if is_numeric else ("predict_proba", *names))
    ]
    method = next(filter(callable, methods), None)
    if method is None or (is_numeric and hasattr(predictor, "predict_proba")):
        wanted = "predict, for askwise.Regressor" if is_numeric else "predict_proba, for askwise.Classifier"
        raise AskwiseError(
            f"The predictor must be a function or a fitted model with {wanted}, and a "
            f"{_kind_of(predictor)} is not. A model of classes needs the Classifier.",
            ("predictor",),
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # Libraries remark on each of the many calls.
            outputs = np.asarray(method(table))
    except Exception as error:
        raise AskwiseError(
            f"The predictor failed: {type(error).__name__}: {error!s:.300}", ("predictor",)
        ) from error
    outputs = outputs[:, 0] if outputs.shape[1:] == (1,) else outputs
    if (
        outputs.shape[:1] != (len(table),)
        or outputs.ndim > (1 if is_numeric else 2)
        or pd.isna(outputs).any()
    ):
        raise AskwiseError(
            f"The predictor must give one answer for each row, with none empty. For {len(table):,} rows "
            f"it gave an array of the shape {outputs.shape}.",
            ("predictor",),
        )
    if not is_numeric and outputs.dtype.kind == "f":
        if outputs.min() < 0 or outputs.max() > 1:
            raise AskwiseError(
                "The predictor gives numbers that are no probabilities. For a score, use askwise.Regressor.",
                ("predictor",),
            )
        outputs = np.c_[1 - outputs, outputs] if outputs.ndim == 1 else outputs
    return outputs, getattr(predictor, "classes_", None)


def is_regressor(predictor: Any) -> bool:
    """Whether it is plainly a model of a number. A function could be of either kind."""
    return getattr(predictor, "n_features_in_", None) is not None and not hasattr(predictor, "classes_")


def decided_at(outputs: Any, threshold: float) -> Any:
    """Probabilities of two classes with their odds shifted, so that `threshold` comes to lie at a half."""
    if threshold == 0.5:
        return outputs
    shifted = outputs * [
        threshold * (1 - 1e-12),
        1 - threshold,
    ]  # The threshold itself is on the second's side.
    return shifted / shifted.sum(axis=1, keepdims=True)


def _kind_of(predictor: Any) -> str:
    return type(predictor).__name__
