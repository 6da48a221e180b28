"""Minibatch gradient descent with Adam, laid out for speed."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from upslope.deep.packing import pack, unpack
from upslope.deep.runtime import add_halves, own_half

LONGEST_GRADIENT = 0.5

Loss = Callable[..., tuple[Array, Any]]
"""(parameters, samples along the last axis[, frames]) -> the mean loss, and anything to report."""


class Adam(NamedTuple):
    """Kingma and Ba 2015, arXiv:1412.6980. Its state is part of the checkpoint's format."""

    count: Any
    mean: Any
    square: Any

    @staticmethod
    def initial(parameters: np.ndarray) -> "Adam":
        return Adam(np.float32(0), np.zeros_like(parameters), np.zeros_like(parameters))


class Learner(NamedTuple):
    parameters: Any
    adam: Adam

    def step(self, gradient: Array, lr: Array) -> "Learner":
        count = self.adam.count + 1
        mean = 0.9 * self.adam.mean + 0.1 * gradient
        square = 0.999 * self.adam.square + 0.001 * gradient**2
        rate = lr * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return Learner(
            self.parameters - rate * mean / (jnp.sqrt(square) + 1e-7), Adam(count, mean, square)
        )


def draw_orders(
    random: np.random.Generator,
    rounds: int,
    samples: int,
    minibatch: int,
    piece: int,
    lanes: int = 1,
) -> np.ndarray:
    """[rounds, minibatches, pieces, size]: a fresh shuffle for each round.

    Minibatches are of equal size, padded with the index `samples`, and are cut into pieces of at
    most `piece`, as many for each of `lanes`. NumPy shuffles several times faster than XLA sorts.
    """
    minibatches = -(-samples // minibatch)
    pieces = lanes * -(-samples // (minibatches * piece * lanes))
    size = -(-samples // (minibatches * pieces))
    indices = np.minimum(np.arange(minibatches * pieces * size), samples)
    orders = random.permuted(np.tile(indices, (rounds, 1)), axis=1)
    return orders.astype(np.int32).reshape(rounds, minibatches, pieces, size)


def _joined(parts: list[Array]) -> Array:
    """XLA fuses a concatenation with what feeds it, and it then takes longer than the gradient."""
    joined, start = jnp.zeros(sum(map(len, parts)), jnp.float32), 0
    for part in parts:
        joined, start = lax.dynamic_update_slice(joined, part, (start,)), start + len(part)
    return joined


def descend(
    loss: Loss,
    learner: Learner,
    data: Any,
    order: Array | None,
    lr: Array,
    frames: Array | None = None,
    split: bool = False,
    part_sizes: Sequence[int] = (),
) -> tuple[Learner, Any]:
    """Step on each minibatch in `order`, or once on all of `data`; also give the last report.

    `frames` has samples along its first axis. With `split`, two devices share each minibatch.
    With `part_sizes`, each layer's gradient is summed by itself: XLA is very slow to join large
    ones for every piece.
    """
    pictures = () if frames is None else (frames,)
    gradient_of = jax.grad(lambda parts, *rest: loss(jnp.concatenate(parts), *rest), has_aux=True)

    if order is None:
        # Not clipped: shrinking only the long gradients would bias REINFORCE's estimate.
        (gradient,), report = gradient_of([learner.parameters], data, *pictures)
        return learner.step(gradient, lr), report

    # One row per sample makes a minibatch a single gather; the extra row of zeros pads.
    table = jnp.pad(pack(data).T, ((0, 1), (0, 0)))

    def minibatch_step(learner: Learner, pieces: Array) -> tuple[Learner, Any]:
        parts = jnp.split(learner.parameters, list(accumulate(part_sizes)))

        def add_piece(totals: list[Array], indices: Array) -> tuple[list[Array], Any]:
            rows = table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
            samples = unpack(lax.optimization_barrier(rows.T), data)
            shown = [part.at[indices].get(mode="clip") for part in pictures]
            gradients, report = gradient_of(parts, samples, *shown)
            return list(map(jnp.add, totals, gradients)), report

        mine = own_half(pieces) if split else pieces
        totals, reports = lax.scan(add_piece, list(map(jnp.zeros_like, parts)), mine)
        gradient = _joined(totals)
        gradient = (add_halves(gradient) if split else gradient) / len(pieces)
        gradient *= jnp.minimum(1, LONGEST_GRADIENT * lax.rsqrt(gradient @ gradient))
        return learner.step(gradient, lr), reports

    learner, reports = lax.scan(minibatch_step, learner, order)
    return learner, jax.tree.map(lambda report: report[-1, -1], reports)
