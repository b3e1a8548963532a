"""What a person types into a page or the terminal, read by the model's own rules."""

from dataclasses import dataclass
from typing import Any

from askwise._store.fitted import Fitted
from askwise.errors import AskwiseError
from askwise.schema.columns import Number
from askwise.schema.table import TableSchema
from askwise.schema.typed import Convention, read_typed


@dataclass(frozen=True)
class TypedAnswer:
    value: Any
    """As a case takes it, or None if it is empty."""
    converted: str
    """If it came in another unit, the result to show, such as "4500 ng/mL"."""
    is_odd: bool
    """It is far from all of training, or is no step of its scale. It is most likely a slip."""
    doubt: str
    """If it is odd, or merely outside the range of training, a sentence that quotes that range."""


def table_schema(fitted: Fitted) -> TableSchema:
    if not isinstance(fitted.schema, TableSchema):
        raise AskwiseError("This model reads images, and patches cannot be typed in.")
    return fitted.schema


def read_answer(fitted: Fitted, name: str, given: Any, convention: Convention | None = None) -> TypedAnswer:
    """`name` is a column, or the source of several."""
    schema = table_schema(fitted)
    number = None if name in schema.compounds else schema.number_of(name, ("answers", name))
    typed = read_typed(schema, name, given, convention or Convention(), _question_for(fitted, name, number))
    column = None if number is None else schema.columns[number]
    value, shown = typed.answer, typed.shown or typed.answer
    is_odd = typed.far
    doubt = f"{shown} is far outside what training saw." if typed.far else ""
    if isinstance(column, Number) and isinstance(value, int | float):
        usual = f"{column.min:,.10g} to {column.max:,.10g} {column.unit}".strip()
        is_scale = column.integer and bool(column.values)
        if not column.min <= value <= column.max:
            doubt = f"{shown} is outside the usual range, {usual}."
            is_odd |= is_scale and not column.range
        elif is_scale and value != int(value):
            doubt = f"The usual answers are whole numbers, {usual}, and {shown} is not."
            is_odd = True
    return TypedAnswer(value, typed.shown, is_odd, doubt)


def _question_for(fitted: Fitted, name: str, column: int | None) -> str:
    """It may name the unit, as in "Serum cholesterol (mg/dl)"."""
    catalog = fitted.layout.catalog
    items = [] if column is None else [catalog.items[item] for item in catalog.sources[column]]
    questions = (item.question for item in items if len(item.columns) == 1 and item.question)
    return next(questions, fitted.schema.question_of(name))
