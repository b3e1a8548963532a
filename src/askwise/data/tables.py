"""The documented import path of the table reader."""

from askwise.io.reading import Reading
from askwise.io.tables import read_table

__all__ = ["Reading", "read_table"]
