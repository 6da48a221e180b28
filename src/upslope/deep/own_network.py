"""A user's Equinox module as a `Network`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import matmul
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from upslope.core.errors import InputError
from upslope.deep.networks import Array, Product


@dataclass(frozen=True)
class OwnNetwork:
    """`build(inputs, outputs, key)` returns a module that maps [inputs] to [outputs]."""

    build: Callable[..., Any]
    inputs: int
    outputs: int

    @cached_property
    def _template(self) -> tuple[int, Callable[[Array], Any]]:
        # Only float arrays are trained and saved, so the rest comes from one fixed key.
        module = self.build(self.inputs, self.outputs, jax.random.key(0))
        trained, fixed = eqx.partition(module, eqx.is_inexact_array)
        flat, unravel = ravel_pytree(trained)
        if not (callable(module) and flat.size):
            raise InputError("network(inputs, outputs, key) must return an Equinox module.")
        output = eqx.filter_eval_shape(module, jnp.zeros(self.inputs, jnp.float32))
        if getattr(output, "shape", None) != (self.outputs,):
            raise InputError(f"The network must return {self.outputs} numbers, not {output}.")
        return flat.size, lambda vector: eqx.combine(unravel(vector.astype(flat.dtype)), fixed)

    @property
    def size(self) -> int:
        return self._template[0]

    def initial(self, random: np.random.Generator) -> np.ndarray:
        key = jax.random.key(random.integers(2**31))
        trained = eqx.filter(self.build(self.inputs, self.outputs, key), eqx.is_inexact_array)
        return np.asarray(ravel_pytree(trained)[0], np.float32)

    def bind(self, parameters: Array, product: Product = matmul) -> Callable[[Array], Array]:
        self._template  # noqa: B018 (built outside the jitted function, where it would leak tracers)
        if not isinstance(parameters, np.ndarray):
            return partial(_forward, self, parameters)
        on_device = jax.device_put(parameters)
        return lambda x: np.asarray(_forward(self, on_device, x))


@partial(jax.jit, static_argnums=0)
def _forward(network: OwnNetwork, parameters: Array, x: Array) -> Array:
    return jax.vmap(network._template[1](parameters), in_axes=1, out_axes=1)(x).astype(x.dtype)
