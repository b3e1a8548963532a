"""`askwise answers`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from askwise._utils.files import check_output


def answers(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="The file given to `serve` as --store.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")],
) -> None:
    """Write the respondents' answers, order, times and scores, one row for each.

    The server may be running.
    """
    check_output(output, store)

    from askwise.io.writing import write_table
    from askwise.server.respondents.spreadsheet import answers_table

    table = answers_table(store)
    write_table(table, output)
    # If a question is called "finished", the column of finishing times comes first, with an underscore.
    finished = table.filter(regex="^_*finished$").iloc[:, 0].count()
    print(f"Wrote {output}. Respondents: {len(table):,}, of whom {finished:,} finished.", file=sys.stderr)
