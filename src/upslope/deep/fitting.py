"""Gradient steps on a judged batch: for two networks side by side, or for a shared one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from upslope.deep import loss
from upslope.deep.agent import Scale
from upslope.deep.descent import Learner, descend
from upslope.deep.loss import ActorSamples, CriticSamples, SharedSamples
from upslope.deep.recipe import Recipe
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import side_by_side
from upslope.deep.scales import divide

CRITIC_LR_FACTOR = 6.0
"""An actor that outruns its critic climbs the critic's errors, and a solved task comes undone."""


class Lesson(NamedTuple):
    samples: ActorSamples
    targets: Array
    """The critic's, standardised."""
    scale: Scale
    picture_scale: Scale | None
    order: Array | None
    lr: Array
    clip: Array
    entropy_weight: Array


class Fitted(NamedTuple):
    actor: Learner
    critic: Learner
    measures: Array
    """The entropy of discrete choices and the KL, on the last minibatch before its step."""


def fit_apart(recipe: Recipe, actor: Learner, critic: Learner, lesson: Lesson) -> Fitted:
    agent, (samples, targets, scale, _, order, lr, *weights) = recipe.agent, lesson

    def fit_actor(carried: tuple[Learner, Array]) -> tuple[Learner, Array]:
        learner, report = descend(
            loss.actor_loss(agent, scale, *weights), carried[0], samples, order, lr
        )
        return learner, _measures(report)

    def fit_critic(learner: Learner) -> Learner:
        data = CriticSamples(samples.observations, targets, samples.weight)
        return descend(loss.critic_loss(agent, scale), learner, data, order, CRITIC_LR_FACTOR * lr)[
            0
        ]

    unmeasured = jnp.zeros(2, jnp.float32)
    (actor, measures), critic = side_by_side(
        fit_actor, (actor, unmeasured), fit_critic, critic, recipe.paired
    )
    return Fitted(actor, critic, measures)


def fit_shared(
    recipe: Recipe, actor: Learner, critic: Learner, lesson: Lesson, rollout: Rollout
) -> Fitted:
    """What is shuffled is single steps or, for a network with memory, whole columns."""
    agent, (samples, targets, scale, picture_scale, order, lr, *weights) = recipe.agent, lesson
    frames, memory, keep = rollout.frames, None, None
    if rollout.memories is None:
        frames = None if frames is None else frames.reshape(-1, *frames.shape[2:])
    else:
        length, envs = rollout.live.shape
        samples, targets = jax.tree.map(
            lambda part: part.reshape(len(part) * length, envs), (samples, targets)
        )
        frames = None if frames is None else frames.swapaxes(0, 1)
        going_on = rollout.live & ~rollout.ended
        memory, keep = rollout.memories[:, 0], jnp.roll(going_on, 1, axis=0).at[0].set(True)
    data = SharedSamples(samples, targets, memory, keep)
    actor, report = descend(
        loss.shared_loss(agent, scale, picture_scale, *weights),
        actor,
        data,
        order,
        lr,
        frames,
        recipe.paired,
        agent.actor.part_sizes,
    )
    return Fitted(actor, critic, _measures(report))


def _measures(report: Array) -> Array:
    counted, log_ratio, entropy = report
    each = jnp.stack([entropy, jnp.expm1(log_ratio) - log_ratio])
    return divide(jnp.where(counted > 0, each, 0).sum(1), counted.sum())
