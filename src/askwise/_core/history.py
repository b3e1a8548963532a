"""Past cases, read from a user's table or images into the arrays that training works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise._core.checks import warn_of_suspects
from askwise._core.gating import NEVER, Gating, find_gating
from askwise._core.imputation import fill_gaps
from askwise._core.only_if_hints import warn_of_conditions
from askwise._core.outcomes import read_groups, read_weights, recorded_labels, take
from askwise._core.parameters import Parameters
from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.lazy import lazy
from askwise.catalog.items import Catalog
from askwise.catalog.patches import patch_catalog
from askwise.catalog.price_list import read_catalog
from askwise.errors import AskwiseError
from askwise.models import method_named
from askwise.schema.cases import Schema
from askwise.schema.codebook import Codebook, read_codebook
from askwise.schema.images import ImageSchema, is_images, open_images
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks import Task, infer_task


@dataclass(frozen=True)
class EncodedOutcomes:
    """One entry for each row that is learned from. `Problem` describes the arrays."""

    task: Task
    target: Any
    weights: Floats | None
    groups: Ints | None


@dataclass(frozen=True)
class History:
    schema: Schema
    catalog: Catalog
    values: Any
    """An array, or for many images an object that reads rows on demand."""
    outcomes: EncodedOutcomes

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
        task = self.outcomes.task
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
    labels = codebook.outcomes(labels)
    kept, outcomes = _read_outcomes(len(cases), labels, sample_weight, groups, parameters, numeric)
    if len(kept) < len(cases):
        cases = take(cases, kept)
    if on_images:
        return _read_images(cases, outcomes, parameters)
    return _read_table(cases, codebook, outcomes, parameters)


def _read_outcomes(
    count: int, labels: Any, sample_weight: Any, groups: Any, parameters: Parameters, numeric: bool
) -> tuple[Ints, EncodedOutcomes]:
    """The rows to learn from, and their outcomes."""
    kept, labels = recorded_labels(labels, count)
    weights = read_weights(sample_weight, count)
    groups = read_groups(groups, count)
    if weights is not None:
        counted = np.flatnonzero(weights[kept] > 0)
        kept = kept[counted]
        labels = take(labels, counted)
    if not len(kept):
        raise AskwiseError("No row has a target, so there is nothing to learn from. Check the table.")
    if len(kept) == 1:
        raise AskwiseError("Fitting needs 2 rows or more with a target, and there is only 1 sample.")
    if weights is not None:
        weights = read_weights(weights[kept], len(kept))
    if groups is not None:
        groups = groups[kept]
        if not np.ptp(groups):
            raise AskwiseError("Every row is in the same group, so none can be held out. Give 2 or more.")
    name = labels.name if labels.ndim == 1 and getattr(labels, "name", None) is not None else "y"
    task = infer_task(labels, str(name), numeric, parameters.target_weights, weights)
    return kept, EncodedOutcomes(task, task.encode(labels), weights, groups)


def _read_table(frame: Any, codebook: Codebook, outcomes: EncodedOutcomes, parameters: Parameters) -> History:
    if parameters.patch is not None:
        raise AskwiseError("patch is for images, and this is a table. Leave it out.")
    schema = TableSchema.infer(frame, codebook)
    catalog = Catalog.of_schema(schema)
    if parameters.catalog is not None:
        catalog, columns = read_catalog(parameters.catalog, schema)
        schema = schema.only(columns)
    cases = schema.encode(frame)
    catalog = catalog.with_empty_columns(np.flatnonzero(np.isnan(cases.values).all(axis=0)))
    warn_of_suspects(frame, schema, cases, outcomes.task, outcomes.target)
    history = History(schema, catalog, cases.values, outcomes)
    if not parameters.ordered:
        warn_of_conditions(schema, catalog, history.values, history.gating)
    return history


def _read_images(images: Any, outcomes: EncodedOutcomes, parameters: Parameters) -> History:
    if parameters.catalog is not None:
        raise AskwiseError(
            "Each patch costs 1 when fitting on images. Give other prices afterwards, as catalog=."
        )
    if parameters.codebook is not None:
        raise AskwiseError("A codebook is for tables, and these are images. Leave it out.")
    options = ImageSchema.OPTIONS | dict(parameters.options or {})
    schema = ImageSchema.infer(
        images, parameters.patch, options, method_named(parameters.method).default_patch
    )
    return History(schema, patch_catalog(schema), schema.training_values(images), outcomes)
