"""SQLite, DuckDB and a PostgreSQL server of the tests' own, behind one interface."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import psycopg
import pytest


@dataclass
class Database:
    dialect: str
    connection: Any

    def store(self, columns):
        """Make the table `cases`. `columns` maps each definition, as in "age REAL", to its cells as text."""
        rows = ", ".join(f"({', '.join(map(_literal, row))})" for row in zip(*columns.values(), strict=True))
        self.connection.execute("DROP TABLE IF EXISTS cases")
        self.connection.execute(f"CREATE TABLE cases ({', '.join(columns)})")
        self.connection.execute(f"INSERT INTO cases VALUES {rows}")

    def store_frame(self, frame):
        kinds = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}
        self.store(
            {f"{quoted(name)} {kinds.get(cells.dtype.kind, 'TEXT')}": cells for name, cells in frame.items()}
        )

    def run(self, query):
        """The results, without the columns of `cases` and the working columns that follow them."""
        cursor = self.connection.execute(query)
        names = [column[0] for column in cursor.description]
        count = names.index("model_id") + 1
        return pd.DataFrame([row[:count] for row in cursor.fetchall()], columns=names[:count])


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _literal(cell):
    return "NULL" if pd.isna(cell) else "'" + str(cell).replace("'", "''") + "'"


@contextmanager
def sqlite_database():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database("sqlite", connection)


@contextmanager
def duckdb_database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TIME ZONE 'America/New_York'")
        yield Database("duckdb", connection)


@contextmanager
def postgres_database():
    """The server listens on a free loopback port. In its C locale, LOWER knows only ASCII."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("needs PostgreSQL")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    password = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        for path in [folder, Path(folder, "password")] if user else []:
            shutil.chown(path, user)
        run(
            "initdb",
            "--username=tests",
            "--pwfile=password",
            "--auth=password",
            "--no-sync",
            "--locale=C",
            "-EUTF8",
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c jit=off -c timezone=America/New_York"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
        try:
            address = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
            with psycopg.connect(**address, user="tests", password=password, autocommit=True) as connection:
                yield Database("postgres", connection)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
