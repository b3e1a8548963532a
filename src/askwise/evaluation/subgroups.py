"""Cost and quality by subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.text import amount
from askwise.errors import AskwiseError
from askwise.evaluation.metrics import Scorer, estimates
from askwise.io import spelling
from askwise.io.tables import find_column
from askwise.policy.replay import Outcome
from askwise.schema.table import as_frame

_MOST_GROUPS = 12


def column_of(by: Any, data: Any, is_table: bool, argument: str) -> pd.Series:
    """`by` is a column's name, or one value for each case."""
    if np.ndim(by):
        return pd.Series(by)
    if not is_table:
        raise AskwiseError(f"Images have no columns. From Python, give {argument}= one value for each image.")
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
    """Each case's subgroup, and the names of the subgroups. The last is for empty cells."""
    text = cells.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    empty = text.map(spelling.fold).isin(spelling.BLANKS).to_numpy()
    numbers = pd.to_numeric(text[~empty], errors="coerce").to_numpy(float)
    filled, names = _by_number(numbers) if np.isfinite(numbers).all() else _by_name(text[~empty])
    codes = np.full(len(cells), len(names))
    codes[~empty] = filled
    return codes, [*names, "(empty)"]


def _by_number(numbers: Floats) -> tuple[Ints, list[str]]:
    """Many different numbers go by quartile."""
    keys: Floats | Ints = numbers
    if len(np.unique(numbers)) > _MOST_GROUPS:
        keys = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
    distinct, codes = np.unique(keys, return_inverse=True)
    return codes, [_span(numbers[keys == key]) for key in distinct]


def _by_name(text: pd.Series) -> tuple[Ints, list[str]]:
    """Of many names, the rarer are pooled."""
    commonest = text.value_counts().index
    names = sorted(commonest if len(commonest) <= _MOST_GROUPS else commonest[: _MOST_GROUPS - 1])
    codes = pd.Index(names).get_indexer(text)
    return np.where(codes < 0, len(names), codes), [*names, "(all others)"]


def _span(numbers: Floats) -> str:
    low = numbers.min()
    high = numbers.max()
    return f"{low:.10g}" if low == high else f"{amount(low)} to {amount(high)}"
