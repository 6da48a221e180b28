"""Several arrays as the rows of one.

On a CPU every array that a loop writes or gathers is a kernel of its own, which costs time to
compile and to run.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from upslope.deep.networks import Array


def pack(tree: Any) -> Array:
    """Arrays [samples] or [rows, samples] -> [all rows, samples], as floats."""
    return jnp.vstack(jax.tree.leaves(tree), dtype=jnp.float32)


def unpack(packed: Array, like: Any) -> Any:
    """Undo `pack(like)`, with any shape in place of `samples`. NumPy or JAX."""
    parts, structure = jax.tree.flatten(like)
    ends = np.cumsum([math.prod(part.shape[:-1]) for part in parts[:-1]])
    pieces = zip(packed.__array_namespace__().split(packed, ends), parts, strict=True)
    shaped = (
        piece.reshape(*part.shape[:-1], *packed.shape[1:]).astype(part.dtype)
        for piece, part in pieces
    )
    return jax.tree.unflatten(structure, shaped)
