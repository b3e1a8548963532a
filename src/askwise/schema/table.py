"""The columns of a table, and its rows as cases."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from askwise._utils import limits
from askwise._utils.arrays import Record
from askwise.errors import AskwiseError, listing, suggestion, warn
from askwise.io.spelling import Names, misspelling
from askwise.io.tables import check_distinct, read_table
from askwise.schema.cases import Cases, Schema
from askwise.schema.columns import TYPES, Category, Column
from askwise.schema.inference import infer_column

_BY_POSITION = "position"
"""The name of the header of a frame that was made from an array."""

Unseen = dict[str, Any]
"""For each column that held a category that training never saw, the first of them."""


def as_frame(X: Any, expect: Sequence[str] = ()) -> pd.DataFrame:
    """A DataFrame, a path, a list of dicts, or an array whose columns get the names x0, x1, ..."""
    if isinstance(X, pd.DataFrame | str | os.PathLike):
        return read_table(X, expect=expect)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(X))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise AskwiseError("X is one dict, but a table is needed. For a single case, pass [X].")
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
    array = check_array(np.array(X, dtype=object) if mixed else X, dtype=None, ensure_all_finite=False)
    names = pd.Index([f"x{number}" for number in range(array.shape[1])], name=_BY_POSITION)
    return pd.DataFrame(array, columns=names, copy=False).infer_objects()


class TableSchema(Schema):
    def __init__(self, columns: Sequence[Column], header: Sequence[str], named: bool = True) -> None:
        self.columns = list(columns)
        self.header = list(header)
        """All the columns of the training table, those left out too."""
        self.named = named
        """False if the training table was an array."""
        self.names = [column.name for column in columns]
        self.levels = np.array([column.levels for column in columns], dtype=int)
        self._names, self._header = Names(self.names), Names(self.header)
        self._empty = np.full((1, len(columns)), np.nan)

    @classmethod
    def infer(cls, frame: pd.DataFrame) -> Self:
        rows, width = frame.shape
        if not rows or not width:
            raise AskwiseError(
                f"The table has {rows} rows and {width} columns besides the target: nothing to learn from."
            )
        if width > limits.COLUMNS:
            raise AskwiseError(
                f"The table has {width:,} columns, and the limit is {limits.COLUMNS:,}. Leave some out."
            )
        names = [str(label).strip() for label in frame.columns]
        check_distinct(names, "The table")
        columns = [infer_column(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
        return cls(columns, names, frame.columns.name != _BY_POSITION)

    def only(self, columns: Sequence[int]) -> "TableSchema":
        """Without the other columns, which are still accepted and ignored."""
        return TableSchema([self.columns[number] for number in columns], self.header, self.named)

    def number_of(self, name: object, field: tuple[str, ...] = ()) -> int:
        number = self._names.find(name)
        if number is None:
            raise AskwiseError(f"There is no column {listing([name])}. {suggestion(name, self.names)}", field)
        return number

    def encode(self, X: Any) -> Cases:
        frame = as_frame(X, self.names)
        cases, unseen = self.read(frame, self.locate(frame))
        warn_of_unseen(unseen)
        return cases

    def batches(self, data: Any, size: int) -> Iterator[Cases]:
        cases = self.encode(data)
        if not len(cases):
            raise AskwiseError("The data has no cases. It needs a row for each one below its header.")
        return (cases[start : start + size] for start in range(0, len(cases), size))

    def locate(self, frame: pd.DataFrame) -> list[int | None]:
        """Where each column is in `frame`. Those that it lacks get one warning."""
        labels = [str(label).strip() for label in frame.columns]
        meant = [self._header.find(label) for label in labels]
        unnamed = not self.named or not any(isinstance(label, str) for label in frame.columns)
        if frame.columns.name == _BY_POSITION or (unnamed and set(meant) == {None}):
            if len(labels) != len(self.header):
                raise AskwiseError(
                    f"X has {len(labels)} features, but askwise is expecting {len(self.header)} features as "
                    "input. An array needs the columns of training in their order; a DataFrame goes by name."
                )
            return [self._header.exact[name] for name in self.names]
        found = [(self.header[number], at) for at, number in enumerate(meant) if number is not None]
        check_distinct([name for name, _ in found if name in self._names.exact], "The data")
        positions = dict(found)
        if absent := [name for name in self.names if name not in positions]:
            self._report(
                absent, [label for label, number in zip(labels, meant, strict=True) if number is None]
            )
        return [positions.get(name) for name in self.names]

    def _report(self, absent: list[str], strangers: list[str]) -> None:
        if len(absent) == len(self.names):
            raise AskwiseError(
                f"The data has none of the model's columns, which are {listing(absent)}. "
                f"It has {listing(strangers) or 'no others'}. Check the file and its header."
            )
        for name in absent[:100]:
            if slip := misspelling(name, strangers):
                raise AskwiseError(
                    f"The data has no column {name!r}, but has {slip!r}, which looks like a misspelling. "
                    f"Rename it; or if it is something else, add an empty column {name!r}."
                )
        warn(f"The data has no column {listing(absent)}. Such a column counts as empty in every row.")

    def read(
        self, frame: pd.DataFrame, positions: Sequence[int | None], first_row: int = 0
    ) -> tuple[Cases, Unseen]:
        """Encode a frame, or one chunk of a long file, with no warning."""
        values = np.full((len(self.columns), len(frame)), np.nan)
        answered = np.zeros(values.shape, dtype=bool)
        unseen: Unseen = {}
        for number, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            if position is not None:
                cells = frame.iloc[:, position]
                values[number], answered[number] = column.read_all(cells, first_row)
                if (
                    isinstance(column, Category)
                    and (new := answered[number] & np.isnan(values[number])).any()
                ):
                    unseen[column.name] = cells.iloc[new.argmax()]
        return Cases(np.ascontiguousarray(values.T), np.ascontiguousarray(answered.T)), unseen

    def case(self, known: Mapping[Any, Any], strict: bool = True) -> Cases:
        values, answered = self._empty.copy(), np.zeros(self._empty.shape, dtype=bool)
        unseen: Unseen = {}
        for name, answer in known.items():
            number = self._names.exact.get(name)
            if number is None:
                if (meant := self._header.find(name)) is not None and self.header[meant] not in self.names:
                    continue
                number = self.number_of(name, ("known", str(name)))
            column = self.columns[number]
            try:
                value = column.read(answer)
                if value is None:
                    continue
                if answered[0, number]:
                    raise AskwiseError(f"{column.name!r} is given twice, in two spellings. Keep one.")
                if value != value and isinstance(column, Category):
                    if strict:
                        raise AskwiseError(column.unseen(answer))
                    unseen[column.name] = answer
            except AskwiseError as error:
                raise AskwiseError(str(error), ("known", str(name))) from None
            values[0, number], answered[0, number] = value, True
        warn_of_unseen(unseen)
        return Cases(values, answered)

    def describe(self) -> list[Record]:
        return [column.describe() for column in self.columns]

    def spell(self, column: int, value: Any) -> Any:
        return None if np.isnan(value) else self.columns[column].spell(value)

    def to_record(self) -> Record:
        columns = [{"type": column.type, **asdict(column)} for column in self.columns]
        return {"columns": columns, "header": self.header, "named": self.named}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        columns = [
            TYPES[fields["type"]](**{key: value for key, value in fields.items() if key != "type"})
            for fields in record["columns"]
        ]
        return cls(columns, record["header"], record["named"])


def warn_of_unseen(unseen: Unseen) -> None:
    if unseen:
        examples = [f"{listing([value])} in {name!r}" for name, value in unseen.items()]
        rest = f", and in {len(examples) - 5} more columns" if len(examples) > 5 else ""
        warn(f"A category that training never saw counts as no evidence: {', '.join(examples[:5])}{rest}.")
