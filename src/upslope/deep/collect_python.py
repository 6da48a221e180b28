"""Experience from any Gymnasium environment: a loop on the host, then the compiled update."""

import statistics
import time
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np

from upslope.core.cores import cores
from upslope.core.errors import InputError, UpslopeError
from upslope.deep.agent import Weights
from upslope.deep.collector import Outcome, Turn
from upslope.deep.metrics import Report, gave
from upslope.deep.player import Player
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import compile_program, on_devices
from upslope.deep.settings import Settings
from upslope.deep.streams import Stream, environment_seeds, generator
from upslope.deep.task import Task
from upslope.deep.update import update
from upslope.envs.copies import LONGEST_EPISODE, Copies, EndlessEpisodeError
from upslope.envs.spread import Call, SpreadCopies

_SHORTEST_PADDING = 32
SLOW_STEP = 7e-4
LONG_RUN = 5.0
"""Workers pay once a step of all copies, and all steps that are left, take this many seconds."""


class _Row(NamedTuple):
    """One step of the copies or, zipped, all of them."""

    stepped: Any
    seen: Any
    masks: Any
    memory: Any
    actions: Any
    outputs: Any
    arrivals: Any
    rewards: Any
    terminated: Any
    ended: Any
    seconds: Any


class PythonCollector:
    lanes = 1
    initial = None
    """The environments' inner state cannot be saved, so a resumed run starts new episodes."""

    def __init__(self, task: Task, recipe: Recipe, settings: Settings) -> None:
        if not recipe.whole_episodes:
            recipe.check_batch_size(settings.rollout * settings.envs)
        self._recipe, self._settings = recipe, settings
        self._copies, self._maker_arguments = task.copies(settings.envs), task.maker_arguments
        self._knobs = on_devices(Knobs.of(settings), recipe.paired)
        self._started = False
        self._memory = recipe.agent.no_memories(settings.envs)
        self._rows = 0 if recipe.whole_episodes else settings.rollout

    def advance(self, turns: list[Turn]) -> list[Outcome]:
        """Make one update."""
        ((seed, state, _, done, _),), recipe = turns, self._recipe
        first = not self._started
        if first:
            seeds = environment_seeds(
                generator(seed, Stream.ENVIRONMENTS, done), self._settings.envs
            )
            self._copies.start(seeds)
            state, self._started = on_devices(state, recipe.paired), True
        elif recipe.whole_episodes:
            self._copies.start([None] * self._copies.count)
        random = generator(seed, Stream.TRAINING, done)
        weights, steps = jax.tree.map(np.asarray, (state.weights, state.steps))
        rows = self._collect(weights, random, int(steps))
        rollout = _as_rollout(rows, self._rows, self._copies)
        if first:
            self._spread_if_slow(seeds, rows, self._settings.steps - int(steps))
        orders = recipe.draw_orders(random, 1, *rollout.live.shape)
        state, diagnostics = _program(recipe)(
            self._knobs, state, rollout, None if orders is None else orders[0]
        )
        report = Report.of(recipe.agent.spaces, rollout, diagnostics)
        return [Outcome(state, None, jax.tree.map(lambda part: np.asarray(part)[None], report))]

    def close(self) -> None:
        self._copies.close()

    def _collect(self, weights: Weights, random: np.random.Generator, steps: int) -> list[_Row]:
        copies, agent, whole = self._copies, self._recipe.agent, self._recipe.whole_episodes
        envs, player = self._settings.envs, Player(agent, weights, self._memory)
        chunk = _SHORTEST_PADDING if whole else self._settings.rollout
        active = copies.ready if whole else copies.ready[: self._settings.steps - steps]
        rows: list[_Row] = []
        while active and (whole or len(rows) < chunk):
            if len(rows) % chunk == 0:
                noise = agent.draw_noise(random, chunk, envs)
            if (index := copies.broken(active)) is not None:
                at = max(steps - len(active) + index + 1, 0)
                raise UpslopeError(f"{gave(agent.spaces.observations.fault)} at step {at:,}.")
            seen, memory = copies.observations.copy(), player.memory
            masks = None if copies.masks is None else copies.masks.copy()
            decision = player.act(*copies.columns(), noise[len(rows) % chunk])
            before = time.perf_counter()
            step = copies.step(active, decision.actions)
            seconds = time.perf_counter() - before
            rows.append(
                _Row(active, seen, masks, memory, *decision, copies.arrivals(), *step, seconds)
            )
            if memory is not None:
                player.remember_only([index for index in active if index not in step.ended])
            steps += len(active)
            if whole:
                active = [index for index in active if index not in step.ended]
                if active and len(rows) >= (copies.limit or LONGEST_EPISODE):
                    raise EndlessEpisodeError
            else:
                copies.restart(step.ended)
                active = copies.ready[: self._settings.steps - steps]
        if whole and len(rows) > self._rows:
            # Each length compiles anew, so lengths only grow, and by large strides.
            self._rows = min(max(4 * len(rows), _SHORTEST_PADDING), copies.limit or LONGEST_EPISODE)
            self._recipe.check_batch_size(self._rows * envs)
        self._memory = player.memory
        return rows

    def _spread_if_slow(self, seeds: list[int], rows: list[_Row], steps_left: int) -> None:
        asked, envs = self._settings.workers, self._copies.count
        seconds = statistics.median(row.seconds for row in rows)
        slow = seconds > SLOW_STEP and seconds * steps_left / envs > LONG_RUN
        processes = min(envs, asked or (cores() if slow else 1))
        if processes == 1 or self._maker_arguments is None:
            return
        history: list[Call] = [("start", (seeds,))]
        for row in rows:
            history.append(("step", (row.stepped, row.actions)))
            history += [] if self._recipe.whole_episodes else [("restart", (row.ended,))]
        try:
            self._copies = SpreadCopies(self._copies, self._maker_arguments, processes, history)
        except Exception as error:
            # Unasked, workers are only a speed-up, and not every environment can move to one.
            if asked:
                raise InputError(f"The environment cannot run in workers: {error}") from error


def _as_rollout(rows: list[_Row], length: int, copies: Copies) -> Rollout:
    steps, envs = _Row(*zip(*rows, strict=True)), copies.count

    def stacked(parts: Any) -> np.ndarray:
        """[T][...] -> [length, ...]"""
        return np.array([*parts, *[parts[-1]] * (length - len(rows))])

    def by_column(parts: Any) -> np.ndarray:
        """[T][size, E] -> [size, length, E]"""
        return stacked(parts).swapaxes(0, 1).astype(np.float32)

    def flags(copies_by_time: Any) -> np.ndarray:
        table = np.zeros((length, envs), bool)
        times = np.repeat(np.arange(len(rows)), [len(copies) for copies in copies_by_time])
        table[times, np.fromiter(chain.from_iterable(copies_by_time), int)] = True
        return table

    live = flags(steps.stepped)

    def at_live(values: Any, dtype: np.typing.DTypeLike) -> np.ndarray:
        table = np.zeros((length, envs), dtype)
        with np.errstate(over="ignore"):  # an infinite reward is reported with its step
            table[live] = np.fromiter(chain.from_iterable(values), float)
        return table

    masks = None
    if copies.masks is not None:  # some environments give a mask only now and then
        given = [np.ones_like(copies.masks) if mask is None else mask for mask in steps.masks]
        masks = stacked(given).transpose(2, 0, 1)

    def unzipped(parts: Any) -> tuple[np.ndarray, np.ndarray | None]:
        vectors, frames = zip(*map(copies.spaces.observations.unzip, parts), strict=True)
        return stacked(vectors), None if frames[0] is None else stacked(frames)

    (raw, frames), (next_raw, next_frames) = unzipped(steps.seen), unzipped(steps.arrivals)
    return Rollout(
        raw.transpose(2, 0, 1),
        masks,
        by_column(steps.actions),
        by_column(steps.outputs),
        at_live(steps.rewards, np.float32),
        next_raw.transpose(2, 0, 1),
        at_live(steps.terminated, bool),
        flags(steps.ended),
        live,
        None if steps.memory[0] is None else by_column(steps.memory),
        frames,
        next_frames,
    )


@lru_cache(32)
def _program(recipe: Recipe) -> Callable[..., Any]:
    return compile_program(partial(update, recipe), recipe.paired).tuned
