"""Cuts the input of a run, a table or a set of images, into batches."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools
from askwise.data.tables import BAD_ROW, find_column
from askwise.errors import AskwiseError, listing
from askwise.jobs.batches import Batch, ReplayJob
from askwise.policy.table_checks import read_stakes
from askwise.schema.cases import Cases
from askwise.schema.encoding import Unseen
from askwise.schema.images import open_images
from askwise.schema.table import TableSchema

_ROW_NUMBER = re.compile(r"^Row [\d,]+ of the data: ")


def reasons_to_skip(chunk: pd.DataFrame, schema: TableSchema, positions: Sequence[int | None]) -> pd.Series:
    """For each row, why its first bad cell cannot be read, or None. `positions` is from `schema.locate`."""
    reasons = np.full(len(chunk), None, object)
    for position in reversed(dict.fromkeys(at for at in positions if at is not None)):
        one_column = [at if at == position else None for at in positions]
        codes, _ = pd.factorize(chunk.iloc[:, position].astype(str), use_na_sentinel=False)
        _, first_rows = np.unique(codes, return_index=True)
        by_code = np.full(len(first_rows), None, object)
        for code, reason in _refused(chunk.iloc[first_rows], schema, one_column, 0):
            by_code[code] = reason
        reasons = np.where(pd.isna(by_code)[codes], reasons, by_code[codes])
    return pd.Series(reasons, dtype=object)


def _refused(
    rows: pd.DataFrame, schema: TableSchema, positions: Sequence[int | None], offset: int
) -> Iterator[tuple[int, str]]:
    """The position and the reason of each row that `schema` refuses, found by halving."""
    try:
        schema.read(rows, positions)
    except AskwiseError as error:
        if len(rows) == 1:
            yield offset, _ROW_NUMBER.sub("", str(error))
            return
        half = len(rows) // 2
        yield from _refused(rows.iloc[:half], schema, positions, offset)
        yield from _refused(rows.iloc[half:], schema, positions, offset + half)


_FEWEST_ROWS = 512


@dataclass(frozen=True)
class Handling:
    """What a run does with its input, beside replaying it."""

    keep: Sequence[str] = ()
    """The columns to copy to the output."""
    case_id: str | None = None
    """The column of ids."""
    skips_errors: bool = False
    explains: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns whose cells must stay as they were written."""
        return list(self.keep) if self.case_id is None else [*self.keep, self.case_id]


@dataclass(frozen=True)
class Cutter:
    """Cuts the chunks of one table into batches."""

    positions: list[int | None]
    keep: list[Any]
    case_id: Any
    """Like `keep`, a label of the table."""
    skips_errors: bool

    @classmethod
    def of(cls, header: pd.DataFrame, schema: TableSchema, handling: Handling) -> "Cutter":
        keep = [find_column(header, name) for name in handling.keep]
        case_id = None if handling.case_id is None else find_column(header, handling.case_id)
        positions = schema.locate(header.drop(columns=BAD_ROW, errors="ignore"))
        return cls(positions, keep, case_id, handling.skips_errors)

    @property
    def verbatim(self) -> list[Any]:
        return self.keep if self.case_id is None else [*self.keep, self.case_id]

    def batches(self, chunks: Iterable[pd.DataFrame], job: ReplayJob, first_row: int = 0) -> Iterator[Batch]:
        fitted = job.fitted
        assert isinstance(fitted.schema, TableSchema)
        size = max(fitted.advisor.model.batch, _FEWEST_ROWS)
        for chunk in chunks:
            reasons = self._faults_of_rows(chunk, first_row)
            cases, unseen, reasons = self._read(chunk, fitted.schema, first_row, reasons)
            if isinstance(job.policy.stake, str):
                cases = replace(cases, stakes=read_stakes(chunk, cases, job.policy, first_row))
            errors = pa.array(reasons, pa.string()) if self.skips_errors else None
            kept = {str(label): _as_arrow(chunk[label]) for label in self.keep}
            case_ids = self._case_ids(chunk, skipped=reasons.notna().to_numpy())
            for start in range(0, len(chunk), size):
                rows = slice(start, start + size)
                yield Batch(
                    cases[rows],
                    first_row + start,
                    {name: cells[rows] for name, cells in kept.items()},
                    unseen,
                    None if case_ids is None else case_ids[rows],
                    None if errors is None else errors[rows],
                )
            first_row += len(chunk)

    def _case_ids(self, chunk: pd.DataFrame, skipped: Bools) -> list[Any] | None:
        """A row that is skipped may have no id, so it gets a stand-in."""
        if self.case_id is None:
            return None
        return chunk[self.case_id].astype(object).mask(skipped, "skipped").tolist()

    def _faults_of_rows(self, chunk: pd.DataFrame, first_row: int) -> pd.Series:
        """For each row, the reason to skip it that its cells have no part in: its length or its id."""
        marks = chunk[BAD_ROW].to_numpy(object, na_value=None) if BAD_ROW in chunk else [None] * len(chunk)
        reasons = pd.Series(marks, dtype=object)
        if self.case_id is None:
            return reasons
        is_missing = chunk[self.case_id].isna().to_numpy()
        reason = f"The id under {self.case_id!r} is empty. Give each case an id of its own."
        if is_missing.any() and not self.skips_errors:
            raise AskwiseError(f"Row {first_row + is_missing.argmax() + 1:,} of the data: {reason}")
        return reasons.mask(is_missing & reasons.isna(), reason)

    def _read(
        self, chunk: pd.DataFrame, schema: TableSchema, first_row: int, reasons: pd.Series
    ) -> tuple[Cases, Unseen, pd.Series]:
        """A row that is skipped stays in its place, as a case with every cell empty."""
        try:
            if reasons.isna().all():
                return *schema.read(chunk, self.positions, first_row), reasons
        except AskwiseError as error:
            if not self.skips_errors:
                raise AskwiseError(f"{error} To go on past such rows, give --on-error skip.") from None
        reasons = reasons.where(reasons.notna(), reasons_to_skip(chunk, schema, self.positions))
        is_good = reasons.isna().to_numpy()
        good, unseen = schema.read(chunk[is_good], self.positions)
        shape = (len(chunk), len(schema.names))
        cases = replace(good, values=np.full(shape, np.nan), answered=np.zeros(shape, bool))
        cases.values[is_good] = good.values
        cases.answered[is_good] = good.answered
        return cases, unseen, reasons


def image_batches(data: Any, fitted: Fitted, handling: Handling) -> Iterator[Batch]:
    """The columns of a set of images are each one's "file" and its "label"."""
    if handling.skips_errors:
        raise AskwiseError("--on-error skip is for the rows of a table, and this model was fitted on images.")
    first_row = 0
    columns: dict[str, pa.Array] = {}
    for cases in fitted.schema.batches(data, fitted.advisor.model.batch):
        if handling.columns and not columns:
            columns = _image_columns(data, handling.columns)
        rows = slice(first_row, first_row + len(cases))
        kept = {name: columns[name][rows] for name in handling.keep}
        case_ids = None if handling.case_id is None else columns[handling.case_id][rows].to_pylist()
        yield Batch(cases, first_row, kept, case_ids=case_ids)
        first_row += len(cases)


def _image_columns(data: Any, names: Sequence[str]) -> dict[str, pa.Array]:
    images = open_images(data)
    columns = {"file": images.names, "label": images.labels}
    offered = [name for name, cells in columns.items() if cells is not None]
    if unknown := [name for name in names if name not in offered]:
        raise AskwiseError(
            f"There is no column {listing(unknown)}: these images have {listing(offered) or 'no column'}."
        )
    return {name: pa.array(columns[name]) for name in names}


def _as_arrow(cells: pd.Series) -> pa.Array:
    if cells.dtype == object:  # A workbook's column may mix numbers and text.
        cells = cells.astype("string")
    return pa.array(cells, from_pandas=True)
