"""Decisions and rewards in a file that several processes share.

Each process keeps a learner in memory. Under the file's write lock it first follows the events
that others have added, then adds its own, so all of them see one history and one run of ids.
"""

import json
import os
import sqlite3
import threading
import time
import weakref
from pathlib import Path

import safetensors.numpy

from upslope.bandits import database
from upslope.bandits.learner import Arm, Choice, Learner
from upslope.bandits.memory_ledger import not_waiting
from upslope.core.errors import InputError
from upslope.online.columns import Example

SNAPSHOT_VERSION = 1
"""Raise it with any change to what `Learner.to_state` holds or means."""
SNAPSHOT_EVENTS = 1000


class FileLedger:
    """`with ledger as learner` is one transaction, on disk by the time that it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        self._open: sqlite3.Connection | None = None
        with database.reporting(self.path):
            self.first_arms, self.settings = database.first_arms_and_settings(self._connection)
        self._learner = Learner(self.first_arms, self.settings)
        self._is_sound = False
        self._event = self._snapshot_event = self._snapshot_bytes = self._snapshot_refits = 0
        _LEDGERS.add(self)

    def __enter__(self) -> Learner:
        self._lock.acquire()
        try:
            database.begin(self._connection)
            self._catch_up()
            self._expire()
        except BaseException as error:
            self._finish(error, keep=False)
            raise
        return self._learner

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Bad input is refused before it changes anything, so the expiries can stand.
        self._finish(error, keep=error is None or isinstance(error, InputError))

    def record(self, choice: Choice, context: Example | None) -> None:
        learner, (arm, chance, _) = self._learner, choice
        chances = (chance, json.dumps(learner.chances(choice)))
        self._connection.execute(
            "INSERT INTO decisions (id, time, context, arm, probability, probabilities) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (learner.decisions, time.time(), database.context_json(context), arm)
            + (chances if learner.rule.knows_probability else (None, None)),
        )
        self._add_event("decision", learner.decisions)

    def reward(self, decision: int, reward: float, expired: bool = False) -> None:
        query = "SELECT arm, probability, context FROM decisions WHERE id = ? AND reward IS NULL"
        is_known = 1 <= decision <= self._learner.decisions
        if not (found := is_known and self._connection.execute(query, (decision,)).fetchone()):
            raise not_waiting(decision, self._learner)
        self._connection.execute(
            "UPDATE decisions SET reward = ?, reward_time = ?, expired = ? WHERE id = ?",
            (reward, time.time(), expired, decision),
        )
        self._add_event("reward", decision)
        arm, chance, context = found
        self._learn(decision, arm, chance, context, reward)

    def add_arm(self, name: Arm) -> None:
        self._learner.add_arm(name)
        self._add_event("add", name=json.dumps(name))

    def retire_arm(self, name: Arm) -> None:
        self._learner.retire_arm(name)
        self._add_event("retire", name=json.dumps(name))

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            self._open = database.connect(self.path)
        return self._open

    def _disconnect(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None

    def _finish(self, error: BaseException | None, keep: bool) -> None:
        """Commit, or else roll back and distrust a learner that may be ahead of the file."""
        self._is_sound = False
        try:
            with database.reporting(self.path):
                if keep:
                    self._snapshot_if_due()
                    self._connection.execute("COMMIT")
                    self._is_sound = True
                elif isinstance(error, sqlite3.Error):
                    raise error
        finally:
            if not self._is_sound:
                self._disconnect()
            self._lock.release()

    def _add_event(self, kind: str, decision: int | None = None, name: str | None = None) -> None:
        self._event += 1
        values = self._event, kind, decision, name
        self._connection.execute("INSERT INTO events VALUES (?, ?, ?, ?)", values)

    def _learn(
        self, decision: int, arm: int, chance: float | None, context: str | None, reward: float
    ) -> None:
        row = self._learner.row(database.parse_context(context))
        self._learner.learn(decision, (arm, chance or 1.0, row), reward)

    def _catch_up(self) -> None:
        self._snapshot_event, self._snapshot_bytes = self._connection.execute(
            "SELECT event, length(arrays) FROM snapshot WHERE version = ?", (SNAPSHOT_VERSION,)
        ).fetchone() or (0, 0)
        if not self._is_sound or self._snapshot_event > self._event:
            self._load_snapshot()
        events = self._connection.execute(
            "SELECT number, kind, name, decision, arm, probability, context, reward FROM events "
            "LEFT JOIN decisions ON decision = id WHERE number > ? ORDER BY number",
            (self._event,),
        )
        for number, kind, name, decision, arm, chance, context, reward in events:
            if kind == "decision":
                self._learner.count_decision(arm, database.parse_context(context))
            elif kind == "reward":
                self._learn(decision, arm, chance, context, reward)
            elif kind == "add":
                self._learner.add_arm(json.loads(name))
            else:
                self._learner.retire_arm(json.loads(name))
            self._event = number

    def _expire(self) -> None:
        if (wait := self.settings.expire_after) is not None:
            query = "SELECT id FROM decisions WHERE reward IS NULL AND time <= ? ORDER BY time"
            for (decision,) in self._connection.execute(query, (time.time() - wait,)).fetchall():
                self.reward(decision, self.settings.expire_reward, expired=True)

    def _load_snapshot(self) -> None:
        if self._snapshot_event:
            query = "SELECT header, arrays FROM snapshot"
            header, arrays = self._connection.execute(query).fetchone()
            state = safetensors.numpy.load(arrays), json.loads(header)
            self._learner = Learner.from_state(self.settings, *state)
        else:
            self._learner = Learner(self.first_arms, self.settings)
        self._event, self._snapshot_refits = self._snapshot_event, self._refits

    @property
    def _refits(self) -> int:
        return 0 if self._learner.predictor is None else self._learner.predictor.refits

    def _snapshot_if_due(self) -> None:
        """After a refit, which is slow to repeat; otherwise less often as the state grows."""
        spacing = max(SNAPSHOT_EVENTS, self._snapshot_bytes // 16_384)
        if self._event - self._snapshot_event >= spacing or self._refits > self._snapshot_refits:
            arrays, header = self._learner.to_state()
            values = (
                self._event,
                SNAPSHOT_VERSION,
                json.dumps(header),
                safetensors.numpy.save(arrays),
            )
            self._connection.execute("DELETE FROM snapshot")
            self._connection.execute("INSERT INTO snapshot VALUES (?, ?, ?, ?)", values)
            self._snapshot_refits = self._refits


# A SQLite connection must not cross a fork, and web servers fork after loading their application.
_LEDGERS: weakref.WeakSet[FileLedger] = weakref.WeakSet()
_FORKING = threading.Lock()
_paused: list[FileLedger] = []


def _before_fork() -> None:
    _FORKING.acquire()
    for ledger in list(_LEDGERS):
        ledger._lock.acquire()
        _paused.append(ledger)
        ledger._disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
