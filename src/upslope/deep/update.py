"""The one update: learn from a rollout, whichever collector and algorithm it is for."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from upslope.deep import curiosity, scales
from upslope.deep.agent import Agent, Scale, Weights
from upslope.deep.batch import assess
from upslope.deep.descent import Adam, Learner, descend
from upslope.deep.loss import ActorSamples, CriticSamples, actor_loss, critic_loss, log_probability
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import side_by_side

CRITIC_LR_FACTOR = 6.0
"""An actor that outruns its critic climbs the critic's errors, and a solved task comes undone."""
VALUE_SCALE_SHARE = 0.2
VALUE_SCALE_DECAY = 0.99
CREDIT_SIZE_DECAY = 0.95
"""Per 1,024 steps. Scales shrink only slowly, or the noise of uneventful batches is magnified."""
_UNIT_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


class State(NamedTuple):
    weights: Weights
    actor_adam: Adam
    critic_adam: Adam
    credit_size: Any
    """[streams, 1]: how large credit has been lately."""
    visits: Any
    steps: Any
    updates: Any

    @staticmethod
    def initial(agent: Agent, random: np.random.Generator) -> "State":
        weights = agent.initial(random)
        adams = map(Adam.initial, (weights.actor, weights.critic))
        credit_size = np.zeros((agent.streams, 1), np.float32)
        visits, zero = curiosity.no_visits(agent.curious), np.int32(0)
        return State(weights, next(adams), next(adams), credit_size, visits, zero, zero)


def update(
    recipe: Recipe, knobs: Knobs, state: State, rollout: Rollout, order: Array | None
) -> tuple[State, Array]:
    """The next state, and the diagnostics of a `Report`."""
    agent = recipe.agent
    batch = jax.tree.map(_flat, rollout)
    live, count = batch.live, batch.live.sum(dtype=jnp.int32)
    remaining = 1 - _ratio(state.steps, knobs.steps)

    weights, rewards, visits = state.weights, rollout.rewards[None], state.visits
    old_scale = weights.observation_scale
    if agent.curious:
        visits, bonus = curiosity.novelty(agent, old_scale, visits, batch.next_observations, live)
        rewards = jnp.stack([rollout.rewards, bonus.reshape(rollout.rewards.shape)])
    assessment = assess(recipe, knobs, weights, rollout, rewards)
    credits, targets, values = (jnp.where(live, _flat(part), 0) for part in assessment)
    observed, credit_scale, target_scale, error_scale = scales.measure(
        (batch.observations, credits, targets, targets - values), live
    )

    # The batch is read through the scale that chose its actions, so that the first ratio is 1.
    # Only the first batch, which had no scale, brings its own.
    new_scale = scales.blend(old_scale, observed, _ratio(count, state.steps + count))
    used_scale = jax.tree.map(partial(jnp.where, state.steps == 0), new_scale, old_scale)

    old_size = state.credit_size * CREDIT_SIZE_DECAY ** _ratio(count, 1024)
    credits, credit_size = _unitless(recipe, credits, credit_scale, live, old_size)
    credit = knobs.sign * credits[:1]
    if agent.curious:
        credit += curiosity.strength(remaining) * credits[1:]

    value_scale = _follow_targets(weights.value_scale, target_scale, state.updates, count)
    standard_targets = scales.divide(targets - value_scale.mean, value_scale.std)

    lr, weight = knobs.lr * remaining, live[None] * _ratio(live.size, count)

    def fit_actor(carried: tuple[Learner, Array]) -> tuple[Learner, Array]:
        log_std = agent.split_actor(weights.actor)[1]
        old, _ = log_probability(agent, batch.outputs, log_std, batch.masks, batch.actions)
        samples = ActorSamples(
            batch.observations, batch.masks, batch.actions, old[None], credit, weight
        )
        loss = actor_loss(agent, used_scale, knobs.clip, knobs.entropy * remaining)
        learner, (counted, log_ratio, entropy) = descend(loss, carried[0], samples, order, lr)
        entropy += (log_std + _UNIT_GAUSSIAN_ENTROPY).sum()
        measures = jnp.stack([entropy, jnp.expm1(log_ratio) - log_ratio])
        return learner, scales.divide(jnp.where(counted > 0, measures, 0).sum(1), counted.sum())

    def fit_critic(learner: Learner) -> Learner:
        samples = CriticSamples(batch.observations, standard_targets, weight)
        return descend(
            critic_loss(agent, used_scale), learner, samples, order, CRITIC_LR_FACTOR * lr
        )[0]

    (actor, (entropy, kl)), critic = side_by_side(
        fit_actor,
        (Learner(weights.actor, state.actor_adam), jnp.zeros(2, jnp.float32)),
        fit_critic,
        Learner(weights.critic, state.critic_adam),
        recipe.paired,
    )
    weights = Weights(actor.parameters, critic.parameters, new_scale, value_scale)
    explained = 1 - (error_scale.std[0, 0] / target_scale.std[0, 0]) ** 2
    all_weights = jnp.concatenate([part.ravel() for part in jax.tree.leaves(weights)])
    counts = state.steps + count, state.updates + 1
    return (
        State(weights, actor.adam, critic.adam, credit_size, visits, *counts),
        jnp.stack([entropy, kl, explained, all_weights.sum()]),
    )


def _unitless(
    recipe: Recipe, credit: Array, scale: Scale, live: Array, size: Array
) -> tuple[Array, Array]:
    """Credit of about unit size, and the size to remember."""
    if not recipe.whole_episodes:
        size = jnp.maximum(scale.std, size)
        return jnp.where(live, scales.divide(credit - scale.mean, size), 0), size
    # Centring would add a baseline that was not asked for. Dividing by this batch's own size or
    # length would favour batches of short episodes, so the size comes from earlier batches.
    now = abs(credit).sum(1, keepdims=True)
    size = jnp.where(size > 0, size, now)
    return scales.divide(credit, size / live.size), jnp.maximum(now, size)


def _follow_targets(old: Scale, targets: Scale, updates: Array, count: Array) -> Scale:
    mean, std = scales.blend(old, targets, jnp.maximum(_ratio(1, updates + 1), VALUE_SCALE_SHARE))
    return Scale(mean, jnp.maximum(std, old.std * VALUE_SCALE_DECAY ** _ratio(count, 1024)))


def _ratio(part: Array | int, whole: Array | int) -> Array:
    return jnp.divide(part, whole).astype(jnp.float32)


def _flat(array: Array) -> Array:
    """[..., T, E] -> [..., samples]."""
    return array.reshape(*array.shape[:-2], -1)
