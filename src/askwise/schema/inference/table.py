"""The columns of a whole training table."""

from dataclasses import replace

import pandas as pd

from askwise._utils import limits
from askwise.errors import AskwiseError
from askwise.io.findings import Findings
from askwise.io.header import is_unnamed
from askwise.io.reading import Reading
from askwise.io.shape_hints import warn_of_shape
from askwise.io.spelling import Names
from askwise.io.tables import check_distinct
from askwise.schema import sentinels
from askwise.schema.codebook import Codebook, CodebookEntry
from askwise.schema.columns import Boolean, Category, Column, Number
from askwise.schema.compound import Compound
from askwise.schema.inference import infer_column
from askwise.schema.inference.compound import infer_compound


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
            columns += _parts(compound, cells, entry)
        else:
            columns.append(infer_column(name, cells, entry, findings.decimal))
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


def _parts(compound: Compound, cells: pd.Series, entry: CodebookEntry) -> list[Column]:
    parts = compound.columns(cells).items()
    if compound.choices:
        return [Boolean(name, empty=round(float(flags.isna().mean()), 6)) for name, flags in parts]
    return [
        infer_column(name, halves, CodebookEntry(unit=entry.unit, range=entry.range))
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
