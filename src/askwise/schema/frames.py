"""The things that users pass as a table, and where a model's columns are in one."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from askwise.data.placeholders import without_unopened_forms
from askwise.data.spelling import misspelling
from askwise.data.tables import read_table
from askwise.errors import AskwiseError, listing

BY_POSITION = "position"
"""The name of the header of a frame that was made from an array."""


def as_frame(X: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """A DataFrame, a path, a list of dicts, or an array whose columns get the names x0, x1, ..."""
    if isinstance(X, pd.DataFrame):
        return without_unopened_forms(X)
    if isinstance(X, str | os.PathLike):
        return read_table(X, expect=expect)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return as_frame(pd.DataFrame(list(X)))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise AskwiseError("X is one dict, but a table is needed. For a single case, pass [X].")
    if type(X).__module__.startswith("polars"):
        return as_frame(_from_polars(X))
    if hasattr(X, "to_pandas"):
        return as_frame(X.to_pandas())
    from sklearn.utils import check_array  # Reading a file must not wait a second for scikit-learn.

    mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
    array = check_array(np.array(X, dtype=object) if mixed else X, dtype=None, ensure_all_finite=False)
    names = pd.Index([f"x{number}" for number in range(array.shape[1])], name=BY_POSITION)
    return pd.DataFrame(array, columns=names, copy=False).infer_objects()


def check_absent(absent: Sequence[str], others: Sequence[str], none_found: bool) -> None:
    """A table may lack the columns `absent`, unless one of its `others` looks like a misspelling."""
    if none_found:
        raise AskwiseError(
            f"The data has none of the model's columns, which are {listing(absent)}. "
            f"It has {listing(others) or 'no others'}. Check the file and its header."
        )
    for name in absent[:100]:
        if slip := misspelling(name, others):
            raise AskwiseError(
                f"The data has no column {name!r}, but has {slip!r}, which looks like a misspelling. "
                f"Rename it; or if it is something else, add an empty column {name!r}."
            )


def _from_polars(X: Any) -> pd.DataFrame:
    """An Enum arrives as an ordered Categorical, though it only lists what is allowed."""
    frame = pd.DataFrame((X.collect() if hasattr(X, "collect") else X).to_pandas())
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.as_unordered()
    return frame
