"""The learner's state in a ledger, so that opening it replays only the latest events."""

import json
import sqlite3
from contextlib import suppress

import safetensors
import safetensors.numpy

from upslope.bandits.learner import Learner
from upslope.bandits.settings import Settings

VERSION = 1
"""Raise it with any change to what `Learner.to_state` holds or means."""
FEWEST_EVENTS = 200
BYTES_PER_EVENT = 16_384
"""A larger state is written less often, so that its cost per event stays bounded."""


class Snapshots:
    """Decides when to load and when to write. Every method is for use within a transaction."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._event = self._bytes = self._refits = 0

    def load(self, connection: sqlite3.Connection, after: int) -> tuple[int, Learner] | None:
        """The stored learner and its last event, if it is readable and newer than `after`."""
        query = "SELECT event, length(arrays) FROM snapshot WHERE version = ? AND event > ?"
        if found := connection.execute(query, (VERSION, after)).fetchone():
            header, arrays = connection.execute("SELECT header, arrays FROM snapshot").fetchone()
            with suppress(safetensors.SafetensorError, LookupError, TypeError, ValueError):
                state = safetensors.numpy.load(arrays), json.loads(header)
                learner = Learner.from_state(self._settings, *state)
                (self._event, self._bytes), self._refits = found, _refits(learner)
                return self._event, learner
        if not after:
            self._event = self._bytes = self._refits = 0
        return None

    def write_if_due(self, connection: sqlite3.Connection, event: int, learner: Learner) -> None:
        """After a refit, which is slow to repeat, or after enough events."""
        spacing = max(FEWEST_EVENTS, self._bytes // BYTES_PER_EVENT)
        if event - self._event < spacing and _refits(learner) == self._refits:
            return
        arrays, header = learner.to_state()
        blob, text = safetensors.numpy.save(arrays), json.dumps(header)
        self._event, self._bytes, self._refits = event, len(blob), _refits(learner)
        # A state beyond SQLite's limit must not stop decisions: the events can rebuild it.
        if len(blob) + len(text) + 100 < connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH):
            connection.execute("DELETE FROM snapshot")
            values = event, VERSION, text, blob
            connection.execute("INSERT INTO snapshot VALUES (?, ?, ?, ?)", values)


def _refits(learner: Learner) -> int:
    return 0 if learner.predictor is None else learner.predictor.refits
