"""What a user gives beside the cases, one entry for each: outcomes, weights and groups."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from askwise._utils.arrays import Floats, Ints
from askwise.errors import AskwiseError, listing, warn
from askwise.tasks import has_several, recorded_rows


def recorded_labels(labels: Any, count: int) -> tuple[Ints, Any]:
    """Of `count` rows, those whose targets are all filled in, and their labels."""
    if labels is None:
        raise AskwiseError(
            "This requires y to be passed, but the target y is None. Give each case's outcome."
        )
    labels = _as_array_or_pandas(labels)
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


def _as_array_or_pandas(labels: Any) -> Any:
    if hasattr(labels, "to_pandas"):
        labels = labels.to_pandas()
    if isinstance(labels, pd.Series):
        return labels
    if isinstance(labels, pd.DataFrame):
        return labels.iloc[:, 0] if labels.shape[1] == 1 else labels
    return np.asarray(labels) if has_several(labels) else column_or_1d(labels, warn=True)


def one_for_each(given: Any, count: int, noun: str) -> pd.Series:
    """`given` as a Series, if it holds one `noun` for each of `count` rows."""
    is_pandas = isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    cells = given if is_pandas else np.asarray(given)
    if cells.shape != (count,):
        found = f"{len(cells)} {noun}s" if cells.ndim == 1 else f"the {noun}s are not a flat list"
        raise AskwiseError(f"There are {count} cases and {found}. Give one {noun} for each case.")
    return pd.Series(cells)
