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
from upslope.deep.descent import Adam, Learner
from upslope.deep.fitting import Lesson, fit_apart, fit_shared
from upslope.deep.loss import ActorSamples, log_probability
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout

VALUE_SCALE_SHARE = 0.2
VALUE_SCALE_DECAY = 0.99
CREDIT_SIZE_DECAY = 0.95
"""Per 1,024 steps. Scales shrink only slowly, or the noise of uneventful batches is magnified."""
PICTURE_STRIDE = 16
"""Neighbouring frames are alike, so the scale of pixels is measured on a few."""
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
    batch = jax.tree.map(_flat, rollout._replace(frames=None, next_frames=None))
    live, count = batch.live, batch.live.sum(dtype=jnp.int32)
    remaining = 1 - _ratio(state.steps, knobs.steps)

    weights, rewards, visits = state.weights, [rollout.rewards], state.visits
    old_scale = weights.observation_scale
    if agent.clipped:
        rewards.append(jnp.sign(rollout.rewards))
    if agent.curious:
        visits, bonus = curiosity.novelty(agent, old_scale, visits, batch.next_observations, live)
        rewards.append(bonus.reshape(rollout.rewards.shape))
    assessment = assess(recipe, knobs, weights, rollout, jnp.stack(rewards))
    credits, targets, values = (jnp.where(live, _flat(part), 0) for part in assessment)
    observed, credit_scale, target_scale, error_scale = scales.measure(
        (batch.observations, credits, targets, targets - values), live
    )

    # The batch is read through the scale that chose its actions, so that the first ratio is 1.
    # Only the first batch, which had no scale, brings its own.
    old_scales, share = (old_scale, weights.picture_scale), _ratio(count, state.steps + count)
    new_scales = scales.blend(old_scale, observed, share), _follow_pictures(weights, rollout, share)
    used_scales = jax.tree.map(partial(jnp.where, state.steps == 0), new_scales, old_scales)

    old_size = state.credit_size * CREDIT_SIZE_DECAY ** _ratio(count, 1024)
    credits, credit_size = _unitless(recipe, credits, credit_scale, live, old_size)
    credit = knobs.sign * (credits[1:2] if agent.clipped else credits[:1])
    if agent.curious:
        credit += curiosity.strength(remaining) * credits[-1:]

    value_scale = _follow_targets(weights.value_scale, target_scale, state.updates, count)
    standard_targets = scales.divide(targets - value_scale.mean, value_scale.std)

    log_std, chosen_from = (
        agent.split_actor(weights.actor)[1],
        batch.outputs[: agent.spaces.actions.size],
    )
    old, _ = log_probability(agent, chosen_from, log_std, batch.masks, batch.actions)
    weight = live[None] * _ratio(live.size, count)
    samples = ActorSamples(
        batch.observations, batch.masks, batch.actions, old[None], credit, weight
    )
    rates = knobs.lr * remaining, knobs.clip, knobs.entropy * remaining
    scale, picture_scale = used_scales
    lesson = Lesson(samples, standard_targets, scale, picture_scale, order, *rates)
    learners = Learner(weights.actor, state.actor_adam), Learner(weights.critic, state.critic_adam)
    actor, critic, (entropy, kl) = (
        fit_apart(recipe, *learners, lesson)
        if agent.critic
        else fit_shared(recipe, *learners, lesson, rollout)
    )

    entropy += (log_std + _UNIT_GAUSSIAN_ENTROPY).sum()
    weights = Weights(
        actor.parameters, critic.parameters, new_scales[0], value_scale, new_scales[1]
    )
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


def _follow_pictures(weights: Weights, rollout: Rollout, share: Array) -> Scale | None:
    if weights.picture_scale is None or rollout.frames is None:
        return None
    frames, live = rollout.frames[::PICTURE_STRIDE], rollout.live[::PICTURE_STRIDE].ravel()
    (seen,) = scales.measure((frames.reshape(live.size, -1).T.astype(jnp.float32),), live)
    return scales.blend(weights.picture_scale, seen, share)


def _follow_targets(old: Scale, targets: Scale, updates: Array, count: Array) -> Scale:
    mean, std = scales.blend(old, targets, jnp.maximum(_ratio(1, updates + 1), VALUE_SCALE_SHARE))
    return Scale(mean, jnp.maximum(std, old.std * VALUE_SCALE_DECAY ** _ratio(count, 1024)))


def _ratio(part: Array | int, whole: Array | int) -> Array:
    return jnp.divide(part, whole).astype(jnp.float32)


def _flat(array: Array) -> Array:
    """[..., T, E] -> [..., samples]."""
    return array.reshape(*array.shape[:-2], math.prod(array.shape[-2:]))
