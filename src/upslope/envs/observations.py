"""An observation of any space as one flat vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upslope.envs.image import Image
from upslope.envs.layout import Layout

MISFITS = (ValueError, TypeError, LookupError)
"""What `flatten` raises for something that is not of the space."""


@dataclass(frozen=True)
class Observations:
    """The vector holds the real numbers, then the categories, then the step if there is one.

    An image is kept apart from it.
    """

    layout: Layout
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    """How many values each category has, and its first."""
    horizon: int | None = None
    image: Image | None = None

    @cached_property
    def size(self) -> int:
        return self.numbers + len(self.counts) + bool(self.horizon)

    @cached_property
    def numbers(self) -> int:
        return sum(leaf.size for leaf in self.layout.leaves if leaf.kind == "real")

    @property
    def features(self) -> int:
        """The width of a network's input: categories are one-hot, and the step takes four."""
        return self.numbers + sum(self.counts) + (4 if self.horizon else 0)

    @property
    def fault(self) -> str:
        """What an observation is, when `holds` says no."""
        if not self.counts:
            return "a NaN or infinite observation"
        return "an observation outside its space"

    def flatten(self, observation: Any, xp: Any = np) -> Any:
        """[size] floats, in NumPy or JAX."""
        if self._plain:
            return xp.asarray(observation, np.float32).reshape(self.size)
        parts = [*self._parts(observation, "real"), *self._parts(observation, "discrete")]
        flat = [xp.asarray(part, np.float32).reshape(leaf.size) for leaf, part in parts]
        return xp.concatenate(flat) if flat else xp.zeros(0, np.float32)

    def frame(self, observation: Any, xp: Any = np) -> Any:
        """The image as bytes, or None."""
        return self.image and self.image.to_bytes(self._parts(observation, "image")[0][1], xp)

    def flatten_each(self, observations: Any) -> np.ndarray:
        """A row for each. It is a copy, so an environment may change one array in place."""
        if self._plain:
            return np.array(observations, np.float32).reshape(len(observations), self.size)
        rows = self.blank(len(observations))
        vectors, frames = self.unzip(rows)
        for index, observation in enumerate(observations):
            vectors[index] = self.flatten(observation)
            if frames is not None:
                frames[index] = self.frame(observation)
        return rows

    def blank(self, count: int) -> np.ndarray:
        """Rows for `count` observations: vectors, or records of a vector and a frame."""
        if self.image is None:
            return np.zeros((count, self.size), np.float32)
        fields = [("vector", np.float32, (self.size,)), ("frame", np.uint8, self.image.shape)]
        return np.zeros(count, np.dtype(fields, align=True))

    def unzip(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return (rows, None) if self.image is None else (rows["vector"], rows["frame"])

    def holds(self, rows: Any) -> Any:
        """Whether each flat observation is finite and names known categories. NumPy or JAX."""
        xp = rows.__array_namespace__()
        held = xp.isfinite(rows).all(-1)
        if self.counts:
            whole, (first, stop) = rows[..., self.numbers :], self._range
            held &= ((whole >= first) & (whole < stop) & (whole == xp.floor(whole))).all(-1)
        return held

    def _parts(self, observation: Any, kind: str) -> list[tuple[Layout, Any]]:
        parts = zip(self.layout.leaves, self.layout.take(observation), strict=True)
        return [(leaf, part) for leaf, part in parts if leaf.kind == kind]

    @cached_property
    def _plain(self) -> bool:
        return self.layout.kind in ("real", "discrete")

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        first = np.array(self.starts + ((0,) if self.horizon else ()))
        return first, first + (self.counts + ((self.horizon + 1,) if self.horizon else ()))
