"""Version 1 of the service's SQLite file, which held respondents alone and had no events."""

import json
import sqlite3
from collections import defaultdict

from askwise._utils.arrays import Record


def cases_of_version_1(connection: sqlite3.Connection) -> list[Record]:
    """The fields of a stored case for each respondent. The old tables are dropped."""
    description = connection.execute("SELECT description FROM questionnaire").fetchone()
    fees = json.loads(description[0])["fees"] if description else []
    answers = defaultdict(list)
    for row in connection.execute("SELECT * FROM answers ORDER BY rowid"):
        answers[row["respondent"]].append(dict(row) | {"value": json.loads(row["value"])})
    respondents = connection.execute("SELECT * FROM respondents ORDER BY started, id").fetchall()
    connection.execute("DROP TABLE answers")
    connection.execute("DROP TABLE respondents")
    return [_case(row, answers[row["id"]], fees) for row in respondents]


def _case(row: sqlite3.Row, answers: list[Record], fees: list[str]) -> Record:
    """The pages that were done become the case's start, and the open page is what the start has pending."""
    bought = json.loads(row["bought"])
    done = {answer["name"]: answer["value"] for answer in answers if answer["page"] < row["page"]}
    on_open_page = {answer["name"]: answer["value"] for answer in answers if answer["name"] not in done}
    start = {
        "known": done,
        "bought": bought,
        "confirmed": list(done),  # The page had asked about each unusual value.
        "round": row["round"] or None,
        "pending": json.loads(row["items"]),
    }
    return {name: row[name] for name in ("id", "model", "started", "finished", "stop")} | {
        "events": [{"start": start}, {"answer": on_open_page}] if on_open_page else [{"start": start}],
        "answers": {answer["name"]: {"value": answer["value"], "time": answer["time"]} for answer in answers},
        "items": [name for name in bought if name not in fees],
        "scores": json.loads(row["scores"]),
        "respondent": {name: row[name] for name in ("key_hash", "page", "most_items")} | {"parameters": {}},
    }
