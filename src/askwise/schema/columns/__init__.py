"""The types of column, and how each turns an answer into a number.

One answer and a whole column go through the same `read`, so a live case equals its recorded row.
"""

from askwise.schema.columns.base import AnswerError, Column, distinct_cells, numbers_in
from askwise.schema.columns.category import Boolean, Category
from askwise.schema.columns.number import Number
from askwise.schema.columns.times import Date, Duration, TimeOfDay

__all__ = [
    "TYPES",
    "AnswerError",
    "Boolean",
    "Category",
    "Column",
    "Date",
    "Duration",
    "Number",
    "TimeOfDay",
    "distinct_cells",
    "numbers_in",
]

TYPES = {kind.type: kind for kind in (Column, Number, Date, TimeOfDay, Duration, Category, Boolean)}
