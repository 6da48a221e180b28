"""The part of an observation that is a picture. It is kept as bytes, in its own axis order."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

SHORTEST_SIDE = 8


@dataclass(frozen=True)
class Image:
    shape: tuple[int, ...]
    low: float = 0
    high: float = 255
    """The values that become bytes 0 and 255."""

    @staticmethod
    def rows_axis(shape: tuple[int, ...]) -> int | None:
        """The first of the two longest neighbouring axes, if they are long enough for a picture.

        All other axes, such as colours and stacked frames, are channels.
        """
        sides = [min(shape[axis : axis + 2]) for axis in range(len(shape) - 1)]
        return sides.index(max(sides)) if max(sides, default=0) >= SHORTEST_SIDE else None

    @property
    def grid(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        axis = self.rows_axis(self.shape) or 0
        height, width = self.shape[axis : axis + 2]
        return height, width, math.prod(self.shape) // (height * width)

    def as_planes(self, frames: Any) -> Any:
        """[*shape, count] -> [channels, height, width, count]. NumPy or JAX."""
        axis, (height, width, channels) = self.rows_axis(self.shape) or 0, self.grid
        moved = frames.__array_namespace__().moveaxis(frames, (axis, axis + 1), (-3, -2))
        return moved.reshape(channels, height, width, -1)

    def to_bytes(self, picture: Any, xp: Any = np) -> Any:
        picture = xp.asarray(picture)
        if picture.shape != self.shape:
            raise ValueError(f"the image has shape {picture.shape}")
        if picture.dtype == np.uint8 and (self.low, self.high) == (0, 255):
            return picture
        scaled = xp.round((picture.astype(np.float32) - self.low) * (255 / (self.high - self.low)))
        if xp is np and not 0 <= scaled.min() <= scaled.max() <= 255:
            raise ValueError(f"the image has values outside {self.low:g} to {self.high:g}")
        return scaled.astype(np.uint8)
