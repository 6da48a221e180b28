"""Running means and standard deviations, which free the defaults from any unit."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from upslope.deep.agent import Scale


def measure(rows: Array, live: Array) -> Scale:
    """The scale of each row of [rows, samples], over the live samples; sample 0 is one."""
    count = live.sum()
    # Offsets from one sample keep a constant row's deviation at exactly 0.
    offsets = jnp.where(live, rows - rows[:, :1], 0)
    shift = offsets.sum(1, keepdims=True) / count
    variance = jnp.where(live, (offsets - shift) ** 2, 0).sum(1, keepdims=True) / count
    return Scale(rows[:, :1] + shift, jnp.sqrt(variance))


def blend(old: Scale, new: Scale, share: ArrayLike) -> Scale:
    """The scale of a mixture in which `new` has the given share."""
    gap, rest = new.mean - old.mean, 1 - share
    variance = rest * old.std**2 + share * new.std**2 + rest * share * gap * gap
    return Scale(old.mean + share * gap, jnp.sqrt(variance))


def divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, or 0 where there is nothing to divide by."""
    return jnp.where(denominator > 0, numerator / denominator, 0)
