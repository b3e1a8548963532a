"""Progress bars on standard error. The command line turns them on; the library is silent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")
_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def _reporting_to(console: Console | None) -> Iterator[None]:
    token = _console.set(console)
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def shown() -> Iterator[None]:
    """Show the progress of whatever runs inside."""
    with _reporting_to(Console(stderr=True)):
        yield


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, under a bar if progress is shown. Only the outermost loop gets one."""
    console = _console.get()
    if console is None:
        yield from steps
        return
    with _reporting_to(None), Progress(console=console, redirect_stdout=False) as bar:
        yield from bar.track(steps, total=total, description=description)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Show a spinner while work of unknown length runs inside."""
    console = _console.get()
    with _reporting_to(None), console.status(description) if console else nullcontext():
        yield
