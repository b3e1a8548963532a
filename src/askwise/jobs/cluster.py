"""Batches on a Dask cluster. Importing this needs the `cluster` extra."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, cast

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from askwise._utils.threads import in_order
from askwise.data.parquet import Piece
from askwise.errors import AskwiseError
from askwise.jobs.batches import Batch, ReplayJob, Result
from askwise.jobs.cutting import Cutter

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class _Holder(WorkerPlugin):
    """Brings the model once to each worker, also to one that joins or restarts during the run."""

    def __init__(self, job: ReplayJob) -> None:
        self.job = job


def _job(name: str) -> ReplayJob:
    return cast(_Holder, get_worker().plugins[name]).job


def replay_batch(name: str, batch: Batch) -> list[Result]:
    return [_job(name)(batch)]


def replay_piece(name: str, piece: Piece, cutter: Cutter, cells: int) -> list[Result]:
    job = _job(name)
    chunks = piece.chunks(cutter.verbatim, cells)
    return [job(batch) for batch in cutter.batches(chunks, job, piece.first_row)]


def on_cluster(
    address: str, job: ReplayJob, work: Callable[..., list[Result]], tasks: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """`work` on each of `tasks`, in order. The scheduler runs the tasks of a lost worker again."""
    name = f"askwise-{secrets.token_hex(8)}"
    with _connect(address) as client:
        try:
            client.register_plugin(_Holder(job), name=name)
            futures = (client.submit(work, name, *task, pure=False) for task in tasks)
            for results in in_order(futures, max(8, 2 * sum(client.nthreads().values()))):
                yield from results
        except ImportError as error:
            raise AskwiseError(
                f"A worker cannot load the model ({error}). Install this askwise on each."
            ) from error
        except KilledWorker as error:
            raise AskwiseError(
                "One part of the data ended every worker that tried it, perhaps for lack of memory. "
                "Give the workers more, or write the data in smaller row groups."
            ) from error
        except (OSError, CancelledError) as error:
            raise AskwiseError(
                f"The scheduler at {address} was lost ({error}). Check it and run again."
            ) from error
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):
                    client.unregister_worker_plugin(name)


def _connect(address: str) -> Client:
    if not address.strip():
        raise AskwiseError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AskwiseError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address "
            "that it prints."
        ) from error
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise AskwiseError(
            f"The scheduler has no workers. Start some with `dask worker {address}`."
        ) from None
    return client
