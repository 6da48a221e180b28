"""The training loop: advance, check, report, save."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np

from upslope.core.errors import InputError, UpslopeError
from upslope.core.result import Progress
from upslope.deep.agent import Agent
from upslope.deep.collect_compiled import CompiledCollector
from upslope.deep.collect_python import PythonCollector
from upslope.deep.folder import RunFolder
from upslope.deep.metrics import History, Metrics, Report, Tally
from upslope.deep.policy import Policy
from upslope.deep.recipe import Recipe
from upslope.deep.scoring import reaches
from upslope.deep.settings import MOST_STEPS, Settings
from upslope.deep.streams import Stream, generator
from upslope.deep.task import Task
from upslope.deep.update import State

SECONDS_BETWEEN_SAVES = 2.0
FIRST_CHECK = 2048
CHECK_SPACING = 1.2
"""`stop_at` is checked at steps that grow by this factor, which bounds the cost of checking."""

Callback = Callable[[Metrics], object]


class Snapshot(NamedTuple):
    """A run between two updates. It is replaced whole, so an interrupt never finds it torn."""

    state: State
    episodes: Any
    tally: Tally


class Trainer:
    def __init__(
        self,
        task: Task,
        agent: Agent,
        settings: Settings,
        folder: RunFolder | None,
        header: dict[str, Any],
    ) -> None:
        self.task, self.agent, self.settings = task, agent, settings
        self._folder, self._header = folder, header
        recipe = Recipe.of(agent, settings)
        self._collector: Any = (
            PythonCollector(task, recipe, settings)
            if task.compiled is None
            else CompiledCollector(task.compiled, task.limit, recipe, settings)
        )
        state = State.initial(agent, generator(settings.seed, Stream.WEIGHTS))
        self.snapshot = Snapshot(state, self._collector.initial, Tally.initial(settings.envs))
        self.history = History()

    @property
    def policy(self) -> Policy:
        weights = jax.tree.map(np.asarray, self.snapshot.state.weights)
        masked = bool(self.snapshot.tally.masked)
        return Policy(self.agent, weights, self.task.origin, self.settings, masked)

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

    def run(self, callback: Callback | None, progress: Progress) -> None:
        """Train until the steps are spent, `stop_at` is reached or `callback` returns True."""
        with closing(self._collector), _interruptible(self._folder is not None) as check_signals:
            self._save()
            if self._folder:
                updates, steps = map(int, self.snapshot.tally[:2])
                self._folder.begin(self._header, updates, steps, self.history.append)
            started = time.perf_counter() - float(self.snapshot.tally.seconds)
            saved, finished = time.perf_counter(), False
            progress(int(self.snapshot.tally.steps), self.settings.steps, "compiling")
            try:
                while not finished and self.snapshot.tally.steps < self.settings.steps:
                    finished = self._advance(callback, started)
                    tally = self.snapshot.tally
                    progress(tally.steps, self.settings.steps, _note(tally, self.history.rows[-1]))
                    check_signals()
                    if time.perf_counter() - saved > SECONDS_BETWEEN_SAVES:
                        self._save()
                        saved = time.perf_counter()
            finally:
                self._save()

    def _advance(self, callback: Callback | None, started: float) -> bool:
        """Make as many updates as the collector likes to make at once; say whether to stop.

        A compiled collector may overshoot a stop or a fault. It is then run again from the same
        snapshot for fewer updates, which repeats them exactly.
        """
        before = self.snapshot

        def attempt(most: int) -> tuple[Any, Any, Report]:
            return self._collector.advance(
                before.state, before.episodes, int(before.tally.updates), most
            )

        def account(outcome: tuple[Any, Any, Report]) -> tuple[Snapshot, list[Metrics]]:
            tally, rows = before.tally.add(outcome[2], time.perf_counter() - started)
            return Snapshot(*outcome[:2], tally), rows

        outcome = attempt(self._updates_until_check())
        if fault := outcome[2].first_fault(self.agent.spaces, int(before.tally.steps)):
            good, message = fault
            if good:
                self._commit(*account(attempt(good)))
            raise UpslopeError(message)
        snapshot, rows = account(outcome)
        if callback is not None:
            for kept, row in enumerate(rows, start=1):
                # Not any truthy value: `file.write`, for one, returns a count.
                if isinstance(answer := callback(row), bool | np.bool_) and answer:
                    self._commit(
                        *(account(attempt(kept)) if kept < len(rows) else (snapshot, rows))
                    )
                    return True
        self._commit(snapshot, rows)
        return snapshot.tally.steps >= _next_check(int(before.tally.steps)) and self._reached_goal()

    def _commit(self, snapshot: Snapshot, rows: list[Metrics]) -> None:
        # Metrics go first: a resumed run cuts them back to the checkpoint, but cannot add any.
        if self._folder:
            self._folder.log(rows)
        self.snapshot = snapshot
        for row in rows:
            self.history.append(row)

    def _updates_until_check(self) -> int:
        if self.settings.stop_at is None:
            return MOST_STEPS
        steps, updates = int(self.snapshot.tally.steps), int(self.snapshot.tally.updates)
        return -((steps - _next_check(steps)) * updates // steps) if steps else 1

    def _reached_goal(self) -> bool:
        if self.settings.stop_at is None:
            return False
        random = generator(self.settings.seed, Stream.CHECKS, int(self.snapshot.tally.updates))
        return reaches(self.policy, self.task, self.settings.stop_at, random)

    def _save(self) -> None:
        if self._folder:
            self._folder.save(_named(self.snapshot), self._header)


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


def _note(tally: Tally, row: Metrics) -> str:
    returns = f", return {row.mean_return:.4g}" if row.episodes else ""
    return f"{row.steps:,} steps{returns}{', no reward signal yet' if tally.no_signal else ''}"


@contextmanager
def _interruptible(wanted: bool) -> Iterator[Callable[[], None]]:
    """Have SIGTERM act as Ctrl-C does, so that both save.

    Python drops an exception raised inside JAX's garbage-collection hook, so the signal is also
    remembered, and the function that is yielded raises it again.
    """
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def handle(number: int, _: object) -> None:
        received.append(number)
        check()

    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    possible = wanted and threading.current_thread() is threading.main_thread()
    taken = [
        number
        for number, usual in defaults.items()
        if possible and signal.getsignal(number) == usual
    ]
    for number in taken:
        signal.signal(number, handle)
    try:
        yield check
    finally:
        for number in taken:
            signal.signal(number, defaults[number])  # type: ignore[arg-type]
