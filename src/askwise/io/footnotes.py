"""Notes and totals under a table. They are no cases."""

import re
from collections.abc import Sequence

from askwise.errors import listing, warn
from askwise.io.likeness import Row, are_few, are_numeric, is_numeric, likeness_of
from askwise.io.spelling import GAPS, fold

MOST_FOOTNOTES = 20
_START_OF_A_NOTE = re.compile(r"(notes?|sources?|key|legend|abbreviations?|nb) ?:|[*†‡#]+ ?[^\W\d_]+ \S")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "min", "max"}


def is_footnote(row: Row, cases: Sequence[Row]) -> bool:
    """Whether a row at the end of a table is a note, by how little its first text fits among `cases`."""
    filled = [position for position, cell in enumerate(row) if cell]
    if len(row) < 2 or not filled:
        return False
    column = filled[0]
    text = fold(row[column])
    if is_numeric(text) or text in GAPS:
        return False
    others = [fold(case[column]) for case in cases if column < len(case) and case[column]]
    if others.count(text) > 1:
        return False
    if _START_OF_A_NOTE.match(text):
        return sum(bool(_START_OF_A_NOTE.match(other)) for other in others) < len(others) / 2
    values = [other for other in others if other != text and other not in GAPS]
    values = values[: max(len(values) - MOST_FOOTNOTES, (len(values) + 1) // 2)]  # The last may be notes too.
    if not values:
        return False
    if are_numeric(values):
        return _is_note_among_numbers(text, row, cases)
    if len(filled) > 1 or not _are_mostly_fuller(cases):
        return False
    has_most_words = text.count(" ") > max(value.count(" ") for value in values)
    return has_most_words or (len(row) > 2 and are_few(values))


def warn_of_footnotes(notes: Sequence[Row], cases: int, where: object) -> None:
    if notes:
        texts = (next(filter(None, row)) for row in notes)
        warn(
            f"In {where}, the text from row {cases + 1:,} of the data on is taken for a note "
            f"under the table, and is left out: {listing(texts, 3)}."
        )


def _is_note_among_numbers(text: str, row: Row, cases: Sequence[Row]) -> bool:
    if text.removesuffix(":") in _SUMMARIES:
        return True
    is_a_result = text.lstrip("<>≤≥= ")[:1].isdigit() and text.count(" ") < 2
    if is_a_result:
        return False
    if sum(map(bool, row)) == 1:
        return _are_mostly_fuller(cases)
    return " " in text and not likeness_of(row, cases).alike


def _are_mostly_fuller(cases: Sequence[Row]) -> bool:
    """Whether a row with a single cell stands out."""
    fuller = sum(sum(map(bool, case)) > 1 for case in cases)
    return fuller > 0 and 2 * fuller >= len(cases) - MOST_FOOTNOTES
