"""The columns of a table, and its rows as cases."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.data.reading import Origin, Reading, TrainingForm
from askwise.data.spelling import Names, misspelling, name_key
from askwise.data.tables import BY_POSITION, as_frame, check_distinct, read_table
from askwise.errors import AskwiseError, listing, suggestion
from askwise.schema import encoding, target_cells
from askwise.schema.cases import Cases, Schema
from askwise.schema.codebook import Codebook, read_codebook
from askwise.schema.columns import TYPES, Boolean, Category, Column, Date, Number
from askwise.schema.compound import Compound
from askwise.schema.encoding import Unseen, warn_of_unseen
from askwise.schema.inference import infer_columns

__all__ = ["TableSchema", "Unseen", "as_frame", "warn_of_unseen"]


@dataclass(eq=False)
class TableSchema(Schema):
    columns: list[Column]
    header: list[str]
    """All the columns of the training table, those left out too."""
    named: bool = True
    """False if the training table was an array."""
    split_columns: Sequence[Compound] = ()
    codebook: Codebook = field(default_factory=Codebook)
    origin: Origin = field(default_factory=Origin)
    real_outcomes: list[str] = field(default_factory=list)
    """The outcomes of training that look like missing codes and are none."""

    def __post_init__(self) -> None:
        columns = self.columns
        self.compounds = {compound.source: compound for compound in self.split_columns}
        self.names = [column.name for column in columns]
        self.levels = np.array([column.levels for column in columns], dtype=int)
        self._compound_of = {name: compound for compound in self.split_columns for name in compound.names}
        self._names = Names(self.names)
        self._accepted = [*self.header, *self._compound_of]
        self._accepted_names = Names(self._accepted)
        self._no_values = np.full(len(self.columns), np.nan)
        self._lows = np.array([column.plausible[0] for column in columns])
        self._highs = np.array([column.plausible[1] for column in columns])

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        codebook: Any = None,
        outputs: Floats | None = None,
        groups: Ints | None = None,
        literal: bool = False,
    ) -> Self:
        """From the training rows, and a codebook in any form that `read_codebook` takes.

        The rows' outcomes, as a task's `outputs`, tell spellings apart. Each of the `groups` is one person.
        With `literal`, no category is pooled or merged, and no value is taken for a missing code.
        """
        header = [str(label).strip() for label in frame.columns]
        origin = Origin.of(frame)
        codebook = read_codebook(codebook).over(origin.codebook)
        columns, compounds = infer_columns(frame, codebook, outputs, groups, literal)
        named = frame.columns.name != BY_POSITION
        return cls(columns, header, named, compounds, codebook, replace(origin, codebook=[]))

    def only(self, columns: Sequence[int]) -> "TableSchema":
        """Without the other columns, which are still accepted and ignored. Their answers are not kept."""
        kept = {self.source_of(self.names[number]) for number in columns}
        return replace(
            self,
            columns=[self.columns[number] for number in columns],
            split_columns=[compound for compound in self.split_columns if compound.source in kept],
            codebook=self.codebook.without([source for source in self.sources if source not in kept]),
        )

    def number_of(self, name: object, field: tuple[str, ...] = ()) -> int:
        number = self._names.find(name)
        if number is None:
            raise AskwiseError(f"There is no column {listing([name])}. {suggestion(name, self.names)}", field)
        return number

    def source_of(self, name: str) -> str:
        return self._compound_of[name].source if name in self._compound_of else name

    def question_of(self, name: str) -> str:
        if name in self.compounds:
            return self.compounds[name].question
        number = self._names.exact.get(name)
        return "" if number is None else self.columns[number].question

    @property
    def expected(self) -> list[str]:
        """The names by which the header of a later file is found."""
        return [*self.sources, *self.origin.renamed, *self.origin.options.get("long", ())]

    def reading_for(self, reading: Reading | None = None) -> Reading:
        """How to read a later file: with the options of training, under those of `reading`."""
        given = reading or Reading()
        stored = Reading(**self.origin.options)
        by_key = {name_key(column.name): column for column in self.columns}
        coded = [column.name for column in self.columns if isinstance(column, Category) and column.needs_text]
        trained = TrainingForm(
            self.origin,
            last_years={key: each.last_year for key, each in by_key.items() if isinstance(each, Date)},
            verbatim=(*coded, *self.compounds),
            units={key: each.unit for key, each in by_key.items() if isinstance(each, Number)},
            booleans=frozenset(key for key, each in by_key.items() if isinstance(each, Boolean)),
        )
        return replace(
            given,
            missing=(*stored.missing, *given.missing),
            header_rows=stored.header_rows if given.header_rows is None else given.header_rows,
            long=given.long or stored.long,
            repeats=given.repeats or stored.repeats,
            trained=trained,
        )

    def table(
        self,
        data: Any,
        reading: Reading | None = None,
        expect: Sequence[str] = (),
        verbatim: Sequence[str] = (),
    ) -> pd.DataFrame:
        """A later table. A file is read as the training file was, and a DataFrame's rows are joined alike."""
        may_need_joining = isinstance(data, pd.DataFrame) and self.origin.id_column is not None
        if may_need_joining or isinstance(data, str | os.PathLike):
            return read_table(data, self.reading_for(reading), [*self.expected, *expect], verbatim)
        return as_frame(data)

    def outcomes(self, y: Any) -> Any:
        return target_cells.without_codes(
            y, self.codebook, Reading(**self.origin.options), self.real_outcomes
        )

    def encode(self, X: Any) -> Cases:
        frame = self.table(X)
        cases, unseen = self.read(frame, self.locate(frame))
        warn_of_unseen(unseen)
        return cases

    def batches(self, data: Any, size: int) -> Iterator[Cases]:
        cases = self.encode(data)
        if not len(cases):
            raise AskwiseError("The data has no cases. It needs a row for each one below its header.")
        return (cases[start : start + size] for start in range(0, len(cases), size))

    def locate(self, frame: pd.DataFrame) -> list[int | None]:
        """Where each column, or else its source, is in `frame`. None for one that it lacks."""
        labels = [str(label).strip() for label in frame.columns]
        meant = [self._meant(label) for label in labels]
        unnamed = not self.named or not any(isinstance(label, str) for label in frame.columns)
        if frame.columns.name == BY_POSITION or (unnamed and not any(meant)):
            if len(labels) != len(self.header):
                raise AskwiseError(
                    f"X has {len(labels)} features, but askwise is expecting {len(self.header)} features as "
                    "input. An array needs the columns of training in their order; a DataFrame goes by name."
                )
            meant = [*self.header]
        used = {*self.names, *self.sources}
        check_distinct([name for name in meant if name in used], "The data")
        found = {name: position for position, name in enumerate(meant)}
        positions = [found.get(name, found.get(self.source_of(name))) for name in self.names]
        absent = [self.source_of(name) for name, at in zip(self.names, positions, strict=True) if at is None]
        if absent:
            others = [label for label, name in zip(labels, meant, strict=True) if name is None]
            _check_absent(list(dict.fromkeys(absent)), others, none_found=len(absent) == len(self.names))
        return positions

    def read(
        self, frame: pd.DataFrame, positions: Sequence[int | None], first_row: int = 0
    ) -> tuple[Cases, Unseen]:
        """Encode a frame, or one chunk of a long file, with no warning."""
        values = np.full((len(self.columns), len(frame)), np.nan)
        answered = np.zeros(values.shape, dtype=bool)
        unseen: Unseen = {}
        parts: dict[str, pd.Series] = {}
        recoded = []
        for number, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            if position is None:
                continue
            cells = frame.iloc[:, position]
            if column.name in self._compound_of and self._meant(cells.name) != column.name:
                if column.name not in parts:
                    parts = encoding.compound_cells(self._compound_of[column.name], cells, first_row, unseen)
                cells = parts[column.name]
            values[number], answered[number] = encoding.read_cells(column, cells, first_row, unseen)
            if column.name in unseen and encoding.is_recoded(column, cells, values[number], answered[number]):
                recoded.append(number)
        lacking = tuple(number for number, position in enumerate(positions) if position is None)
        return Cases(
            np.ascontiguousarray(values.T), np.ascontiguousarray(answered.T), lacking, tuple(recoded)
        ), unseen

    def case(self, known: Mapping[Any, Any], strict: bool = True) -> Cases:
        unseen: Unseen = {}
        encoded: dict[int, float] = {}
        for name, given in known.items():
            number = self._names.exact.get(name)
            if number is not None and number not in encoded:
                value = self.columns[number].read_plain(given)
                if value is not None:
                    encoded[number] = value
                    continue
            try:
                self._enter(name, given, encoded, strict, unseen)
            except AskwiseError as error:
                error.field = ("known", str(name))
                raise
        if unseen:
            warn_of_unseen(unseen)
        values = self._no_values.copy()
        answered = np.zeros(len(values), dtype=bool)
        for number, value in encoded.items():
            values[number] = value
            answered[number] = True
        return Cases(values[None], answered[None])

    def unusual(self, values: Floats) -> Bools:
        return (values < self._lows) | (values > self._highs)

    def warnings(self, case: Cases) -> list[str]:
        values = case.values[0]
        return [encoding.far_out(self.columns[at], values[at]) for at in self.unusual(values).nonzero()[0]]

    def describe(self) -> list[Record]:
        described = [column.describe() for column in self.columns]
        for name, fields in zip(self.names, described, strict=True):
            if name in self._compound_of:
                fields |= self._compound_of[name].describe(name)
        return described

    def spell(self, column: int, value: Any) -> Any:
        return None if np.isnan(value) else self.columns[column].spell(value)

    def to_record(self) -> Record:
        return {
            "columns": [{"type": column.type, **asdict(column)} for column in self.columns],
            "header": self.header,
            "named": self.named,
            "compounds": [asdict(compound) for compound in self.compounds.values()],
            "codebook": self.codebook.rows,
            "origin": asdict(self.origin),
            "real_outcomes": self.real_outcomes,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        columns = [
            TYPES[fields["type"]](**{key: value for key, value in fields.items() if key != "type"})
            for fields in record["columns"]
        ]
        compounds = [Compound(**fields) for fields in record["compounds"]]
        codebook = Codebook(record["codebook"])
        origin = Origin(**record["origin"])
        return cls(
            columns, record["header"], record["named"], compounds, codebook, origin, record["real_outcomes"]
        )

    def _meant(self, name: object) -> str | None:
        """The column of the training table, or the part of one, that a user means by `name`."""
        number = self._accepted_names.find(name)
        return None if number is None else self._accepted[number]

    def _enter(self, name: Any, given: Any, encoded: dict[int, float], strict: bool, unseen: Unseen) -> None:
        """Add one entry of a live case to `encoded`, which holds the value of each answered column."""
        for number, answer in self._answers(name, given, strict, unseen):
            value = encoding.read_answer(self.columns[number], answer, strict, unseen)
            if value is None:
                continue
            if number in encoded:
                raise AskwiseError(f"{self.names[number]!r} is given twice, in two spellings. Keep one.")
            encoded[number] = value

    def _answers(self, name: Any, given: Any, strict: bool, unseen: Unseen) -> list[tuple[int, Any]]:
        """The columns that one entry of a live case answers, each with its answer."""
        numbers = self._names.exact
        if name in numbers:
            return [(numbers[name], given)]
        meant = self._meant(name)
        if meant in self.compounds:
            parts = encoding.compound_answer(self.compounds[meant], given, strict, unseen)
            return [(numbers[part], answer) for part, answer in parts.items() if part in numbers]
        if meant is not None and meant not in numbers:
            return []
        return [(self.number_of(name), given)]


def _check_absent(absent: Sequence[str], others: Sequence[str], none_found: bool) -> None:
    """A table may lack the columns `absent`, unless one of its `others` looks like a misspelling."""
    if none_found:
        raise AskwiseError(
            f"The data has none of the model's columns, which are {listing(absent)}. "
            f"It has {listing(others) or 'no others'}. Check the file and its header."
        )
    for name in absent[:100]:
        if slip := misspelling(name, others):
            raise AskwiseError(
                f"The data has no column {name!r}, but has {slip!r}, which looks like a misspelling. "
                f"Rename it; or if it is something else, add an empty column {name!r}."
            )
