"""The SQLite file that keeps respondents and their answers.

Each transaction has a connection of its own, and is on disk when it ends. The journal is SQLite's default
one, so that between transactions the one file holds everything and can be copied.
"""

import asyncio
import json
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from askwise._utils.arrays import Record
from askwise.errors import AskwiseError

# The SQLite file that keeps respondents and their answers.

_APPLICATION_ID = int.from_bytes(b"askw")
_WAIT_SECONDS = 30
"""For another process to end its transaction."""

MIGRATIONS = [
    [
        "CREATE TABLE questionnaire (description TEXT NOT NULL)",
        """CREATE TABLE respondents (
            id TEXT PRIMARY KEY,
            key_hash TEXT NOT NULL,
            model TEXT NOT NULL,
            started TEXT NOT NULL,
            finished TEXT,
            stop TEXT,
            page INTEGER NOT NULL,
            round INTEGER NOT NULL,
            items TEXT NOT NULL,
            bought TEXT NOT NULL,
            most_items INTEGER NOT NULL,
            scores TEXT NOT NULL
        )""",
        """CREATE TABLE answers (
            respondent TEXT NOT NULL REFERENCES respondents,
            name TEXT NOT NULL,
            value TEXT NOT NULL,
            page INTEGER NOT NULL,
            time TEXT NOT NULL,
            PRIMARY KEY (respondent, name)
        )""",
    ],
]
"""The statements that take a file from each version to the next. A file's `user_version` counts those that
it has had. A change to the tables is a new entry at the end, and never an edit of a released one."""

_JSON_FIELDS = ("items", "bought", "scores")


@dataclass(frozen=True)
class StoredAnswer:
    value: Any
    page: int
    time: str
    """In UTC, as ISO 8601, like every time here."""


@dataclass
class Respondent:
    id: str
    key_hash: str
    """Of the secret that the respondent's browser holds."""
    model: str
    """The id of the model that gave the scores."""
    started: str
    finished: str | None = None
    stop: str | None = None
    page: int = 1
    """The number of the open page."""
    round: int = 0
    """The rounds that will be done once the open page is."""
    items: list[str] = field(default_factory=list)
    """The fees and items of the open page."""
    bought: list[str] = field(default_factory=list)
    """The items and fees of the pages before it, in order."""
    most_items: int = 0
    """The most that the whole interview can ask."""
    scores: Record = field(default_factory=dict)
    """From the pages that are done."""
    answers: dict[str, StoredAnswer] = field(default_factory=dict)
    """By column, those of the open page too."""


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
        """The description of the columns, items and targets that the answers belong to."""
        row = self._connection.execute("SELECT description FROM questionnaire").fetchone()
        return row and json.loads(row["description"])

    def set_questionnaire(self, description: Record) -> None:
        self._connection.execute("DELETE FROM questionnaire")
        self._connection.execute("INSERT INTO questionnaire VALUES (?)", [json.dumps(description)])

    def respondent(self, id: str) -> Respondent | None:
        row = self._connection.execute("SELECT * FROM respondents WHERE id = ?", [id]).fetchone()
        return row and self._with_answers(row)

    def respondents(self) -> list[Respondent]:
        rows = self._connection.execute("SELECT * FROM respondents ORDER BY started, id").fetchall()
        return [self._with_answers(row) for row in rows]

    def save(self, respondent: Respondent) -> None:
        row = {name: value for name, value in vars(respondent).items() if name != "answers"}
        row |= {name: json.dumps(row[name]) for name in _JSON_FIELDS}
        placeholders = ", ".join(f":{name}" for name in row)
        self._connection.execute(f"REPLACE INTO respondents ({', '.join(row)}) VALUES ({placeholders})", row)
        answers = [
            (respondent.id, name, json.dumps(answer.value), answer.page, answer.time)
            for name, answer in respondent.answers.items()
        ]
        self._connection.execute("DELETE FROM answers WHERE respondent = ?", [respondent.id])
        self._connection.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", answers)

    def _with_answers(self, row: sqlite3.Row) -> Respondent:
        fields = dict(row) | {name: json.loads(row[name]) for name in _JSON_FIELDS}
        query = "SELECT name, value, page, time FROM answers WHERE respondent = ? ORDER BY rowid"
        answers = {
            name: StoredAnswer(json.loads(value), page, time)
            for name, value, page, time in self._connection.execute(query, [row["id"]])
        }
        return Respondent(**fields, answers=answers)


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    def for_writing(cls, path: str | os.PathLike[str]) -> Self:
        """Create the file, or bring it up to this version."""
        store = cls(Path(path).expanduser().resolve())
        with _explained(path):
            if not store._path.exists():
                store._path.touch(mode=0o600)
            with store._locked() as connection:
                _migrate(connection, path)
        return store

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """What the block saves is kept whole, or if it raises, not at all. Other processes wait for it."""
        with self._locked() as connection:
            yield Transaction(connection)

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        with closing(_connect(self._path)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection


@contextmanager
def snapshot(path: str | os.PathLike[str]) -> Iterator[Transaction]:
    """A copy in memory, at this version. The file stays as it is, and a running server hardly waits."""
    with _explained(path), closing(sqlite3.connect(":memory:")) as copy:
        with closing(_connect(Path(path).expanduser().resolve(strict=True))) as connection:
            connection.backup(copy)
        copy.row_factory = sqlite3.Row
        _migrate(copy, path)
        yield Transaction(copy)


def _connect(path: Path) -> sqlite3.Connection:
    # With mode=rw, a file that has been removed is an error and not a new, empty database.
    uri = f"{path.as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
    connection.row_factory = sqlite3.Row
    return connection


def _migrate(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    application = connection.execute("PRAGMA application_id").fetchone()[0]
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    has_tables = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] > 0
    if application != _APPLICATION_ID and (has_tables or version):
        raise AskwiseError(f"{path} is another program's database, not a file of answers. Name another file.")
    if version > len(MIGRATIONS):
        raise AskwiseError(f"{path} was written by a newer askwise. Upgrade askwise to open it.")
    for statements in MIGRATIONS[version:]:
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


@contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise AskwiseError(f"Cannot open {path} as a file of answers: {cause}.") from None


# The one thread that writes to the store.

_LARGEST_BATCH = 100
Result = TypeVar("Result")


@dataclass
class _Job:
    work: Callable[[Transaction], Any]
    future: Future[Any] = field(default_factory=Future)


class Writer:
    """Work that waits shares one transaction, because a commit waits for the disk for longer than a step.

    SQLite takes one writer at a time, so more threads would only wait for each other.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "askwise")

    async def run(self, work: Callable[[Transaction], Result]) -> Result:
        """The result of `work`, once what it saved is on disk. If `work` raises, it has saved nothing."""
        job = _Job(work)
        self._waiting.append(job)
        self._thread.submit(self._run_waiting)
        return await asyncio.wrap_future(job.future)

    def _run_waiting(self) -> None:
        count = min(len(self._waiting), _LARGEST_BATCH)
        jobs = [self._waiting.popleft() for _ in range(count)]
        jobs = [job for job in jobs if job.future.set_running_or_notify_cancel()]
        if not jobs:
            return
        try:
            with self._store.transaction() as database:
                outcomes = [_outcome(job, database) for job in jobs]
        except Exception as failure:
            outcomes = [failure] * len(jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)


def _outcome(job: _Job, database: Transaction) -> Any:
    """The job's result, or what it raised."""
    try:
        with database.savepoint():
            return job.work(database)
    except sqlite3.Error:
        raise  # SQLite may have undone the whole transaction, as it does when the disk is full.
    except Exception as refusal:
        return refusal
