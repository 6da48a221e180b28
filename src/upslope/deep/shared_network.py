"""One network for the actor and the critic, where its trunk is too costly to have twice.

Convolutions (for an image), then dense layers, then a GRU (for memory), then a linear head.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from upslope.deep.networks import Array, split_parameters
from upslope.deep.product import product
from upslope.envs.image import Image

CACHED_PATCHES = 2**21


class Convolution(NamedTuple):
    """`span` x `span` blocks of `stride` x `stride` pixels: a kernel of span x stride."""

    span: int
    stride: int
    channels: int


def choose_convolutions(image: Image | None, nature: bool) -> tuple[Convolution, ...]:
    """Screens get the layers of Mnih et al. 2013 or, with `nature`, 2015; grids get finer ones."""
    if image is None:
        return ()
    side = min(image.grid[:2])
    if side < 36:
        layers = [(3, 1, 16)] if side < 16 else [(2, 2, 16), (3, 1, 32)]
    else:
        layers = [(2, 4, 32), (2, 2, 64), (3, 1, 64)] if nature else [(2, 4, 16), (2, 2, 32)]
        layers += [(2, 2, layers[-1][2])] * (side // 160).bit_length()
    return tuple(Convolution(*layer) for layer in layers)


@dataclass(frozen=True)
class SharedNetwork:
    image: Image | None
    convolutions: tuple[Convolution, ...]
    features: int
    active_features: int
    hidden: tuple[int, ...]
    memory: int
    outputs: int
    raw_pixels: bool = False
    """Otherwise each pixel loses its running mean, and dense layers are normalised. What moves on
    a screen is a small part of its brightness, and half the units die before they see it."""

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        """Weights [outputs, inputs], then biases, of each layer; a GRU counts as two layers."""
        layers, width = [], self.features
        if self.image:
            rows, columns, depth = self.image.grid
            for span, stride, channels in self.convolutions:
                layers.append((channels, (span * stride) ** 2 * depth))
                rows, columns, depth = (
                    rows // stride - span + 1,
                    columns // stride - span + 1,
                    channels,
                )
            width += rows * columns * depth
        for next_width in self.hidden:
            layers.append((next_width, width))
            width = next_width
        if self.memory:
            layers += [(3 * self.memory, width), (3 * self.memory, self.memory)]
        layers.append((self.outputs, width + self.memory))
        return [shape for layer in layers for shape in (layer, (layer[0], 1))]

    @property
    def part_sizes(self) -> list[int]:
        return [rows * columns for rows, columns in self._shapes]

    @property
    def size(self) -> int:
        return sum(self.part_sizes)

    def initial(self, random: np.random.Generator) -> np.ndarray:
        parts = [np.zeros(shape) for shape in self._shapes]
        for layer, weights in enumerate(parts[:-2:2]):
            active = weights.shape[1] if layer or self.image else self.active_features
            weights += random.normal(0, ((2 if self.image else 1) / active) ** 0.5, weights.shape)
        if self.memory:  # each unit starts out remembering for 2 to 64 steps
            parts[-3][: self.memory, 0] = np.log(random.uniform(1, 63, self.memory))
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def bind(self, parameters: Array, picture_scale: Any) -> Callable[..., Array]:
        """`forward`, with these parameters; it takes and gives NumPy arrays if they are one."""
        layers, background = split_parameters(parameters, self._shapes), None
        if self.image:
            spread = 255
            if picture_scale:
                mean, std = picture_scale
                background = self.image.as_planes(mean.reshape(*self.image.shape, 1))
                spread = 1 + (std**2).mean() ** 0.5
            layers[0] = layers[0][0] / spread, layers[0][1]
        if not isinstance(parameters, np.ndarray):
            return partial(self.forward, layers, background)
        bound = jax.device_put((layers, background))
        return lambda *inputs: np.asarray(_jitted_forward(self, *bound, *inputs))

    def forward(
        self,
        layers: list[Any],
        background: Array | None,
        x: Array,
        frames: Array | None,
        memory: Array | None,
        keep: Array | None = None,
    ) -> Array:
        """Features [features, samples] and frames [samples, ...] -> outputs, then the new memory.

        With `keep` [T, N], samples are T steps of N sequences, which begin from `memory` [size, N]
        and forget it before each step where `keep` is false.
        """
        remaining = iter(layers)
        if self.image:
            assert frames is not None
            # Bytes become floats only once they are in order: they move faster.
            pixels = lax.optimization_barrier(frames.reshape(frames.shape[0], -1).T)
            picture = self.image.as_planes(pixels.reshape(*self.image.shape, -1))
            picture = picture.astype(jnp.float32) - (0 if background is None else background)
            for shape, layer in zip(self.convolutions, remaining, strict=False):
                picture = jax.nn.relu(_convolve(picture, shape, *layer))
            seen = jnp.moveaxis(picture, 0, 2).reshape(-1, picture.shape[-1])
            x = jnp.concatenate([seen, x]) if self.features else seen
        for _, (weights, biases) in zip(self.hidden, remaining, strict=False):
            x = product(weights, x)
            if background is not None:
                x -= x.mean(0)
                x *= lax.rsqrt((x * x).mean(0) + 1e-5)
            x = (jax.nn.relu if self.image else jnp.tanh)(x + biases)
        remembered = []
        if self.memory:
            weights, biases = next(remaining)
            remembered = [_remember(next(remaining), product(weights, x) + biases, memory, keep)]
        weights, biases = next(remaining)
        return jnp.concatenate(
            [product(weights, jnp.concatenate([x, *remembered])) + biases, *remembered]
        )


_jitted_forward = jax.jit(SharedNetwork.forward, static_argnums=0)


def _convolve(x: Array, shape: Convolution, weights: Array, biases: Array) -> Array:
    """[channels, rows, columns, samples], by shifts and one matrix product.

    XLA's own convolution is several times slower on a CPU. With samples last, nothing large is
    ever transposed.
    """
    span, stride, channels = shape
    depth, rows, columns, count = len(x), x.shape[1] // stride, x.shape[2] // stride, x.shape[3]
    x = x[:, : rows * stride, : columns * stride]
    blocks = x.reshape(depth, rows, stride, columns, stride, count).transpose(2, 4, 0, 1, 3, 5)
    blocks = blocks.reshape(-1, rows, columns, count)
    height, width, shifts = rows - span + 1, columns - span + 1, list(np.ndindex(span, span))

    def shifted(grid: Array, down: int, right: int) -> Array:
        return grid[:, down : down + height, right : right + width]

    # An exported network does not know its number of samples.
    is_large = isinstance(count, int) and span**2 * blocks.size > CACHED_PATCHES
    if is_large and channels < len(blocks):  # shifting after the product moves fewer numbers
        by_shift = weights.reshape(channels, span**2, -1).swapaxes(0, 1).reshape(-1, len(blocks))
        terms = product(by_shift, blocks.reshape(len(blocks), -1)).reshape(-1, rows, columns, count)
        # The gradient of a split is one copy, where that of slices is a sum of padded ones.
        parts = zip(jnp.split(terms, span**2), shifts, strict=True)
        return sum((shifted(term, *shift) for term, shift in parts), biases[:, :, None, None])
    patches = jnp.concatenate([shifted(blocks, *shift) for shift in shifts])
    found = product(weights, patches.reshape(len(patches), -1)) + biases
    return found.reshape(channels, height, width, count)


def _remember(
    layer: tuple[Array, Array], driven: Array, memory: Array, keep: Array | None
) -> Array:
    """A GRU (Cho et al. 2014, arXiv:1406.1078); `driven` is what the inputs add to its gates."""

    def step(memory: Array, driven: Array) -> Array:
        own = jnp.split(product(layer[0], memory) + layer[1], 3)
        given = jnp.split(driven, 3)
        hold, read = (jax.nn.sigmoid(own[gate] + given[gate]) for gate in (0, 1))
        return hold * memory + (1 - hold) * jnp.tanh(given[2] + read * own[2])

    if keep is None:
        return step(memory, driven)

    def scanned(memory: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return (step(jnp.where(now[1], memory, 0), now[0]),) * 2

    _, memories = lax.scan(scanned, memory, (driven.reshape(-1, *keep.shape).swapaxes(0, 1), keep))
    return memories.swapaxes(0, 1).reshape(len(memory), -1)
