"""`askwise next` and `askwise ask`."""

import json
from typing import Annotated, Any

import typer

from askwise.cli.options import ModelPath, json_from, with_policy

# `askwise next`.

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

    from askwise._live.advising import advise
    from askwise._store.fitted import read_model

    fitted = read_model(model)
    advice = advise(
        fitted, fitted.policy(policy), answers, bought, unavailable, free, explain, round, case_id
    )
    print(json.dumps(advice.to_dict(), indent=2))


# `askwise ask`.


@with_policy
def ask(
    model: ModelPath,
    policy: dict[str, Any],
    known: Known = "{}",
    unavailable: Unavailable = None,
    free: Free = None,
    case_id: CaseId = None,
) -> None:
    """Interview one case in the terminal."""
    answers = json_from(known, "--known")

    from askwise._store.fitted import read_model
    from askwise.cli.interview import Interview

    interview = Interview(read_model(model), policy)
    interview.run(known=answers, unavailable=unavailable, free=free, case_id=case_id)
