"""The work of a run, in batches that can be replayed anywhere and in any order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from askwise._core.fitted import Fitted
from askwise._core.results import outcome_columns
from askwise.errors import AskwiseError, listing
from askwise.io.tables import find_column
from askwise.policy.options import Policy
from askwise.policy.replay import replay
from askwise.schema.cases import Cases
from askwise.schema.images import open_images
from askwise.schema.table import TableSchema, Unseen

_FEWEST_ROWS = 512


@dataclass(frozen=True)
class Batch:
    cases: Cases
    first_row: int
    """Counted over the whole input, since it seeds the rows."""
    kept: dict[str, pa.Array]
    unseen: Unseen = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    table: pa.Table
    unseen: Unseen


@dataclass(frozen=True)
class Job:
    fitted: Fitted
    policy: Policy

    def __call__(self, batch: Batch) -> Result:
        outcome = replay(self.fitted.advisor, [batch.cases], self.policy, batch.first_row)
        columns = outcome_columns(outcome, self.fitted.target, self.policy)
        kept = {f"input_{name}" if name in columns else name: cells for name, cells in batch.kept.items()}
        return Result(pa.table(kept | columns), batch.unseen)


@dataclass(frozen=True)
class Cutter:
    """Cuts the chunks of one table into batches."""

    positions: list[int | None]
    keep: list[Any]

    @classmethod
    def of(cls, header: pd.DataFrame, schema: TableSchema, keep: Sequence[str]) -> "Cutter":
        return cls(schema.locate(header), [find_column(header, name) for name in keep])

    def batches(self, chunks: Iterable[pd.DataFrame], fitted: Fitted, first_row: int = 0) -> Iterator[Batch]:
        schema, size = fitted.schema, max(fitted.advisor.model.batch, _FEWEST_ROWS)
        assert isinstance(schema, TableSchema)
        for chunk in chunks:
            cases, unseen = schema.read(chunk, self.positions, first_row)
            kept = {str(label): _as_arrow(chunk[label]) for label in self.keep}
            for start in range(0, len(chunk), size):
                rows = slice(start, start + size)
                yield Batch(cases[rows], first_row + start, {name: kept[name][rows] for name in kept}, unseen)
            first_row += len(chunk)


def image_batches(data: Any, fitted: Fitted, keep: Sequence[str]) -> Iterator[Batch]:
    """`keep` may name each image's "file" and its "label"."""
    first_row = 0
    kept: dict[str, pa.Array] = {}
    for cases in fitted.schema.batches(data, fitted.advisor.model.batch):
        if keep and not kept:
            kept = _image_columns(data, keep)
        yield Batch(
            cases, first_row, {name: cells.slice(first_row, len(cases)) for name, cells in kept.items()}
        )
        first_row += len(cases)


def _image_columns(data: Any, keep: Sequence[str]) -> dict[str, pa.Array]:
    images = open_images(data)
    columns = {"file": images.names, "label": images.labels}
    offered = [name for name, cells in columns.items() if cells is not None]
    if unknown := [name for name in keep if name not in offered]:
        raise AskwiseError(
            f"Cannot keep {listing(unknown)}: these images have {listing(offered) or 'no column'}."
        )
    return {name: pa.array(columns[name]) for name in keep}


def _as_arrow(cells: pd.Series) -> pa.Array:
    if cells.dtype == object:  # A workbook's column may mix numbers and text.
        cells = cells.astype("string")
    return pa.array(cells, from_pandas=True)
