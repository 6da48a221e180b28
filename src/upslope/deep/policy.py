"""A trained policy, ready for `env.step`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.deep.agent import Agent, Weights
from upslope.deep.player import Player
from upslope.deep.settings import Settings
from upslope.envs.observations import MISFITS
from upslope.mdp import is_model


@dataclass(frozen=True)
class Origin:
    """What a policy was trained on."""

    name: str
    own_code: bool
    """Making it runs the user's code, so a saved run cannot: they must name it again."""
    model: str | None = None
    """For a known model, a hash of the names of its states and actions."""

    @property
    def portable(self) -> bool:
        """Whether the name makes it without running code. A saved flag alone is not believed."""
        return not self.own_code and (":" not in self.name or is_model(self.name))


class Policy:
    """A trained policy. With the default network for vectors it runs on NumPy alone.

    One that was trained on a model with a horizon counts its own steps since `reset`; it also
    takes `(state, step)` as an observation.
    """

    def __init__(
        self, agent: Agent, weights: Weights, origin: Origin, settings: Settings, needs_mask: bool
    ) -> None:
        self.agent, self.weights, self.origin, self.settings = agent, weights, origin, settings
        self.needs_mask = needs_mask
        self._player = self.player(1)
        self.reset(settings.seed)

    def player(self, copies: int) -> Player:
        """For acting in several copies at once, from the start of their episodes."""
        return Player(self.agent, self.weights, self.agent.no_memories(copies))

    def reset(self, seed: int | None = None) -> None:
        """Start an episode, with nothing remembered. `seed` restarts sampled actions too."""
        self._step, self._player.memory = 0, self.agent.no_memories(1)
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(self, obs: Any, sample: bool = False, action_mask: Any = None) -> Any:
        """Choose an action, ready for `env.step`.

        Args:
            obs: One observation, as the environment gives it.
            sample: Draw the action, and do not take the most likely one.
            action_mask: The allowed actions. A policy that was trained with masks needs it.
        """
        noise = self.agent.draw_noise(self._random, 1) if sample else None
        raw, frames = self._columns(obs)
        chosen = self._player.act(raw, self._mask(action_mask), frames, noise).actions
        self._step += 1
        return self.agent.spaces.actions.to_each_env(chosen)[0]

    def value(self, obs: Any) -> float:
        """The discounted return that the critic expects, in the environment's reward units."""
        return float(
            self.agent.values(self.weights, *self._columns(obs), self._player.memory)[0, 0]
        )

    def probabilities(self, obs: Any, action_mask: Any = None) -> np.ndarray:
        """The chance that `act(obs, sample=True)` gives each discrete action."""
        if not self.agent.spaces.actions.is_one_choice:
            raise InputError("probabilities needs a Discrete action space.")
        raw, frames = self._columns(obs)
        return self.probability_columns(raw, self._mask(action_mask), frames)[:, 0]

    def probability_columns(
        self, raw: np.ndarray, masks: np.ndarray | None, frames: np.ndarray | None = None
    ) -> np.ndarray:
        """[actions, samples] for observations [size, samples]."""
        outputs = self._player.peek(raw, frames)
        logits = outputs[: self.agent.spaces.actions.size].astype(float)
        if masks is not None:
            logits = np.where(masks, logits, -np.inf)
        odds = np.exp(logits - logits.max(0))
        return odds / odds.sum(0)

    def __repr__(self) -> str:
        return f"<Policy for {self.origin.name}>"

    def _columns(self, obs: Any) -> tuple[np.ndarray, np.ndarray | None]:
        observations = self.agent.spaces.observations
        if observations.horizon and np.size(obs) == 1:
            if self._step >= observations.horizon:
                raise InputError(
                    f"This policy's {observations.horizon} steps are over; call reset()."
                )
            obs = (*np.ravel(obs), self._step)
        try:
            flat, frame = observations.flatten(obs), observations.frame(obs)
        except MISFITS as error:
            hint = (
                " (env.reset returns obs and info)" if type(obs) is tuple and len(obs) == 2 else ""
            )
            raise InputError(
                f"The policy takes one observation of {observations.layout}{hint}: {error!r}"
            ) from error
        if not observations.holds(flat):
            raise InputError(f"The policy cannot act on {observations.fault}: {obs!r}.")
        return flat[:, None], None if frame is None else frame[None]

    def _mask(self, action_mask: Any) -> np.ndarray | None:
        if action_mask is None:
            if self.needs_mask:
                raise InputError(
                    "This policy was trained with action masks and knows nothing of forbidden "
                    "actions; pass action_mask=."
                )
            return None
        return self.agent.spaces.actions.checked_mask(action_mask)[:, None]
