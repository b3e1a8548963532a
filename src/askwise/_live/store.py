"""The SQLite file that keeps cases, whether they come from the API, an interviewer or a respondent.

Each case has its events, and what was last derived from them, so that the file can be read with no model.
The file has a write-ahead log, so a reader never holds up an answer. Each transaction has a connection of
its own, and the last one to close folds the log into the file, which can then be copied alone.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from askwise._live.advice import Advice, by_target
from askwise._live.case import Case
from askwise._output.description import describe
from askwise._store.fitted import Fitted
from askwise._store.migration.database import cases_of_version_1
from askwise._utils.arrays import Record
from askwise.catalog.name_lists import join_names
from askwise.errors import AskwiseError

DEFAULT_PATH = Path("answers.sqlite")
"""Where respondents' answers go if no file is named."""
VERSION = 2
"""A file's `user_version`. A change to the tables needs a new one, and a migration."""
_APPLICATION_ID = int.from_bytes(b"askw")
_WAIT_SECONDS = 30
"""For another writer to end its transaction."""
_AWAITING = "pending != '[]' AND respondent = '{}'"
_TABLES = (
    "CREATE TABLE IF NOT EXISTS questionnaire (description TEXT NOT NULL)",
    """CREATE TABLE cases (
        id TEXT PRIMARY KEY, model TEXT NOT NULL, started TEXT NOT NULL, finished TEXT, stop TEXT,
        events TEXT NOT NULL, options TEXT NOT NULL, policy TEXT NOT NULL, answers TEXT NOT NULL,
        items TEXT NOT NULL, pending TEXT NOT NULL, scores TEXT NOT NULL, respondent TEXT NOT NULL
    )""",
    f"CREATE INDEX awaiting ON cases (started) WHERE {_AWAITING}",
)
_JSON_FIELDS = ("events", "options", "policy", "answers", "items", "pending", "scores", "respondent")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class StoredCase:
    id: str
    model: str = ""
    """The id of the model that gave the scores."""
    started: str = field(default_factory=now)
    finished: str | None = None
    """Set once the case has stopped and no result is pending."""
    stop: str | None = None
    events: list[Record] = field(default_factory=list)
    options: Record = field(default_factory=dict)
    """The case's own policy options."""
    policy: Record | None = None
    """Those together with the server's, if they were recorded."""
    answers: dict[str, Record] = field(default_factory=dict)
    """The `value` and `time` of each answer, by column. Those that are withheld are only in `events`."""
    items: list[str] = field(default_factory=list)
    """The items that are billed, in order."""
    pending: list[str] = field(default_factory=list)
    scores: Record = field(default_factory=dict)
    respondent: Record = field(default_factory=dict)
    """Only for a respondent: `key_hash`, the open `page`, `most_items` and the link's `parameters`."""

    def take_events(self, case: Case) -> None:
        """An answer that has not changed keeps its time."""
        record = case.to_dict()
        self.events, self.options = record["events"], record["policy"]
        names = case._account.fitted.schema.names
        is_used = case._billed.state.answered[0]
        values = {
            names[column]: value for column, value in case._account.answers().items() if is_used[column]
        }
        kept = {name: answer for name, answer in self.answers.items() if answer["value"] == values.get(name)}
        self.answers = {
            name: kept.get(name, {"value": value, "time": now()}) for name, value in values.items()
        }

    def take_advice(self, case: Case, advice: Advice, server_options: Record) -> None:
        has_ended = advice.stop is not None and not advice.pending
        self.model = case._account.fitted.id
        self.policy = server_options | case.to_dict()["policy"]
        self.items = [name for name in advice.bought if name in case._account.catalog.index]
        self.pending = advice.pending
        self.scores = _scores(advice)
        self.stop = advice.stop if has_ended else None
        self.finished = (self.finished or now()) if has_ended else None


def _scores(advice: Advice) -> Record:
    """The prediction, under the names of `replay`'s columns."""
    scores: Record = {}
    for target, own in by_target(advice).items():
        suffix = "" if target is None else f"_{target}"
        scores[f"prediction{suffix}"] = own["prediction"]
        scores |= {f"p{suffix}_{label}": chance for label, chance in own.get("proba", {}).items()}
        if "std" in own:
            scores[f"std{suffix}"] = own["std"]
        if "interval" in own:
            scores[f"lower{suffix}"], scores[f"upper{suffix}"] = own["interval"]
        if "prediction_set" in own:
            scores[f"prediction_set{suffix}"] = join_names(map(str, own["prediction_set"]))
    others = {"zone": advice.zone, "audited": advice.audited}
    return scores | {name: value for name, value in others.items() if value is not None}


class Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, what it saved is undone, and the transaction goes on."""
        self._connection.execute("SAVEPOINT part")
        try:
            yield
        except Exception:
            self._connection.execute("ROLLBACK TO part")
            raise
        finally:
            self._connection.execute("RELEASE part")

    def questionnaire(self) -> Record | None:
        """The description of the columns, items and targets that the cases belong to."""
        row = self._connection.execute("SELECT description FROM questionnaire").fetchone()
        return row and json.loads(row["description"])

    def set_questionnaire(self, description: Record) -> None:
        self._connection.execute("DELETE FROM questionnaire")
        self._connection.execute("INSERT INTO questionnaire VALUES (?)", [json.dumps(description)])

    def case(self, id: str) -> StoredCase | None:
        return next(iter(self._cases("WHERE id = ?", id)), None)

    def cases(self) -> list[StoredCase]:
        return self._cases("ORDER BY started, rowid")

    def awaiting(self, most: int) -> list[StoredCase]:
        """The latest cases that have results pending."""
        return self._cases(f"WHERE {_AWAITING} ORDER BY started DESC LIMIT ?", most)

    def save(self, case: StoredCase) -> None:
        row = vars(case) | {name: json.dumps(getattr(case, name)) for name in _JSON_FIELDS}
        values = ", ".join(f":{name}" for name in row)
        updates = ", ".join(f"{name} = :{name}" for name in row)
        statement = (
            f"INSERT INTO cases ({', '.join(row)}) VALUES ({values}) ON CONFLICT (id) DO UPDATE SET {updates}"
        )
        self._connection.execute(statement, row)

    def _cases(self, clauses: str, *parameters: Any) -> list[StoredCase]:
        rows = self._connection.execute(f"SELECT * FROM cases {clauses}", parameters)
        return [
            StoredCase(**dict(row) | {name: json.loads(row[name]) for name in _JSON_FIELDS}) for row in rows
        ]


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    def for_writing(cls, path: str | os.PathLike[str], fitted: Fitted) -> Self:
        """Create the file, or bring it up to this version. It must hold no other model's cases."""
        store = cls(Path(path).expanduser().resolve())
        questionnaire = _questionnaire_of(fitted)
        with _explained(path):
            if not store._path.exists():
                store._path.touch(mode=0o600)
            with store.transaction() as database:
                _migrate(database._connection, path)
                stored = database.questionnaire()
                if stored and _outline(stored) != _outline(questionnaire) and database._cases("LIMIT 1"):
                    raise AskwiseError(
                        f"{path} holds the cases of a model with other columns, choices, items or targets. "
                        "Name a new file for this model with --store."
                    )
                database.set_questionnaire(questionnaire)
            with closing(_connect(store._path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        return store

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """What the block saves is kept whole, or if it raises, not at all. Other writers wait for it."""
        with closing(_connect(self._path)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield Transaction(connection)


@contextmanager
def snapshot(path: str | os.PathLike[str]) -> Iterator[Transaction]:
    """A copy in memory, at this version. The file stays as it is."""
    with _explained(path), closing(sqlite3.connect(":memory:")) as copy:
        file = Path(path).expanduser().resolve(strict=True)
        # A reader makes the log's files beside the store, unless it is told that nothing will change.
        is_frozen = not os.access(file.parent, os.W_OK) and not Path(f"{file}-wal").exists()
        with closing(_connect(file, "immutable=1" if is_frozen else "mode=rw")) as connection:
            connection.backup(copy)
        copy.row_factory = sqlite3.Row
        _migrate(copy, path)
        yield Transaction(copy)


def _questionnaire_of(fitted: Fitted) -> Record:
    description = describe(fitted)
    return {
        "columns": description["columns"],
        "items": [item["item"] for item in description["items"]],
        "fees": [fee["item"] for fee in description["fees"]],
        "targets": [target["name"] for target in description["targets"]],
    }


def _outline(questionnaire: Record) -> Record:
    """What must be the same for stored answers to keep their meaning, as it is after a new fit."""
    columns = {
        column["name"]: (
            column["type"],
            set(column.get("categories", ())),
            codes_of(column),
            column.get("unit"),
        )
        for column in questionnaire["columns"]
    }
    entries = {"items": set(questionnaire["items"]), "fees": set(questionnaire["fees"])}
    return questionnaire | entries | {"columns": columns}


def codes_of(column: Record) -> dict[object, object]:
    """The code of each of a column's choices that has one."""
    return dict(zip(column.get("categories", ()), column.get("codes", ()), strict=False))


def _connect(path: Path, access: str = "mode=rw") -> sqlite3.Connection:
    # With mode=rw, a file that has been removed is an error and not a new, empty database.
    uri = f"{path.as_uri()}?{access}"
    connection = sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
    connection.row_factory = sqlite3.Row
    return connection


def _migrate(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    application = connection.execute("PRAGMA application_id").fetchone()[0]
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    has_tables = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] > 0
    if application != _APPLICATION_ID and (has_tables or version):
        raise AskwiseError(f"{path} is another program's database, not a store of cases. Name another file.")
    if version > VERSION:
        raise AskwiseError(f"{path} was written by a newer askwise. Upgrade askwise to open it.")
    if version == VERSION:
        return
    earlier = cases_of_version_1(connection) if version else []
    for statement in _TABLES:
        connection.execute(statement)
    for fields in earlier:
        Transaction(connection).save(StoredCase(**fields))
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {VERSION}")


@contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise AskwiseError(f"Cannot open {path} as a store of cases: {cause}.") from None
