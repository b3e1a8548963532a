"""Lines drawn across a table, as SQL clients and Markdown put under a header. They are no cases."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from askwise.errors import warn

_STROKE = r"^[:+]?[-=][-=+]*:?$"
_SHORTEST_RULE = 3
"""Shorter strokes may be missing values or negative results."""


def is_rule(row: Sequence[str]) -> bool:
    texts = [text for text in row if text]
    return (
        all(re.match(_STROKE, text) for text in texts) and max(map(len, texts), default=0) >= _SHORTEST_RULE
    )


def rules_erased(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """`columns` with nulls in the rows that `is_rule`, found with no Python loop over rows."""
    all_rows = np.arange(len(columns[0]))
    candidates = all_rows
    longest = np.zeros(len(all_rows))
    for column in columns:
        cells = column.take(candidates)
        drawn = np.flatnonzero(pc.match_substring_regex(cells, _STROKE).fill_null(True))
        if not len(drawn):  # As a rule, the first column ends the search.
            return columns
        longest = np.maximum(longest, pc.utf8_length(cells).fill_null(0))[drawn]
        candidates = candidates[drawn]
    ruled = pa.array(np.isin(all_rows, candidates[longest >= _SHORTEST_RULE]))
    return [pc.if_else(ruled, None, column) for column in columns]


def warn_of_dashes(first_case: Sequence[str], where: object) -> None:
    texts = set(filter(None, first_case))
    if texts and texts <= {"-", "--"}:
        warn(
            f"In {where}, the row under the header holds only dashes, and is read as a case. "
            "Remove it if it is a rule or a row of units."
        )


def warn_of_empty_rows(where: object) -> None:
    warn(f"{where} has rows with every cell empty between its other rows. They are skipped.")
