"""Finding the header among the first rows of a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from askwise.errors import AskwiseError, listing, warn
from askwise.io.spelling import name_key

DEPTH = 50
"""How far down a header is looked for."""
STROKE = r"^[:+]?[-=][-=+]*:?$"
SHORTEST_RULE = 3
"""Shorter strokes may be missing values or negative results."""


def find_header(rows: Sequence[Sequence[Any]], expect: Sequence[str]) -> tuple[int, int]:
    """The header's row, and how many expected names it holds.

    Among the rows with the most expected names it is the first that is about as full as the fullest,
    which a title or a note is not.
    """
    keys = {name_key(name) for name in expect}
    filled = [[] if is_rule(row) else [cell for cell in row if _text(cell)] for row in rows[:DEPTH]]
    matches = [len(keys.intersection(map(name_key, row))) if keys else 0 for row in filled]
    most = max(matches)
    candidates = [number for number, count in enumerate(matches) if count == most]
    width = max(len(filled[number]) for number in candidates)
    # With no names to go by, the candidates include rows of data, and a header may leave its index unnamed.
    enough = 0.75 * width if most else max(min(2, width), min(width - 1, 0.75 * width))
    return next(number for number in candidates if len(filled[number]) >= enough), most


def is_rule(row: Sequence[Any]) -> bool:
    """Whether a row is a line drawn across the table, as SQL clients and Markdown put under a header."""
    longest = 0
    for text in filter(None, map(_text, row)):
        if not re.match(STROKE, text):
            return False
        longest = max(longest, len(text))
    return longest >= SHORTEST_RULE


def column_names(header: Sequence[Any], where: object) -> list[str]:
    names = [_text(cell) or f"Unnamed: {number}" for number, cell in enumerate(header)]
    check_distinct(names, where)
    return names


def is_unnamed(label: object) -> bool:
    return str(label).startswith("Unnamed: ")


def check_distinct(names: Sequence[str], where: object) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise AskwiseError(
            f"{where} has more than one column named {listing(twice)}. Rename or remove the duplicates."
        )


def warn_of_empty_rows(where: object) -> None:
    warn(f"{where} has rows with every cell empty between its other rows. They are skipped.")


def warn_of_dashes(first_case: Sequence[Any], where: object) -> None:
    texts = set(filter(None, map(_text, first_case)))
    if texts and texts <= {"-", "--"}:
        warn(
            f"In {where}, the row under the header holds only dashes, and is read as a case. "
            "Remove it if it is a rule or a row of units."
        )


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
