"""Many updates, rollouts included, as one program: for one run, or for several in step."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from upslope.deep.compiled.protocol import CompiledEnv
from upslope.deep.compiled.unroll import Draws, Episodes, collect
from upslope.deep.metrics import Report
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import Program, compile_lanes, compile_program, map_lanes
from upslope.deep.update import State, update


@dataclass(frozen=True, eq=False)
class Static:
    """An environment less its arrays, as a cache key. Gymnasium's spaces have no hash."""

    env: CompiledEnv

    def __hash__(self) -> int:
        return hash(type(self.env))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and bool(eqx.tree_equal(self.env, other.env))


class Shared(NamedTuple):
    """What is the same in every call, and for every seed."""

    env_arrays: CompiledEnv
    knobs: Knobs
    horizon: Any


class Place(NamedTuple):
    """Where a run stands in a block of updates."""

    state: State
    episodes: Episodes
    index: Any


@lru_cache(32)
def one_run(static: Static, recipe: Recipe) -> Program:
    def train(shared: Shared, place: Place, draws: Draws, stop: Array) -> tuple[Place, Report]:
        def iterate(carry: tuple[Place, Report]) -> tuple[Place, Report]:
            (state, episodes, index), reports = carry
            mine = _row(draws, index, axis=0)
            episodes, rollout = _play(static, recipe, shared, state, episodes, mine)
            state, report = _learn(recipe, shared, state, rollout, mine.order)
            return Place(state, episodes, index + 1), _with_row(reports, report, index, axis=0)

        updates, length, _, envs = draws.noise.shape
        start = place, Report.blank(updates, length, envs)
        return lax.while_loop(lambda carry: _unfinished(shared, carry[0], stop), iterate, start)

    return compile_program(train, recipe.paired)


@lru_cache(32)
def runs_in_step(static: Static, recipe: Recipe, devices: int) -> Program:
    """As `one_run`, with a leading axis of lanes on all but `shared`."""

    def train(shared: Shared, places: Place, draws: Draws, stops: Array) -> tuple[Place, Report]:
        def learn(
            wanted: Array, place: Place, episodes: Episodes, rollout: Rollout, order: Array
        ) -> tuple[Place, Report]:
            def move() -> tuple[Place, Report]:
                state, report = _learn(recipe, shared, place.state, rollout, order)
                return Place(state, episodes, place.index + 1), report

            return lax.cond(wanted, move, lambda: (place, _row(blank, 0, axis=0)))

        def iterate(carry: tuple[Place, Report]) -> tuple[Place, Report]:
            places, reports = carry
            waiting = _unfinished(shared, places, stops)
            index = jnp.where(waiting, places.index, updates).min()
            mine = _row(draws, index, axis=1)
            played = jax.vmap(partial(_play, static, recipe, shared))(*places[:2], mine)
            wanted = waiting & (places.index == index)
            places, report = map_lanes(learn, wanted, places, *played, mine.order)
            return places, _with_row(reports, report, index, axis=1)

        lanes, updates, length, _, envs = draws.noise.shape
        blank = Report.blank(updates, length, envs)
        start = places, jax.tree.map(lambda part: jnp.stack([part] * lanes), blank)
        return lax.while_loop(
            lambda carry: _unfinished(shared, carry[0], stops).any(), iterate, start
        )

    return compile_lanes(train, devices)


def _play(
    static: Static, recipe: Recipe, shared: Shared, state: State, episodes: Episodes, draws: Draws
) -> tuple[Episodes, Rollout]:
    env = eqx.combine(shared.env_arrays, static.env)
    budget = None if recipe.whole_episodes else shared.knobs.steps - state.steps
    return collect(env, recipe.agent, state.weights, episodes, draws, shared.horizon, budget)


def _learn(
    recipe: Recipe, shared: Shared, state: State, rollout: Rollout, order: Array | None
) -> tuple[State, Report]:
    state, diagnostics = update(recipe, shared.knobs, state, rollout, order)
    return state, Report.of(recipe.agent.spaces, rollout, diagnostics)


def _unfinished(shared: Shared, place: Place, stop: Array) -> Array:
    return (place.index < stop) & (place.state.steps < shared.knobs.steps)


def _row(tree: Any, index: Array | int, axis: int) -> Any:
    return jax.tree.map(lambda part: lax.dynamic_index_in_dim(part, index, axis, False), tree)


def _with_row(tree: Any, row: Any, index: Array, axis: int) -> Any:
    return jax.tree.map(partial(lax.dynamic_update_index_in_dim, index=index, axis=axis), tree, row)
