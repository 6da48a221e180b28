"""One run under way: its state, its account, and when it stops."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from upslope.core.errors import InputError, UpslopeError
from upslope.deep.agent import Agent
from upslope.deep.collector import Collector, Outcome, Turn
from upslope.deep.folder import RunFolder
from upslope.deep.metrics import History, Metrics, Tally
from upslope.deep.policy import Policy
from upslope.deep.scoring import reaches
from upslope.deep.settings import MOST_STEPS, Settings
from upslope.deep.streams import Stream, generator
from upslope.deep.task import Task
from upslope.deep.update import State

FIRST_CHECK = 2048
CHECK_SPACING = 1.2
"""`stop_at` is checked at steps that grow by this factor, which bounds the cost of checking."""

Callback = Callable[[Metrics], object]


@dataclass(frozen=True)
class Plan:
    """What the seeds of one call have in common."""

    task: Task
    agent: Agent
    settings: Settings
    own_network: bool
    callback: Callback | None
    pause_at: int | None


class Snapshot(NamedTuple):
    """A run between two updates. It is replaced whole, so an interrupt never finds it torn."""

    state: State
    episodes: Any
    tally: Tally


class Trainer:
    def __init__(self, plan: Plan, seed: int, folder: RunFolder | None, episodes: Any) -> None:
        self._plan, self.folder, self.settings = plan, folder, replace(plan.settings, seed=seed)
        state = State.initial(plan.agent, generator(seed, Stream.WEIGHTS))
        self.snapshot = Snapshot(state, episodes, Tally.initial(self.settings.envs))
        self.history = History()
        self.faulty = self._stopped = False
        self.saved_steps: int | None = None
        self._last_step = min(self.settings.steps, plan.pause_at or MOST_STEPS)
        self._header = {
            "env": vars(plan.task.origin),
            "settings": self.settings.to_dict(),
            "spaces": plan.task.spaces.to_dict(),
            "own_network": plan.own_network,
        }

    @property
    def steps(self) -> int:
        return int(self.snapshot.tally.steps)

    @property
    def finished(self) -> bool:
        return self._stopped or self.steps >= self._last_step

    @property
    def policy(self) -> Policy:
        weights = jax.tree.map(np.asarray, self.snapshot.state.weights)
        masked = bool(self.snapshot.tally.masked)
        return Policy(self._plan.agent, weights, self._plan.task.origin, self.settings, masked)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        fresh = _named(self.snapshot)
        changed = fresh.keys() != arrays.keys() or any(
            fresh[name].shape != arrays[name].shape for name in fresh if name != "tally.recent"
        )
        if changed:
            raise InputError("The environment or network is not the one this run was trained with.")
        state, episodes, tally = jax.tree.unflatten(
            jax.tree.structure(self.snapshot), map(arrays.get, fresh)
        )
        if episodes is None:
            tally = tally._replace(under_way=np.zeros_like(tally.under_way))
        self.snapshot = Snapshot(state, episodes, tally)
        self.saved_steps = self.steps
        # A run that `stop_at` ended passes the same check again, and so stays as it is.
        self._stopped = bool(self.folder and self.folder.scores.exists()) and self._reached_goal()

    def begin(self) -> None:
        if self.folder:
            if not self.finished:
                self.folder.scores.unlink(missing_ok=True)
            self._write_checkpoint(self.folder)  # its settings may have changed
            updates = int(self.snapshot.tally.updates)
            self.folder.begin(self._header, updates, self.steps, self.history.append)

    def turn(self) -> Turn:
        """Ask for as many updates as should fit before the next check of `stop_at`, or a pause."""
        state, episodes, tally = self.snapshot
        updates, target, most = int(tally.updates), self._plan.pause_at, MOST_STEPS
        if self.settings.stop_at is not None:
            target = min(target or MOST_STEPS, _next_check(self.steps))
        if target:
            most = -((self.steps - target) * updates // self.steps) if updates else 1
        return Turn(self.settings.seed, state, episodes, updates, most)

    def take(self, outcome: Outcome, seconds: float, collector: Collector) -> None:
        """Accept the outcome of `turn`, up to any fault or stop in it.

        A compiled collector may have gone past one. It is then run again from the same snapshot
        for fewer updates, which repeats them exactly.
        """
        before, callback = self.snapshot.tally, self._plan.callback

        def account(outcome: Outcome) -> tuple[Snapshot, list[Metrics]]:
            tally, rows = before.add(outcome.report, float(before.seconds) + seconds)
            return Snapshot(outcome.state, outcome.episodes, tally), rows

        def first(updates: int) -> tuple[Snapshot, list[Metrics]]:
            return account(*collector.advance([self.turn()._replace(most=updates)]))

        if fault := outcome.report.first_fault(self._plan.agent.spaces, self.steps):
            good, message = fault
            if good:
                self._commit(*first(good))
            self.faulty = True
            raise UpslopeError(message)
        snapshot, rows = account(outcome)
        for kept, row in enumerate(rows, start=1):
            # Not any truthy value: `file.write`, for one, returns a count.
            if callback and isinstance(answer := callback(row), bool | np.bool_) and answer:
                self._commit(*(first(kept) if kept < len(rows) else (snapshot, rows)))
                self._stopped = True
                return
        self._commit(snapshot, rows)
        self._stopped = self.steps >= _next_check(int(before.steps)) and self._reached_goal()

    def save(self) -> None:
        if self.folder and self.saved_steps != self.steps:
            self._write_checkpoint(self.folder)

    def note(self) -> str:
        row, quiet = self.history.rows[-1], self.snapshot.tally.no_signal
        returns = f", return {row.mean_return:.4g}" if row.episodes else ""
        return f"{row.steps:,} steps{returns}{', no reward signal yet' if quiet else ''}"

    def _write_checkpoint(self, folder: RunFolder) -> None:
        folder.save(_named(self.snapshot), self._header)
        self.saved_steps = self.steps

    def _commit(self, snapshot: Snapshot, rows: list[Metrics]) -> None:
        # Metrics go first: a resumed run cuts them back to the checkpoint, but cannot add any.
        if self.folder:
            self.folder.log(rows)
        self.snapshot = snapshot
        for row in rows:
            self.history.append(row)

    def _reached_goal(self) -> bool:
        if self.settings.stop_at is None:
            return False
        random = generator(self.settings.seed, Stream.CHECKS, int(self.snapshot.tally.updates))
        return reaches(self.policy, self._plan.task, self.settings.stop_at, random)


def _named(snapshot: Snapshot) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(snapshot)
    }


def _next_check(steps: int) -> int:
    check = FIRST_CHECK
    while check <= steps:
        check = max(check + FIRST_CHECK, int(check * CHECK_SPACING))
    return check
