"""The one operation of the respondent's page: POST /v1/interview."""

import os
import re
import shutil
import tempfile
import weakref
from functools import partial
from pathlib import Path

from fastapi import Request

from askwise.errors import AskwiseError, warn
from askwise.server.bodies import SPARE, parse, read_body
from askwise.server.operations import Operation, as_json
from askwise.server.respondents.interviews import WRONG_KEY, Interviews
from askwise.server.respondents.messages import Page, Turn
from askwise.server.respondents.store import Store, Writer
from askwise.server.service import Service


def operations(
    service: Service, store: str | os.PathLike[str] | None, finish_url: str | None
) -> list[Operation]:
    if finish_url is not None and not re.fullmatch(r"https?://\S+", finish_url, re.IGNORECASE):
        raise AskwiseError(f"--finish-url must be an address that starts with https://, not {finish_url!r}.")
    if store is None:
        folder = tempfile.mkdtemp(prefix="askwise-")
        weakref.finalize(service, shutil.rmtree, folder, ignore_errors=True)
        store = temporary_store(folder)
    database = Store.for_writing(store)
    interviews = Interviews(service, database, finish_url)
    writer = Writer(database)

    async def interview(request: Request) -> bytes:
        turn = parse(await read_body(request), Turn, SPARE)
        return as_json(await writer.run(partial(interviews.take_turn, turn)))

    summary = "Start or resume an interview, or save answers to its open page."
    return [
        Operation("interview", "/v1/interview", interview, summary, Page, Turn, refusals={403: WRONG_KEY})
    ]


def temporary_store(folder: str) -> Path:
    """For a trial of the page: a file in a `folder` that will be removed."""
    warn("Without --store, the answers are lost when the server stops. To keep them: --store answers.sqlite")
    return Path(folder) / "answers.sqlite"
