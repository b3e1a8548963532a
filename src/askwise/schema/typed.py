"""One answer as a person types it into a page: in their language's spelling, and perhaps in another unit."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from askwise.data.spelling import is_common_unit, readings, tidy, to_quantity
from askwise.errors import AskwiseError
from askwise.schema.columns import Column, Date, Number
from askwise.schema.encoding import read_answer
from askwise.schema.table import TableSchema


@dataclass(frozen=True)
class Convention:
    """How a language writes numbers and dates. None leaves it to what the model was trained on."""

    decimal: str | None = None
    day_first: bool | None = None

    @classmethod
    def of(cls, language: str) -> Self:
        """From a tag such as "de" or "en-GB". English with no country leaves the order of dates open."""
        import babel

        try:
            locale = babel.Locale.parse(language.replace("-", "_"))
        except (babel.UnknownLocaleError, ValueError):
            raise AskwiseError(
                f"{language!r:.40} is no language tag. Write one such as de or en-GB."
            ) from None
        decimal = locale.number_symbols["latn"]["decimal"]
        first_field = locale.date_formats["short"].pattern[0]
        return cls(decimal, None if str(locale) == "en" else {"d": True, "M": False}.get(first_field))


class Typed(NamedTuple):
    answer: Any
    """As a JSON type that means the same under any convention. None if it is empty."""
    shown: str = ""
    """The result with its unit, where that was converted."""
    far: bool = False


def read_typed(
    schema: TableSchema, name: str, text: Any, convention: Convention | None = None, question: str = ""
) -> Typed:
    """Read the answer to a column, or to one that was split. A unit that the `question` names counts."""
    typed = Typed(text)
    if name not in schema.compounds:
        try:
            typed = _read(schema.columns[schema.number_of(name)], text, convention or Convention(), question)
        except AskwiseError as error:
            error.field = ("known", name)
            raise
    case = schema.case({name: typed.answer})
    return typed._replace(far=bool(schema.unusual(case.values).any())) if case.answered.any() else Typed(None)


def _read(column: Column, text: Any, convention: Convention, question: str) -> Typed:
    if isinstance(column, Number) and isinstance(text, str):
        column = replace(column, unit=column.unit or _unit_in(question))
        text = _with_one_reading(text, convention.decimal)
    if isinstance(column, Date) and isinstance(text, str) and not column.is_missing(text):
        if convention.day_first is not None:
            column = replace(column, day_first=convention.day_first)
        text = _with_marks(tidy(text))
    value = read_answer(column, text, True, {})
    if value is None or math.isnan(value):
        return Typed(column.declined_label(text))
    if isinstance(column, Number) and isinstance(text, str):
        return _number(column, text, value)
    return Typed(column.spell(value))


def _number(column: Number, text: str, value: float) -> Typed:
    quantity = to_quantity(text)
    if quantity is None:
        return Typed(column.spell(value))
    answer = column.spell(value)
    shown = f"{answer:.12g}"
    if quantity.limit:
        limit = read_answer(replace(column, range=None), f"{quantity.amount} {quantity.unit}", True, {})
        shown = f"{quantity.limit}{limit:.12g}"
        answer = _with_one_reading(shown, ".")
    return Typed(answer, f"{shown} {column.unit}" if column.is_foreign(quantity.unit) else "")


def _with_one_reading(text: str, decimal: str | None) -> str:
    """2.500 is written out as the number that it is under the `decimal` mark."""
    quantity = to_quantity(text)
    found = readings(quantity.amount) if quantity else {}
    if quantity is None or decimal is None or len(set(found.values())) < 2:
        return text
    return f"{quantity.limit}{found['.' if decimal == '.' else ',']:.4f} {quantity.unit}".strip()


def _unit_in(question: str) -> str:
    """As in "Cholesterol (mg/dl)" or "Age in years"."""
    match = re.search(r"(?:[(\[](?:in )?([^()\[\]]{1,24})[)\]]|\bin (\S{1,24}?))[\s?:.]*$", question)
    unit = (match[1] or match[2]) if match else ""
    return unit if is_common_unit(unit) else ""


def _with_marks(text: str) -> str:
    """A phone's keypad has no slash, so 030425 stands for 03/04/25. 20250403 is an ISO date."""
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])\d\d", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:]}"
    return re.sub(r"^(\d\d) ?(\d\d) ?(\d\d|\d{4})$", r"\1/\2/\3", text)
