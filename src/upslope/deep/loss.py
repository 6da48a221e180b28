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


def actor_loss(agent: Agent, scale: Scale, clip: ArrayLike, entropy_weight: ArrayLike) -> Loss:
    """It reports, for each sample, whether it counts, its log ratio and its entropy."""
    featurize = agent.featurizer(scale)

    def loss(parameters: Array, samples: ActorSamples) -> tuple[Array, Array]:
        network, log_std = agent.split_actor(parameters)
        outputs = agent.actor.bind(network, product)(featurize(samples.observations))
        new, entropy = log_probability(agent, outputs, log_std, samples.masks, samples.actions)
        log_ratio, weight = new - samples.old_log_probability[0], samples.weight[0]
        gain = surrogate(log_ratio, samples.credit[0], clip) + entropy_weight * weight * entropy
        return -gain.mean(), jnp.stack([weight > 0, log_ratio, entropy])

    return loss


def critic_loss(agent: Agent, scale: Scale) -> Loss:
    featurize = agent.featurizer(scale)

    def loss(parameters: Array, samples: CriticSamples) -> tuple[Array, None]:
        values = agent.critic.bind(parameters, product)(featurize(samples.observations))
        return 0.5 * (samples.weight * (values - samples.targets) ** 2).mean(), None

    return loss


def log_probability(
    agent: Agent, outputs: Array, log_std: Array, masks: Array | None, actions: Array
) -> tuple[Array, Array]:
    """log π(a|s) of each sample, and the entropy of π(·|s), from the actor's logits or means."""
    if not agent.discrete:
        surprise = 0.5 * ((actions - outputs) * jnp.exp(-log_std)) ** 2
        spread = log_std + 0.5 * math.log(2 * math.pi)
        entropy = jnp.broadcast_to((spread + 0.5).sum(), outputs.shape[1:])
        return -(surprise + spread).sum(0), entropy
    if masks is not None:
        outputs = jnp.where(masks, outputs, FORBIDDEN)
    log_pi = jax.nn.log_softmax(outputs, axis=0)
    # A select, because a gather's gradient is a scatter, which is slow on a CPU.
    taken = actions == jnp.arange(len(outputs))[:, None]
    return jnp.where(taken, log_pi, 0).sum(0), -(jnp.exp(log_pi) * log_pi).sum(0)


def surrogate(log_ratio: Array, credit: Array, clip: ArrayLike) -> Array:
    """PPO's clipped objective for each sample (Schulman et al. 2017, arXiv:1707.06347).

        min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)        ρ = π(a|s) / π_old(a|s)

    On a fresh batch ρ is 1 and the gradient is A ∇ log π: REINFORCE's and A2C's.
    """
    ratio = jnp.exp(jnp.minimum(log_ratio, 20))  # an overflow would turn a zero gradient into NaN
    clipped = jnp.where(credit > 0, ratio > 1 + clip, ratio < 1 - clip)
    return credit * jnp.where(clipped, jnp.where(credit > 0, 1 + clip, 1 - clip), ratio)
