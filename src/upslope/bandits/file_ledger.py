"""Decisions and rewards in a file that several processes share.

Each process keeps a learner in memory. Under the file's write lock it first follows the events
that others have added, then adds its own, so all of them see one history and one run of ids.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from upslope.bandits import database
from upslope.bandits.forking import pause_around_forks
from upslope.bandits.learner import Arm, Choice, Learner
from upslope.bandits.memory_ledger import not_waiting
from upslope.bandits.snapshots import Snapshots
from upslope.core.errors import InputError
from upslope.online.cleaning import Example

_EVENTS_FROM = """
    SELECT number, CASE kind WHEN 'decision' THEN time ELSE reward_time END,
        kind, name, decision, reward, arm, probability, context, probabilities
    FROM events LEFT JOIN decisions ON decision = id WHERE number >= ? ORDER BY number"""
_WAITING = """
    SELECT arm, probability, context, probabilities
    FROM decisions WHERE id = ? AND reward IS NULL"""


class _Mark(NamedTuple):
    """An event. Its time tells it from the one with its number in a restored backup."""

    number: int
    time: float | None


class FileLedger:
    """`with ledger.transaction` brings the learner up to date, and is on disk when it ends."""

    def __init__(self, path: Path) -> None:
        self._open: database.Connection | None = None
        self.path = path.absolute()
        with database.reporting(self.path), closing(database.connect(self.path)) as connection:
            self.first_arms, self.settings = database.first_arms_and_settings(connection, self.path)
        self._lock = threading.Lock()
        self._snapshots = Snapshots(self.settings)
        self.learner = Learner(self.first_arms, self.settings)
        self._last: _Mark | None = None
        """The learner's last event; None if it must be rebuilt from the file."""
        pause_around_forks(self)

    def __del__(self) -> None:
        # A connection refers to itself, and would stay open until a collection or cross a fork.
        if self._open is not None:
            self._open.close()

    @property
    def transaction(self) -> Self:
        """The ledger is its own."""
        return self

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            self._begin()
            self._catch_up()
            self._expire()
        except BaseException as error:
            self._finish(error, keep=False)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Bad input is refused before it changes anything, so the expiries can stand.
        self._finish(error, keep=error is None or isinstance(error, InputError))

    def record(self, choice: Choice, context: Example | None) -> None:
        """Log the learner's latest choice."""
        learner, (arm, chance, *_), now = self.learner, choice, time.time()
        is_known = learner.rule.knows_probability
        chances = (chance, json.dumps(learner.chances(choice))) if is_known else (None, None)
        self._connection.execute(
            "INSERT INTO decisions (id, time, context, arm, probability, probabilities) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (learner.decisions, now, database.context_json(context), arm, *chances),
        )
        self._add_event("decision", learner.decisions, now)

    def reward(self, decision: int, reward: float, expired: bool = False) -> None:
        """Settle a decision, and teach the learner."""
        is_known, now = 1 <= decision <= self.learner.decisions, time.time()
        if not (stored := is_known and self._connection.execute(_WAITING, (decision,)).fetchone()):
            raise not_waiting(decision, self.learner)
        choice = self._choice(*stored)
        self._connection.execute(
            "UPDATE decisions SET reward = ?, reward_time = ?, expired = ? WHERE id = ?",
            (reward, now, expired, decision),
        )
        self._add_event("reward", decision, now)
        self.learner.learn(decision, choice, reward)

    def record_arm(self, kind: str, name: Arm) -> None:
        """Log that the learner's arms changed; `kind` is "add" or "retire"."""
        self._add_event(kind, name=json.dumps(name))

    def close(self) -> None:
        """Release the file until the next transaction."""
        with self._lock:
            self._disconnect()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Have no connection for a while."""
        with self._lock:
            self._disconnect()
            yield

    # Transactions

    @property
    def _connection(self) -> database.Connection:
        assert self._open is not None
        return self._open

    def _begin(self) -> None:
        if self._open is not None and not self._open.is_at(self.path):
            self._disconnect()
        if self._open is None:
            self._open = database.connect(self.path)
            made_with = database.first_arms_and_settings(self._open, self.path)
            if made_with != (self.first_arms, self.settings):
                raise InputError(f"{self.path} now holds another bandit; open it again.")
        if self._open.is_read_only:
            self._open.execute("BEGIN")
        else:
            database.begin(self._open)

    def _finish(self, error: BaseException | None, keep: bool) -> None:
        """Commit, or else roll back and distrust a learner that may be ahead of the file."""
        last, self._last = self._last, None
        try:
            with database.reporting(self.path):
                if isinstance(error, sqlite3.Error):
                    raise error
                if keep and last is not None and not self._connection.is_read_only:
                    self._snapshots.write_if_due(self._connection, last.number, self.learner)
                    self._connection.execute("COMMIT")
                    self._last = last
        finally:
            try:
                if self._last is None:
                    self._disconnect()
            finally:
                self._lock.release()

    def _disconnect(self) -> None:
        connection, self._open = self._open, None
        if connection is not None:
            with database.reporting(self.path), closing(connection):
                if not (connection.is_at(self.path) or connection.in_transaction):
                    # SQLite would leave the log behind, to damage whatever takes the file's place.
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    # Events

    def _add_event(
        self,
        kind: str,
        decision: int | None = None,
        now: float | None = None,
        name: str | None = None,
    ) -> None:
        assert self._last is not None
        self._last = _Mark(self._last.number + 1, now)
        values = self._last.number, kind, decision, name
        self._connection.execute("INSERT INTO events VALUES (?, ?, ?, ?)", values)

    def _catch_up(self) -> None:
        """Bring the learner level with the file."""
        number = 0
        if self._last is not None:
            latest = self._connection.execute(f"{_EVENTS_FROM} LIMIT 2", self._last[:1]).fetchall()
            if latest and latest[0][:2] == self._last:
                if len(latest) == 1:
                    return
                number = self._last.number
        if found := self._snapshots.load(self._connection, after=number):
            number, self.learner = found
        elif not number:
            self.learner = Learner(self.first_arms, self.settings)
        self._last = _Mark(number, None)
        for event, when, *details in self._connection.execute(_EVENTS_FROM, (number,)):
            if event > number:
                self._follow(event, *details)
            self._last = _Mark(event, when)

    def _follow(
        self, event: int, kind: str, name: str, decision: int, reward: float, *stored: Any
    ) -> None:
        """Apply an event that another process, or an earlier one, added."""
        learner = self.learner
        if self._last is None or event != self._last.number + 1:
            raise database.damaged(self.path, f"the event before number {event} is missing")
        try:
            if kind == "decision":
                arm, _, context, _ = stored
                learner.follow(self._checked_position(arm), database.parse_context(context))
            elif kind == "reward":
                learner.learn(decision, self._choice(*stored), float(reward))
            elif kind == "add":
                learner.add_arm(json.loads(name))
            else:
                learner.retire_arm(json.loads(name))
        except (TypeError, ValueError) as error:
            raise database.damaged(self.path, f"event {event} cannot be read") from error

    def _choice(self, arm: int, chance: float | None, context: str | None, chances: str) -> Choice:
        absent = None
        if self.learner.needs_offers:
            absent = np.flatnonzero([chance is None for chance in json.loads(chances)])
        row = self.learner.row(database.parse_context(context))
        return self._checked_position(arm), chance or 1.0, row, absent

    def _checked_position(self, arm: int) -> int:
        """Compiled code does not check its indices."""
        if arm not in range(len(self.learner.names)):
            raise database.damaged(self.path, f"there is no arm at position {arm}")
        return arm

    def _expire(self) -> None:
        wait = self.settings.expire_after
        if wait is not None and not self._connection.is_read_only:
            query = "SELECT id FROM decisions WHERE reward IS NULL AND time <= ? ORDER BY time"
            for (decision,) in self._connection.execute(query, (time.time() - wait,)).fetchall():
                self.reward(decision, self.settings.expire_reward, expired=True)
