"""The default network, and what the trainer asks of any network.

Throughout `deep/`, samples run along the last axis: on a CPU, XLA then uses its fast kernels for
the weight gradients too, and vectorises the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import matmul
from typing import Any, Protocol

import numpy as np

Array = Any
"""A NumPy or a JAX array. Acting is written for both: on one observation, a JAX call alone
costs more than the whole NumPy forward pass, and a loaded policy need not import JAX."""

Product = Callable[[Array, Array], Array]


class Network(Protocol):
    """A hashable architecture whose parameters are one flat vector."""

    @property
    def size(self) -> int:
        """The number of parameters."""

    def initial(self, random: np.random.Generator) -> np.ndarray: ...

    def bind(self, parameters: Array, product: Product = matmul) -> Callable[[Array], Array]:
        """The function [inputs, samples] -> [outputs, samples]. `product` may stand in for `@`."""


def split_parameters(parameters: Array, shapes: list[tuple[int, int]]) -> list[tuple[Array, Array]]:
    """A flat vector as each layer's weights and biases."""
    xp = parameters.__array_namespace__()
    ends = list(accumulate(rows * columns for rows, columns in shapes))
    parts = map(xp.reshape, xp.split(parameters, ends[:-1]), shapes)
    return list(zip(parts, parts, strict=True))


@dataclass(frozen=True)
class Mlp:
    """Tanh layers. Parameters are each layer's weights [outputs, inputs], then its biases."""

    widths: tuple[int, ...]
    active_inputs: int
    """How many inputs are not zero at once: a one-hot category counts as one."""

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        return [shape for a, b in pairwise(self.widths) for shape in ((b, a), (b, 1))]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self._shapes)

    def initial(self, random: np.random.Generator) -> np.ndarray:
        """Hidden layers keep their input's scale; a zero last layer starts with no opinion."""
        parts = [np.zeros(shape) for shape in self._shapes]
        for layer, weights in enumerate(parts[:-2:2]):
            active_inputs = weights.shape[1] if layer else self.active_inputs
            weights += random.normal(0, active_inputs**-0.5, weights.shape)
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def bind(self, parameters: Array, product: Product = matmul) -> Callable[[Array], Array]:
        xp = parameters.__array_namespace__()
        *hidden, (last_weights, last_biases) = split_parameters(parameters, self._shapes)

        def forward(x: Array) -> Array:
            for weights, biases in hidden:
                x = xp.tanh(product(weights, x) + biases)
            return product(last_weights, x) + last_biases

        return forward
