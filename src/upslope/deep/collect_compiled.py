"""Experience from a compiled environment, a block of updates at a time.

Randomness is drawn by block, so a run is the same wherever it was interrupted.
"""

from functools import lru_cache
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import numpy as np

from upslope.core.errors import InputError
from upslope.deep.collector import Outcome, Turn
from upslope.deep.compiled.programs import Place, Shared, Static, one_run, runs_in_step
from upslope.deep.compiled.protocol import CompiledEnv, start_shapes
from upslope.deep.compiled.unroll import Draws, Episodes
from upslope.deep.recipe import MOST_BATCH_NUMBERS, Knobs, Recipe
from upslope.deep.runtime import across_devices, choose_lanes, on_devices
from upslope.deep.settings import MOST_STEPS, Settings
from upslope.deep.streams import Stream, generator

MOST_STEPS_PER_CALL = 65_536
WORK_PER_CALL = 2**30
"""In steps times parameters: enough to hide a call's cost, and over soon enough for Ctrl-C."""
DRAFT_WORK = 2**29
"""A run with `stop_at` may be over in less time than tuning its program takes, so it does this
much (samples times epochs times parameters, about 0.2 s) on a draft."""


class _Blocks:
    """What both collectors need: the shape of a block, its random draws, and fixed arguments."""

    def __init__(
        self, env: CompiledEnv, horizon: int | None, recipe: Recipe, settings: Settings
    ) -> None:
        if recipe.whole_episodes and horizon is None:
            raise InputError("Whole episodes of a compiled environment need --horizon.")
        self._recipe, self._envs = recipe, settings.envs
        self._length = horizon if horizon and recipe.whole_episodes else settings.rollout
        self.samples = self._length * self._envs
        recipe.check_batch_size(self.samples)
        per_call = min(MOST_STEPS_PER_CALL, WORK_PER_CALL // recipe.agent.actor.size)
        self.updates = max(1, per_call // self.samples)
        arrays, rest = eqx.partition(env, eqx.is_array)
        self.static = Static(rest)
        self.shared = Shared(arrays, Knobs.of(settings), np.int32(horizon or MOST_STEPS))
        states = jax.tree.map(
            lambda part: np.zeros((*part.shape, self._envs), part.dtype), start_shapes(env)
        )
        self.initial = Episodes(
            states, np.full(self._envs, -1, np.int32), recipe.agent.no_memories(self._envs)
        )

    def locate(self, turn: Turn) -> tuple[int, Place, np.int32]:
        """The turn's block, its place there, and where it must stop."""
        block, first = divmod(turn.done, self.updates)
        stop = min(self.updates, first + turn.most)
        return block, Place(turn.state, turn.episodes, np.int32(first)), np.int32(stop)

    def draw(self, seed: int, block: int) -> Draws:
        random = generator(seed, Stream.TRAINING, block)
        bits = random.bit_generator.random_raw((self.updates, self._length + 1, 2, self._envs, 1))
        shape = self.updates, self._length, self._envs
        return Draws(
            self._recipe.agent.draw_noise(random, *shape),
            bits.view(np.uint32),
            self._recipe.draw_orders(random, *shape),
        )


class CompiledCollector:
    """For one run."""

    lanes = 1

    def __init__(
        self, env: CompiledEnv, horizon: int | None, recipe: Recipe, settings: Settings
    ) -> None:
        self._blocks = blocks = _Blocks(env, horizon, recipe, settings)
        self.initial, self._paired = blocks.initial, recipe.paired
        self._program = one_run(blocks.static, recipe)
        self._shared = on_devices(blocks.shared, recipe.paired)
        self._draws = lru_cache(2)(lambda *which: on_devices(blocks.draw(*which), recipe.paired))
        work = blocks.samples * recipe.epochs * recipe.agent.actor.size
        self._drafted = 0 if settings.stop_at is None else DRAFT_WORK // work

    def advance(self, turns: list[Turn]) -> list[Outcome]:
        (turn,), program = turns, self._program.tuned
        if turn.done < self._drafted:
            program = self._program.draft
            turn = turn._replace(most=min(turn.most, self._drafted - turn.done))
        block, place, stop = self._blocks.locate(turn)
        if isinstance(turn.episodes.ages, np.ndarray):
            place = Place(*on_devices(place[:2], self._paired), place.index)
        reached, report = program(self._shared, place, self._draws(turn.seed, block), stop)
        if stop == self._blocks.updates:
            self._draws(turn.seed, block + 1)  # while the program runs
        return [_outcome(place, reached, report)]

    def close(self) -> None:
        self._draws.cache_clear()


class BatchedCollector:
    """For several seeds, which take a lane each. `recipe` must not be paired."""

    def __init__(
        self, env: CompiledEnv, horizon: int | None, recipe: Recipe, settings: Settings, seeds: int
    ) -> None:
        self._blocks = blocks = _Blocks(env, horizon, recipe, settings)
        held = recipe.batch_numbers(blocks.samples) + 16 * recipe.agent.actor.size
        self._devices, width = choose_lanes(min(seeds, max(1, MOST_BATCH_NUMBERS // held)))
        self.initial, self.lanes = blocks.initial, self._devices * width
        # Runs are dealt to the devices in turn, so that those left at the end still share them.
        self._lane_of = np.arange(self.lanes).reshape(self._devices, width).T.ravel()
        self._program = runs_in_step(blocks.static, recipe, self._devices).tuned
        self._shared = across_devices(blocks.shared, self._devices, split=False)
        self._draws = lru_cache(2)(self._draw)

    def advance(self, turns: list[Turn]) -> list[Outcome]:
        blocks, places, stops = zip(*map(self._blocks.locate, turns), strict=True)
        seeds = tuple(turn.seed for turn in turns)
        found = self._program(
            self._shared,
            self._in_lanes(places),
            self._draws(seeds, blocks),
            self._in_lanes(stops),
        )
        if min(stops) == self._blocks.updates and self._steps_follow(turns[0], stops[0]):
            self._draws(seeds, tuple(block + 1 for block in blocks))  # while the program runs
        found = jax.device_get(found)
        return [
            _outcome(place, *jax.tree.map(itemgetter(lane), found))
            for place, lane in zip(places, self._lane_of, strict=False)
        ]

    def close(self) -> None:
        self._draws.cache_clear()

    def _steps_follow(self, turn: Turn, stop: int) -> bool:
        ahead = int(stop - turn.done % self._blocks.updates) * self._blocks.samples
        return int(turn.state.steps) + ahead < int(self._blocks.shared.knobs.steps)

    def _draw(self, seeds: tuple[int, ...], blocks: tuple[int, ...]) -> Draws:
        return self._in_lanes(list(map(self._blocks.draw, seeds, blocks)))

    def _in_lanes(self, trees: Any) -> Any:
        """A lane with no run holds zeros: it stops at update 0, and so does nothing."""

        def stack(*parts: np.ndarray) -> np.ndarray:
            stacked = np.zeros((self.lanes, *parts[0].shape), parts[0].dtype)
            for lane, part in zip(self._lane_of, parts, strict=False):
                stacked[lane] = part
            return stacked

        return across_devices(jax.tree.map(stack, *trees), self._devices, split=True)


def _outcome(start: Place, reached: Place, report: Any) -> Outcome:
    rows = slice(start.index, int(reached.index))
    return Outcome(*reached[:2], jax.tree.map(lambda part: np.asarray(part)[rows], report))
