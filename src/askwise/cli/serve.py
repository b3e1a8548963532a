"""`askwise serve` and `askwise answers`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from askwise._utils.files import check_output
from askwise.cli.options import ModelPath, OutcomesPath, PolicyFlags, PredictorName, with_policy
from askwise.errors import require


def answers(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="The file given to `serve` as --store.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")],
    outcomes: OutcomesPath = None,
) -> None:
    """Write a store's cases, with their answers, order, times and scores, one row for each.

    The server may be running.
    """
    check_output(output, store, *filter(None, [outcomes]))

    from askwise._live.stored_table import answers_table
    from askwise.cli.inputs import with_outcomes
    from askwise.data.reading import Reading
    from askwise.data.writing import write_table

    table = answers_table(store)
    # These two come first, with an underscore if a question has the same name.
    ids, finished = table.columns[0], table.iloc[:, 2].count()
    write_table(table if outcomes is None else with_outcomes(table, outcomes, ids, Reading()), output)
    print(f"Wrote {output}. Cases: {len(table):,}, of whom {finished:,} finished.", file=sys.stderr)


@with_policy
def serve(
    model: ModelPath,
    policy: PolicyFlags,
    predictor: PredictorName = None,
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
        Path | None,
        typer.Option(help="A SQLite file for each case with an id. With --respondent: answers.sqlite."),
    ] = None,
    finish_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Where a respondent goes at the end. {id} is their id, {NAME} a parameter of their link.",
        ),
    ] = None,
    id_parameter: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The parameter that holds the id, which each link must then have."),
    ] = None,
    ids: Annotated[
        Path | None, typer.Option(help="A file of the only ids to admit, one on each line.")
    ] = None,
    words: Annotated[
        str | None,
        typer.Option(help="The respondent's page in en, de or es, or in the words of a JSON file."),
    ] = None,
) -> None:
    """Serve advice over HTTP, and an interview page or a page for respondents.

    If the environment sets ASKWISE_TOKEN, the API needs it as a bearer token. Respondents do not.
    """
    # A step is too small to share among threads. The libraries read this when they load.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    require("uvicorn", "serve")
    from askwise._live.store import DEFAULT_PATH
    from askwise.server.process import run

    if respondent and store is None:
        store = DEFAULT_PATH
    if store is not None:
        check_output(store, model, ids, words and Path(words), *policy.files)
    settings = {
        "predictor": predictor,
        "allow_origin": allow_origin or [],
        "respondent": respondent,
        "store": store,
        "finish_url": finish_url,
        "id_parameter": id_parameter,
        "ids": ids,
        "words": words,
    }
    run(model, settings | policy, host, port, workers, allow_no_token)
