"""A trained policy, ready for `env.step`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.deep.agent import Agent, Weights
from upslope.envs.copies import checked_mask


@dataclass(frozen=True)
class Origin:
    """What a policy was trained on."""

    name: str
    own_code: bool
    """Making it runs the user's code, so a saved run cannot: they must name it again."""
    env_args: dict[str, Any] = field(default_factory=dict)
    horizon: int | None = None


class Policy:
    """With the default network it runs on NumPy alone."""

    def __init__(
        self, agent: Agent, weights: Weights, origin: Origin, needs_mask: bool, seed: int
    ) -> None:
        self.agent, self.weights, self.origin = agent, weights, origin
        self.needs_mask = needs_mask
        self.decide = agent.decider(weights)
        self._random = np.random.default_rng(seed)

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. With `seed`, sampled actions also start again from that seed."""
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(self, obs: Any, sample: bool = False, action_mask: Any = None) -> Any:
        """The most likely action for one observation or, with `sample`, a random one."""
        noise = self.agent.draw_noise(self._random, 1) if sample else None
        chosen = self.decide(self._column(obs), self._mask(action_mask), noise)
        action = self.agent.spaces.actions.to_env(chosen)[0]
        return int(action) if self.agent.discrete else action

    def value(self, obs: Any) -> float:
        """The discounted return that the critic expects, in the environment's reward units."""
        return float(self.agent.values(self.weights, self._column(obs))[0, 0])

    def probabilities(self, obs: Any, action_mask: Any = None) -> np.ndarray:
        """The chance that `act(obs, sample=True)` gives each discrete action."""
        if not self.agent.discrete:
            raise InputError("Real-valued actions have a density, not probabilities.")
        return self.probability_columns(self._column(obs), self._mask(action_mask))[:, 0]

    def probability_columns(self, raw: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """[actions, samples] for observations [size, samples]."""
        network, _ = self.agent.split_actor(self.weights.actor)
        logits = network(self.agent.featurizer(self.weights.observation_scale)(raw)).astype(float)
        if masks is not None:
            logits = np.where(masks, logits, -np.inf)
        odds = np.exp(logits - logits.max(0))
        return odds / odds.sum(0)

    def __repr__(self) -> str:
        return f"<Policy for {self.origin.name}>"

    def _column(self, obs: Any) -> np.ndarray:
        observations = self.agent.spaces.observations
        try:
            flat = np.asarray(obs, np.float32).reshape(observations.size)
        except (ValueError, TypeError) as error:
            hint = " (env.reset returns obs and info)" if isinstance(obs, tuple) else ""
            raise InputError(
                f"The policy takes one observation of shape {observations.shape}{hint}: {error}"
            ) from error
        if not observations.holds(flat):
            raise InputError(f"The policy cannot act on {observations.fault}: {obs!r}.")
        return flat[:, None]

    def _mask(self, action_mask: Any) -> np.ndarray | None:
        if action_mask is None:
            if self.needs_mask:
                raise InputError(
                    "This policy was trained with action masks and knows nothing of forbidden "
                    "actions; pass action_mask=."
                )
            return None
        if not self.agent.discrete:
            raise InputError("An action mask needs discrete actions.")
        return checked_mask(action_mask, self.agent.spaces.actions.size)[:, None]
