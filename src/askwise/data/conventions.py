"""How one file writes its numbers and dates. A column that does not show it follows the others."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from askwise.data import spelling, times
from askwise.data.codes import may_be_ticked
from askwise.data.reading import Reading
from askwise.data.spelling import to_quantity
from askwise.errors import AskwiseError, listing

Sample = Mapping[str, Sequence[str]]
"""The first cells of each column."""

_TWO_READINGS = r"^(-?[1-9]\d{0,2}\.\d{3})$"
"""1.234 could still be taken for thousands, so it is respelt as 1.2340."""


@dataclass(frozen=True)
class Conventions:
    marks: Mapping[str, str]
    """The decimal mark of each column whose numbers are respelt."""
    dates: Mapping[str, tuple[bool, int]]
    """For each column of dates such as 01/02/24 whose order is known: day first, and the latest year."""

    @classmethod
    def of(cls, sample: Sample, reading: Reading, separator: str | None, where: object) -> Self:
        return cls(_decimal_marks(sample, reading, separator, where), _date_forms(sample, reading))

    @property
    def decimal(self) -> str:
        """The file's own mark."""
        return "," if "," in self.marks.values() else "."

    def respell(self, column: str, cell: str) -> str:
        """`cell` with a decimal point, or as an ISO date."""
        if column in self.dates:
            days = times.to_days(cell, *self.dates[column])
            return cell if days is None else times.from_days(days)
        mark = self.marks[column]
        quantity = to_quantity(cell) if "," in cell or "." in cell else None
        number = quantity and spelling.to_number(quantity.amount, mark)
        if quantity is None or number is None:
            return cell
        plain = repr(number) if mark in quantity.amount else f"{number:.0f}"
        return spelling.tidy(cell).replace(quantity.amount, re.sub(_TWO_READINGS, r"\g<1>0", plain), 1)

    def respell_all(self, column: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if column not in self.dates:
            if column not in self.marks:
                return cells
            simple = pc.match_substring_regex(cells, rf"^-?\d+([{self.marks[column]}]\d+)?$")
            if pc.all(simple).as_py():
                return pc.replace_substring_regex(
                    pc.replace_substring(cells, ",", "."), _TWO_READINGS, r"\10"
                )
        distinct = cells.unique().drop_null()
        respelt = pa.array([self.respell(column, cell) for cell in distinct.to_pylist()], cells.type)
        return pc.take(respelt, pc.index_in(cells, distinct))


def _decimal_marks(sample: Sample, reading: Reading, separator: str | None, where: object) -> dict[str, str]:
    """The mark of each column to respell. The option decides, then what the file shows, then training."""
    trained = reading.origin.decimal if reading.trained else None
    may_use_commas = separator == ";" or "," in (reading.decimal, trained)
    if not may_use_commas and not any("," in "".join(cells) for cells in sample.values()):
        return {}
    distinct = {name: list(dict.fromkeys(cells)) for name, cells in sample.items()}
    amounts = {name: _amounts(cells[:200]) for name, cells in distinct.items() if _holds_numbers(cells)}
    if reading.decimal is not None:
        marks = dict.fromkeys(amounts, reading.decimal)
    else:
        ticked = [name for name in amounts if reading.trained is None and may_be_ticked(distinct[name])]
        certain = {name: cells for name, cells in amounts.items() if name not in ticked}
        marks = _shown_marks(certain, reading, separator, where)
        if ticked and "," in marks.values():
            raise AskwiseError(
                f"In {where}, the commas in {listing(ticked)} could be decimal commas or could part choices. "
                "For choices name the column in --multi; for numbers give --decimal ,"
            )

    def could_be_misread(name: str) -> bool:
        """Whether the model's own mark could give numbers with a point another meaning."""
        return trained == "," or (trained == "." and "," in "".join(amounts[name]))

    return {name: mark for name, mark in marks.items() if mark == "," or could_be_misread(name)}


def _shown_marks(amounts: Sample, reading: Reading, separator: str | None, where: object) -> dict[str, str]:
    """The mark of each column that shows one, or that can follow the other columns or training."""
    marks = {name: mark for name, cells in amounts.items() if (mark := spelling.decimal_mark(cells))}
    shown = set(marks.values())
    if shown == {"."} or (shown == {","} and separator != ","):
        return dict.fromkeys(amounts, shown.pop())
    usual = _mark_of_training(reading, separator)
    # Thousands points are only to be feared where semicolons or decimal commas show the locale.
    may_group_by_points = separator == ";" or (bool(shown) and separator != ",")
    for name in [name for name in amounts if name not in marks]:
        if separator == "," and "," not in "".join(amounts[name]):
            marks[name] = "."
        elif usual and shown <= {usual}:
            marks[name] = usual
        elif shown or separator != ",":
            _check_unambiguous(name, amounts[name], ".," if may_group_by_points else ",", where)
    return marks


def _mark_of_training(reading: Reading, separator: str | None) -> str | None:
    """A point in training says nothing of a file with other separators, which may be from another locale."""
    trained = reading.origin
    if reading.trained is None or (trained.decimal == "." and trained.separator != separator):
        return None
    return trained.decimal


def _amounts(cells: Sequence[str]) -> list[str]:
    """The cells that have a mark, without their limits and units."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    bare = (cell if cell[-1:].isdigit() and cell[0].isdigit() else _amount(cell) for cell in marked)
    return [amount for amount in bare if amount and not amount.endswith(".")]


def _amount(cell: str) -> str | None:
    quantity = to_quantity(cell)
    return quantity.amount if quantity else None


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Nearly all of them are numbers, so this is no column of ticked options such as "1,3" and "1,2,4"."""
    given = [cell for cell in cells[:20] if spelling.fold(cell) not in spelling.GAPS]
    return 10 * sum(to_quantity(cell) is None for cell in given) <= len(given)


def _check_unambiguous(name: str, cells: Sequence[str], marks: str, where: object) -> None:
    for cell in cells:
        found = spelling.readings(cell) if any(mark in cell for mark in marks) else {}
        if len(set(found.values())) > 1:
            raise AskwiseError(
                f"In {where}, {cell!r} in the column {name!r} could be {found['.']:g} or {found[',']:g}. "
                "Rewrite that cell, or say which mark is the decimal one with --decimal . or --decimal ,"
            )


def _first_distinct(cells: Sequence[str]) -> list[str]:
    return list(islice(dict.fromkeys(cells), 5))


def _date_forms(sample: Sample, reading: Reading) -> dict[str, tuple[bool, int]]:
    dated = [name for name, cells in sample.items() if any(map(times.is_short_date, _first_distinct(cells)))]
    if reading.dates is not None:
        orders = dict.fromkeys(dated, reading.dates == "day-first")
    else:
        orders = {name: order for name in dated if (order := times.day_order(sample[name])) is not None}
        if len(shown := set(orders.values())) == 1:
            orders = dict.fromkeys(dated, shown.pop())
    last_years = reading.trained.last_years if reading.trained else {}
    return {
        name: (day_first, last_years.get(spelling.name_key(name)) or times.last_year_of(sample[name]))
        for name, day_first in orders.items()
    }
