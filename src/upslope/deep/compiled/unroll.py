"""One rollout of a compiled environment, as a scan."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from upslope.deep.agent import Agent, Weights
from upslope.deep.compiled.protocol import CompiledEnv, as_key
from upslope.deep.packing import pack, unpack
from upslope.deep.rollout import Rollout


class Episodes(NamedTuple):
    """The episodes under way, with a copy in each column."""

    states: Any
    ages: Any
    """Steps so far; -1 asks for a fresh start."""
    memory: Any


class Draws(NamedTuple):
    """One update's randomness. NumPy draws it faster than XLA, with nothing to compile."""

    noise: Any
    keys: Any
    """[T + 1, 2, E, 2]: bits for each copy's reset and step."""
    order: Any


def collect(
    env: CompiledEnv,
    agent: Agent,
    weights: Weights,
    episodes: Episodes,
    draws: Draws,
    horizon: Array,
    budget: Array | None,
) -> tuple[Episodes, Rollout]:
    """Continue `episodes` for at most `budget` steps; with None, play one new episode per copy."""
    envs = draws.noise.shape[-1]
    decide = agent.decider(weights)
    observations, actions = agent.spaces.observations, agent.spaces.actions
    layout: list[Rollout] = []

    def each(function: Callable[..., Any], in_axes: Any = -1) -> Callable[..., Any]:
        return jax.vmap(function, in_axes, out_axes=-1)

    def typed(states: Any) -> Any:
        return jax.tree.map(lambda new, old: new.astype(old.dtype), states, episodes.states)

    def observe(states: Any) -> tuple[Array, Array | None]:
        seen = jax.vmap(env.observe, -1)(states)
        raw = each(partial(observations.flatten, xp=jnp), 0)(seen)
        return raw, jax.vmap(partial(observations.frame, xp=jnp))(seen)

    def begun(states: Any) -> Episodes:
        return Episodes(states, jnp.zeros(envs, jnp.int32), agent.no_memories(envs))

    def step(carry: tuple[Episodes, Array], drawn: Any) -> Any:
        (now, allowance), (noise, bits, restarts) = carry, drawn
        (raw, frames), masks = observe(now.states), each(env.action_mask)(now.states)
        chosen, outputs = decide(raw, masks, noise, frames, now.memory)
        states, rewards, terminated = each(env.step, (-1, 0, 0))(
            now.states, actions.to_env(chosen), as_key(bits)
        )
        following = Episodes(typed(states), now.ages + 1, agent.memory_in(outputs))
        (next_raw, next_frames), terminated = observe(following.states), terminated.astype(bool)
        live, ended = allowance > 0, terminated | (following.ages >= horizon)
        outcome = rewards.astype(jnp.float32), next_raw, terminated, ended, live
        layout.append(Rollout(raw, masks, chosen, outputs, *outcome, now.memory))
        moved = _select(live, _select(ended, begun(restarts), following), now)
        allowance = allowance - 1 if budget is not None else jnp.where(ended, 0, allowance)
        return (moved, allowance), (pack(layout[-1]), frames, next_frames)

    # Start states are drawn for all steps at once, which keeps the sequential loop short.
    starts = typed(jax.vmap(each(env.reset, 0))(as_key(draws.keys[:, 0])))
    fresh = begun(jax.tree.map(lambda part: part[-1], starts))
    if budget is None:
        episodes, allowance = fresh, jnp.ones(envs, jnp.int32)
    else:
        episodes = _select(episodes.ages < 0, fresh, episodes)
        allowance = (budget - jnp.arange(envs, dtype=jnp.int32) + envs - 1) // envs
    drawn = (draws.noise, draws.keys[:-1, 1], jax.tree.map(lambda part: part[:-1], starts))
    (episodes, _), (rows, frames, next_frames) = lax.scan(step, (episodes, allowance), drawn)
    rollout = unpack(lax.optimization_barrier(jnp.moveaxis(rows, 0, 1)), layout[0])
    return episodes, rollout._replace(frames=frames, next_frames=next_frames)


def _select(which: Array, chosen: Episodes, otherwise: Episodes) -> Episodes:
    return jax.tree.map(partial(jnp.where, which), chosen, otherwise)
