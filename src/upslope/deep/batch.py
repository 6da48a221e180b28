"""From a rollout to what the networks learn from: credit for the actor, targets for the critic."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from upslope.deep import returns
from upslope.deep.agent import Agent, Weights
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout


class Assessment(NamedTuple):
    """Each is [streams, T, E], in the rewards' own units."""

    credit: Array
    targets: Array
    values: Array


def assess(
    recipe: Recipe, knobs: Knobs, weights: Weights, rollout: Rollout, rewards: Array
) -> Assessment:
    """Judge each step of `rollout` by `rewards` [streams, T, E]."""
    agent, raw, gamma = recipe.agent, rollout.observations, knobs.gamma
    if agent.critic:
        values = agent.values(weights, raw.reshape(len(raw), -1))
    else:
        values = weights.value_scale.restore(
            agent.values_in(rollout.outputs).reshape(len(rewards), -1)
        )
    values = values.reshape(rewards.shape)
    next_is_live = jnp.concatenate([rollout.live[1:], jnp.zeros_like(rollout.live[:1])])
    continues = next_is_live & ~rollout.ended & ~rollout.terminated
    rewards = jnp.where(rollout.live, rewards, 0)
    if recipe.credit == "advantage":
        following = jnp.where(continues, jnp.roll(values, -1, axis=1), 0)
        cut_off = rollout.live & ~continues & ~rollout.terminated
        next_values = _value_cut_offs(agent, weights, rollout, cut_off, following)
        found = returns.advantages(rewards, values, next_values, continues, gamma, knobs.gae_lambda)
        return Assessment(found, found + values, values)
    to_go = returns.discounted_sums(rewards, continues * gamma)
    return Assessment(
        returns.episode_credit(recipe.credit, recipe.baseline, rewards, to_go, values),
        to_go,
        values,
    )


def _value_cut_offs(
    agent: Agent, weights: Weights, rollout: Rollout, cut_off: Array, next_values: Array
) -> Array:
    """Fill in V(s') where a time limit or the batch's end interrupted an episode.

    Such rows are few, so each round takes one per copy; valuing every s' would double the work.
    """
    times, copies = jnp.arange(len(cut_off))[:, None], jnp.arange(cut_off.shape[1])

    def one_per_copy(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        waiting, filled = carry
        latest = jnp.where(waiting, times, 0).max(0)
        raw, outputs = (
            part[:, latest, copies] for part in (rollout.next_observations, rollout.outputs)
        )
        frames = None if rollout.next_frames is None else rollout.next_frames[latest, copies]
        values = agent.values(weights, raw, frames, agent.memory_in(outputs))
        served = waiting & (times == latest)
        return waiting & ~served, jnp.where(served, values[:, None], filled)

    return lax.while_loop(lambda carry: carry[0].any(), one_per_copy, (cut_off, next_values))[1]
