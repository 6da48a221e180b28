"""What a compiled environment provides, and how it is played as a Gymnasium one."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import equinox as eqx
import gymnasium
import jax
import numpy as np
from jax import Array

from upslope.core.errors import InputError
from upslope.envs.observations import MISFITS
from upslope.envs.spaces import Spaces


class CompiledEnv(eqx.Module):
    """One copy of an environment, as pure JAX functions of a state (any tree of arrays).

    Give it `observation_space` and `action_space` (Gymnasium's), and optionally `horizon`, the
    step at which episodes are cut off. The trainer makes the copies, counts steps and restarts
    episodes. As in any Equinox module, annotated attributes are constructor arguments.
    """

    if TYPE_CHECKING:  # as fields, these would become arguments of every subclass

        @property
        def observation_space(self) -> gymnasium.Space: ...
        @property
        def action_space(self) -> gymnasium.Space: ...

    @abstractmethod
    def reset(self, key: Array) -> Any:
        """A start state."""

    @abstractmethod
    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, Any, Any]:
        """The next state, the reward, and whether the episode has terminated."""

    def observe(self, state: Any) -> Array:
        """What the policy sees; the state itself unless this is overridden."""
        return state

    def action_mask(self, state: Any) -> Array | None:
        """The discrete actions that are allowed; None allows all."""
        return None


def start_shapes(env: CompiledEnv) -> Any:
    """The shapes and types of a state."""
    return eqx.filter_eval_shape(lambda env: _as_arrays(env.reset(jax.random.key(0))), env)


def check_shapes(env: CompiledEnv, spaces: Spaces) -> None:
    """Name a breach of the protocol, which JAX would report from deep inside the rollout."""
    rows = len(spaces.actions.counts) + len(spaces.actions.low)
    action = jax.tree.map(
        lambda part: part[0, ...], spaces.actions.to_env(np.zeros((rows, 1), np.int32))
    )

    def one_step(env: CompiledEnv, state: Any, action: Array) -> Any:
        outcome = env.step(state, action, jax.random.key(0))
        if not (isinstance(outcome, tuple) and len(outcome) == 3):
            raise InputError("A compiled step must return (state, reward, terminated).")
        return _as_arrays((*outcome, env.observe(state), env.action_mask(state)))

    def kinds(state: Any) -> Any:
        return jax.tree.map(lambda part: f"{part.dtype.kind}{list(part.shape)}", state)

    first = start_shapes(env)
    state, reward, terminated, observation, mask = eqx.filter_eval_shape(
        one_step, env, first, action
    )
    if kinds(first) != kinds(state):
        raise InputError(
            f"reset and step must give states of one shape and type, not {first} and {state}."
        )
    if reward.shape or terminated.shape:
        raise InputError("A compiled step's reward and terminated must each be one number.")
    seen_as = spaces.observations
    try:
        jax.eval_shape(
            lambda seen: (seen_as.flatten(seen, jax.numpy), seen_as.frame(seen, jax.numpy)),
            observation,
        )
    except MISFITS:
        raise InputError(f"observe gives {observation}, unlike observation_space.") from None
    if mask is not None:
        spaces.actions.checked_mask(np.ones(mask.shape))


class PlayedEnv(gymnasium.Env):
    """A compiled environment, one step at a time, for scoring."""

    def __init__(self, env: CompiledEnv) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._state: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, _, _, _, info = self._advance(None, None)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._advance(self._state, jax.tree.map(np.asarray, action))

    def _advance(self, state: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        key = self.np_random.integers(2**32, size=2, dtype=np.uint32)
        self._state, observation, reward, terminated, mask = _play(self.env, state, action, key)
        info = {} if mask is None else {"action_mask": np.asarray(mask)}
        return jax.tree.map(np.asarray, observation), float(reward), bool(terminated), False, info


def _as_arrays(tree: Any) -> Any:
    return jax.tree.map(jax.numpy.asarray, tree)


def as_key(bits: Array) -> Array:
    """A JAX key from two 32-bit numbers that NumPy drew."""
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


@eqx.filter_jit
def _play(env: CompiledEnv, state: Any, action: Any, bits: Any) -> tuple[Any, ...]:
    if action is None:
        state, reward, terminated = env.reset(as_key(bits)), 0.0, False
    else:
        state, reward, terminated = env.step(state, action, as_key(bits))
    return _as_arrays((state, env.observe(state), reward, terminated, env.action_mask(state)))
