"""Minibatch gradient descent with Adam, laid out for speed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

LONGEST_GRADIENT = 0.5
_ADAM = optax.scale_by_adam(eps=1e-6)

Loss = Callable[[Array, Any], tuple[Array, Any]]
"""(parameters, samples along the last axis) -> the mean loss, and anything to report."""


class Learner(NamedTuple):
    parameters: Any
    adam: Any


def fresh_adam(parameters: np.ndarray) -> Any:
    """In NumPy, because each eager JAX operation would be compiled by itself."""
    return optax.ScaleByAdamState(np.int32(0), np.zeros_like(parameters), np.zeros_like(parameters))


def draw_orders(
    random: np.random.Generator, rounds: int, samples: int, minibatch: int, piece: int
) -> np.ndarray:
    """[rounds, minibatches, pieces, size]: a fresh shuffle for each round.

    Minibatches are of equal size, padded with the index `samples`, and are cut into pieces of at
    most `piece`. NumPy shuffles several times faster than XLA's sort.
    """
    minibatches = -(-samples // minibatch)
    pieces = -(-samples // (minibatches * piece))
    size = -(-samples // (minibatches * pieces))
    indices = np.minimum(np.arange(minibatches * pieces * size), samples)
    orders = random.permuted(np.tile(indices, (rounds, 1)), axis=1)
    return orders.astype(np.int32).reshape(rounds, minibatches, pieces, size)


def descend(
    loss: Loss, learner: Learner, data: Any, order: Array | None, lr: Array
) -> tuple[Learner, Any]:
    """Step on each minibatch in `order`, or once on all of `data`; also give the last report."""
    gradient_of = jax.grad(loss, has_aux=True)

    def step(learner: Learner, gradient: Array) -> Learner:
        direction, adam = _ADAM.update(gradient, learner.adam)
        return Learner(learner.parameters - lr * direction, adam)

    if order is None:
        # Not clipped: shrinking only the long gradients would bias REINFORCE's estimate.
        gradient, report = gradient_of(learner.parameters, data)
        return step(learner, gradient), report

    # One row per sample makes a minibatch a single gather; the extra row of zeros pads.
    parts, structure = jax.tree.flatten(data)
    table = jnp.pad(jnp.concatenate(parts, dtype=jnp.float32).T, ((0, 1), (0, 0)))
    ends = np.cumsum([len(part) for part in parts[:-1]])

    def minibatch_step(learner: Learner, pieces: Array) -> tuple[Learner, Any]:
        def add_piece(total: Array, indices: Array) -> tuple[Array, Any]:
            rows = table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
            samples = jax.tree.unflatten(
                structure, jnp.split(lax.optimization_barrier(rows.T), ends)
            )
            gradient, report = gradient_of(learner.parameters, samples)
            return total + gradient / len(pieces), report

        gradient, reports = lax.scan(add_piece, jnp.zeros_like(learner.parameters), pieces)
        gradient *= jnp.minimum(1, LONGEST_GRADIENT * lax.rsqrt(gradient @ gradient))
        return step(learner, gradient), reports

    learner, reports = lax.scan(minibatch_step, learner, order)
    return learner, jax.tree.map(lambda report: report[-1, -1], reports)
