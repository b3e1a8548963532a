"""The options that settle how a file is read, and what a table remembers of its reading."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from askwise._utils.arrays import Bools, Floats
from askwise.data.spelling import category_key, in_double, name_key, to_number, to_range
from askwise.errors import AskwiseError, listing

REPEATS = ("first", "last", "min", "max", "mean")
_KEY = "askwise"


@dataclass(frozen=True)
class Origin:
    """What reading found out about a table, beyond its cells.

    It travels in a DataFrame's `attrs`, so it reaches `fit` after columns or rows have been dropped. A model
    stores it, and reads later tables to match.
    """

    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `Reading` that hold for later tables too."""
    decimal: str | None = "."
    """The file's decimal mark. With None, each later file shows its own."""
    separator: str | None = None
    bare_na: bool = False
    """Whether NA could mean an empty cell, since the file does not show by quotes that it is a word."""
    id_column: str | None = None
    """The column by which several rows were joined into one case."""
    result_units: dict[str, str] = field(default_factory=dict)
    """For the key of each result of a long table, what its column of units said."""
    renamed: list[str] = field(default_factory=list)
    """The names that repeated columns were given."""
    codebook: list[dict[str, str]] = field(default_factory=list)
    """The questions, labels and missing codes that the file holds, as the rows of a codebook."""
    na_is_word: bool = False
    """Whether NA is a category like any other, with quotes or without."""
    percent_is_fraction: bool = False
    """Whether a workbook's 33% is 0.33 in a column that has no unit."""
    joins_header_rows: bool = True
    """Whether a column's name is made of all the rows of its header."""
    joins_instruments: bool = True
    """Whether REDCap's repeated instruments make one case for each record."""

    @classmethod
    def of(cls, frame: pd.DataFrame | pd.Series) -> Self:
        return cls(**json.loads(frame.attrs.get(_KEY, "{}")))

    def attach_to(self, frame: pd.DataFrame) -> None:
        # As one string, since pandas copies `attrs` in every operation and writes them to Parquet as JSON.
        if self != Origin():
            frame.attrs[_KEY] = json.dumps(asdict(self))


@dataclass(frozen=True)
class TrainingForm:
    """What a fitted model knows of its table. It settles what a later file leaves open."""

    origin: Origin
    last_years: Mapping[str, int]
    """For the key of each column of dates, the latest year that two digits can stand for."""
    verbatim: tuple[str, ...]
    """Columns of codes, which must not become numbers."""
    units: Mapping[str, str]
    """For the key of each column of numbers, its unit, which may be empty."""
    booleans: frozenset[str]
    """The keys of the columns of true and false."""


@dataclass(frozen=True)
class Reading:
    """How to read a table. Whatever is left out is found from the file.

    A model that is fitted on the table stores `missing`, `header_rows`, `multi`, `long` and `repeats`.

    Parameters
    ----------
    separator : str, optional
        One character, or "tab".
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The name of a text encoding, such as "cp1251".
    sheet : str, optional
        The sheet of a workbook.
    dates : {"day-first", "month-first"}, optional
        The order of dates such as 01/02/2024.
    categorical : list of str
        Columns that hold categories, whatever they look like.
    missing : list of str, or dict
        Codes that mean an empty cell: "-99" in every column, or "bmi=-99" or ``{"bmi": -99}`` in one.
    header_rows : int, optional
        How many rows the header has. With 0 the columns are named x0, x1, ...
    multi : list of str
        Columns that hold several choices in a cell.
    long : list of str
        For a table with one row for each result: the columns of the case's id, the name and the value.
    repeats : {"first", "last", "min", "max", "mean"}, optional
        Which of a case's repeated results counts. "first" and "last" go by the date where there is one, and
        otherwise by the order of the rows. Without it, the earliest by date counts.

    Examples
    --------
    >>> import pandas as pd
    >>> from askwise.data.tables import Reading, read_table
    >>> read_table(pd.DataFrame({"bmi": [24.5, -99]}), Reading(missing=["-99"])).bmi.tolist()
    [24.5, nan]
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    dates: str | None = None
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    header_rows: int | None = None
    multi: tuple[str, ...] = ()
    long: tuple[str, ...] = ()
    repeats: str | None = None
    trained: TrainingForm | None = field(default=None, repr=False, compare=False)
    """Set by a model that reads a later file."""

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        long = self.long.split(",") if isinstance(self.long, str) else self.long
        object.__setattr__(self, "long", _texts(long))
        object.__setattr__(self, "missing", _texts(self.missing))
        object.__setattr__(self, "multi", _texts(self.multi))
        self._check_text_options()
        self._check_layout_options()

    @property
    def origin(self) -> Origin:
        """That of the training table, where a model is reading."""
        return self.trained.origin if self.trained else Origin()

    @property
    def named_columns(self) -> list[str]:
        """The columns that `multi` and `missing` name."""
        of_codes = [entry.rpartition("=")[0] for entry in self.missing]
        return [*self.multi, *filter(None, of_codes)]

    def missing_in(self, column: object) -> list[str]:
        """The missing codes of one column. In a long table, those of the values hold for every result."""
        names = {"", name_key(column), *map(name_key, self.long[2:])}
        parts = (entry.rpartition("=") for entry in self.missing)
        return [code.strip() for name, _, code in parts if name_key(name) in names]

    def _check_text_options(self) -> None:
        separator = "," if self.separator is None else self.separator
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise AskwiseError(f"--separator takes one character, such as ';', or tab; not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise AskwiseError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise AskwiseError(f"--dates takes day-first or month-first, not {self.dates!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise AskwiseError(
                f"--encoding takes a name such as utf-8, utf-16 or cp1252, not {self.encoding!r}."
            ) from None

    def _check_layout_options(self) -> None:
        if self.header_rows is not None and self.header_rows not in range(21):
            raise AskwiseError(f"--header-rows takes a whole number from 0 to 20, not {self.header_rows!r}.")
        if self.long and not len(self.long) == len(set(self.long) - {""}) == 3:
            raise AskwiseError(
                "--long takes three columns, ID,NAME,VALUE, as in --long patient,test,result; "
                f"not {listing(self.long)}."
            )
        if self.repeats not in (None, *REPEATS):
            raise AskwiseError(f"--repeats takes one of {listing(REPEATS)}; not {self.repeats!r}.")
        for entry in self.missing:
            if not entry.rpartition("=")[2]:
                raise AskwiseError(f"--missing takes CODE or COLUMN=CODE, as in bmi=-99; not {entry!r}.")


class MissingCodes:
    """A code is a word, a number in any spelling, or a range of numbers such as "97..99"."""

    def __init__(self, codes: Iterable[object]) -> None:
        self._keys = {category_key(code) for code in codes}
        numbers = [number for key in self._keys if (number := to_number(key)) is not None]
        self._ranges = [(number, number) for number in numbers]
        self._ranges += [ends for key in self._keys if (ends := to_range(key))]

    def holds(self, cell: Any) -> bool:
        key = category_key(cell)
        if key in self._keys:
            return True
        number = to_number(key)
        return number is not None and self.holds_number(number)

    def holds_number(self, number: float) -> bool:
        return any(low <= number <= high for low, high in self._ranges)

    def among(self, numbers: Floats) -> Bools:
        found = np.zeros(len(numbers), bool)
        for low, high in self._ranges:
            found |= (low <= numbers) & (numbers <= high)
        return found

    def emptied(self, cells: pd.Series) -> pd.Series:
        """`cells` with nulls in place of the codes."""
        if not self._keys:
            return cells
        if types.is_integer_dtype(cells.dtype) or types.is_float_dtype(cells.dtype):
            found = self.among(in_double(cells).to_numpy(float, na_value=np.nan))
        else:
            positions, distinct = pd.factorize(cells.astype("string"))
            found = np.array([*map(self.holds, distinct), False])[positions]
        if not found.any():
            return cells
        if types.is_integer_dtype(cells.dtype):
            cells = cells.convert_dtypes()  # Or the classes 0 and 1 would become 0.0 and 1.0.
        cells = cells.mask(found)
        is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        if is_categorical:
            cells = cells.cat.remove_categories([code for code in cells.cat.categories if self.holds(code)])
        return cells


def _texts(given: Any) -> tuple[str, ...]:
    """One value or several, as a tuple of text. A dict gives "key=value" for each value."""
    if given is None:
        return ()
    if isinstance(given, Mapping):
        return tuple(f"{key}={text}" for key, values in given.items() for text in _texts(values))
    values = [given] if isinstance(given, str | int | float) else given
    return tuple(str(value).strip() for value in values)
