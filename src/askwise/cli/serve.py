"""`askwise serve` and `askwise answers`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from askwise._utils.files import check_output
from askwise.cli.options import ModelPath, PolicyFlags, with_policy

# `askwise answers`.


def answers(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="The file given to `serve` as --store.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")],
) -> None:
    """Write the respondents' answers, order, times and scores, one row for each.

    The server may be running.
    """
    check_output(output, store)

    from askwise.data.writing import write_table
    from askwise.server.respondents.spreadsheet import answers_table

    table = answers_table(store)
    write_table(table, output)
    # If a question is called "finished", the column of finishing times comes first, with an underscore.
    finished = table.filter(regex="^_*finished$").iloc[:, 0].count()
    print(f"Wrote {output}. Respondents: {len(table):,}, of whom {finished:,} finished.", file=sys.stderr)


# `askwise serve`.


@with_policy
def serve(
    model: ModelPath,
    policy: PolicyFlags,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer, one for each core.")] = 1,
    allow_no_token: Annotated[
        bool, typer.Option("--allow-no-token", help="Listen beyond loopback although no token is set.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site whose pages may call the API. Repeat it for several."),
    ] = None,
    respondent: Annotated[
        bool, typer.Option("--respondent", help="Serve respondents, who see no prediction and no price.")
    ] = False,
    store: Annotated[
        Path | None, typer.Option(help="The SQLite file that keeps the respondents' answers.")
    ] = None,
    finish_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where a respondent goes at the end. {id} is their id.")
    ] = None,
) -> None:
    """Serve advice over HTTP, and an interview page or a page for respondents.

    If the environment sets ASKWISE_TOKEN, the API needs it as a bearer token. Respondents do not.
    """
    if store is not None:
        check_output(store, model, *policy.files)
    # A step is too small to share among threads. The libraries read this when they load.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    from askwise.server.process import run

    settings = {
        "allow_origin": allow_origin or [],
        "respondent": respondent,
        "store": store,
        "finish_url": finish_url,
    }
    run(model, settings | policy, host, port, workers, allow_no_token)
