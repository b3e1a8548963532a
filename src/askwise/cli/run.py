"""`askwise run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import DataPath, ModelPath, PolicyFlags, PredictorName, with_policy, with_reading


class OnError(StrEnum):
    stop = "stop"
    skip = "skip"


@with_reading
@with_policy
def run(
    model: ModelPath,
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv, .tsv or .parquet to write.")],
    policy: PolicyFlags,
    reading: Any,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to copy, such as an id. Repeatable.")
    ] = None,
    case_id: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of ids, for --audit and the random orders."),
    ] = None,
    on_error: Annotated[
        OnError, typer.Option(help="skip: a row that cannot be read keeps its place, and gets the reason.")
    ] = OnError.stop,
    explain: Annotated[bool, typer.Option("--explain", help="Add each case's reasons, as JSON.")] = False,
    predictor: PredictorName = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Replay recorded cases, revealing only what is bought, and write one row for each."""
    from askwise._utils.files import check_output

    check_output(output, model, data, *policy.files)

    from askwise._store.fitted import read_model
    from askwise.cli.inputs import priced
    from askwise.jobs.cutting import Handling
    from askwise.jobs.run import run_file

    fitted = read_model(model, predictor=predictor)
    chosen = fitted.policy(priced(policy, reading))
    handling = Handling(keep or (), case_id, skips_errors=on_error == OnError.skip, explains=explain)
    tally = run_file(fitted, data, output, chosen, reading, handling, scheduler)
    replayed = tally.rows - tally.skipped
    mean_cost = tally.cost / max(replayed, 1)
    shown = f"{mean_cost:.3g}" if 0 < mean_cost < 0.01 else f"{mean_cost:,.2f}"
    print(f"Wrote {output}: {replayed:,} cases, at a mean cost of {shown}.")
    if tally.held_up:
        print(f"Cases with a far value to check: {tally.held_up:,}. The column 'warnings' names it.")
