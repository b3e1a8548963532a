"""The stored answers as a table with one row for each respondent."""

import os
from collections.abc import Container
from datetime import datetime
from typing import Any

import pandas as pd

from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.errors import AskwiseError
from askwise.server.respondents.questionnaire import codes_of
from askwise.server.respondents.store import Respondent, snapshot

_ABOUT = ("id", "started", "finished", "seconds", "stop", "model", "order")


def answers_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The columns of `_ABOUT`, then the scores, then each answer, then the time of each answer."""
    with snapshot(path) as database:
        questionnaire = database.questionnaire()
        respondents = database.respondents()
    if questionnaire is None:
        raise AskwiseError(
            f"{path} holds no questionnaire. Name the file that was given to serve as --store."
        )

    fees = set(questionnaire["fees"])
    about = pd.DataFrame([_about(respondent, fees) for respondent in respondents], columns=_ABOUT)
    scores = pd.DataFrame([respondent.scores for respondent in respondents])
    answers = {}
    times = {}
    for column in questionnaire["columns"]:
        name = column["name"]
        given = [respondent.answers.get(name) for respondent in respondents]
        answers[name] = _cells([answer and answer.value for answer in given], column)
        times[f"time_{name}"] = pd.array([answer and answer.time for answer in given], dtype="string")

    before = _renamed(dict(about.items()) | dict(scores.items()), taken=answers)
    after = _renamed(times, taken=answers | before)
    return pd.DataFrame(before | answers | after)


def _about(respondent: Respondent, fees: set[str]) -> Record:
    last_answer = max((answer.time for answer in respondent.answers.values()), default=respondent.started)
    end = datetime.fromisoformat(respondent.finished or last_answer)
    return {
        "id": respondent.id,
        "started": respondent.started,
        "finished": respondent.finished,
        "seconds": (end - datetime.fromisoformat(respondent.started)).total_seconds(),
        "stop": respondent.stop,
        "model": respondent.model,
        "order": join_names(name for name in respondent.bought if name not in fees),
    }


def _cells(values: list[Any], column: Record) -> Any:
    """Answers as the training table wrote them, so by their codes. Numbers beside text become text."""
    codes = codes_of(column)
    cells = pd.Series([codes.get(value, value) for value in values], dtype=object).convert_dtypes()
    return cells.astype("string") if cells.dtype == object else cells


def _renamed(columns: Record, taken: Container[str]) -> Record:
    """The questionnaire's columns keep their names. Any other with such a name gets an underscore first."""
    renamed = {}
    for name, cells in columns.items():
        while name in taken or name in renamed:
            name = f"_{name}"
        renamed[name] = cells
    return renamed
