"""The actor's loss, for all three algorithms."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from upslope.deep.agent import FORBIDDEN, Agent


class Samples(NamedTuple):
    """Steps for the actor to learn from, along the last axis."""

    features: Array
    masks: Array | None
    actions: Array


def log_probability(agent: Agent, parameters: Array, samples: Samples) -> tuple[Array, Array]:
    """log π(a|s) of each sample, and the entropy of π(·|s)."""
    network, log_std = agent.split_actor(parameters)
    outputs = network(samples.features)
    if not agent.discrete:
        surprise = 0.5 * ((samples.actions - outputs) * jnp.exp(-log_std)) ** 2
        spread = log_std + 0.5 * math.log(2 * math.pi)
        entropy = jnp.broadcast_to((spread + 0.5).sum(), outputs.shape[1:])
        return -(surprise + spread).sum(0), entropy
    if samples.masks is not None:
        outputs = jnp.where(samples.masks, outputs, FORBIDDEN)
    log_pi = jax.nn.log_softmax(outputs, axis=0)
    # A select, because a gather's gradient is a scatter, which is slow on a CPU.
    taken = samples.actions == jnp.arange(len(outputs))[:, None]
    return jnp.where(taken, log_pi, 0).sum(0), -(jnp.exp(log_pi) * log_pi).sum(0)


def surrogate(log_ratio: Array, credit: Array, clip: ArrayLike) -> Array:
    """PPO's clipped objective for each sample (Schulman et al. 2017, arXiv:1707.06347).

        min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)        ρ = π(a|s) / π_old(a|s)

    On a fresh batch ρ is 1 and the gradient is A ∇ log π: REINFORCE's and A2C's.
    """
    ratio = jnp.exp(jnp.minimum(log_ratio, 20))  # an overflow would turn a zero gradient into NaN
    clipped = jnp.where(credit > 0, ratio > 1 + clip, ratio < 1 - clip)
    return credit * jnp.where(clipped, jnp.where(credit > 0, 1 + clip, 1 - clip), ratio)
