"""The codebook: what the user says of each column, which overrides what is inferred."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from askwise.data.conversion import need_text
from askwise.data.nonanswers import REFUSALS, is_nonanswer
from askwise.data.reading import MissingCodes
from askwise.data.spelling import (
    Names,
    category_key,
    cell_text,
    distinct_labels,
    fold,
    join_list,
    misspelling,
    name_key,
    split_list,
    to_number,
    to_range,
)
from askwise.data.tables import Reading, check_distinct, find_fields, is_list_of_dicts, is_source, read_table
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema import scales

FIELDS = ("column", "question", "choices", "range", "unit", "missing", "ordered")
_MOST_STEPS = 20
_TRUTHS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}

Row = dict[str, str]


@dataclass(frozen=True)
class CodebookEntry:
    """One row of a codebook, parsed."""

    question: str = ""
    choices: list[str] = field(default_factory=list)
    """The labels of the answers, in their order."""
    codes: list[Any] = field(default_factory=list)
    """The code of each choice, if they are coded."""
    ordered: bool = False
    range: list[float | None] | None = None
    unit: str = ""
    missing: list[str] = field(default_factory=list)
    declined: dict[str, str] = field(default_factory=dict)
    """The label and the code of each answer that is no evidence."""

    @property
    def no_evidence(self) -> list[str]:
        """The missing codes, and each declined answer by its label and by its code."""
        return [*self.missing, *self.declined, *self.declined.values()]


class Codebook:
    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self.rows = list(rows)
        """As the user wrote them, without the empty cells."""
        self._entries = [_entry(row) for row in rows]
        self._names = Names(row["column"] for row in rows)

    def __contains__(self, column: object) -> bool:
        return self._names.find(column) is not None

    def entry(self, column: object) -> CodebookEntry:
        number = self._names.find(column)
        return CodebookEntry() if number is None else self._entries[number]

    def over(self, other: Sequence[Row]) -> "Codebook":
        """With the rows of `other`, the data file's own codebook, wherever this one says nothing."""
        merged = {name_key(row["column"]): row for row in other}
        for row in self.rows if other else ():
            key = name_key(row["column"])
            below = merged.get(key, {})
            if "choices" in row:
                below = {name: text for name, text in below.items() if name not in ("ordered", "range")}
            merged[key] = below | row
        return Codebook(list(merged.values())) if other else self

    def check_against(self, columns: Sequence[str]) -> None:
        """A codebook may list more columns than the table has, but a misspelt one would be lost unseen."""
        names = Names(columns)
        absent = [row["column"] for row in self.rows if names.find(row["column"]) is None]
        if len(absent) == len(self.rows) > 1:
            raise AskwiseError(
                f"The codebook describes {listing(absent)}, and the table has none of them. "
                f"{suggestion(absent[0], columns)}"
            )
        undescribed = [name for name in columns if name not in self]
        for name in absent[:100]:
            # "weight" is no slip for "height". A lost question changes no result.
            meant = misspelling(name, [other for other in undescribed if fold(other)[:1] == fold(name)[:1]])
            entry = self.entry(name)
            if meant and entry != CodebookEntry(question=entry.question):
                raise AskwiseError(
                    f"The codebook describes {name!r}, which the table lacks. Did you mean {meant!r}? "
                    "Correct that row of the codebook, or remove it."
                )

    @property
    def text_columns(self) -> list[str]:
        """The columns whose choices would be lost if a file's cells became numbers, as "250.10" would."""
        described = zip(self._names.exact, self._entries, strict=True)
        return [name for name, entry in described if need_text([*entry.choices, *entry.codes])]

    def without(self, columns: Sequence[str]) -> "Codebook":
        dropped = set(map(self._names.find, columns))
        return Codebook([row for number, row in enumerate(self.rows) if number not in dropped])


def read_codebook(source: Any) -> Codebook:
    """From None, a path, a DataFrame or a list of dicts."""
    if source is None or isinstance(source, Codebook):
        return source or Codebook()
    if is_list_of_dicts(source):
        source = pd.DataFrame(list(source), dtype=object)
    if not is_source(source):
        raise AskwiseError(f"A codebook is a path, a DataFrame or a list of dicts, not {listing([source])}.")
    frame = read_table(source, Reading(header_rows=1), expect=FIELDS, verbatim=FIELDS)
    labels = find_fields(frame, FIELDS, "The codebook")
    if "column" not in labels and frame.size:
        raise AskwiseError(f"The codebook's header needs 'column', and may have {listing(FIELDS[1:])}.")
    rows = [
        {name: text for name, label in labels.items() if (text := _text(cells[label]))}
        for cells in frame.to_dict("records")
    ]
    for number, row in enumerate(rows, 1):
        if row and "column" not in row:
            raise AskwiseError(f"Row {number} of the codebook needs a name under 'column'.")
    rows = [row for row in rows if row]
    check_distinct([row["column"] for row in rows], "The codebook")
    return Codebook(rows)


def _text(cell: Any) -> str:
    """In Python, a list or a dict may stand for the text with bars."""
    if isinstance(cell, Mapping):
        cell = [f"{code}={label}" for code, label in cell.items()]
    if isinstance(cell, list | tuple):
        return join_list(map(cell_text, cell))
    return cell_text(cell)


def _entry(row: Row) -> CodebookEntry:
    name = row["column"]
    choices = _pairs(row.get("choices", ""), name)
    missing = _pairs(row.get("missing", ""), name)
    ends = _range(row["range"], name) if "range" in row else None
    ordered = _is_ordered(row, list(choices.values()))
    missing_codes = MissingCodes(missing)

    def is_declined(code: str, label: str) -> bool:
        key = category_key(label)
        number = to_number(code)
        outside = ends is not None and number is not None and not ends[0] <= number <= ends[1]
        return missing_codes.holds(code) or outside or key in REFUSALS or (ordered and is_nonanswer(key))

    declined = {label: code for code, label in choices.items() if is_declined(code, label)}
    declined |= {label: code for code, label in missing.items() if label != code}
    choices = {code: label for code, label in choices.items() if label not in declined}
    if choices and ends is not None:
        choices = _with_unlabelled_steps(choices, ends)
    is_coded = any(code != label for code, label in choices.items())
    return CodebookEntry(
        question=row.get("question", ""),
        choices=distinct_labels(choices),
        codes=[
            int(code) if re.fullmatch(r"0|-?[1-9]\d{0,14}", code) else code for code in choices if is_coded
        ],
        ordered=ordered and len(choices) > 2,
        range=None if ends is None else [end if math.isfinite(end) else None for end in ends],
        unit=row.get("unit", ""),
        missing=[code for code, label in missing.items() if label == code],
        declined=declined,
    )


def _pairs(text: str, column: str) -> dict[str, str]:
    """The label of each code in "1=Never|2=Often". An answer with no code is its own."""
    pairs: dict[str, str] = {}
    for part in split_list(text):
        match = re.fullmatch(r"([^=<>]+)=(.+)", part, re.DOTALL)
        code, label = (match[1].strip(), match[2].strip()) if match else (part, part)
        if code in pairs:
            raise AskwiseError(f"The codebook lists {code!r} twice for {column!r}. Keep one.")
        if part == text and re.search(r"[,;] ?-?\d+ ?=", label):
            raise AskwiseError(f"In the codebook, put '|' between the choices of {column!r}: 1=No|2=Yes.")
        pairs[code] = label
    return pairs


def _range(text: str, column: str) -> tuple[float, float]:
    written = re.sub(r"(?<=\d)( ?- ?| to |\|)(?=[-\d])", "..", fold(text), count=1)
    ends = to_range(text) or to_range(written)
    if ends is None or ends[0] > ends[1]:
        raise AskwiseError(
            f"The codebook's range for {column!r} is {listing([text])}. Write LOW..HIGH, as in 50..700 or 0.."
        )
    return ends


def _is_ordered(row: Row, labels: Sequence[str]) -> bool:
    """Choices are a scale unless `ordered` says no. With "auto", they are one if their words show it."""
    answer = fold(row.get("ordered", "yes"))
    if answer == "auto":
        steps = [label for label in labels if not is_nonanswer(category_key(label))]
        return len(scales.ranks(steps)) == len(steps) or scales.step_numbers(steps) is not None
    if answer not in _TRUTHS:
        raise AskwiseError(f"The codebook's 'ordered' for {row['column']!r} must be yes, no or auto.")
    return _TRUTHS[answer]


def _with_unlabelled_steps(choices: dict[str, str], ends: tuple[float, float]) -> dict[str, str]:
    """A scale such as 0..10 may label its ends only. Over a wider range the column is a number."""
    low, high = ends
    if high - low > _MOST_STEPS or not (low.is_integer() and high.is_integer()):
        return {}
    steps = [str(step) for step in range(int(low), int(high) + 1)]
    labels = {category_key(code): label for code, label in choices.items()}
    return {step: labels.get(step, step) for step in steps} if labels.keys() <= set(steps) else choices
