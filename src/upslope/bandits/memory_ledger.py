"""The decisions that await their reward, for a bandit without a file."""

import threading
import time
from collections import deque

from upslope.bandits.learner import Arm, Choice, Learner
from upslope.core.errors import InputError
from upslope.online.columns import Example


def not_waiting(decision: int, learner: Learner) -> InputError:
    if not 1 <= decision <= learner.decisions:
        return InputError(f"There is no decision {decision}; give an id that choose returned.")
    or_expired = "" if learner.settings.expire_after is None else ", or has expired"
    return InputError(f"Decision {decision} already has its reward{or_expired}.")


class MemoryLedger:
    """`with ledger as learner` gives one thread at a time the learner and the methods here."""

    def __init__(self, learner: Learner) -> None:
        self.settings = learner.settings
        self._learner = learner
        self._lock = threading.Lock()
        self._waiting: dict[int, Choice] = {}
        self._deadlines: deque[tuple[float, int]] = deque()

    def __enter__(self) -> Learner:
        if self._deadlines:
            self._expire()
        self._lock.acquire()
        return self._learner

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._lock.release()

    def record(self, choice: Choice, context: Example | None) -> None:
        self._waiting[self._learner.decisions] = choice
        if (wait := self.settings.expire_after) is not None:
            self._deadlines.append((time.time() + wait, self._learner.decisions))

    def reward(self, decision: int, reward: float) -> None:
        if (choice := self._waiting.pop(decision, None)) is None:
            raise not_waiting(decision, self._learner)
        self._learner.learn(decision, choice, reward)

    def add_arm(self, name: Arm) -> None:
        self._learner.add_arm(name)

    def retire_arm(self, name: Arm) -> None:
        self._learner.retire_arm(name)

    def close(self) -> None:
        """There is nothing to release."""

    def _expire(self) -> None:
        with self._lock:
            while self._deadlines and self._deadlines[0][0] <= time.time():
                if (decision := self._deadlines.popleft()[1]) in self._waiting:
                    self.reward(decision, self.settings.expire_reward)
