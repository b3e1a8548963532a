"""The rows of a chunk that cannot be read, for a run that skips them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from askwise.errors import AskwiseError
from askwise.schema.table import TableSchema

_ROW_NUMBER = re.compile(r"^Row [\d,]+ of the data: ")


def reasons_to_skip(chunk: pd.DataFrame, schema: TableSchema, positions: Sequence[int | None]) -> pd.Series:
    """For each row, why its first bad cell cannot be read, or None. `positions` is from `schema.locate`."""
    reasons = np.full(len(chunk), None, object)
    for position in reversed(dict.fromkeys(at for at in positions if at is not None)):
        one_column = [at if at == position else None for at in positions]
        codes, _ = pd.factorize(chunk.iloc[:, position].astype(str), use_na_sentinel=False)
        _, first_rows = np.unique(codes, return_index=True)
        by_code = np.full(len(first_rows), None, object)
        for code, reason in _refused(chunk.iloc[first_rows], schema, one_column, 0):
            by_code[code] = reason
        reasons = np.where(pd.isna(by_code)[codes], reasons, by_code[codes])
    return pd.Series(reasons, dtype=object)


def _refused(
    rows: pd.DataFrame, schema: TableSchema, positions: Sequence[int | None], offset: int
) -> Iterator[tuple[int, str]]:
    """The position and the reason of each row that `schema` refuses, found by halving."""
    try:
        schema.read(rows, positions)
    except AskwiseError as error:
        if len(rows) == 1:
            yield offset, _ROW_NUMBER.sub("", str(error))
            return
        half = len(rows) // 2
        yield from _refused(rows.iloc[:half], schema, positions, offset)
        yield from _refused(rows.iloc[half:], schema, positions, offset + half)
