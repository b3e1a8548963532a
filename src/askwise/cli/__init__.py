"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from askwise import __version__
from askwise.cli import ask, calibrate, demo, evaluate, export, fit, graph, info, monitor, run, serve
from askwise.errors import AskwiseError, AskwiseWarning

app = typer.Typer(
    help="Learn from past cases what to find out next, when to stop, and what the answer is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "fit": fit.fit,
    "info": info.info,
    "next": ask.next_step,
    "ask": ask.ask,
    "run": run.run,
    "evaluate": evaluate.evaluate,
    "calibrate": calibrate.calibrate,
    "monitor": monitor.monitor,
    "export": export.export,
    "graph": graph.graph,
    "serve": serve.serve,
    "answers": serve.answers,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"askwise {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _warning_printer() -> Callable[..., None]:
    """Prints each warning once, as plain text."""
    printed = set()

    def print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in printed:
            printed.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    return print_warning


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake exits with 2 and one message."""
    from askwise._utils.progress import shown

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A name may lie outside the terminal's code page.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(action="default", category=AskwiseWarning), shown():
            warnings.showwarning = _warning_printer()
            app(arguments, prog_name="askwise")
    except AskwiseError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, previous)
