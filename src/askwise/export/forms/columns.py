"""How a column's cells are read, as lists that a program in another language can look answers up in.

The lists are made by giving the column itself each likely spelling, so they agree with it.
"""

import math

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError
from askwise.io.spelling import GAPS, to_number, to_range
from askwise.schema.columns import Category, Column, Number
from askwise.schema.nonanswers import REFUSALS

_EMPTY_WORDS = sorted(word for word in GAPS if not word.startswith(("#", "err:")))
"""A spreadsheet's error codes are left out, since there are dozens and no database holds them."""
_TRUTH_WORDS = ("true", "false", "t", "f", "yes", "no", "y", "n", "1", "0")


def column_record(column: Column) -> Record:
    declined = [*column.declined, *column.declined.values()]
    readings = _readings(column, [*_EMPTY_WORDS, *column.missing, *sorted(REFUSALS), *declined])
    record: Record = {
        "name": column.name,
        "type": column.type,
        "question": column.question,
        "empty": [text for text, value in readings.items() if value is None],
        "declined": [text for text, value in readings.items() if value is not None and math.isnan(value)],
    }
    if isinstance(column, Category):
        # Any answer that is neither a category nor empty is no evidence, so no list of those is needed.
        spellings = _readings(column, [*column.categories, *column.codes, *_TRUTH_WORDS, *_EMPTY_WORDS])
        positions = {
            text: int(value) for text, value in spellings.items() if value is not None and value >= 0
        }
        record |= {"categories": list(column.categories), "ordered": column.ordered, "spellings": positions}
    if isinstance(column, Number):
        record |= {
            "unit": column.unit,
            "range": column.range,
            "missing": _missing_ranges(column),
            "limits": _readings(column, list(column.censored)),
            "values": column.values,
        }
    return record


def _readings(column: Column, cells: list[object]) -> dict[str, float | None]:
    """What the column makes of each of `cells` in lower case. A whole number may also end in ".0"."""
    texts = [str(cell).strip().lower() for cell in cells]
    whole_numbers = [
        text.removesuffix(".0") for text in texts if text.removesuffix(".0").lstrip("-").isdecimal()
    ]
    texts += [number + ending for number in whole_numbers for ending in ("", ".0")]
    texts += [number.lstrip("0") or "0" for number in whole_numbers]
    readings = {}
    for text in dict.fromkeys(texts):
        try:
            readings[text] = column.read(text)
        except AskwiseError:
            continue
    return readings


def _missing_ranges(column: Number) -> list[list[float | None]]:
    """The missing codes that are ranges, such as "97..99". None is an open end."""
    ranges = [to_range(code) for code in column.missing if to_number(code) is None]
    return [[end if math.isfinite(end) else None for end in ends] for ends in ranges if ends]
