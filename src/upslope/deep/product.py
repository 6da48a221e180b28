"""A dense layer's matrix product, with the backward pass that XLA runs fastest on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_vjp
def product(left: Array, right: Array) -> Array:
    return left @ right


def _backward(operands: tuple[Array, Array], upstream: Array) -> tuple[Array, Array]:
    # The fast kernels take no transposed left operand, so the smaller one is transposed outright.
    (left, right), outright = operands, lax.optimization_barrier
    if left.size <= upstream.size:
        for_right = outright(left.T) @ upstream
    else:
        for_right = outright(outright(upstream.T) @ left).T
    return jnp.einsum("os,is->oi", upstream, right), for_right


product.defvjp(lambda left, right: (left @ right, (left, right)), _backward)
