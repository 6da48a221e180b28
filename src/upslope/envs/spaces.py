"""Gymnasium's spaces as plain, hashable descriptions that a saved policy can carry."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from upslope.core.errors import InputError

MOST_FEATURES = 100_000
MOST_ACTIONS = 100_000
_WHOLE_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class Observations:
    """A vector of numbers or, when `counts` is given, of categories that begin at `starts`."""

    shape: tuple[int, ...]
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    horizon: int | None = None
    """If given, the step number follows the categories."""

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def features(self) -> int:
        """The width of a network's input, with categories one-hot."""
        return (sum(self.counts) or self.size) + (4 if self.horizon else 0)

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        first = np.array(self.starts + ((0,) if self.horizon else ()))
        return first, first + (self.counts + ((self.horizon + 1,) if self.horizon else ()))

    def holds(self, rows: Any) -> Any:
        """Whether each flat observation is finite and names known categories. NumPy or JAX."""
        xp = rows.__array_namespace__()
        if not self.counts:
            return xp.isfinite(rows).all(-1)
        first, stop = self._range
        return ((rows >= first) & (rows < stop) & (rows == xp.floor(rows))).all(-1)

    @property
    def fault(self) -> str:
        """What an observation is, when `holds` says no."""
        return (
            "an observation outside its space" if self.counts else "a NaN or infinite observation"
        )


@dataclass(frozen=True)
class Choices:
    """One action of `count`, which the environment numbers from `start`."""

    count: int
    start: int = 0

    @property
    def size(self) -> int:
        return self.count

    def to_env(self, actions: Any) -> Any:
        """[1, copies] indices -> [copies] actions."""
        return actions[0] + self.start


@dataclass(frozen=True)
class Controls:
    """Real-valued actions. A policy works in -1..1, which is stretched over finite bounds."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str

    @property
    def size(self) -> int:
        return len(self.low)

    @cached_property
    def _stretch(self) -> tuple[np.ndarray, ...]:
        low, high = np.array(self.low), np.array(self.high)
        # Bounds such as float32's largest number are people's way of writing "none".
        has_low, has_high = low > -1e18, high < 1e18
        start = np.where(has_low, low, np.where(has_high, high - 2, -1))
        stop = np.where(has_high, high, start + 2)
        parts = ((start + stop) / 2, (stop - start) / 2, low, high)
        return tuple(part.astype(self.dtype) for part in parts)

    def to_env(self, actions: Any) -> Any:
        """[size, copies] -> [copies, *shape], within the bounds. NumPy or JAX."""
        xp = actions.__array_namespace__()
        centre, radius, low, high = self._stretch
        legal = xp.minimum(xp.maximum(centre + radius * actions.T, low), high)
        return legal.reshape(-1, *self.shape)


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: Choices | Controls

    def __post_init__(self) -> None:
        if self.observations.features > MOST_FEATURES or self.actions.size > MOST_ACTIONS:
            raise InputError(
                f"The environment has {self.observations.features:,} input features and "
                f"{self.actions.size:,} actions; the limits are {MOST_FEATURES:,} and "
                f"{MOST_ACTIONS:,}."
            )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Spaces":
        observations: Any
        actions: Any
        observations, actions = (
            {key: tuple(item) if isinstance(item, list) else item for key, item in part.items()}
            for part in (saved["observations"], saved["actions"])
        )
        kind = Choices if "count" in actions else Controls
        return Spaces(Observations(**observations), kind(**actions))

    @staticmethod
    def of(env: Any) -> "Spaces":
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), Space):
                raise InputError(f"The environment needs a Gymnasium space as its `{name}`.")
        return Spaces(_observations(env.observation_space), _actions(env.action_space))


def _observations(space: Space) -> Observations:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        if len(space.shape) >= 3 and math.prod(space.shape) > 4096:
            raise InputError(
                f"Observations of shape {space.shape} look like images, which are not supported "
                "yet; give a vector of features."
            )
        return Observations(tuple(map(int, space.shape)))
    shape: tuple[int, ...]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        shape, starts = space.shape or (), np.ravel(space.start)
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    elif isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space):
        shape = (len(space),)
        counts, starts = np.array([(part.n, part.start) for part in space]).T
    else:
        raise InputError(
            f"{type(space).__name__} observations are not supported yet; wrap the environment "
            "in gymnasium.wrappers.FlattenObservation."
        )
    if np.abs(starts).max() > _WHOLE_IN_FLOAT32 - MOST_FEATURES:
        raise InputError("Discrete observations must start within 16 million of zero.")
    return Observations(shape, tuple(counts.tolist()), tuple(starts.tolist()))


def _actions(space: Space) -> Choices | Controls:
    if isinstance(space, spaces.Discrete):
        return Choices(int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        return Controls(tuple(map(int, space.shape)), low, high, str(space.dtype))
    raise InputError(f"Actions must be Discrete or a Box of floats; {space} is not supported yet.")
