"""A store's cases as a table with one row for each: for the commands that read cases, and for `answers`."""

import os
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from askwise._live.store import StoredCase, codes_of, snapshot
from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.data.nonanswers import REFUSALS
from askwise.data.spelling import category_key
from askwise.errors import AskwiseError

DECLINED = "Prefer not to say"
"""Every column takes this answer. It is billed, and is no evidence."""
_SQLITE_HEADER = b"SQLite format 3\0"
_ABOUT = ("id", "started", "finished", "seconds", "stop", "model", "order", "pending", "declined")
_MOST_PARAMETERS = 50
"""Anyone can add parameters to a link, so only the commonest get a column."""


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a SQLite file. A pipe is not looked into, since that would use up its start."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def read_cases(path: str | os.PathLike[str], ended_only: bool = True) -> pd.DataFrame:
    """`case_id`, `started` and `stop`, and then the answers as a model reads them.

    `attrs["policy"]` holds the policy options if all these cases had the same, and is otherwise None.
    """
    columns, cases = _answered_cases(path)
    still_open = sum(case.finished is None for case in cases)
    cases = [case for case in cases if case.finished or not ended_only]
    if not cases:
        unfinished = (
            f" that has ended. {still_open:,} are still open or have results pending" if still_open else ""
        )
        raise AskwiseError(f"{path} holds no case{unfinished}.")
    answers = {}
    for column in columns:
        codes = codes_of(column)
        values = _values(cases, column)
        cells = [DECLINED if _is_declined(value, column) else codes.get(value, value) for value in values]
        answers[column["name"]] = pd.Series(cells, dtype=object).infer_objects()
    about = {
        "case_id": [case.id for case in cases],
        "started": pd.to_datetime([case.started for case in cases]),
        "stop": [case.stop for case in cases],
    }
    table = pd.DataFrame(_renamed(about, taken=answers) | answers)
    is_shared = all(case.policy == cases[0].policy for case in cases)
    table.attrs["policy"] = cases[0].policy if is_shared else None
    return table


def answers_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The columns of `_ABOUT`, the scores, the link's parameters, each answer, and each answer's time."""
    columns, cases = _answered_cases(path)
    about = pd.DataFrame([_about(case, columns) for case in cases], columns=_ABOUT)
    # A respondent's scores come from the pages that are done, and before the first there are none.
    scores = pd.DataFrame([case.scores if case.items or not case.respondent else {} for case in cases])
    links = [case.respondent.get("parameters", {}) for case in cases]
    common = Counter(name for link in links for name in link).most_common(_MOST_PARAMETERS)
    parameters = {name: pd.array([link.get(name) for link in links], dtype="string") for name, _ in common}
    answers = {column["name"]: _coded(_values(cases, column), column) for column in columns}
    times = {
        f"time_{name}": pd.array([case.answers.get(name, {}).get("time") for case in cases], dtype="string")
        for name in answers
    }
    before = _renamed(dict(about.items()) | dict(scores.items()), taken=answers)
    before |= _renamed(parameters, taken=answers | before)
    return pd.DataFrame(before | answers | _renamed(times, taken=answers | before))


def _answered_cases(path: str | os.PathLike[str]) -> tuple[list[Record], list[StoredCase]]:
    """The description of each column, and the cases. A page that was only opened is no case."""
    with snapshot(path) as database:
        questionnaire = database.questionnaire()
        cases = database.cases()
    if questionnaire is None:
        raise AskwiseError(f"{path} is no store of cases. Name the file that was given to serve as --store.")
    if questionnaire["columns"][0]["type"] == "patch":
        raise AskwiseError(f"{path} holds the patches of images, which do not fit in a table.")
    return questionnaire["columns"], [case for case in cases if case.answers or case.items]


def _values(cases: list[StoredCase], column: Record) -> list[Any]:
    return [case.answers.get(column["name"], {}).get("value") for case in cases]


def _is_declined(value: Any, column: Record) -> bool:
    if value is None:
        return False
    own = [*column.get("declined", ()), *column.get("declined_codes", {}).values()]
    if own and category_key(value) in map(category_key, own):
        return True
    return (
        isinstance(value, str)
        and category_key(value) in REFUSALS
        and value not in column.get("categories", ())
    )


def _about(case: StoredCase, columns: list[Record]) -> Record:
    last_answer = max((answer["time"] for answer in case.answers.values()), default=case.started)
    end = datetime.fromisoformat(case.finished or last_answer)
    answered = [column for column in columns if column["name"] in case.answers]
    declined = [column for column in answered if _is_declined(case.answers[column["name"]]["value"], column)]
    return {
        "id": case.id,
        "started": case.started,
        "finished": case.finished,
        "seconds": (end - datetime.fromisoformat(case.started)).total_seconds(),
        "stop": case.stop,
        "model": case.model,
        "order": join_names(case.items),
        "pending": join_names(case.pending),
        "declined": join_names(column["name"] for column in declined),
    }


def _coded(values: list[Any], column: Record) -> Any:
    """Answers as the training table wrote them. A refusal is its code, or empty if it has none."""
    codes = codes_of(column)
    declined_codes = {
        category_key(spelling): _as_number(code)
        for label, code in column.get("declined_codes", {}).items()
        for spelling in (label, code)
    }
    coded = [
        declined_codes.get(category_key(value)) if _is_declined(value, column) else codes.get(value, value)
        for value in values
    ]
    cells = pd.Series(coded, dtype=object).convert_dtypes()
    return cells.astype("string") if cells.dtype == object else cells


def _as_number(code: Any) -> Any:
    try:
        return pd.to_numeric(code).item() if isinstance(code, str) else code
    except ValueError:
        return code


def _renamed(columns: Record, taken: Container[str]) -> Record:
    """The model's columns keep their names. Any other with such a name gets an underscore first."""
    renamed = {}
    for name, cells in columns.items():
        while name in taken or name in renamed:
            name = f"_{name}"
        renamed[name] = cells
    return renamed
