"""Copies of an environment, stepped side by side."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.core.errors import InputError
from upslope.envs.observations import MISFITS
from upslope.envs.spaces import Spaces

LONGEST_EPISODE = 100_000
"""With no time limit, an episode that gets this long counts as endless."""


class EndlessEpisodeError(InputError):
    def __init__(self) -> None:
        super().__init__(
            f"An episode was still going after {LONGEST_EPISODE:,} steps; give --horizon "
            "(horizon= in Python) to cut episodes off."
        )


class Step(NamedTuple):
    """What the copies that were stepped gave back, in their order."""

    rewards: Sequence[float]
    terminated: Sequence[bool]
    ended: list[int]
    """The copies whose episode is over, by termination or by truncation."""


class Copies(ABC):
    """Holds each copy's latest flat observation, and its mask if the environment has masks."""

    def __init__(self, count: int, spaces: Spaces, limit: int | None) -> None:
        self.count, self.spaces, self.limit = count, spaces, limit
        self.observations = spaces.observations.blank(count)
        self.masks: np.ndarray | None = None
        self.ready = list(range(count))
        """The copies that can take a real step now; never none."""

    @abstractmethod
    def start(self, seeds: Sequence[int | None]) -> None:
        """Begin a new episode in the first `len(seeds)` copies."""

    @abstractmethod
    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        """Step the listed copies. `actions` has a column for every copy, as the actor gives it."""

    @abstractmethod
    def arrivals(self) -> np.ndarray:
        """Before `restart`: a new array of what the step led to, an episode's last one too."""

    @abstractmethod
    def restart(self, ended: list[int]) -> None:
        """Move on to the next episode in the copies that the last step ended."""

    @abstractmethod
    def close(self) -> None: ...

    def columns(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Vectors and masks with a copy in each column, and frames, as a `Player` takes them."""
        vectors, frames = self.spaces.observations.unzip(self.observations)
        return vectors.T, None if self.masks is None else self.masks.T, frames

    def broken(self, indices: Sequence[int]) -> int | None:
        """The place in `indices` of the first copy whose observation no policy should act on."""
        held = self.spaces.observations.holds(self.spaces.observations.unzip(self.observations)[0])
        if np.count_nonzero(held) == len(held):
            return None
        return next((place for place, index in enumerate(indices) if not held[index]), None)

    def _flat(self, observations: Any) -> np.ndarray:
        try:
            return self.spaces.observations.flatten_each(observations)
        except MISFITS as error:
            raise InputError(
                "An observation does not fit the environment's observation_space, of "
                f"{self.spaces.observations.layout}: {error!r}."
            ) from error

    def _set_mask(self, index: int, mask: Any) -> None:
        """None allows every action."""
        actions = self.spaces.actions
        if not actions.counts or (mask is None and self.masks is None):
            return
        if self.masks is None:
            self.masks = np.ones((self.count, sum(actions.counts)), bool)
        self.masks[index] = True if mask is None else actions.checked_mask(mask)
