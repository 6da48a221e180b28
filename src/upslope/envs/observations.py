"""An observation of any space as one flat vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upslope.envs.layout import Layout

MISFITS = (ValueError, TypeError, LookupError)
"""What `flatten` raises for something that is not of the space."""


@dataclass(frozen=True)
class Observations:
    """The vector holds the real numbers, then the categories, then the step if there is one."""

    layout: Layout
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    """How many values each category has, and its first."""
    horizon: int | None = None

    @cached_property
    def size(self) -> int:
        return self.layout.size + bool(self.horizon)

    @cached_property
    def numbers(self) -> int:
        return self.layout.size - len(self.counts)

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
        if not self.layout.nested:
            return xp.asarray(observation, np.float32).reshape(self.size)
        leaves = zip(self.layout.leaves, self.layout.take(observation), strict=True)
        ordered = sorted(leaves, key=lambda pair: pair[0].kind == "discrete")
        return xp.concatenate(
            [xp.asarray(part, np.float32).reshape(leaf.size) for leaf, part in ordered]
        )

    def flatten_each(self, observations: Any) -> np.ndarray:
        """[count, size]. It is a copy, so an environment may change one array in place."""
        if self.layout.nested:
            return np.array([self.flatten(observation) for observation in observations])
        return np.array(observations, np.float32).reshape(len(observations), self.size)

    def holds(self, rows: Any) -> Any:
        """Whether each flat observation is finite and names known categories. NumPy or JAX."""
        xp = rows.__array_namespace__()
        held = xp.isfinite(rows).all(-1)
        if self.counts:
            whole, (first, stop) = rows[..., self.numbers :], self._range
            held &= ((whole >= first) & (whole < stop) & (whole == xp.floor(whole))).all(-1)
        return held

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        first = np.array(self.starts + ((0,) if self.horizon else ()))
        return first, first + (self.counts + ((self.horizon + 1,) if self.horizon else ()))
