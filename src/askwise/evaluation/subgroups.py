"""Cost and quality by subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Ints, Record
from askwise._utils.text import amount
from askwise.errors import AskwiseError
from askwise.evaluation.metrics import Scorer, estimates
from askwise.io import spelling
from askwise.io.tables import find_column
from askwise.policy.replay import Outcome
from askwise.schema.table import as_frame

_MOST_GROUPS = 12
_EMPTY, _OTHERS = "(empty)", "(all others)"


def group_column(by: Any, data: Any, is_table: bool) -> pd.Series:
    """`by` is a column's name, or one value for each case."""
    if np.ndim(by):
        return pd.Series(by)
    if not is_table:
        raise AskwiseError("Images have no columns to group by. From Python, give by= one value for each.")
    frame = as_frame(data)
    return frame[find_column(frame, by)]


def by_group(cells: pd.Series, outcome: Outcome, scorer: Scorer) -> Record:
    codes, names = _groups(cells)
    rows = [
        {"group": name, "cases": int(members.sum())}
        | estimates(scorer.of(members)(outcome.prediction[members], outcome.cost[members]))
        for code, name in enumerate(names)
        if (members := codes == code).any()
    ]
    return {"by": "group" if cells.name is None else str(cells.name), "rows": rows}


def _groups(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Many numbers go by quartile. Of many names, the rarer are pooled."""
    text = cells.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    empty = text.map(spelling.fold).isin(spelling.BLANKS).to_numpy()
    numbers = pd.to_numeric(text.mask(empty), errors="coerce").to_numpy(float)
    if np.isfinite(numbers[~empty]).all():
        keys = numbers
        if len(np.unique(numbers[~empty])) > _MOST_GROUPS:
            keys = np.searchsorted(np.quantile(numbers[~empty], [0.25, 0.5, 0.75]), numbers)
        distinct = np.unique(keys[~empty])
        codes = np.searchsorted(distinct, keys)
        names = [_span(numbers[~empty & (keys == key)]) for key in distinct]
    else:
        counts = text[~empty].value_counts()
        names = sorted(counts.index[: _MOST_GROUPS - (len(counts) > _MOST_GROUPS)])
        codes = pd.Index(names).get_indexer(text)
        codes, names = np.where(codes < 0, len(names), codes), [*names, _OTHERS]
    return np.where(empty, len(names), codes), [*names, _EMPTY]


def _span(numbers: Any) -> str:
    low, high = numbers.min(), numbers.max()
    return f"{low:.10g}" if low == high else f"{amount(low)} to {amount(high)}"
