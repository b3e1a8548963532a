"""How one file writes its numbers and dates. A column that does not show it follows the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from askwise.errors import AskwiseError
from askwise.io import spelling
from askwise.io.reading import Reading


@dataclass(frozen=True)
class Conventions:
    decimal_comma: frozenset[str]
    """The columns in which a comma is the decimal mark."""
    day_first: Mapping[str, bool]
    """For each column of dates such as 01/02/2024 whose order is known."""

    @classmethod
    def of(
        cls, sample: Mapping[str, Sequence[str]], reading: Reading, separator: str | None, where: object
    ) -> Self:
        """From the first cells of each column."""
        sample = {name: list(dict.fromkeys(cells)) for name, cells in sample.items()}
        return cls(
            _comma_columns(sample, reading.decimal, separator, where), _day_orders(sample, reading.dates)
        )

    @property
    def columns(self) -> set[str]:
        """Those that need respelling."""
        return {*self.decimal_comma, *self.day_first}

    def respell(self, column: str, cell: str) -> str:
        """`cell` with a decimal point, or as an ISO date."""
        if column in self.day_first:
            days = spelling.to_days(cell, self.day_first[column])
            return cell if days is None else spelling.from_days(days)
        if "," not in cell and "." not in cell:
            return cell
        number = spelling.to_number(cell, ",")
        return cell if number is None else repr(number) if "," in cell else f"{number:.0f}"


def _comma_columns(
    sample: Mapping[str, Sequence[str]], decimal: str | None, separator: str | None, where: object
) -> frozenset[str]:
    sample = {name: cells[:200] for name, cells in sample.items() if _holds_numbers(cells)}
    if decimal is not None:
        return frozenset(sample if decimal == "," else ())
    marks = {name: spelling.decimal_mark(cells) for name, cells in sample.items()}
    shown = set(marks.values()) - {None}
    if shown == {","} and separator != ",":
        return frozenset(sample)
    if shown != {"."} and (shown or separator != ","):
        # Thousands points are only to be feared where semicolons or decimal commas show the locale.
        doubtful = ".," if separator == ";" or (shown and separator != ",") else ","
        for name in (name for name, mark in marks.items() if mark is None):
            _check_unambiguous(name, sample[name], doubtful, where)
    return frozenset(name for name, mark in marks.items() if mark == ",")


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Nearly all of them are numbers, so this is no column of ticked options such as "1,3" and "1,2,4"."""
    given = [cell for cell in cells[:20] if spelling.fold(cell) not in spelling.GAPS]
    return 10 * sum(not spelling.readings(cell) for cell in given) <= len(given)


def _check_unambiguous(name: str, cells: Sequence[str], marks: str, where: object) -> None:
    for cell in (cell for cell in cells if any(mark in cell for mark in marks)):
        if len(set((found := spelling.readings(cell)).values())) > 1:
            raise AskwiseError(
                f"In {where}, {cell!r} in the column {name!r} could be {found['.']:g} or {found[',']:g}. "
                "Rewrite that cell, or say which mark is the decimal one with --decimal . or --decimal ,"
            )


def _day_orders(sample: Mapping[str, Sequence[str]], dates: str | None) -> dict[str, bool]:
    dated = [name for name, cells in sample.items() if any(map(spelling.is_short_date, cells[:5]))]
    if dates is not None:
        return dict.fromkeys(dated, dates == "day-first")
    own = {name: order for name in dated if (order := spelling.day_order(sample[name])) is not None}
    return dict.fromkeys(dated, *set(own.values())) if len(set(own.values())) == 1 else own
