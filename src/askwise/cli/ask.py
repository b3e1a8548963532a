"""`askwise next` and `askwise ask`."""

import json
from typing import Annotated, Any

import typer

from askwise.cli.options import ModelPath, PredictorName, json_from, with_policy

Known = Annotated[str, typer.Option(help='What is known, as JSON or a JSON file: {"age": 63}.')]
Unavailable = Annotated[list[str] | None, typer.Option(help="An item that cannot be had. May be repeated.")]
Free = Annotated[
    list[str] | None, typer.Option(help="A known column, or a fee, not to bill. May be repeated.")
]
Confirmed = Annotated[
    list[str] | None, typer.Option(help="A column whose far value has been checked. May be repeated.")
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
    confirmed: Confirmed = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add likely answers, and reasons.")] = False,
    round: Annotated[int | None, typer.Option(help="How many rounds are done.")] = None,
    case_id: CaseId = None,
    predictor: PredictorName = None,
) -> None:
    """Advise on one case, as JSON."""
    answers = json_from(known, "--known")

    from askwise._live.account import start_of
    from askwise._live.case import advise
    from askwise._store.fitted import read_model

    fitted = read_model(model, predictor=predictor)
    start = start_of(answers, bought, unavailable, free, confirmed, round)
    advice = advise(fitted, fitted.policy(policy), start, case_id, explain)
    print(json.dumps(advice.to_dict(), indent=2))


@with_policy
def ask(
    model: ModelPath,
    policy: dict[str, Any],
    known: Known = "{}",
    unavailable: Unavailable = None,
    free: Free = None,
    confirmed: Confirmed = None,
    case_id: CaseId = None,
    predictor: PredictorName = None,
) -> None:
    """Interview one case in the terminal."""
    answers = json_from(known, "--known")

    from askwise._store.fitted import read_model
    from askwise.cli.interview import Interview

    start = {"known": answers, "unavailable": unavailable, "free": free, "confirmed": confirmed}
    Interview(read_model(model, predictor=predictor), policy, start, case_id).run()
