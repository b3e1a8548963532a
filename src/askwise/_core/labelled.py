"""Cases whose outcomes are known, as `evaluate`, `calibrate` and the scorer take them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from askwise._core.outcomes import one_for_each, read_groups, read_weights, recorded_labels, take
from askwise._utils.arrays import Floats, Ints
from askwise.io.tables import find_column
from askwise.schema.cases import Schema
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema, as_frame


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a user's table or images that have a target."""

    data: Any
    labels: Any
    rows: Ints
    """Their positions in what the user gave."""
    count: int
    """How many rows that was."""
    weights: Floats | None
    groups: Ints | None

    @classmethod
    def read(cls, schema: Schema, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`sample_weight` and `groups` each hold one entry for a row, or name a column of `X`."""
        if is_images(X):
            data = open_images(X)
            y = data.labels if y is None else y
        else:
            data = _table(schema, X)
            y = schema.outcomes(y) if isinstance(schema, TableSchema) else y
            sample_weight = _column_or_cells(data, sample_weight)
            groups = _column_or_cells(data, groups)
        rows, labels = recorded_labels(y, len(data))
        weights = read_weights(sample_weight, len(data))
        groups = read_groups(groups, len(data))
        return cls(
            take(data, rows),
            labels,
            rows,
            len(data),
            None if weights is None else read_weights(weights[rows], len(rows)),
            None if groups is None else groups[rows],
        )

    def name_or_cells(self, given: Any, noun: str) -> Any:
        """None or a column's name as it is. Of one entry for each row given, those of these rows."""
        if given is None or np.isscalar(given):
            return given
        return one_for_each(given, self.count, noun).iloc[self.rows]


def _table(schema: Schema, X: Any) -> Any:
    """An array stays one, since it may hold flattened images. A file is read as that of training was."""
    if isinstance(X, np.ndarray):
        return X
    return schema.table(X) if isinstance(schema, TableSchema) else as_frame(X)


def _column_or_cells(table: Any, given: Any) -> Any:
    if not isinstance(given, str):
        return given
    frame = as_frame(table)
    return frame[find_column(frame, given)]
