"""A reward for unfamiliar observations, from visit counts on random grids.

Each grid cuts a few random projections of the features into cells, and the cells are hashed into
a table (after Tang et al. 2017, arXiv:1611.04717). Several grids, offset from each other, give a
smooth bonus at any number of features, with no network to train.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

GRIDS = 4
PROJECTIONS = 4
TABLE = 2**14
CELL = 0.7
"""A cell's width, in standard deviations of a projection."""
MEMORY = 200_000
"""Visits fade over about this many steps, since the features' scale drifts."""


def no_visits(curious: bool) -> np.ndarray:
    return np.zeros(GRIDS * TABLE * curious, np.float32)


def novelty(visits: Array, features: Array, live: Array, one_hot: bool) -> tuple[Array, Array]:
    """Count [features, samples] in; return the new counts, and each sample's mean 1/√visits."""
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
    return visits, (jnp.maximum(visits[slots], 1) ** -0.5).mean(0)
