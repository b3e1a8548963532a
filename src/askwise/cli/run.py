"""`askwise run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from askwise.cli.options import (
    DataPath,
    ModelPath,
    PolicyFlags,
    refuse_to_overwrite,
    with_policy,
    with_reading,
)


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
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Replay recorded cases, revealing only what is bought, and write one row for each."""
    from askwise._utils.files import check_writable

    check_writable(output)
    refuse_to_overwrite(output, model, data, *policy.files)

    from askwise._core import model_file
    from askwise.cli.inputs import priced
    from askwise.jobs.run import run_file

    fitted = model_file.load(model)
    chosen = fitted.policy(priced(policy, reading))
    tally = run_file(fitted, data, output, chosen, reading, keep or (), scheduler)
    print(f"Wrote {output}: {tally.rows:,} cases, at a mean cost of {tally.cost / tally.rows:,.2f}.")
