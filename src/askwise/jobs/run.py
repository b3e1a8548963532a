"""Replay a file into another, holding only a few batches at a time."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from askwise._store.fitted import Fitted
from askwise._utils.progress import track
from askwise._utils.threads import streamed
from askwise.data import parquet
from askwise.data.spelling import Names
from askwise.data.tables import Reading, estimate_rows, read_chunks, rows_are_cases
from askwise.data.writing import write_tables
from askwise.errors import AskwiseError, require, warn
from askwise.jobs.batches import ERROR, Batch, ReplayJob, Result
from askwise.jobs.cutting import Cutter, Handling, image_batches
from askwise.policy.options import Policy
from askwise.policy.table_checks import refuse_mostly_far
from askwise.schema.cases import Schema
from askwise.schema.encoding import Unseen, warn_of_unseen
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema

CELLS = 1_000_000
"""About how many cells are read at a time. A wide table gets more, since each column has a fixed cost."""


@dataclass
class Tally:
    """What a run has met so far."""

    rows: int = 0
    skipped: int = 0
    cost: float = 0.0
    unseen: Unseen = field(default_factory=dict)
    held_up: int = 0
    """How many cases ended with `check`."""

    def tables(self, results: Iterable[Result], data: Path, schema: Schema) -> Iterator[pa.Table]:
        far_counts = np.zeros((2, len(schema.names)), int)
        for result in results:
            costs = result.table["cost"]
            self.rows += len(costs)
            self.skipped += costs.null_count
            self.cost += pc.sum(costs, min_count=0).as_py()
            self.unseen |= {
                column: first for column, first in result.unseen.items() if column not in self.unseen
            }
            self.held_up += pc.sum(pc.equal(result.table["stop"], "check"), min_count=0).as_py()
            far_counts += result.far_counts
            yield result.table
        if not self.rows:
            raise AskwiseError(f"{data} has no cases. It needs a row for each one below its header.")
        refuse_mostly_far(far_counts, schema)

    def warn(self) -> None:
        warn_of_unseen(self.unseen)
        if self.skipped:
            warn(f"{self.skipped:,} of {self.rows:,} rows were skipped. The column {ERROR!r} says why.")


def run_file(
    fitted: Fitted,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    policy: Policy,
    reading: Reading | None = None,
    handling: Handling | None = None,
    scheduler: str | None = None,
) -> Tally:
    """Write what `replay` gives for the cases in `data`, after the columns that are kept."""
    data = Path(data).expanduser()
    output = Path(output).expanduser()
    if output.resolve().is_relative_to(data.resolve()):
        raise AskwiseError(f"Writing to {output} would change the data, {data}. Choose another output.")
    tally = Tally()
    handling = handling or Handling()
    job = ReplayJob(fitted, policy, handling.explains)
    results = _results(job, data, reading or Reading(), handling, scheduler)
    with closing(results), closing(_tracked(results, data)) as shown:
        write_tables(tally.tables(shown, data, fitted.schema), output)
    tally.warn()
    return tally


def _tracked(results: Iterator[Result], data: Path) -> Generator[Result, None, None]:
    """`results`, under a bar that moves with their share of the rows."""
    if (first := next(results, None)) is None:
        return
    total = len(open_images(data)) if is_images(data) else estimate_rows(data)
    rows = 0
    ticks = 0
    bar: Any = track(range(100), "Replaying")
    with closing(bar):
        for result in chain([first], results):
            rows += len(result.table)
            per_cent = min(100, 100 * rows / total) if total else 1
            while ticks < per_cent:
                ticks = next(bar) + 1
            yield result
        list(bar)


def _results(
    job: ReplayJob, data: Path, reading: Reading, handling: Handling, scheduler: str | None
) -> Generator[Result, None, None]:
    if scheduler is None:
        yield from streamed(job, _batches(job, data, reading, handling))
        return
    require("distributed", "cluster")
    from askwise.jobs import cluster

    schema = job.fitted.schema
    if isinstance(schema, TableSchema) and _workers_can_read(data, schema.reading_for(reading)):
        cutter = Cutter.of(parquet.header(data, handling.columns), schema, handling)
        tasks = ((piece, cutter, _cells(schema)) for piece in parquet.pieces(data))
        yield from cluster.on_cluster(scheduler, job, cluster.replay_piece, tasks)
    else:
        batches = ((batch,) for batch in _batches(job, data, reading, handling))
        yield from cluster.on_cluster(scheduler, job, cluster.replay_batch, batches)


def _workers_can_read(data: Path, reading: Reading) -> bool:
    """Whether each row group of `data` can be used as it stands."""
    return data.exists() and parquet.holds(data) and rows_are_cases(parquet.header(data, ()), reading)


def _batches(job: ReplayJob, data: Path, reading: Reading, handling: Handling) -> Iterator[Batch]:
    fitted = job.fitted
    schema = fitted.schema
    if not isinstance(schema, TableSchema):
        return image_batches(data, fitted, handling)
    if is_images(data):
        raise AskwiseError(f"{data} holds images, and this model was fitted on a table. Give a table.")
    # A column that the model reads must follow the file's decimal mark and date order, kept or not.
    model_columns = Names(() if parquet.holds(data) else schema.expected)
    verbatim = [name for name in handling.columns if model_columns.find(name) is None]
    reading = schema.reading_for(reading)
    chunks = read_chunks(data, reading, schema.expected, verbatim, _cells(schema), handling.skips_errors)
    first = next(chunks)
    return Cutter.of(first, schema, handling).batches(chain([first], chunks), job)


def _cells(schema: TableSchema) -> int:
    return CELLS * min(4, 1 + len(schema.header) // 500)
