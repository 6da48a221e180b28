"""The decisions that await their reward, for a bandit without a file."""

import threading
import time
from collections import OrderedDict
from contextlib import AbstractContextManager
from typing import Any

from upslope.bandits.learner import Arm, Choice, Learner
from upslope.core.errors import InputError
from upslope.online.cleaning import Example


def not_waiting(decision: int, learner: Learner) -> InputError:
    """The error for a reward that no decision awaits."""
    if not 1 <= decision <= learner.decisions:
        return InputError(f"There is no decision {decision}; give an id that choose returned.")
    or_expired = "" if learner.settings.expire_after is None else ", or has expired"
    return InputError(f"Decision {decision} already has its reward{or_expired}.")


class MemoryLedger:
    """`with ledger.transaction` gives one thread at a time the learner and the methods here."""

    def __init__(self, learner: Learner) -> None:
        self.settings = learner.settings
        self.learner = learner
        self._lock = threading.Lock()
        self._waiting: dict[int, Choice] = {}
        self._deadlines: OrderedDict[int, float] = OrderedDict()
        # A bare lock saves a sixth of the time of a decision.
        self.transaction: AbstractContextManager[Any] = (
            self._lock if self.settings.expire_after is None else self
        )

    def __enter__(self) -> None:
        self._expire()
        self._lock.acquire()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._lock.release()

    def record(self, choice: Choice, context: Example | None) -> None:
        """Keep the learner's latest choice until its reward comes."""
        self._waiting[self.learner.decisions] = choice
        if (wait := self.settings.expire_after) is not None:
            self._deadlines[self.learner.decisions] = time.time() + wait

    def reward(self, decision: int, reward: float) -> None:
        """Settle a decision, and teach the learner."""
        if (choice := self._waiting.pop(decision, None)) is None:
            raise not_waiting(decision, self.learner)
        if self._deadlines:
            del self._deadlines[decision]
        self.learner.learn(decision, choice, reward)

    def record_arm(self, kind: str, name: Arm) -> None:
        """There is no log to note the change in."""

    def close(self) -> None:
        """There is nothing to release."""

    def _expire(self) -> None:
        with self._lock:
            now = time.time()
            while self._deadlines and self._deadlines[oldest := next(iter(self._deadlines))] <= now:
                self.reward(oldest, self.settings.expire_reward)
