"""The columns of a whole training table."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from askwise._utils import limits
from askwise.errors import AskwiseError, listing, warn
from askwise.io.header import is_unnamed
from askwise.io.notes import Notes
from askwise.io.reading import Reading
from askwise.io.shape_hints import warn_of_shape
from askwise.io.spelling import Names, category_key
from askwise.io.tables import check_distinct
from askwise.schema.codebook import Codebook, Entry
from askwise.schema.columns import Boolean, Category, Column
from askwise.schema.inference import infer_column
from askwise.schema.inference.splits import infer_split
from askwise.schema.nonanswers import LIKELY_CODES
from askwise.schema.splits import Split


def infer_columns(frame: pd.DataFrame, notes: Notes, codebook: Codebook) -> tuple[list[Column], list[Split]]:
    """The model's columns, and how some of them are cut from one column of `frame`."""
    names = [str(label).strip() for label in frame.columns]
    _check_size(len(frame), len(names))
    check_distinct(names, "The table")
    reading = Reading(**notes.options)
    multi = set(map(Names(names).find, reading.multi))
    if notes.id_column is None:
        warn_of_shape(frame)
    columns: list[Column] = []
    splits: list[Split] = []
    for number, (name, (_, cells)) in enumerate(zip(names, frame.items(), strict=True)):
        if name == notes.id_column:
            continue
        entry = codebook.entry(name)
        entry = replace(entry, missing=[*entry.missing, *reading.missing_in(name)])
        if number == 0 and _holds_row_names(name, cells):
            columns.append(Column(name, empty=0.0))
        elif split := infer_split(name, cells, entry, number in multi):
            splits.append(split)
            columns += _parts(split, cells, entry)
        else:
            columns.append(infer_column(name, cells, entry, notes.decimal))
    _warn_of_likely_codes(columns, codebook, notes.bare_na)
    _check_size(len(frame), len(columns))
    check_distinct([column.name for column in columns], "The table")
    if all(column.empty == 1 for column in columns):
        raise AskwiseError(
            "Every cell of the table is empty, apart from the target, so there is nothing to learn from. "
            "Check the file, and any missing codes that were given."
        )
    return columns, splits


def _holds_row_names(name: str, cells: pd.Series) -> bool:
    """R and pandas write them as a first column with no name."""
    return is_unnamed(name) and cells.is_unique and not pd.api.types.is_float_dtype(cells.dtype)


def _warn_of_likely_codes(columns: Sequence[Column], codebook: Codebook, bare_na: bool) -> None:
    """Warn of categories such as UNK. An NA that a file has quoted, or that pandas has kept, is a word."""
    suspect = LIKELY_CODES if bare_na else LIKELY_CODES - {"na"}
    names_by_code: dict[str, list[str]] = {}
    for column in columns:
        if isinstance(column, Category) and not codebook.entry(column.name).choices:
            for code in column.categories:
                if category_key(code) in suspect:
                    names_by_code.setdefault(str(code), []).append(column.name)
    for code, names in names_by_code.items():
        warn(
            f"{code!r} is read as a category of {listing(names)}. "
            f"If it means an empty cell, give --missing {code}."
        )


def _parts(split: Split, cells: pd.Series, entry: Entry) -> list[Column]:
    parts = split.columns(cells).items()
    if split.choices:
        return [Boolean(name, empty=round(float(flags.isna().mean()), 6)) for name, flags in parts]
    return [infer_column(name, halves, Entry(unit=entry.unit, range=entry.range)) for name, halves in parts]


def _check_size(rows: int, width: int) -> None:
    if not rows or not width:
        raise AskwiseError(
            f"The table has {rows} rows and {width} columns besides the target: nothing to learn from."
        )
    if width > limits.COLUMNS:
        raise AskwiseError(
            f"The table has {width:,} columns, and the limit is {limits.COLUMNS:,}. Leave some out."
        )
