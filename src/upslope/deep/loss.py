"""The losses of the actor and the critic, for all three algorithms."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from upslope.deep.agent import Agent, Scale
from upslope.deep.descent import Loss
from upslope.deep.product import product

FORBIDDEN = -1e30
"""The logit of a masked action. It is finite so that probability times logit is 0, not NaN."""


class ActorSamples(NamedTuple):
    """Each is [rows, samples]. Padding has a credit and a weight of 0."""

    observations: Array
    masks: Array | None
    actions: Array
    old_log_probability: Array
    credit: Array
    weight: Array


class CriticSamples(NamedTuple):
    observations: Array
    targets: Array
    weight: Array


class SharedSamples(NamedTuple):
    """With memory, a column is a whole sequence: its rows are those of T steps."""

    actor: ActorSamples
    targets: Array
    memory: Array | None
    keep: Array | None


def actor_loss(agent: Agent, scale: Scale, clip: ArrayLike, entropy_weight: ArrayLike) -> Loss:
    """It reports, for each sample, whether it counts, its log ratio and its entropy."""
    featurize = agent.featurizer(scale)

    def loss(parameters: Array, samples: ActorSamples) -> tuple[Array, Array]:
        network, log_std = agent.split_actor(parameters)
        outputs = agent.actor.bind(network, product)(featurize(samples.observations))
        return _policy_term(agent, outputs, log_std, samples, clip, entropy_weight)

    return loss


def critic_loss(agent: Agent, scale: Scale) -> Loss:
    featurize, critic = agent.featurizer(scale), agent.critic
    assert critic is not None

    def loss(parameters: Array, samples: CriticSamples) -> tuple[Array, None]:
        values = critic.bind(parameters, product)(featurize(samples.observations))
        return _value_term(values, samples.targets, samples.weight), None

    return loss


def shared_loss(
    agent: Agent,
    scale: Scale,
    picture_scale: Scale | None,
    clip: ArrayLike,
    entropy_weight: ArrayLike,
) -> Loss:
    featurize = agent.featurizer(scale)

    def loss(
        parameters: Array, given: SharedSamples, frames: Array | None = None
    ) -> tuple[Array, Array]:
        samples, targets, memory, keep = given
        if keep is not None:
            samples, targets = jax.tree.map(
                lambda part: part.reshape(len(part) // len(keep), keep.size), (samples, targets)
            )
            frames = (
                None if frames is None else frames.swapaxes(0, 1).reshape(-1, *frames.shape[2:])
            )
        network, log_std = agent.split_actor(parameters)
        forward = agent.actor.bind(network, picture_scale)
        outputs = forward(featurize(samples.observations), frames, memory, keep)
        own = outputs[: agent.spaces.actions.size]
        policy, report = _policy_term(agent, own, log_std, samples, clip, entropy_weight)
        return policy + _value_term(agent.values_in(outputs), targets, samples.weight), report

    return loss


def _policy_term(
    agent: Agent,
    outputs: Array,
    log_std: Array,
    samples: ActorSamples,
    clip: ArrayLike,
    entropy_weight: ArrayLike,
) -> tuple[Array, Array]:
    new, entropy = log_probability(agent, outputs, log_std, samples.masks, samples.actions)
    log_ratio, weight = new - samples.old_log_probability[0], samples.weight[0]
    gain = surrogate(log_ratio, samples.credit[0], clip) + entropy_weight * weight * entropy
    return -gain.mean(), jnp.stack([weight > 0, log_ratio, entropy])


def _value_term(values: Array, targets: Array, weight: Array) -> Array:
    return 0.5 * (weight * (values - targets) ** 2).mean()


def log_probability(
    agent: Agent, outputs: Array, log_std: Array, masks: Array | None, actions: Array
) -> tuple[Array, Array]:
    """log π(a|s) of each sample, and the entropy of its discrete choices.

    A Gaussian's entropy is left out: it has no ceiling, so rewarding it blows up bounded actions.
    """
    space, choices = agent.spaces.actions, len(agent.spaces.actions.counts)
    total = entropy = jnp.zeros(outputs.shape[1:], jnp.float32)
    if space.counts:
        log_pi = jax.nn.log_softmax(space.by_choice(outputs, masks, FORBIDDEN), axis=1)
        # A select, because a gather's gradient is a scatter, which is slow on a CPU.
        taken = actions[:choices, None] == jnp.arange(log_pi.shape[1])[:, None]
        total = jnp.where(taken, log_pi, 0).sum((0, 1))
        entropy = -(jnp.exp(log_pi) * log_pi).sum((0, 1))
    if space.low:
        surprise = 0.5 * ((actions[choices:] - outputs[space.logits :]) * jnp.exp(-log_std)) ** 2
        total -= (surprise + log_std + 0.5 * math.log(2 * math.pi)).sum(0)
    return total, entropy


def surrogate(log_ratio: Array, credit: Array, clip: ArrayLike) -> Array:
    """PPO's clipped objective for each sample (Schulman et al. 2017, arXiv:1707.06347).

        min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)        ρ = π(a|s) / π_old(a|s)

    On a fresh batch ρ is 1 and the gradient is A ∇ log π: REINFORCE's and A2C's.
    """
    ratio = jnp.exp(jnp.minimum(log_ratio, 20))  # an overflow would turn a zero gradient into NaN
    clipped = jnp.where(credit > 0, ratio > 1 + clip, ratio < 1 - clip)
    return credit * jnp.where(clipped, jnp.where(credit > 0, 1 + clip, 1 - clip), ratio)
