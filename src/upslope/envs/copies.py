"""Copies of a Gymnasium environment, stepped side by side.

Gymnasium's own vector environments are not used: they step every copy on every call, insert
filler steps after an ending, and cost several times what a simple task's step does.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from upslope.core.errors import InputError
from upslope.envs.find import time_limit
from upslope.envs.spaces import Choices, Spaces

LONGEST_EPISODE = 100_000
"""With no time limit, an episode that gets this long counts as endless."""


class Step(NamedTuple):
    """What the copies that were stepped gave back, in their order."""

    rewards: tuple[float, ...]
    terminated: tuple[bool, ...]
    ended: list[int]
    """The copies whose episode is over, by termination or by truncation."""


class EndlessEpisodeError(InputError):
    def __init__(self) -> None:
        super().__init__(
            f"An episode was still going after {LONGEST_EPISODE:,} steps; give --horizon "
            "(horizon= in Python) to cut episodes off."
        )


class Copies:
    """Holds each copy's latest flat observation, and its mask if the environment has masks."""

    def __init__(self, make: Callable[[], gymnasium.Env], count: int, spaces: Spaces) -> None:
        self.envs = [make() for _ in range(count)]
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise InputError("The callable must make a new environment each time it is called.")
        self.spaces = spaces
        self.limit = time_limit(self.envs[0])
        self.observations = np.zeros((count, spaces.observations.size), np.float32)
        self.masks: np.ndarray | None = None
        self._shaped = self.observations.reshape(count, *spaces.observations.shape)
        self._steps = [_peeled(env).step for env in self.envs]
        self._steps_left = np.zeros(count, int)
        self._mask_methods = [_mask_method(env) for env in self.envs]
        self._maskable = isinstance(spaces.actions, Choices)

    def reset(self, index: int, seed: int | None = None) -> None:
        outcome = self.envs[index].reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise InputError("The environment's reset must return (observation, info).")
        self._steps_left[index] = self.limit or -1
        self._observe(index, outcome[0])
        self._read_mask(index, outcome[1])

    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        """Step the listed copies. `actions` has a column for every copy, as the actor gives it."""
        ready = self.spaces.actions.to_env(actions)
        if self._maskable:
            ready = ready.tolist()
        steps = self._steps
        outcomes = [steps[index](ready[index]) for index in indices]
        try:
            observations, rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        except (ValueError, TypeError) as error:
            raise InputError(
                "The environment's step must return "
                "(observation, reward, terminated, truncated, info)."
            ) from error
        stepped = slice(None) if len(indices) == len(steps) else list(indices)
        self._observe(stepped, observations)
        self._steps_left[stepped] -= 1
        left, ended = self._steps_left[stepped].tolist(), []
        if any(terminated) or any(truncated) or 0 in left:
            endings = zip(indices, terminated, truncated, left, strict=True)
            ended = [index for index, over, cut, spare in endings if over or cut or not spare]
        if self.masks is not None or any(infos):
            for index, info in zip(indices, infos, strict=True):
                if index not in ended:
                    self._read_mask(index, info)
        try:
            return Step(tuple(map(float, rewards)), terminated, ended)
        except (ValueError, TypeError) as error:
            raise InputError(f"A reward must be one number, not {rewards[0]!r}.") from error

    def columns(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The observations and masks with a copy in each column, as an actor takes them."""
        return self.observations.T, None if self.masks is None else self.masks.T

    def broken(self, indices: Sequence[int]) -> int | None:
        """The place in `indices` of the first copy whose observation no policy should act on."""
        held = self.spaces.observations.holds(self.observations)
        if np.count_nonzero(held) == len(held):
            return None
        return next((place for place, index in enumerate(indices) if not held[index]), None)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _observe(self, where: Any, observations: Any) -> None:
        expected = self._shaped[where].shape
        try:
            # Assigning copies, so an environment may change one array in place.
            self._shaped[where] = np.array(observations, np.float32).reshape(expected)
        except (ValueError, TypeError) as error:
            raise InputError(
                "An observation does not fit the environment's observation_space, of shape "
                f"{self.spaces.observations.shape}: {error}."
            ) from error

    def _read_mask(self, index: int, info: dict[str, Any]) -> None:
        if not self._maskable:
            return
        method = self._mask_methods[index]
        mask = info.get("action_mask")
        if mask is None and method is not None:
            mask = method()
        if mask is None and self.masks is None:
            return
        if self.masks is None:
            self.masks = np.ones((len(self.envs), self.spaces.actions.size), bool)
        self.masks[index] = True if mask is None else checked_mask(mask, self.masks.shape[1])


def checked_mask(mask: Any, count: int) -> np.ndarray:
    mask = np.asarray(mask, bool)
    if mask.shape != (count,):
        raise InputError(f"An action mask must have shape ({count},), not {mask.shape}.")
    if not np.count_nonzero(mask):
        raise InputError("An action mask allows no action, though the episode has not ended.")
    return mask


def _peeled(env: gymnasium.Env) -> gymnasium.Env:
    """Without the outer wrappers whose work `Copies` does for all copies at once."""
    while type(env) in (TimeLimit, OrderEnforcing):
        env = env.env  # type: ignore[attr-defined]
    return env


def _mask_method(env: gymnasium.Env) -> Callable[[], Any] | None:
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
