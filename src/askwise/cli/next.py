"""`askwise next`."""

import json
from typing import Annotated, Any

import typer

from askwise.cli.options import ModelPath, json_from, with_policy

Known = Annotated[str, typer.Option(help='What is known, as JSON or a JSON file: {"age": 63}.')]
Unavailable = Annotated[list[str] | None, typer.Option(help="An item that cannot be had. May be repeated.")]
Free = Annotated[list[str] | None, typer.Option(help="A known column that is not billed. May be repeated.")]


@with_policy
def next_step(
    model: ModelPath,
    policy: dict[str, Any],
    known: Known = "{}",
    unavailable: Unavailable = None,
    bought: Annotated[list[str] | None, typer.Option(help="An item that was taken. May be repeated.")] = None,
    free: Free = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the item's likely answers.")] = False,
) -> None:
    """Advise on one case, as JSON."""
    answers = json_from(known, "--known")

    from askwise.estimators import load

    advice = load(model).advise(
        answers, bought=bought, unavailable=unavailable, free=free, explain=explain, **policy
    )
    print(json.dumps(advice.to_dict(), indent=2))
