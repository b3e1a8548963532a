"""Tells the rows that are cases from names, notes, totals, test responses and lines drawn across a table."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askwise._utils.arrays import Bools, Floats
from askwise.data.spelling import GAPS, fold, fold_cells, name_key
from askwise.errors import listing, warn

Row: TypeAlias = Sequence[str]
"""Trimmed cells, with "" for an empty one."""

_SAMPLE_ROWS = 40
SAMPLE_COLUMNS = 200
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"(?!(?<=\d)[eE][-+]?\d)[^\W\d_]")
"""Any but the e of 1e-5."""
_STROKE = r"^[:+]?[-=][-=+]*:?$"
_SHORTEST_RULE = 3
"""Shorter strokes may be missing values or negative results."""
MOST_FOOTNOTES = 20
_START_OF_A_NOTE = re.compile(r"(notes?|sources?|key|legend|abbreviations?|nb) ?:|[*†‡#]+ ?[^\W\d_]+ \S")
_SUMMARIES = {
    *("total", "totals", "grand total", "overall", "sum", "mean", "average", "median", "sd", "min", "max"),
    *("summe", "gesamt", "gesamtergebnis", "insgesamt", "somme", "total général", "totale", "totaal", "suma"),
}
_TOTAL = r"\b(?:sub)?totals?\b|summe\b|ergebnis\b"
_MOST_TOTALS = 1000
_QUALTRICS_COLUMNS = {"responseid", "response id", "startdate", "start date", "recordeddate", "recorded date"}
_TEST_STATUSES = {
    *("survey preview", "survey test", "spam", "survey preview spam", "imported spam", "offline preview"),
    *("preview", "test"),
}
_REAL_STATUSES = {"", "ip address", "imported", "offline", "ex"}
_TEST_CODES = {"1", "2", "8", "9", "12", "17"}
"""Qualtrics' statuses of test responses, in an export of numeric values."""


class Resemblance(NamedTuple):
    alike: int
    """Cells that are a number above numbers, or a word that comes again below."""
    unlike: int
    """Cells that are words above numbers, or a phrase above a few answers that it is none of."""

    @property
    def is_case(self) -> bool:
        return self.alike > self.unlike

    @property
    def is_labels(self) -> bool:
        return self.alike == 0 and self.unlike >= 2


def resemblance_of(row: Row, below: Sequence[Row]) -> Resemblance:
    """How much `row` is like the rows `below` it."""
    alike = 0
    unlike = 0
    for cell, others in zip(row[:SAMPLE_COLUMNS], _columns(below), strict=False):
        if fold(cell) in GAPS or not others:
            continue
        if are_numeric(others):
            has_digit_at_an_end = cell[0].isdigit() or cell[-1].isdigit()
            alike += is_numeric(cell)
            unlike += not has_digit_at_an_end or cell.count(" ") > 1
        elif cell in others:
            alike += 1
        else:
            unlike += " " in cell and are_few(others)
    return Resemblance(alike, unlike)


def is_numeric(cell: str) -> bool:
    """Whether a cell has digits and no letters, as numbers and most dates have."""
    return _DIGIT.search(cell) is not None and _LETTER.search(cell) is None


def are_numeric(cells: Sequence[str]) -> bool:
    """Whether four in five of the cells are."""
    return sum(map(is_numeric, cells)) >= 0.8 * len(cells)


def are_few(cells: Sequence[str]) -> bool:
    """Whether the cells repeat a few answers."""
    return len(set(cells)) <= min(12, len(cells) / 3)


def _columns(rows: Sequence[Row]) -> list[list[str]]:
    """The cells of each column that are not empty."""
    columns = zip_longest(*(row[:SAMPLE_COLUMNS] for row in rows[:_SAMPLE_ROWS]), fillvalue="")
    return [[cell for cell in column if cell.casefold() not in GAPS] for column in columns]


def is_rule(row: Row) -> bool:
    """Whether the row is a line drawn across the table, as SQL clients and Markdown put under a header."""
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
    figures = [row[position] for position in filled[1:]]
    if _is_summary(text) and figures and all(map(is_numeric, figures)):
        return len(figures) > 1 or are_few(values)  # A price list may end in an item that is called "total".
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


def _is_summary(text: str) -> bool:
    return text.removesuffix(":") in _SUMMARIES


def _is_note_among_numbers(text: str, row: Row, cases: Sequence[Row]) -> bool:
    if _is_summary(text):
        return True
    is_a_result = text.lstrip("<>≤≥= ")[:1].isdigit() and text.count(" ") < 2
    if is_a_result:
        return False
    if sum(map(bool, row)) == 1:
        return _are_mostly_fuller(cases)
    return " " in text and not resemblance_of(row, cases).alike


def _are_mostly_fuller(cases: Sequence[Row]) -> bool:
    """Whether a row with a single cell stands out."""
    fuller = sum(sum(map(bool, case)) > 1 for case in cases)
    return fuller > 0 and 2 * fuller >= len(cases) - MOST_FOOTNOTES


def total_rows(frame: pd.DataFrame) -> Bools:
    """The rows whose numbers are the sums of the others, or of those since the last subtotal.

    The first and the last row may be called anything. Any other must be called a total.
    """
    found = np.zeros(len(frame), bool)
    if len(frame) < 4:
        return found
    sampled = frame.iloc[:, :SAMPLE_COLUMNS]
    numbers = sampled.select_dtypes(["integer", "floating"], exclude="timedelta").to_numpy(
        float, na_value=np.nan
    )
    is_called_total = _called_totals(sampled)
    start = 0
    for row in np.flatnonzero(is_called_total)[:_MOST_TOTALS]:
        count = _count_sums(numbers[row], numbers[start:row])
        found[row] = count >= max(2, np.isfinite(numbers[row]).sum() / 2)
        start = row + 1
    for row in (len(frame) - 1, 0):
        others = ~found
        others[row] = False
        cells = sampled.iloc[row]
        has_label = is_called_total[row] or any(_is_summary(fold(cell)) for cell in cells.iloc[:3])
        stands_alone = cells.count() == 1 and sampled.iloc[len(frame) // 2].count() > 2
        enough = 1 if has_label or stands_alone else max(2, np.isfinite(numbers[row]).sum() / 2)
        found[row] |= _count_sums(numbers[row], numbers[others]) >= enough
    if found.any():
        rows = ", ".join(f"{row + 1:,}" for row in np.flatnonzero(found)[:5])
        warn(f"Row {rows} of the data holds the totals of others, and is left out.")
    return found


def _called_totals(frame: pd.DataFrame) -> Bools:
    """The rows in which one of the first three cells has a word such as "Total"."""
    found = np.zeros(len(frame), bool)
    for _, cells in frame.iloc[:, :3].select_dtypes(["object", "string", "category"]).items():
        found |= fold_cells(cells).str.contains(_TOTAL).to_numpy(bool)
    return found


def _count_sums(row: Floats, others: Floats) -> int:
    """How many numbers of `row` are the sums of the `others`, and larger than any one of them."""
    largest = np.fmax.reduce(np.abs(others), axis=0, initial=0)
    with np.errstate(invalid="ignore", over="ignore"):
        return int((np.isclose(row, np.nansum(others, axis=0), rtol=1e-3) & (row > 1.5 * largest)).sum())


def may_hold_previews(header: pd.DataFrame) -> bool:
    is_qualtrics = not _QUALTRICS_COLUMNS.isdisjoint(map(name_key, header.columns))
    return is_qualtrics and _status_column(header) is not None


def preview_rows(frame: pd.DataFrame) -> Bools:
    """The previews, tests and spam that Qualtrics exports among the real responses."""
    label = _status_column(frame)
    if label is None or frame[label].ndim > 1:
        return np.zeros(len(frame), bool)
    keys = set(map(name_key, frame.columns))
    statuses = fold_cells(frame[label])
    given = set(statuses.unique())
    is_qualtrics = bool(keys & _QUALTRICS_COLUMNS or given & {"ip address", "survey preview"})
    if {"responseid", "distributionchannel"} <= keys:
        tests = _TEST_STATUSES | _TEST_CODES
    elif is_qualtrics and (name_key(label).endswith("channel") or given <= _TEST_STATUSES | _REAL_STATUSES):
        tests = _TEST_STATUSES
    else:  # Another table's "status" may say "spam" too.
        tests = set()
    found = statuses.isin(tests).to_numpy(bool)
    if found.any():
        warn(f"{found.sum():,} rows are previews, tests or spam by their {label!r}, and are left out.")
    return found


def without_rows(frame: pd.DataFrame, unwanted: Bools) -> pd.DataFrame:
    return frame[~unwanted].reset_index(drop=True) if unwanted.any() else frame


def _status_column(frame: pd.DataFrame) -> Any:
    """The label of the column in which Qualtrics says what kind of response a row is, or None."""
    labels = {name_key(label): label for label in frame.columns}
    keys = ("status", "response type", "distributionchannel", "distribution channel")
    return next((labels[key] for key in keys if key in labels), None)
