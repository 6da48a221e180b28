"""Credit: the number Ψ_t - b that weighs each step's ∇ log π(a_t|s_t).

Arrays are [..., T, E]. Leading axes hold kinds of reward, which never mix here.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from upslope.deep.settings import Baseline, Credit


def discounted_sums(terms: Array, discounts: Array) -> Array:
    """G_t = terms_t + discounts_t G_{t+1}, with G_T = 0."""

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = now[0] + now[1] * later
        return total, total

    by_time = jnp.moveaxis(terms, -2, 0)
    _, sums = lax.scan(step, jnp.zeros_like(by_time[0]), (by_time, discounts), reverse=True)
    return jnp.moveaxis(sums, 0, -2)


def advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    continues: Array,
    gamma: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016, arXiv:1506.02438).

        δ_t = r_t + γ V(s'_t) - V(s_t)        A_t = δ_t + γ λ A_{t+1}

    `next_values` is 0 after termination; `continues` [T, E] is false where row t + 1 is not the
    same episode's next step.
    """
    errors = rewards + gamma * next_values - values
    return discounted_sums(errors, continues * jnp.asarray(gamma * gae_lambda))


def episode_credit(
    credit: Credit, baseline: Baseline, rewards: Array, to_go: Array, values: Array
) -> Array:
    """Ψ - b where each column is one episode, with rewards of 0 after its end.

    The mean baseline at step t leaves the episode's own credit out, or it would shrink the
    gradient by (E - 1) / E.
    """
    total = jnp.broadcast_to(to_go[..., :1, :], to_go.shape)
    psi = {"total": total, "immediate": rewards, "to-go": to_go}[credit]
    if baseline == "mean":
        return psi - (psi.sum(-1, keepdims=True) - psi) / (psi.shape[-1] - 1)
    return psi - values if baseline == "value" else psi
