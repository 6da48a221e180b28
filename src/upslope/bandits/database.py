"""The SQLite file of a durable bandit: its format, and connections to it.

`bandit`, `decisions` and `events` are the record, and every later release must read them.
`snapshot` only saves time: a release that does not know its version replays the events.
"""

import json
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from upslope.bandits.learner import Arm
from upslope.bandits.settings import Settings
from upslope.core.errors import InputError, UpslopeError
from upslope.online.columns import Example

APPLICATION_ID = int.from_bytes(b"UpBa")
VERSION = 1
PATIENCE = 120
"""Seconds to wait for another process's transaction."""

SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE bandit (arms TEXT NOT NULL, settings TEXT NOT NULL)",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY,
        time REAL NOT NULL,
        context TEXT,
        arm INTEGER NOT NULL,
        probability REAL,
        probabilities TEXT,
        reward REAL,
        reward_time REAL,
        expired INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX waiting ON decisions (time) WHERE reward IS NULL",
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        decision INTEGER REFERENCES decisions,
        name TEXT
    )""",
    """CREATE TABLE snapshot (
        event INTEGER NOT NULL,
        version INTEGER NOT NULL,
        header TEXT NOT NULL,
        arrays BLOB NOT NULL
    )""",
)


def is_database(path: Path) -> bool:
    """By its suffix or, failing that, its first bytes."""
    if path.suffix in (".db", ".sqlite", ".sqlite3") or not path.is_file():
        return path.is_file()
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def create(path: Path, arms: list[Arm], settings: Settings) -> None:
    """Lay out a new bandit, unless the file already holds something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with reporting(path), closing(_connection(path, "rwc")) as connection:
        begin(connection)
        if connection.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            for statement in SCHEMA:
                connection.execute(statement)
            values = json.dumps(arms), json.dumps(asdict(settings))
            connection.execute("INSERT INTO bandit VALUES (?, ?)", values)
            connection.execute("COMMIT")


def connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise InputError(f"There is no bandit at {path}; make one first.")
    with reporting(path):
        connection = _connection(path, "rw")
        try:
            _check_format(connection, path)
            # The mode stays with the file, so it is enough that one of several openers sets it.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
    return connection


def begin(connection: sqlite3.Connection) -> None:
    """Take the write lock. SQLite's own wait backs off so far that a busy process starves it."""
    deadline = time.monotonic() + PATIENCE
    connection.execute("PRAGMA busy_timeout = 1")
    while not connection.in_transaction:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
    connection.execute(f"PRAGMA busy_timeout = {1000 * PATIENCE}")


def first_arms_and_settings(connection: sqlite3.Connection) -> tuple[list[Arm], Settings]:
    arms, settings = connection.execute("SELECT arms, settings FROM bandit").fetchone()
    return json.loads(arms), Settings.checked(**json.loads(settings))


def context_json(context: Example | None) -> str | None:
    if isinstance(context, np.ndarray):
        return json.dumps([None if math.isnan(x) else x for x in context.tolist()])
    return None if context is None else json.dumps(context)


def parse_context(text: str | None) -> Example | None:
    context = None if text is None else json.loads(text)
    return np.array(context, dtype=np.float64) if isinstance(context, list) else context


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise InputError(f"{path} is damaged, or is not an Upslope bandit: {error}.") from error
        raise UpslopeError(f"{path} cannot be used, and nothing was changed: {error}.") from error


def _connection(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(
        address, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True
    )


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
        raise InputError(f"{path} is not an Upslope bandit.")
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this Upslope reads up to {VERSION}; "
            "upgrade Upslope."
        )
