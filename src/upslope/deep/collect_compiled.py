"""Experience from a compiled environment: many updates, rollouts included, in one program."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array, lax

from upslope.core.errors import InputError
from upslope.deep.compiled.protocol import CompiledEnv, start_shapes
from upslope.deep.compiled.unroll import Draws, Episodes, collect
from upslope.deep.metrics import Report
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.runtime import Program, compile_program, on_devices
from upslope.deep.settings import MOST_STEPS, Settings
from upslope.deep.streams import Stream, generator
from upslope.deep.update import State, update

MOST_STEPS_PER_CALL = 65_536
WORK_PER_CALL = 2**30
"""In steps times parameters: enough to hide a call's cost, and over soon enough for Ctrl-C."""
DRAFT_WORK = 2**29
"""A run with `stop_at` may be over in less time than tuning its program takes, so it does this
much (samples times epochs times parameters, about 0.2 s) on a draft."""


class CompiledCollector:
    def __init__(
        self, env: CompiledEnv, horizon: int | None, recipe: Recipe, settings: Settings
    ) -> None:
        if recipe.whole_episodes and horizon is None:
            raise InputError("Whole episodes of a compiled environment need --horizon.")
        self._recipe, self._seed = recipe, settings.seed
        self._shape = (
            horizon if horizon and recipe.whole_episodes else settings.rollout,
            settings.envs,
        )
        samples = self._shape[0] * self._shape[1]
        recipe.check_batch_size(samples)
        per_call = min(MOST_STEPS_PER_CALL, WORK_PER_CALL // recipe.agent.actor.size)
        self._block = max(1, per_call // samples)
        work = samples * recipe.epochs * recipe.agent.actor.size
        self._drafted = 0 if settings.stop_at is None else DRAFT_WORK // work
        arrays, rest = eqx.partition(env, eqx.is_array)
        self._program = _program(_Static(rest), recipe)
        self._fixed = on_devices(
            (arrays, Knobs.of(settings), np.int32(horizon or MOST_STEPS)), recipe.paired
        )
        self._draws = lru_cache(2)(self._draw)
        states = jax.tree.map(
            lambda part: np.zeros((*part.shape, settings.envs), part.dtype), start_shapes(env)
        )
        self.initial = Episodes(
            states, np.full(settings.envs, -1, np.int32), recipe.agent.no_memories(settings.envs)
        )

    def advance(
        self, state: State, episodes: Episodes, done: int, most: int
    ) -> tuple[State, Episodes, Report]:
        """Make up to `most` updates after the `done` so far.

        Randomness is drawn by block, so a run is the same wherever it was interrupted.
        """
        block, first = divmod(done, self._block)
        program = self._program.tuned
        if done < self._drafted:
            program, most = self._program.draft, min(most, self._drafted - done)
        stop = min(self._block, first + most)
        if isinstance(episodes.ages, np.ndarray):
            state, episodes = on_devices((state, episodes), self._recipe.paired)
        span = np.array([first, stop], np.int32)
        state, episodes, reached, report = program(
            *self._fixed, state, episodes, self._draws(block), span
        )
        if stop == self._block:
            self._draws(block + 1)  # while the program runs
        rows = slice(first, int(reached))
        return state, episodes, jax.tree.map(lambda part: np.asarray(part)[rows], report)

    def close(self) -> None:
        self._draws.cache_clear()

    def _draw(self, block: int) -> Draws:
        random = generator(self._seed, Stream.TRAINING, block)
        length, envs = self._shape
        bits = random.bit_generator.random_raw((self._block, length + 1, 2, envs, 1))
        return on_devices(
            Draws(
                self._recipe.agent.draw_noise(random, self._block, length, envs),
                bits.view(np.uint32),
                self._recipe.draw_orders(random, self._block, length, envs),
            ),
            self._recipe.paired,
        )


@dataclass(frozen=True, eq=False)
class _Static:
    """An environment less its arrays, as a cache key. Gymnasium's spaces have no hash."""

    env: CompiledEnv

    def __hash__(self) -> int:
        return hash(type(self.env))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and bool(eqx.tree_equal(self.env, other.env))


@lru_cache(32)
def _program(static: _Static, recipe: Recipe) -> Program:
    def train(
        arrays: CompiledEnv,
        knobs: Knobs,
        horizon: Array,
        state: State,
        episodes: Episodes,
        draws: Draws,
        span: Array,
    ) -> tuple[State, Episodes, Array, Report]:
        env = eqx.combine(arrays, static.env)
        block, length, _, envs = draws.noise.shape

        def iterate(carry: Any) -> Any:
            state, episodes, index, reports = carry
            mine = jax.tree.map(
                lambda part: lax.dynamic_index_in_dim(part, index, keepdims=False), draws
            )
            budget = None if recipe.whole_episodes else knobs.steps - state.steps
            episodes, rollout = collect(
                env, recipe.agent, state.weights, episodes, mine, horizon, budget
            )
            state, diagnostics = update(recipe, knobs, state, rollout, mine.order)
            report = Report.of(recipe.agent.spaces, rollout, diagnostics)
            reports = jax.tree.map(
                partial(lax.dynamic_update_index_in_dim, index=index, axis=0), reports, report
            )
            return state, episodes, index + 1, reports

        def unfinished(carry: Any) -> Array:
            return (carry[2] < span[1]) & (carry[0].steps < knobs.steps)

        reports = Report.blank(block, length, envs)
        return lax.while_loop(unfinished, iterate, (state, episodes, span[0], reports))

    return compile_program(train, recipe.paired)
