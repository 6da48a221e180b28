"""A known MDP as a compiled environment, which draws the model's real outcomes."""

from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from jax import Array

from upslope.deep.compiled.protocol import CompiledEnv

if TYPE_CHECKING:
    from upslope.mdp import MDP


class CompiledModel(CompiledEnv):
    """The state is (state number, step). With `last_step`, episodes truly end there.

    Each (state, action) has a row of outcomes, and one more row holds the start distribution.
    """

    first: Array
    thresholds: Array
    """Probabilities summed along each row, in units of 2^-32."""
    next_state: Array
    reward: Array
    allowed: Array
    terminal: Array
    last_step: Array | None
    search_depth: int = eqx.field(static=True)
    masked: bool = eqx.field(static=True)

    @staticmethod
    def of(mdp: "MDP", horizon: int | None) -> "CompiledModel":
        outcomes, starts = mdp.outcomes, np.flatnonzero(mdp.start)
        first = np.append(outcomes.first, outcomes.first[-1] + len(starts))
        sums = np.cumsum(np.concatenate([[0], outcomes.probability, mdp.start[starts]]))
        within_row = sums[1:] - np.repeat(sums[first[:-1]], np.diff(first))
        allowed = mdp.allowed | mdp.terminal[:, None]
        parts: Any = (
            first.astype(np.int32),
            np.minimum(within_row * 2.0**32, 2.0**32 - 1).astype(np.uint32),
            np.concatenate([outcomes.next_state, starts], dtype=np.int32),
            np.pad(outcomes.reward, (0, len(starts))).astype(np.float32),
            allowed,
            mdp.terminal,
            None if horizon is None else np.array(horizon, np.int32),
            int(np.diff(first).max() - 1).bit_length(),
            not allowed.all(),
        )
        return CompiledModel(*parts)

    @property
    def observation_space(self) -> Any:
        states = len(self.allowed)
        return (
            Discrete(states)
            if self.last_step is None
            else MultiDiscrete([states, 1 + int(self.last_step)])
        )

    @property
    def action_space(self) -> Any:
        return Discrete(self.allowed.shape[1])

    def reset(self, key: Array) -> Array:
        return jnp.stack([self.next_state[self._outcome(self.allowed.size, key)], jnp.int32(0)])

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, Array]:
        now, steps = state[0], state[1] + 1
        outcome = self._outcome(now * self.allowed.shape[1] + action, key)
        over = self.terminal[now]  # only if the episode started there
        following = jnp.where(over, now, self.next_state[outcome])
        ends = self.terminal[following]
        if self.last_step is not None:
            ends |= steps >= self.last_step
        return jnp.stack([following, steps]), jnp.where(over, 0, self.reward[outcome]), ends

    def observe(self, state: Array) -> Array:
        return state[0] if self.last_step is None else state

    def action_mask(self, state: Array) -> Array | None:
        return self.allowed[state[0]] if self.masked else None

    def _outcome(self, row: Array | int, key: Array) -> Array:
        """Binary search of a row for 32 of the key's own random bits."""
        bits = jax.random.key_data(key)[0]
        low, high = self.first[row], self.first[row + 1] - 1
        for _ in range(self.search_depth):
            middle = (low + high) // 2
            beyond = (bits >= self.thresholds[middle]) & (low < high)
            low, high = jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)
        return low
