"""Cases with their outcomes, and the weights and groups that say how they were sampled."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats, Ints
from askwise.data.row_kinds import preview_rows, total_rows
from askwise.data.shapes import records_of
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, listing, warn
from askwise.schema.cases import Schema
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks import Task, has_several, recorded_rows


@dataclass(frozen=True)
class LabelledCases:
    """What fitting, calibration, evaluation and export work on. Arrays have one entry for each case."""

    data: Any
    """The user's table or images, or `Cases` once they have been encoded."""
    target: Any
    """The outcomes, as the task encodes them."""
    rows: Ints
    """Each case's position in what the user gave."""
    weights: Floats | None = None
    """How many cases of the population each stands for, above 0. None if they all count alike."""
    groups: Ints | None = None
    """Cases with the same number belong together, as one patient's visits do."""
    given: int = 0
    """How many rows the user gave, with those that have no outcome."""

    @classmethod
    def read(
        cls, schema: Schema, task: Task, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """The cases that have an outcome and a weight above 0.

        `sample_weight` and `groups` each hold one entry for a row, or name a column of `X`. Without `groups`,
        the events of a REDCap record are one group.
        """
        if is_images(X):
            data = open_images(X)
            y = data.labels if y is None else y
        else:
            data = _table(schema, X)
            y = schema.outcomes(as_labels(y))
            sample_weight = _column_or_cells(data, sample_weight)
            groups = _column_or_cells(data, groups)
        cases = cls.unencoded(data, y, sample_weight, groups)
        if not len(cases):
            raise AskwiseError(f"No case has its {task.name!r} filled in. Give cases whose outcome is known.")
        return replace(cases, target=task.encode(cases.target))

    @classmethod
    def unencoded(cls, data: Any, labels: Any, sample_weight: Any, groups: Any) -> Self:
        """As `read`, before there is a task. `target` still holds the user's labels."""
        count = len(data)
        rows, labels = recorded_labels(labels, count)
        weights = read_weights(sample_weight, count)
        groups = read_groups(records_of(data) if groups is None else groups, count)
        if isinstance(data, pd.DataFrame) and (no_case := total_rows(data) | preview_rows(data)).any():
            labels = take(labels, np.flatnonzero(~no_case[rows]))
            rows = rows[~no_case[rows]]
        if weights is not None and len(rows):
            counted = np.flatnonzero(weights[rows] > 0)
            if not len(counted):
                raise AskwiseError("Every case that has a target has a weight of zero, so none can be used.")
            rows = rows[counted]
            labels = take(labels, counted)
            weights = read_weights(weights[rows], len(rows))
        kept = data if len(rows) == count else take(data, rows)
        return cls(kept, labels, rows, weights, None if groups is None else groups[rows], count)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Ints) -> Self:
        """The cases at these positions."""
        parts = {name: part for name, part in vars(self).items() if part is not None and name != "given"}
        return replace(self, **{name: take(part, chosen) for name, part in parts.items()})

    @property
    def relative_weights(self) -> Floats:
        """The weights with a mean of 1, also where the user gave none."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def independent_count(self) -> int:
        """The number of groups, or without groups that of the cases."""
        return len(self if self.groups is None else np.unique(self.groups))

    def at_most(self, count: int) -> Self:
        """A random sample in random order, which is the same each time."""
        return self[np.random.default_rng(0).permutation(len(self))[:count]]

    def independent_rows(self, seed: int, strata: Ints | None = None) -> tuple[Ints, Floats]:
        """The positions of some cases that are independent draws from the population, and their weights.

        Each group gives one case at random. A case is then kept with a chance in proportion to its weight
        (rejection sampling), so that those which are left weigh the same. A claim about each of several
        `strata` apart needs equal weights only within them, which keeps every row of a case-control sample.
        """
        rng = np.random.default_rng(seed)
        rows = np.arange(len(self))
        if self.groups is not None:
            shuffled = rng.permutation(len(self))
            _, first_of_group = np.unique(self.groups[shuffled], return_index=True)
            rows = np.sort(shuffled[first_of_group])
        if self.weights is None:
            return rows, np.ones(len(rows))
        strata = np.zeros(len(self), int) if strata is None else strata
        largest = np.zeros(strata.max(initial=0) + 1)
        np.maximum.at(largest, strata, self.weights)
        rows = rows[rng.random(len(rows)) * largest[strata[rows]] < self.weights[rows]]
        return rows, largest[strata[rows]]

    def beside(self, given: Any, noun: str) -> Any:
        """None or a column's name as it is. Of one entry for each row given, those of these cases."""
        if given is None or np.isscalar(given):
            return given
        return one_for_each(given, self.given, noun).iloc[self.rows]


def recorded_labels(labels: Any, count: int) -> tuple[Ints, Any]:
    """Of `count` rows, those whose targets are all filled in, and their labels."""
    labels = as_labels(labels)
    if len(labels) != count:
        raise AskwiseError(
            f"There are {count} cases and {len(labels)} targets. Give one target for each case."
        )
    kept = np.flatnonzero(recorded_rows(labels))
    if len(kept) == count:
        return kept, labels
    fault = "lack one of the targets" if has_several(labels) else "have no target"
    warn(f"{count - len(kept)} of {count} rows {fault} and are left out.")
    return kept, take(labels, kept)


def take(table: Any, rows: Ints) -> Any:
    """These `rows` of an array, a pandas object or images, by position."""
    return getattr(table, "iloc", table)[rows]


def read_weights(sample_weight: Any, count: int) -> Floats | None:
    """One weight for each of `count` rows, scaled to a mean of 1. Some may be 0. None if all are equal."""
    if sample_weight is None:
        return None
    cells = one_for_each(sample_weight, count, "weight")
    weights = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    invalid = ~np.isfinite(weights) | (weights < 0)
    if invalid.any():
        row = int(invalid.argmax())
        found = "empty" if pd.isna(cells.iloc[row]) else listing([cells.iloc[row]])
        raise AskwiseError(f"The weight of row {row + 1:,} is {found}. Give each row a number of 0 or more.")
    if not weights.any():
        raise AskwiseError("Every weight is zero. Give at least some rows a weight above 0.")
    return weights / weights.mean() if np.ptp(weights) else None


def read_groups(groups: Any, count: int) -> Ints | None:
    """The number of each row's group, counted from 0."""
    if groups is None:
        return None
    numbers = pd.factorize(one_for_each(groups, count, "group"))[0]
    if (numbers < 0).any():
        raise AskwiseError(
            f"The group of row {numbers.argmin() + 1:,} is empty. Fill it in; a group may hold a single row."
        )
    return numbers


def as_labels(labels: Any) -> Any:
    """A user's outcomes as a Series, as a DataFrame of several, or as an array."""
    if labels is None:
        raise AskwiseError(
            "This requires y to be passed, but the target y is None. Give each case's outcome."
        )
    if hasattr(labels, "collect"):  # Polars' LazyFrame.
        labels = labels.collect()
    if hasattr(labels, "to_pandas"):
        labels = labels.to_pandas()
    if isinstance(labels, pd.Series):
        return labels
    if isinstance(labels, pd.DataFrame):
        return labels.iloc[:, 0] if labels.shape[1] == 1 else labels
    from sklearn.utils import column_or_1d

    return np.asarray(labels) if has_several(labels) else column_or_1d(labels, warn=True)


def one_for_each(given: Any, count: int, noun: str) -> pd.Series:
    """`given` as a Series, if it holds one `noun` for each of `count` rows."""
    is_pandas = isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    cells = given if is_pandas else np.asarray(given)
    if cells.shape != (count,):
        found = f"{len(cells)} {noun}s" if cells.ndim == 1 else f"the {noun}s are not a flat list"
        raise AskwiseError(f"There are {count} cases and {found}. Give one {noun} for each case.")
    return pd.Series(cells)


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
