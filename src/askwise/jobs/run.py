"""Replay a file into another, holding only a few batches at a time."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from askwise._core.fitted import Fitted
from askwise._utils.progress import track
from askwise.errors import AskwiseError, require
from askwise.io import parquet
from askwise.io.spelling import Names
from askwise.io.tables import Reading, estimate_rows, read_chunks
from askwise.io.writing import write_tables
from askwise.jobs.batches import Batch, Cutter, Job, Result, image_batches
from askwise.jobs.threads import on_threads
from askwise.policy.options import Policy
from askwise.schema.images import is_images, open_images
from askwise.schema.table import TableSchema, Unseen, warn_of_unseen

CELLS = 1_000_000
"""About how many cells are read at a time. A wide table gets more, since each column has a fixed cost."""


@dataclass
class Tally:
    rows: int = 0
    cost: float = 0.0
    unseen: Unseen = field(default_factory=dict)

    def tables(self, results: Iterable[Result], data: Path) -> Iterator[pa.Table]:
        for result in results:
            self.rows += len(result.table)
            self.cost += pc.sum(result.table["cost"]).as_py()
            self.unseen |= result.unseen | self.unseen
            yield result.table
        if not self.rows:
            raise AskwiseError(f"{data} has no cases. It needs a row for each one below its header.")


def run_file(
    fitted: Fitted,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    policy: Policy,
    reading: Reading | None = None,
    keep: Sequence[str] = (),
    scheduler: str | None = None,
) -> Tally:
    """Write what `replay` gives for the cases in `data`, after the columns in `keep`."""
    data, output = Path(data).expanduser(), Path(output).expanduser()
    if output.resolve().is_relative_to(data.resolve()):
        raise AskwiseError(f"Writing to {output} would change the data, {data}. Choose another output.")
    tally = Tally()
    results = _results(Job(fitted, policy), data, reading or Reading(), keep, scheduler)
    with closing(results), closing(_tracked(results, data)) as shown:
        write_tables(tally.tables(shown, data), output)
    warn_of_unseen(tally.unseen)
    return tally


def _tracked(results: Iterator[Result], data: Path) -> Generator[Result, None, None]:
    """`results`, under a bar that moves with their share of the rows."""
    if (first := next(results, None)) is None:
        return
    total = len(open_images(data)) if is_images(data) else estimate_rows(data)
    rows = ticks = 0
    bar: Any = track(range(100), "Replaying")
    with closing(bar):
        for result in chain([first], results):
            rows += len(result.table)
            while ticks < (min(100, 100 * rows / total) if total else 1):
                ticks = next(bar) + 1
            yield result
        list(bar)


def _results(
    job: Job, data: Path, reading: Reading, keep: Sequence[str], scheduler: str | None
) -> Generator[Result, None, None]:
    if scheduler is None:
        yield from on_threads(job, _batches(job.fitted, data, reading, keep))
        return
    require("distributed", "cluster")
    from askwise.jobs import cluster

    schema = job.fitted.schema
    if isinstance(schema, TableSchema) and data.exists() and parquet.holds(data):
        cutter = Cutter.of(parquet.header(data, keep), schema, keep)
        tasks = ((piece, cutter, _cells(schema)) for piece in parquet.pieces(data))
        yield from cluster.on_cluster(scheduler, job, cluster.replay_piece, tasks)
    else:
        batches = ((batch,) for batch in _batches(job.fitted, data, reading, keep))
        yield from cluster.on_cluster(scheduler, job, cluster.replay_batch, batches)


def _batches(fitted: Fitted, data: Path, reading: Reading, keep: Sequence[str]) -> Iterator[Batch]:
    schema = fitted.schema
    if not isinstance(schema, TableSchema):
        return image_batches(data, fitted, keep)
    if is_images(data):
        raise AskwiseError(f"{data} holds images, and this model was fitted on a table. Give a table.")
    # A column that the model reads must follow the file's decimal mark and date order, kept or not.
    verbatim = [name for name in keep if parquet.holds(data) or Names(schema.names).find(name) is None]
    chunks = read_chunks(data, reading, schema.names, verbatim, _cells(schema))
    first = next(chunks)
    return Cutter.of(first, schema, keep).batches(chain([first], chunks), fitted)


def _cells(schema: TableSchema) -> int:
    return CELLS * min(4, 1 + len(schema.header) // 500)
