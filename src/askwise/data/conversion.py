"""Turning a file's text into numbers, dates and truths, where that loses nothing.

First its numbers and dates are respelt in the usual way. A column that does not show how it writes them
follows the others. Then each column gets its dtype. Some codes only look like numbers, and stay text: 007,
diagnoses such as 250.10, and ticked options such as "1,3".
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askwise.data import spelling, times
from askwise.data.reading import Reading
from askwise.data.spelling import GAPS, category_key, fold, name_key, to_quantity
from askwise.errors import AskwiseError, listing, warn

Sample = Mapping[str, Sequence[str]]
"""The first cells of each column."""

_TWO_READINGS = r"^(-?[1-9]\d{0,2}\.\d{3})$"
"""1.234 could still be taken for thousands, so it is respelt as 1.2340."""
_NAMED_AS_CODES = re.compile(r"icd|code|diag|\bdx|procedure|cause|version|section|chapter")
_ICD_9 = re.compile(r"\d{3}(\.\d\d?)?")
_TICKED = re.compile(r"[1-9]\d?(,[1-9]\d?)*")
_GAPS = pa.array([spelt for gap in GAPS - {"none"} for spelt in (gap, gap.upper())])
_OPPOSITES = [{"yes", "no"}, {"y", "n"}, {"true", "false"}, {"positive", "negative"}, {"pos", "neg"}]
_ONE = pa.scalar(1.0)
_SAMPLE_ROWS = 500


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
    given = [cell for cell in cells[:20] if fold(cell) not in GAPS]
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
        name: (day_first, last_years.get(name_key(name)) or times.last_year_of(sample[name]))
        for name, day_first in orders.items()
    }


def typed(name: str, texts: pa.ChunkedArray, bare_na: bool) -> pd.Series:
    """Plain numbers, and true and false, get their dtype. Anything else stays text.

    With `bare_na`, NA beside yes and no is an empty cell.
    """
    numbers = plain_numbers(texts)
    if numbers is None:
        return _words(texts, bare_na)
    if are_codes(name, texts, numbers):
        return texts.to_pandas()
    if numbers.null_count == len(numbers) or _any(pc.match_substring(texts[:100], ".")):
        return numbers.to_pandas()
    try:
        integers = pc.cast(pc.if_else(numbers.is_valid(), texts, None), pa.int64())
    except pa.ArrowInvalid:
        return numbers.to_pandas()
    return _series(integers, pd.Int64Dtype())


def _words(texts: pa.ChunkedArray, bare_na: bool) -> pd.Series:
    words = set(pc.utf8_lower(texts.unique().drop_null()).unique()[:4].to_pylist())
    if bare_na and "na" in words and words - {"na"} in _OPPOSITES:
        texts = _without(texts, pa.array(["NA"], texts.type))
        words = set(pc.utf8_lower(texts.unique().drop_null()).to_pylist())
    if words <= {"true", "false"}:
        return _series(pc.equal(pc.utf8_lower(texts), "true"), pd.BooleanDtype())
    return texts.to_pandas()


def plain_numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A whole column as floats, fast, if each cell is a plain number or a gap."""
    gaps = _GAPS.cast(texts.type)
    try:
        pc.cast(_without(texts[:20], gaps), pa.float64())  # A cast that fails is slow on a long column.
        return pc.cast(_without(texts, gaps), pa.float64())
    except pa.ArrowInvalid:
        return None


def are_codes(name: str, texts: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether `numbers` would lose what the texts say: the zeros of 007 or 250.10, or the grade "-"."""
    with_zero = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.greater_equal(numbers, _ONE)))
    if len(with_zero) and _any(pc.match_substring_regex(with_zero, r"^0\d+$")):
        return True
    if numbers.null_count and _any(pc.starts_with(texts, "+")) and _any(pc.equal(texts, "-")):
        return True
    sample = texts[:_SAMPLE_ROWS]
    if not _any(pc.match_substring_regex(sample, r"\.\d+0$")):
        return False
    return are_decimal_codes(name, Counter(sample.drop_null().to_pylist()))


def are_decimal_codes(name: str, counts: Mapping[str, int]) -> bool:
    """Whether a column of numbers holds codes, because both 250.1 and 250.10 recur in it.

    Doses typed by hand can look the same. So the column must be named like codes, or all its cells must have
    the form of a diagnosis. Otherwise a warning leaves it open.
    """
    if _NAMED_AS_CODES.search(name_key(name)):
        return bool(twin_spellings(counts))
    recurring = [text for text, count in counts.items() if count > 1]
    twins = twin_spellings(recurring)
    if not twins or len(recurring) <= len(counts) / 2:
        return False
    if all(_ICD_9.fullmatch(text) for text in counts if fold(text) not in GAPS):
        return True
    warn(
        f"In {name!r}, {listing(twins)} are read as one number. "
        "If they are different codes, name the column in --categorical."
    )
    return False


def twin_spellings(texts: Iterable[object]) -> list[str]:
    """The first two texts that are one number with more or fewer zeros after the point, if there are any."""
    seen: dict[str, str] = {}
    for text in texts:
        if isinstance(text, str) and re.fullmatch(r"\d+\.\d+", text := text.strip()):
            first = seen.setdefault(category_key(text), text)
            if first != text:
                return [first, text]
    return []


def need_text(categories: Iterable[object]) -> bool:
    """Whether a category would be lost if a file's cells became numbers, as "250.10" and "-" would."""
    texts = [fold(category) for category in categories if isinstance(category, str)]
    return any(text in GAPS or (text.endswith("0") and category_key(text) != text) for text in texts)


def may_be_ticked(texts: Iterable[object]) -> bool:
    """Whether cells such as "1,3" look more like lists of ticked options than like decimal commas."""
    given = {fold(text) for text in texts} - GAPS
    if not all(map(_TICKED.fullmatch, given)):
        return False
    lists = [[int(code) for code in text.split(",")] for text in given]
    if any(len(set(codes)) < len(codes) for codes in lists):
        return False
    leading = {codes[0] for codes in lists}
    following = {code for codes in lists for code in codes[1:]}
    if following <= {5, 25, 75}:  # Halves and quarters.
        return False
    rising = all(codes == sorted(codes) for codes in lists)
    return following <= leading or (rising and not leading.isdisjoint(following))


def as_arrow(cells: pd.Series) -> pa.ChunkedArray:
    array = pa.array(cells, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _series(values: pa.ChunkedArray, nullable: object) -> pd.Series:
    return values.to_pandas(types_mapper=lambda _: nullable if values.null_count else None)


def _without(texts: pa.ChunkedArray, gaps: pa.Array) -> pa.ChunkedArray:
    found = pc.is_in(texts, gaps)
    return pc.if_else(found, None, texts) if _any(found) else texts


def _any(truths: pa.ChunkedArray) -> bool:
    return bool(pc.any(truths).as_py())
