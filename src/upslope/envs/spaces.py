"""Gymnasium's spaces as plain, hashable descriptions that a saved policy can carry."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from upslope.core.errors import InputError
from upslope.envs.actions import Actions
from upslope.envs.image import Image
from upslope.envs.layout import Layout
from upslope.envs.observations import Observations

MOST_FEATURES = 100_000
MOST_ACTIONS = 100_000
_WHOLE_IN_FLOAT32 = 2**24
MOST_PIXELS = 4_000_000


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: Actions

    def __post_init__(self) -> None:
        if self.observations.features > MOST_FEATURES or self.actions.size > MOST_ACTIONS:
            raise InputError(
                f"The environment has {self.observations.features:,} input features and "
                f"{self.actions.size:,} actions; the limits are {MOST_FEATURES:,} and "
                f"{MOST_ACTIONS:,}."
            )
        if not (self.observations.layout.size and self.actions.size):
            raise InputError("The environment's observation or action space is empty.")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Spaces":
        def fields(part: dict[str, Any]) -> dict[str, Any]:
            tuples: dict[str, Any] = {
                key: tuple(item) for key, item in part.items() if isinstance(item, list)
            }
            if image := part.get("image"):
                tuples["image"] = Image(**image | {"shape": tuple(image["shape"])})
            return part | tuples | {"layout": Layout.from_dict(part["layout"])}

        return Spaces(
            Observations(**fields(saved["observations"])), Actions(**fields(saved["actions"]))
        )

    @staticmethod
    def of(env: Any, prefix: str = "") -> "Spaces":
        """A vector environment's take the prefix "single_"."""
        found = []
        for name in (f"{prefix}observation_space", f"{prefix}action_space"):
            if not isinstance(space := getattr(env, name, None), Space):
                raise InputError(f"The environment needs a Gymnasium space as its `{name}`.")
            found.append(space)
        seen, done = _Reader(acting=False), _Reader(acting=True)
        observed, acted = seen.read(found[0]), done.read(found[1])
        if max(map(abs, seen.starts + done.starts), default=0) > _WHOLE_IN_FLOAT32 - MOST_FEATURES:
            raise InputError("Discrete spaces must start within 16 million of zero.")
        return Spaces(
            Observations(observed, seen.counts, seen.starts, image=seen.image),
            Actions(acted, done.counts, done.starts, done.low, done.high),
        )


@dataclass
class _Reader:
    """Walks a space, and gathers its categories and bounds in the order of its leaves."""

    acting: bool
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    image: Image | None = None

    def read(self, space: Space) -> Layout:
        if isinstance(space, spaces.Dict):
            # Actions keep their order, because masks follow it.
            keys = tuple(space.keys() if self.acting else sorted(space.keys(), key=str))
            return Layout("dict", keys=keys, parts=tuple(self.read(space[key]) for key in keys))
        if isinstance(space, spaces.Tuple):
            return Layout(
                "tuple", keys=tuple(range(len(space))), parts=tuple(map(self.read, space))
            )
        shape = tuple(map(int, space.shape or ()))
        if isinstance(space, spaces.Discrete):
            return self._categories(space, shape, space.n, space.start)
        if isinstance(space, spaces.MultiDiscrete):
            return self._categories(space, shape, space.nvec, space.start)
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            raise InputError(
                f"{type(space).__name__} spaces are not supported; use Box, Discrete, "
                "MultiDiscrete, MultiBinary, Dict or Tuple."
            )
        if not self.acting:
            return self._picture(space, shape) or Layout("real", shape, "float32")
        if isinstance(space, spaces.MultiBinary):
            return self._categories(space, shape, np.full(shape, 2), np.zeros(shape))
        if not np.issubdtype(space.dtype, np.floating):
            return self._categories(
                space, shape, space.high.astype(float) - space.low + 1, space.low
            )
        self.low += tuple(space.low.ravel().tolist())
        self.high += tuple(space.high.ravel().tolist())
        return Layout("real", shape, str(space.dtype))

    def _picture(self, space: Any, shape: tuple[int, ...]) -> Layout | None:
        """A large enough grid is an image if it has channels or holds bytes, and has one range."""
        low, high = getattr(space, "low", 0), getattr(space, "high", 1)
        if Image.rows_axis(shape) is None or (len(shape) < 3 and space.dtype != np.uint8):
            return None
        ends = float(np.min(low)), float(np.max(high))
        if ends != (np.max(low), np.min(high)) or not 0 < ends[1] - ends[0] <= 255:
            return None  # bytes would blur it
        if self.image or np.prod(shape) > MOST_PIXELS:
            raise InputError(
                f"An observation may hold one image, of up to {MOST_PIXELS:,} numbers."
            )
        self.image = Image(shape, *ends)
        return Layout("image", shape, "uint8" if space.dtype == np.uint8 else "float32")

    def _categories(self, space: Space, shape: tuple[int, ...], counts: Any, starts: Any) -> Layout:
        self.counts += tuple(map(int, np.ravel(counts)))
        self.starts += tuple(map(int, np.ravel(starts)))
        return Layout("discrete", shape, str(space.dtype) if self.acting and shape else "int64")
