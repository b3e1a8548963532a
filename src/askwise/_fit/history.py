"""Past cases, read from a user's table or images into the arrays that training works on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from askwise._fit.checks import warn_of_conditions, warn_of_leaks, warn_of_unused, without_identifiers
from askwise._fit.gaps import NEVER, Gating, fill_gaps, find_gating
from askwise._fit.parameters import Parameters
from askwise._utils.arrays import Bools, Floats
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.catalog.price_list import patch_catalog, read_catalog
from askwise.data.reading import Origin, Reading
from askwise.data.shapes import check_rows_are_cases
from askwise.errors import AskwiseError
from askwise.models import method_named
from askwise.schema import target_cells
from askwise.schema.cases import Schema
from askwise.schema.codebook import Codebook, read_codebook
from askwise.schema.images import ImageSchema, is_images, open_images
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks import Task, infer_task
from askwise.tasks.labelled import LabelledCases, as_labels


@dataclass(frozen=True)
class History:
    schema: Schema
    catalog: Catalog
    values: Any
    """An array, or for many images an object that reads rows on demand."""
    task: Task
    outcomes: LabelledCases

    @property
    def is_table(self) -> bool:
        return not isinstance(self.schema, ImageSchema)

    @lazy
    def gaps(self) -> Bools:
        """(rows, columns) of a table: the empty cells that could have been recorded."""
        return np.isnan(self.values) & ~self.catalog.ruled_out(self.values)

    @lazy
    def gating(self) -> dict[int, Gating]:
        return find_gating(self.values, self.schema.levels, self.gaps)

    def completed(self, rng: np.random.Generator) -> Floats:
        """The values of a table, with draws in the gaps from which a method could learn something false."""
        task = self.task
        target = self.outcomes.target
        filled = fill_gaps(self.values, self.schema.levels, self.gaps, self.gating, task, target, rng)
        if not self.catalog.conditions:
            return filled
        # An answer that was drawn may in turn rule out a cell that was drawn.
        return np.where(self.gaps & self.catalog.ruled_out(filled), np.nan, filled)

    @property
    def summable(self) -> Bools:
        """The columns that may be terms of a keyed sum: numbers, and pairs of categories.

        A column that some kind of case never had is left out, since the sum cannot be checked there.
        """
        ruled_out = np.isnan(self.values) & ~self.gaps
        summable = (self.schema.levels <= 2) & ~ruled_out.any(axis=0)
        for column, gating in self.gating.items():
            summable[column] &= NEVER not in gating.regime
        return summable


def read_history(
    data: Any, labels: Any, sample_weight: Any, groups: Any, parameters: Parameters, numeric: bool
) -> History:
    """Rows with no target, or with a weight of 0, are left out."""
    codebook = read_codebook(parameters.codebook)
    on_images = is_images(data)
    cases = open_images(data) if on_images else as_frame(data)
    if on_images and labels is None:
        labels = cases.labels
    reading = Reading() if on_images else Reading(**Origin.of(cases).options)
    labels = as_labels(labels)
    if parameters.predictor is None:  # An approved model's answers hold no codes.
        labels = target_cells.without_codes(labels, codebook, reading)
    outcomes = LabelledCases.unencoded(cases, labels, sample_weight, groups)
    task = _task_of(outcomes, parameters, numeric)
    if on_images:
        return _read_images(task, replace(outcomes, target=task.encode(outcomes.target)), parameters)
    return _read_table(codebook, task, outcomes, parameters)


def _task_of(outcomes: LabelledCases, parameters: Parameters, numeric: bool) -> Task:
    if not len(outcomes):
        raise AskwiseError("No row has a target, so there is nothing to learn from. Check the table.")
    if len(outcomes) == 1:
        raise AskwiseError("Fitting needs 2 rows or more with a target, and there is only 1 sample.")
    if outcomes.independent_count == 1:
        raise AskwiseError("Every row is in the same group, so none can be held out. Give 2 or more.")
    labels = outcomes.target
    name = labels.name if labels.ndim == 1 and getattr(labels, "name", None) is not None else "y"
    return infer_task(labels, str(name), numeric, parameters.target_weights, outcomes.weights)


def infer_schema(
    cases: LabelledCases, task: Task, codebook: Codebook, literal: bool = False
) -> tuple[TableSchema, LabelledCases]:
    """The columns of a training table, and its `cases` with their outcomes encoded."""
    if cases.groups is None and Origin.of(cases.data).id_column is None:
        check_rows_are_cases(cases.data)
    codebook.check_against([*map(str, cases.data.columns), *(part.name for part in task.parts)])
    for part, (_, cells) in zip(task.parts, pd.DataFrame(cases.target).items(), strict=True):
        if part.is_numeric and not (literal or codebook.entry(part.name).range):
            target_cells.check_slips(cells.rename(part.name), cases.rows)
    real_outcomes = target_cells.look_alikes(cases.target)
    cases = replace(cases, target=task.encode(cases.target))
    schema = TableSchema.infer(cases.data, codebook, task.outputs(cases.target), cases.groups, literal)
    return replace(schema, real_outcomes=real_outcomes), cases


def _read_table(codebook: Codebook, task: Task, outcomes: LabelledCases, parameters: Parameters) -> History:
    if parameters.patch is not None:
        raise AskwiseError("patch is for images, and this is a table. Leave it out.")
    schema, outcomes = infer_schema(outcomes, task, codebook, literal=parameters.predictor is not None)
    if parameters.catalog is None:
        schema, outcomes = without_identifiers(outcomes, schema, named=codebook)
        catalog = Catalog.of_schema(schema)
    else:
        catalog, columns = read_catalog(parameters.catalog, schema)
        schema = schema.only(columns)
    cases = schema.encode(outcomes.data)
    catalog = catalog.with_empty_columns(np.flatnonzero(np.isnan(cases.values).all(axis=0)))
    warn_of_unused(schema)
    if parameters.predictor is None:
        warn_of_leaks(schema, cases, task, outcomes.target)
    history = History(schema, catalog, cases.values, task, outcomes)
    if not parameters.ordered:
        warn_of_conditions(schema, catalog, history.values, history.gating)
    return history


def _read_images(task: Task, outcomes: LabelledCases, parameters: Parameters) -> History:
    if parameters.catalog is not None:
        raise AskwiseError(
            "Each patch costs 1 when fitting on images. Give other prices afterwards, as catalog=."
        )
    if parameters.codebook is not None:
        raise AskwiseError("A codebook is for tables, and these are images. Leave it out.")
    images = outcomes.data
    options = ImageSchema.OPTIONS | dict(parameters.options or {})
    schema = ImageSchema.infer(
        images, parameters.patch, options, method_named(parameters.method).default_patch
    )
    return History(schema, patch_catalog(schema), schema.training_values(images), task, outcomes)
