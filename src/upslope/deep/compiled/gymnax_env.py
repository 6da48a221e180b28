"""gymnax's environments as compiled ones."""

from typing import Any

import equinox as eqx
import numpy as np
from gymnasium import spaces
from jax import Array

from upslope.core.errors import InputError, import_extra
from upslope.deep.compiled.protocol import CompiledEnv


class GymnaxEnv(CompiledEnv):
    """The state is gymnax's observation and state. `settings` change its parameters."""

    name: str = eqx.field(static=True)
    settings: dict[str, Any] = eqx.field(static=True)

    @property
    def horizon(self) -> int:
        return int(self._made[1].max_steps_in_episode)

    @property
    def observation_space(self) -> spaces.Space:
        env, parameters = self._made
        return _as_gymnasium(env.observation_space(parameters))

    @property
    def action_space(self) -> spaces.Space:
        env, parameters = self._made
        return _as_gymnasium(env.action_space(parameters))

    def reset(self, key: Array) -> Any:
        env, parameters = self._made
        return env.reset_env(key, parameters)

    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, Array, Array]:
        env, parameters = self._made
        observation, inner, reward, done, *_ = env.step_env(key, state[1], action, parameters)
        # gymnax counts its time limit as an ending, and the trainer must not.
        terminated = done & (inner.time < parameters.max_steps_in_episode)
        return (observation, inner), reward.squeeze(), terminated.squeeze()

    def observe(self, state: Any) -> Array:
        return state[0]

    @property
    def _made(self) -> tuple[Any, Any]:
        gymnax = import_extra("gymnax", "gymnax")
        try:
            env, parameters = gymnax.make(self.name)
            return env, parameters.replace(**self.settings)
        except (ValueError, TypeError) as error:
            raise InputError(f"Cannot make gymnax's {self.name!r}: {error}") from error


def _as_gymnasium(space: Any) -> spaces.Space:
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    low, high = (
        np.broadcast_to(np.float32(bound), space.shape) for bound in (space.low, space.high)
    )
    return spaces.Box(low, high)
