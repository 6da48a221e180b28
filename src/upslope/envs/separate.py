"""Copies that are each an ordinary Gymnasium environment.

Gymnasium's own vector environments are not used for this: they step every copy on every call,
insert filler steps after an ending, and cost as much again as a simple task's step.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from upslope.core.errors import InputError
from upslope.envs.copies import Copies, Step
from upslope.envs.spaces import Spaces


class SeparateCopies(Copies):
    def __init__(self, make: Callable[[], gymnasium.Env], spaces: Spaces, count: int) -> None:
        self.envs = [make() for _ in range(count)]
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise InputError("The callable must make a new environment each time it is called.")
        super().__init__(count, spaces, time_limit(self.envs[0]))
        self._steps = [_peeled(env).step for env in self.envs]
        self._steps_left = np.zeros(count, int)
        self._mask_methods = [_mask_method(env) for env in self.envs]

    def start(self, seeds: Sequence[int | None]) -> None:
        for index, seed in enumerate(seeds):
            self._reset(index, seed)

    def arrivals(self) -> np.ndarray:
        return self.observations.copy()

    def restart(self, ended: list[int]) -> None:
        for index in ended:
            self._reset(index, None)

    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        ready, steps = self.spaces.actions.to_each_env(actions), self._steps
        outcomes = [steps[index](ready[index]) for index in indices]
        try:
            observations, rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        except (ValueError, TypeError) as error:
            raise InputError(
                "The environment's step must return "
                "(observation, reward, terminated, truncated, info)."
            ) from error
        stepped = slice(None) if len(indices) == self.count else list(indices)
        self.observations[stepped] = self._flat(observations)
        self._steps_left[stepped] -= 1
        ended = [*compress(indices, terminated), *compress(indices, truncated)]
        if not self._steps_left.all():
            ended += compress(indices, self._steps_left[stepped] == 0)
        ended = sorted(set(ended))
        if self.masks is not None or self._mask_methods[0] or any(infos):
            for index, info in zip(indices, infos, strict=True):
                if index not in ended:
                    self._read_mask(index, info)
        try:
            numbers = np.array(rewards, float).reshape(len(indices))
            return Step(numbers.tolist(), tuple(map(bool, terminated)), ended)
        except (ValueError, TypeError) as error:
            raise InputError(f"A reward must be one number, not {rewards[0]!r}.") from error

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _reset(self, index: int, seed: int | None) -> None:
        outcome = self.envs[index].reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise InputError("The environment's reset must return (observation, info).")
        self._steps_left[index] = self.limit or -1
        self.observations[index] = self._flat(outcome[:1])[0]
        self._read_mask(index, outcome[1])

    def _read_mask(self, index: int, info: dict[str, Any]) -> None:
        mask, method = info.get("action_mask"), self._mask_methods[index]
        self._set_mask(index, method() if mask is None and method else mask)


def time_limit(env: gymnasium.Env) -> int | None:
    """The tightest `TimeLimit` around `env`."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _peeled(env: gymnasium.Env) -> gymnasium.Env:
    """Without the outer wrappers whose work is done here for all copies at once."""
    while type(env) in (TimeLimit, OrderEnforcing):
        env = env.env  # type: ignore[attr-defined]
    return env


def _mask_method(env: gymnasium.Env) -> Callable[[], Any] | None:
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
