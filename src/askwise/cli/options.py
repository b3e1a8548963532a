"""Arguments and options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.errors import AskwiseError
from askwise.policy.option_schema import FIELDS, Takes, marker

Command = Callable[..., None]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, from `askwise fit`.")]
DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table (CSV, TSV, Parquet, xlsx, SPSS, Stata, SAS or ARFF); an .npz or a folder of images.",
    ),
]
PredictorName = Annotated[
    str | None,
    typer.Option(
        "--predictor", metavar="MODULE:NAME", help="The approved model that this model was fitted for."
    ),
]
OutcomesPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of the cases' ids and outcomes, to join to DATA.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_BY_NAME = inspect.Parameter.KEYWORD_ONLY
_READING: dict[str, tuple[Any, str]] = {
    "separator": (str, "What parts the cells, such as ';' or 'tab'. Found from the file if not given."),
    "decimal": (str, "The decimal mark, '.' or ','. Found from the file if not given."),
    "encoding": (str, "The text encoding, such as cp1252. Found from the file if not given."),
    "sheet": (str, "The sheet of a workbook."),
    "dates": (str, "day-first or month-first, where the dates do not settle it."),
    "missing": (list[str], "A code for an empty cell: CODE, or COLUMN=CODE for one column. May be repeated."),
    "header_rows": (int, "How many rows the header has. 0 for none."),
    "multi": (list[str], "A column with several choices in a cell. May be repeated."),
    "long": (str, "ID,NAME,VALUE: the columns of a table with one row for each result."),
    "repeats": (str, "Which of a case's repeated results counts: first, last, min, max or mean."),
}
_JSON_OR_FILE = {
    "error_costs": "Or the name of a JSON file.",
    "catalog": 'A file, or JSON such as {"scan": 12}.',
    "graph": 'A file, or JSON such as [["a", "b"]].',
}


class PolicyFlags(dict[str, Any]):
    """The policy options that were given on the command line."""

    files: tuple[Path, ...] = ()
    """The files that they were read from, which no command may write over."""


def option_group(
    name: str, flags: dict[str, tuple[Any, str]], build: Callable[..., Any]
) -> Callable[[Command], Command]:
    """A decorator that adds `flags`, each a type and its help, and passes `build` of them as `name`.

    A flag that the command declares itself stays the command's own.
    """

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters
        options = {option: flag for option, flag in flags.items() if option not in declared}

        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            values = {option: given.pop(option) for option in options}
            chosen = {option: value for option, value in values.items() if value not in (None, [])}
            command(**given, **{name: build(**chosen)})

        own = [parameter.replace(kind=_BY_NAME) for parameter in declared.values() if parameter.name != name]
        added = [_parameter(option, kind, text) for option, (kind, text) in options.items()]
        vars(wrapper)["__signature__"] = inspect.Signature(own + added)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return wrapper

    return decorate


def _parameter(name: str, kind: Any, help_text: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(help=help_text)]
    return inspect.Parameter(name, _BY_NAME, default=None, annotation=annotation)


def _policy_flags() -> dict[str, tuple[Any, str]]:
    flags = {}
    for name, field in FIELDS.items():
        takes = marker(name, Takes)
        assert takes is not None and field.description is not None
        flags[name] = (takes.flag, field.description)
    return flags | {name: (str, f"{flags[name][1]} {hint}") for name, hint in _JSON_OR_FILE.items()}


def _policy(**options: Any) -> PolicyFlags:
    for name in _JSON_OR_FILE.keys() & options.keys():
        text = options[name]
        options[name] = json_from(text, f"--{name.replace('_', '-')}") if _is_json(text) else Path(text)
    policy = PolicyFlags(options)
    policy.files = tuple(value for value in options.values() if isinstance(value, Path))
    if isinstance(costs := options.get("error_costs"), Path):
        policy["error_costs"] = json_from(str(costs), "--error-costs")
    return policy


def _reading(**options: Any) -> Any:
    from askwise.data.reading import Reading

    return Reading(**options)


with_policy = option_group("policy", _policy_flags(), _policy)
"""The command takes `policy`, a `PolicyFlags`."""
with_reading = option_group("reading", _READING, _reading)
"""The command takes `reading`, a `Reading`."""


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def json_from(text: str, option: str) -> Any:
    """JSON that is given in place, or in a file."""
    try:
        return json.loads(text if _is_json(text) else Path(text).read_bytes())
    except OSError as error:
        raise AskwiseError(
            f"{option} takes JSON in braces, or a JSON file. {text:.80}: {error.strerror}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise AskwiseError(
            f"{option} is not valid JSON: {error}. Put names and text in double quotes."
        ) from None
