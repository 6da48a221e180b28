"""Running means and standard deviations, which free the defaults from any unit."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from upslope.deep.agent import Scale


def measure(groups: tuple[Array, ...], live: Array) -> list[Scale]:
    """The scale of each row of each [rows, samples], over the live samples."""
    rows, count = jnp.concatenate(groups), live.sum()
    # Offsets from one sample keep a constant row's deviation at exactly 0.
    anchor = rows[:, live.argmax(), None]
    offsets = jnp.where(live, rows - anchor, 0)
    shift = offsets.sum(1, keepdims=True) / count
    variance = jnp.where(live, (offsets - shift) ** 2, 0).sum(1, keepdims=True) / count
    ends = np.cumsum([len(group) for group in groups[:-1]])
    return list(map(Scale, jnp.split(anchor + shift, ends), jnp.split(jnp.sqrt(variance), ends)))


def blend(old: Scale, new: Scale, share: ArrayLike) -> Scale:
    """The scale of a mixture in which `new` has the given share."""
    gap, rest = new.mean - old.mean, 1 - share
    variance = rest * old.std**2 + share * new.std**2 + rest * share * gap * gap
    return Scale(old.mean + share * gap, jnp.sqrt(variance))


def divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, or 0 where there is nothing to divide by."""
    return jnp.where(denominator > 0, numerator / denominator, 0)
