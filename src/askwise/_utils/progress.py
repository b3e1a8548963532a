"""Progress on standard error. It appears only for work that is still going on after a few seconds."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")
_PATIENCE = 2.0
_is_wanted: ContextVar[bool] = ContextVar("progress_is_wanted", default=False)


@contextmanager
def shown(is_wanted: bool = True) -> Iterator[None]:
    """Show the progress of whatever runs inside. Elsewhere the library is silent."""
    token = _is_wanted.set(is_wanted)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, under a bar if progress is shown. Only the outermost loop gets one."""
    if not _is_wanted.get():
        yield from steps
        return
    with _bar() as bar:
        task = bar.add_task(description, total=total or length_hint(steps) or None)
        for step in steps:
            yield step
            bar.advance(task)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Show that work of unknown length runs inside."""
    if not _is_wanted.get():
        yield
        return
    with _bar(transient=True) as bar:
        bar.add_task(description, total=None)
        yield


@contextmanager
def _bar(transient: bool = False) -> Iterator[Progress]:
    bar = Progress(console=Console(stderr=True), redirect_stdout=False, transient=transient)
    timer = threading.Timer(_PATIENCE, bar.start)
    timer.daemon = True
    timer.start()
    try:
        with shown(False):
            yield bar
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
