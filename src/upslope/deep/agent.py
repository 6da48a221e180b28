"""An actor and a critic for given spaces: from a raw observation to an action or a value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upslope.core.errors import InputError
from upslope.deep.networks import Array, Mlp, Network
from upslope.envs.spaces import Choices, Spaces

FORBIDDEN = -1e30
"""The logit of a masked action. It is finite so that probability times logit is 0, not NaN."""
LARGEST_FEATURE = 10.0
MOST_PARAMETERS = 100_000_000
INITIAL_LOG_STD = -0.5


class Scale(NamedTuple):
    """The mean and standard deviation of each row of something, as columns [rows, 1]."""

    mean: Array
    std: Array


class Weights(NamedTuple):
    """All that a policy needs beside its `Agent`."""

    actor: Array
    critic: Array
    observation_scale: Scale
    value_scale: Scale


@dataclass(frozen=True)
class Agent:
    spaces: Spaces
    actor: Network
    critic: Network
    streams: int
    """The kinds of reward that the critic predicts: the true one, then novelty if curious."""

    @staticmethod
    def build(
        spaces: Spaces, hidden: tuple[int, ...], curious: bool, network: Callable[..., Any] | None
    ) -> "Agent":
        inputs, streams = spaces.observations.features, 1 + curious

        def make(outputs: int) -> Network:
            if network is None:
                return Mlp((inputs, *hidden, outputs), bool(spaces.observations.counts))
            from upslope.deep.own_network import OwnNetwork

            return OwnNetwork(network, inputs, outputs)

        agent = Agent(spaces, make(spaces.actions.size), make(streams), streams)
        if (size := agent.actor.size + agent.critic.size) > MOST_PARAMETERS:
            raise InputError(
                f"The networks have {size:,} parameters and the limit is {MOST_PARAMETERS:,}; "
                "choose narrower hidden layers."
            )
        return agent

    @property
    def discrete(self) -> bool:
        return isinstance(self.spaces.actions, Choices)

    def initial(self, random: np.random.Generator) -> Weights:
        """The actor's vector ends with the log standard deviation of each real-valued action."""
        log_std = np.full(0 if self.discrete else self.spaces.actions.size, INITIAL_LOG_STD)
        return Weights(
            np.concatenate([self.actor.initial(random), log_std], dtype=np.float32),
            self.critic.initial(random),
            Scale(*np.zeros((2, self.spaces.observations.size, 1), np.float32)),
            Scale(*np.zeros((2, self.streams, 1), np.float32)),
        )

    def featurizer(self, scale: Scale) -> Callable[[Array], Array]:
        """Raw observations [size, samples] -> standardised or one-hot [features, samples]."""
        xp, observations = scale.mean.__array_namespace__(), self.spaces.observations
        if observations.counts:
            categories = [
                np.arange(start, start + count, dtype=np.float32)[:, None]
                for start, count in zip(observations.starts, observations.counts, strict=True)
            ]
            return lambda raw: xp.concatenate(
                [raw[part] == column for part, column in enumerate(categories)], dtype=np.float32
            )
        # A feature that has never varied has taught nothing, and so is left out.
        factor = (scale.std > 0) / xp.where(scale.std > 0, scale.std, 1)
        low, high = np.array([[-LARGEST_FEATURE], [LARGEST_FEATURE]], np.float32)
        return lambda raw: xp.minimum(xp.maximum((raw - scale.mean) * factor, low), high)

    def split_actor(self, parameters: Array) -> tuple[Callable[[Array], Array], Array]:
        """The network that gives logits or means, and the log standard deviations."""
        network, log_std = parameters.__array_namespace__().split(parameters, [self.actor.size])
        return self.actor.bind(network), log_std[:, None]

    def draw_noise(self, random: np.random.Generator, *shape: int) -> np.ndarray:
        """Noise for `decider`, of shape [*shape[:-1], actions, shape[-1]]."""
        size = (*shape[:-1], self.spaces.actions.size, shape[-1])
        if not self.discrete:
            return random.standard_normal(size, np.float32)
        return -np.log(random.standard_exponential(size, np.float32) + np.float32(1e-30))

    def decider(self, weights: Weights) -> Callable[[Array, Array | None, Array | None], Array]:
        """(raw observations, masks, noise) -> actions; with no noise, the most likely ones.

        Gumbel noise added to logits makes their argmax a draw from the softmax.
        """
        xp = weights.actor.__array_namespace__()
        featurize = self.featurizer(weights.observation_scale)
        network, log_std = self.split_actor(weights.actor)
        std = xp.exp(log_std)

        def choose(raw: Array, masks: Array | None, noise: Array | None) -> Array:
            logits = network(featurize(raw))
            if noise is not None:
                logits = logits + noise
            if masks is not None:
                logits = xp.where(masks, logits, -np.inf)
            return logits.argmax(0, keepdims=True)

        def control(raw: Array, masks: Array | None, noise: Array | None) -> Array:
            mean = network(featurize(raw))
            return mean if noise is None else mean + std * noise

        return choose if self.discrete else control

    def values(self, weights: Weights, raw: Array) -> Array:
        """[streams, samples], in the rewards' own units."""
        features = self.featurizer(weights.observation_scale)(raw)
        mean, std = weights.value_scale
        return mean + std * self.critic.bind(weights.critic)(features)
