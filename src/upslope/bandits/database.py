"""The SQLite file of a durable bandit: its format, and connections to it.

`bandit`, `decisions` and `events` are the record, and every later release must read them.
`snapshot` only saves time: a release that does not know its version replays the events.
"""

import json
import math
import os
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
from upslope.core.versions import check_version
from upslope.online.cleaning import Example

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

_CAUSES = {
    "BUSY": f"another process has kept it locked for {PATIENCE} seconds",
    "CANTOPEN": "it cannot be opened; check its permissions and its folder's",
    "FULL": "the disk is full",
    "IOERR": "reading or writing failed; check that the disk has room",
    "READONLY": "it or its folder is read-only",
}


class Connection(sqlite3.Connection):
    """A connection that knows which file it has open, and whether it may write there."""

    opened: os.stat_result
    is_read_only: bool

    def is_at(self, path: Path) -> bool:
        """False once the file was moved, replaced or removed. SQLite would write on unawares."""
        try:
            return os.path.samestat(self.opened, path.stat())
        except FileNotFoundError:
            return False


def is_database(path: Path) -> bool:
    """By its suffix or, failing that, its contents."""
    if path.suffix in (".db", ".sqlite", ".sqlite3") or not path.is_file():
        return path.is_file()
    # Only SQLite may open it: closing a plain file would drop this process's locks on a bandit.
    try:
        with closing(_connection(path, "ro&immutable=1")) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_CORRUPT"


def create(path: Path, arms: list[Arm], settings: Settings) -> None:
    """Lay out a new bandit, unless the file already holds something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if path.exists() and _is_read_only(path):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with reporting(path), closing(_connection(path, "rwc")) as connection:
        begin(connection)
        if connection.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            for statement in SCHEMA:
                connection.execute(statement)
            values = json.dumps(arms), json.dumps(asdict(settings))
            connection.execute("INSERT INTO bandit VALUES (?, ?)", values)
            connection.execute("COMMIT")


def connect(path: Path) -> Connection:
    """Open a bandit's file. A connection that is read-only must last for one transaction only."""
    if not path.is_file():
        raise InputError(f"There is no bandit at {path}; make one first.")
    opened, is_read_only, has_log = path.stat(), _is_read_only(path), _has_log(path)
    # Without `immutable`, a reader leaves behind a read-only log that blocks later writers.
    mode = ("ro" if has_log else "ro&immutable=1") if is_read_only else "rw"
    with reporting(path):
        connection = _connection(path, mode)
        connection.opened, connection.is_read_only = opened, is_read_only
        try:
            _check_format(connection, path)
            # SQLite notices whole pages that are missing, but reads part of one as zeros.
            if not has_log and opened.st_size % _pragma(connection, "page_size"):
                raise damaged(path, "it is cut short")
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


def first_arms_and_settings(
    connection: sqlite3.Connection, path: Path
) -> tuple[list[Arm], Settings]:
    """What the bandit was made with."""
    try:
        arms, settings = connection.execute("SELECT arms, settings FROM bandit").fetchone()
        return json.loads(arms), Settings.checked(**json.loads(settings))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or needs a newer Upslope: its settings cannot be read ({error})"
        ) from error


def context_json(context: Example | None) -> str | None:
    """A context as the table `decisions` holds it."""
    if isinstance(context, np.ndarray):
        return json.dumps([None if math.isnan(x) else x for x in context.tolist()])
    return None if context is None else json.dumps(context)


def parse_context(text: str | None) -> Example | None:
    """The inverse of `context_json`."""
    context = None if text is None else json.loads(text)
    return np.array(context, dtype=np.float64) if isinstance(context, list) else context


def damaged(path: Path, cause: object) -> InputError:
    """The error for a file that cannot be trusted."""
    return InputError(f"{path} is damaged, or is not an Upslope bandit: {cause}.")


def explained(path: Path, error: sqlite3.Error) -> Exception:
    """SQLite's error as one of ours."""
    kind = getattr(error, "sqlite_errorname", "SQLITE_MISUSE").split("_")[1]
    if kind in ("NOTADB", "CORRUPT"):
        return damaged(path, error)
    return UpslopeError(
        f"{path} cannot be used, and nothing was changed: {_CAUSES.get(kind, error)}."
    )


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Raise SQLite's errors as ours."""
    try:
        yield
    except sqlite3.Error as error:
        raise explained(path, error) from error


def _connection(path: Path, mode: str) -> Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}",
        timeout=PATIENCE,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
        uri=True,
    )


def _has_log(path: Path) -> bool:
    """Whether a write-ahead log lies beside the file: it is in use, or its user was killed."""
    return Path(f"{path.resolve()}-wal").exists()


def _is_read_only(path: Path) -> bool:
    can_log = _has_log(path) or os.access(path.resolve().parent, os.W_OK)
    return not (can_log and os.access(path, os.W_OK))


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if _pragma(connection, "application_id") != APPLICATION_ID:
        raise InputError(f"{path} is not an Upslope bandit.")
    check_version(path, _pragma(connection, "user_version"), VERSION)
