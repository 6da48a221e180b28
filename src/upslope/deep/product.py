"""A dense layer's matrix product, with the backward pass that XLA runs fastest on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_vjp
def product(weights: Array, x: Array) -> Array:
    return weights @ x


def _backward(operands: tuple[Array, Array], upstream: Array) -> tuple[Array, Array]:
    # The fast kernels take no transposed left operand; the barrier makes it a plain one.
    weights, x = operands
    return jnp.einsum("os,is->oi", upstream, x), lax.optimization_barrier(weights.T) @ upstream


product.defvjp(lambda weights, x: (weights @ x, (weights, x)), _backward)
