"""`askwise next`."""

import json
from typing import Annotated, Any

import typer

from askwise.cli.options import ModelPath, json_from, with_policy

Known = Annotated[str, typer.Option(help='What is known, as JSON or a JSON file: {"age": 63}.')]
Unavailable = Annotated[list[str] | None, typer.Option(help="An item that cannot be had. May be repeated.")]
Free = Annotated[
    list[str] | None, typer.Option(help="A known column, or a fee, not to bill. May be repeated.")
]
CaseId = Annotated[str | None, typer.Option(help="The case's id, for --audit and the random orders.")]


@with_policy
def next_step(
    model: ModelPath,
    policy: dict[str, Any],
    known: Known = "{}",
    unavailable: Unavailable = None,
    bought: Annotated[list[str] | None, typer.Option(help="An item that was taken. May be repeated.")] = None,
    free: Free = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the item's likely answers.")] = False,
    round: Annotated[int | None, typer.Option(help="How many rounds are done.")] = None,
    case_id: CaseId = None,
) -> None:
    """Advise on one case, as JSON."""
    answers = json_from(known, "--known")

    from askwise._core import live, model_file

    fitted = model_file.load(model)
    advice = live.advise(
        fitted, fitted.policy(policy), answers, bought, unavailable, free, explain, round, case_id
    )
    print(json.dumps(advice.to_dict(), indent=2))
