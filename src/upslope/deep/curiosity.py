"""A reward for unfamiliar observations, from visit counts on random grids.

Each grid cuts a few random projections of the features into cells, and the cells are hashed into
a table (after Tang et al. 2017, arXiv:1611.04717). Several grids, offset from each other, give a
smooth bonus at any number of features, with no network to train.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from upslope.deep.agent import Agent, Scale

GRIDS = 4
PROJECTIONS = 4
TABLE = 2**14
CELL = 0.7
"""A cell's width, in standard deviations of a projection."""
MEMORY = 200_000
"""Visits fade over about this many steps, since the features' scale drifts."""


def no_visits(curious: bool) -> np.ndarray:
    return np.zeros(GRIDS * TABLE * curious, np.float32)


def strength(remaining: Array) -> Array:
    """Novelty's credit against the true reward's: it starts at double and is gone by half-way."""
    return jnp.maximum(4 * remaining - 2, 0)


def novelty(
    agent: Agent, scale: Scale, visits: Array, raw: Array, live: Array
) -> tuple[Array, Array]:
    """Count observations [size, samples] in; return the new counts and each one's bonus.

    The bonus is 1/√visits less its mean: all-positive, it would be a reason never to finish.
    """
    features, one_hot = agent.featurizer(scale)(raw), not agent.spaces.observations.numbers
    random = np.random.RandomState(0)  # the stream that NumPy never changes: saved counts need it
    directions = random.normal(size=(GRIDS * PROJECTIONS, len(features)))
    # Categories have no neighbours, so cells are made small enough to hold one each.
    directions *= 100 if one_hot else 1 / (CELL * np.linalg.norm(directions, axis=1, keepdims=True))
    offsets = random.uniform(size=(GRIDS * PROJECTIONS, 1))
    multipliers = random.randint(2**31, size=(GRIDS, PROJECTIONS, 1), dtype=np.int32) | 1

    cells = jnp.floor(directions.astype(np.float32) @ features + offsets.astype(np.float32))
    hashes = (cells.astype(jnp.int32).reshape(GRIDS, PROJECTIONS, -1) * multipliers).sum(1)
    slots = (hashes >> 8) % TABLE + TABLE * np.arange(GRIDS)[:, None]
    weight = live.astype(jnp.float32)
    visits = (visits * jnp.exp(-weight.sum() / MEMORY)).at[slots].add(weight)
    bonus = (jnp.maximum(visits[slots], 1) ** -0.5).mean(0)
    return visits, bonus - (weight * bonus).sum() / weight.sum()
