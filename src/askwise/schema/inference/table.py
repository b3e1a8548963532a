"""The columns of a whole training table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from pandas.api import types

from askwise._utils import limits
from askwise.data.header import is_unnamed
from askwise.data.reading import Findings, MissingCodes, Reading
from askwise.data.shapes import warn_of_shape
from askwise.data.spelling import GAPS, Names, category_key, cell_text, fold
from askwise.data.tables import check_distinct
from askwise.errors import AskwiseError
from askwise.schema import sentinels
from askwise.schema.codebook import Codebook, CodebookEntry
from askwise.schema.columns import Boolean, Category, Column, Number, distinct_cells
from askwise.schema.compound import Compound, cut, joined, match_pair
from askwise.schema.inference import infer_column
from askwise.schema.nonanswers import REFUSALS

# Recognising columns whose cells hold several choices, or a pair of numbers.

_SEPARATORS = (";", "|", ",", "\n")
_RARE_SEPARATORS = ("+", "/", " ")
"""These are often part of a choice, so they are tried only in a column that was named in --multi."""
_SAMPLE_ROWS = 2000
_MOST_CHOICES = 60
"""In a column that was not named in --multi."""


def infer_compound(name: str, cells: pd.Series, entry: CodebookEntry, is_multi: bool) -> Compound | None:
    """How the column is split, if it is. `is_multi` says that it was named in --multi."""
    if not is_multi and not types.is_string_dtype(cells.dtype):
        return None
    missing = entry.no_evidence
    cells = MissingCodes(missing).emptied(joined(cells, ";") if is_multi else cells)
    sample = _sample(cells)
    separator = _declared_separator(sample) if is_multi else _separator_of_choices(sample, _SEPARATORS)
    if separator is None:
        return Compound(name, missing=missing, question=entry.question) if _holds_pairs(sample) else None
    choices = [str(choice) for choice in entry.codes or entry.choices] or _choices(name, cells, separator)
    labels = entry.choices if entry.codes else []
    return Compound(name, separator, choices, missing, entry.question, labels) if choices else None


def _choices(name: str, cells: pd.Series, separator: str) -> list[str]:
    """Every choice that some cell lists: codes in their order, then words in theirs."""
    spellings: dict[str, str] = {}
    for cell in distinct_cells(cells)[1]:
        if category_key(cell) not in GAPS | REFUSALS:
            for choice in cut(cell_text(cell), separator):
                spellings.setdefault(category_key(choice), choice)
    if len(spellings) > limits.COLUMNS:
        raise AskwiseError(f"{name!r} has {len(spellings):,} choices, and the limit is {limits.COLUMNS:,}.")
    keys = sorted(spellings, key=lambda key: key.zfill(20) if key.isdigit() else key)
    return [spellings[key] for key in keys]


def _holds_pairs(sample: Sequence[str]) -> bool:
    """Whether the cells are pairs of measurements, such as blood pressures, with many values on each side.

    Scores such as 3/5 and visual acuities such as 20/40 have few, and months such as 11/23 have small ones.
    """
    texts = [text for text in sample if fold(text) not in GAPS and category_key(text) not in REFUSALS]
    matches = [match for text in texts if (match := match_pair(text))]
    sides = [{float(match[side]) for match in matches} for side in (1, 2)]
    return 10 * len(matches) > 9 * len(texts) and all(len(side) > 3 and max(side) > 31 for side in sides)


def _declared_separator(texts: Sequence[str]) -> str:
    """For a column that is known to hold several choices."""
    present = [mark for mark in _SEPARATORS if any(mark in text for text in texts)]
    if present:
        return _separator_of_choices(texts, present) or present[0]
    if not any(map(str.isalpha, "".join(text for text in texts if fold(text) not in GAPS))):
        return next((mark for mark in _RARE_SEPARATORS if any(mark in text for text in texts)), ";")
    return _separator_of_choices(texts, _RARE_SEPARATORS) or ";"


def _separator_of_choices(texts: Sequence[str], separators: Sequence[str]) -> str | None:
    """The first of `separators` that cuts the texts into lists of choices."""
    for separator in separators:
        if sum(separator in text for text in texts) < 2:
            continue
        if separator == "," and all(map(_may_be_number, texts)):
            continue
        if _are_choices([[category_key(choice) for choice in cut(text, separator)] for text in texts]):
            return separator
    return None


def _are_choices(lists: Sequence[Sequence[str]]) -> bool:
    """Such lists differ in length, and share their choices in any place. "Bern, BE" does not."""
    counts = Counter(choice for choices in lists for choice in choices)
    recurring = sum(count > 1 for count in counts.values())
    leading = {choice for choices in lists for choice in choices[:1]}
    following = {choice for choices in lists for choice in choices[1:]}
    differ_in_length = len(set(map(len, lists))) > 1
    are_few = len(counts) <= min(_MOST_CHOICES, 1.5 * recurring)
    return differ_in_length and are_few and not leading.isdisjoint(following)


def _may_be_number(text: str) -> bool:
    """Then a comma may be the decimal mark or part thousands, which only --multi overrides."""
    first, *rest = text.split(",")
    if fold(text) in GAPS or not rest:
        return True
    starts_like_a_number = any(map(str.isdigit, first)) and not first.startswith("[")
    return starts_like_a_number and ", " not in text and (len(rest) == 1 or len(rest[0]) == 3)


def _sample(cells: pd.Series) -> list[str]:
    """The distinct texts among the first rows."""
    first = cells.iloc[:_SAMPLE_ROWS]
    if first.dtype != object:  # Objects may be lists, which have no distinct values.
        first = first.unique()
    return list(dict.fromkeys(cell.strip() for cell in first.tolist() if isinstance(cell, str)))


# The columns of a whole training table.


def infer_columns(
    frame: pd.DataFrame, findings: Findings, codebook: Codebook
) -> tuple[list[Column], list[Compound]]:
    """The model's columns, and how some of them are cut from one column of `frame`."""
    names = [str(label).strip() for label in frame.columns]
    _check_size(len(frame), len(names))
    check_distinct(names, "The table")
    reading = Reading(**findings.options)
    multi = set(map(Names(names).find, reading.multi))
    if findings.id_column is None:
        warn_of_shape(frame)
    columns: list[Column] = []
    compounds: list[Compound] = []
    likely_codes: dict[str, list[str]] = {}
    for number, (name, (_, cells)) in enumerate(zip(names, frame.items(), strict=True)):
        if name == findings.id_column:
            continue
        entry = codebook.entry(name)
        entry = replace(entry, missing=[*entry.missing, *reading.missing_in(name)])
        if number == 0 and _holds_row_names(name, cells):
            columns.append(Column(name, empty=0.0))
        elif compound := infer_compound(name, cells, entry, number in multi):
            compounds.append(compound)
            columns += _parts(compound, cells, entry, len(names))
        else:
            columns.append(infer_column(name, cells, entry, len(names), findings.decimal))
            if not entry.choices and not entry.range:
                likely_codes[name] = _likely_codes(columns[-1], cells, findings.bare_na)
    sentinels.warn_of(likely_codes)
    _check_size(len(frame), len(columns))
    check_distinct([column.name for column in columns], "The table")
    if all(column.empty == 1 for column in columns):
        raise AskwiseError(
            "Every cell of the table is empty, apart from the target, so there is nothing to learn from. "
            "Check the file, and any missing codes that were given."
        )
    return columns, compounds


def _holds_row_names(name: str, cells: pd.Series) -> bool:
    """R and pandas write them as a first column with no name."""
    return is_unnamed(name) and cells.is_unique and not pd.api.types.is_float_dtype(cells.dtype)


def _likely_codes(column: Column, cells: pd.Series, bare_na: bool) -> list[str]:
    if isinstance(column, Category):
        return sentinels.among_categories(column.categories, bare_na)
    if isinstance(column, Number) and not sentinels.NUMBERS.isdisjoint([column.min, column.max]):
        return sentinels.among_numbers(column.read_all(cells)[0])
    return []


def _parts(compound: Compound, cells: pd.Series, entry: CodebookEntry, width: int) -> list[Column]:
    parts = compound.columns(cells).items()
    if compound.choices:
        return [Boolean(name, empty=round(float(flags.isna().mean()), 6)) for name, flags in parts]
    return [
        infer_column(name, halves, CodebookEntry(unit=entry.unit, range=entry.range), width)
        for name, halves in parts
    ]


def _check_size(rows: int, width: int) -> None:
    if not rows or not width:
        raise AskwiseError(
            f"The table has {rows} rows and {width} columns besides the target: nothing to learn from."
        )
    if width > limits.COLUMNS:
        raise AskwiseError(
            f"The table has {width:,} columns, and the limit is {limits.COLUMNS:,}. Leave some out."
        )
