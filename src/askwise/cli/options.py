"""Arguments and options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.errors import AskwiseError

Command = Callable[..., None]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, from `askwise fit`.")]
DataPath = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx table; an .npz or a folder of images."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_POLICY = {
    "budget": (float, "Never spend more than this on one case."),
    "confidence": (float, "Stop once the top class has this probability."),
    "max_std": (float, "For a number: stop once its standard deviation is this small."),
    "min_gain": (float, "Stop when nothing gains this much for each unit of cost."),
    "error_costs": (str, 'The price of each mistake, as JSON or a JSON file: {"true": {"predicted": cost}}.'),
    "order": (str, "dynamic (the default), static or random; for time steps also thompson or consecutive."),
    "seed": (int, "Varies the orders random and thompson."),
    "temperature": (float, "Below 1, thompson follows the gains more and time less."),
    "graph": (Path, "An edge list (parent,child). Items d-separated from the target are not scored."),
    "catalog": (Path, "New prices for the same items."),
}
_READING: dict[str, tuple[type, str]] = {
    "separator": (str, "What parts the cells, such as ';' or 'tab'. Found from the file if not given."),
    "decimal": (str, "The decimal mark, '.' or ','. Found from the file if not given."),
    "encoding": (str, "The text encoding, such as cp1252. Found from the file if not given."),
    "sheet": (str, "The sheet of a workbook."),
    "dates": (str, "day-first or month-first, where the dates do not settle it."),
}


def _group(
    name: str, options: dict[str, tuple[type, str]], build: Callable[..., Any]
) -> Callable[[Command], Command]:
    """A decorator that shows `options` to the user, and hands the command `build` of them as `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            chosen = {option: value for option in options if (value := given.pop(option)) is not None}
            command(**given, **{name: build(**chosen)})

        only = inspect.Parameter.KEYWORD_ONLY
        own = [p.replace(kind=only) for p in inspect.signature(command).parameters.values() if p.name != name]
        added = [
            inspect.Parameter(
                option, only, default=None, annotation=Annotated[kind | None, typer.Option(help=text)]
            )
            for option, (kind, text) in options.items()
        ]
        vars(wrapper)["__signature__"] = inspect.Signature(own + added)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return wrapper

    return decorate


def _policy(**options: Any) -> dict[str, Any]:
    if "error_costs" in options:
        options["error_costs"] = json_from(options["error_costs"], "--error-costs")
    return options


def _reading(**options: Any) -> Any:
    from askwise.io.reading import Reading

    return Reading(**options)


with_policy = _group("policy", _POLICY, _policy)
"""The command takes `policy`, a dict of the policy options that were given."""
with_reading = _group("reading", _READING, _reading)
"""The command takes `reading`, a `Reading`."""


def json_from(text: str, option: str) -> Any:
    """JSON that is given in place, or in a file."""
    try:
        return json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text).read_bytes())
    except OSError as error:
        raise AskwiseError(
            f"{option} takes JSON in braces, or a JSON file. {text:.80}: {error.strerror}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise AskwiseError(
            f"{option} is not valid JSON: {error}. Put names and text in double quotes."
        ) from None


def refuse_to_overwrite(output: Path, *inputs: Path | None) -> None:
    for path in inputs:
        if path is not None and output.exists() and path.exists() and output.samefile(path):
            raise AskwiseError(
                f"The output {output} is also an input, and would be lost. Choose another name."
            )
