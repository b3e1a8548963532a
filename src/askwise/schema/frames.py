"""The things that users pass as a table, and where a model's columns are in one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from askwise.data.codes import need_text
from askwise.data.reading import Reading, TrainingForm
from askwise.data.spelling import misspelling, name_key, to_quantity
from askwise.data.tables import read_table
from askwise.data.times import is_short_date
from askwise.errors import AskwiseError, listing
from askwise.schema.columns import Boolean, Category, Column, Date, Number
from askwise.schema.compound import Compound

# The table that a model was fitted on, and how later tables are read to match it.


@dataclass(frozen=True)
class Origin:
    """The defaults are those of a model of format 1, which stored none of this."""

    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `Reading` that later tables are read with."""
    decimal: str | None = None
    separator: str | None = None
    renamed: list[str] = field(default_factory=list)
    """The names that repeated columns were given."""
    joined: bool = False
    """Whether several rows made one case."""

    def reading(self, given: Reading, columns: Sequence[Column], compounds: Sequence[Compound]) -> Reading:
        """The options of training, under those that are `given` now."""
        stored = Reading(**self.options)
        coded = [
            column.name for column in columns if isinstance(column, Category) and self._needs_text(column)
        ]
        trained = TrainingForm(
            decimal=self.decimal,
            separator=self.separator,
            last_years={name_key(each.name): each.last_year for each in columns if isinstance(each, Date)},
            verbatim=(*coded, *(compound.source for compound in compounds)),
            units={name_key(each.name): each.unit for each in columns if isinstance(each, Number)},
            booleans=frozenset(name_key(each.name) for each in columns if isinstance(each, Boolean)),
            joined=self.joined,
        )
        return replace(
            given,
            missing=(*stored.missing, *given.missing),
            header_rows=stored.header_rows if given.header_rows is None else given.header_rows,
            long=given.long or stored.long,
            trained=trained,
        )

    def _needs_text(self, column: Category) -> bool:
        """Whether a category would be lost if a later file's cells were respelt, or became numbers."""
        texts = [category for category in column.categories if isinstance(category, str)]
        if any(is_short_date(text) or ("," in text and to_quantity(text)) for text in texts):
            return True
        if self.decimal is None:  # Format 1 took some spreadsheet errors for categories.
            return any(text.startswith("#") for text in texts)
        return need_text([*texts, *column.codes])


# The things that users pass as a table, and where a model's columns are in one.

BY_POSITION = "position"
"""The name of the header of a frame that was made from an array."""


def as_frame(X: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """A DataFrame, a path, a list of dicts, or an array whose columns get the names x0, x1, ..."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, str | os.PathLike):
        return read_table(X, expect=expect)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(X))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise AskwiseError("X is one dict, but a table is needed. For a single case, pass [X].")
    if type(X).__module__.startswith("polars"):
        return _from_polars(X)
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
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
