"""An actor and a critic for given spaces: from a raw observation to an action or a value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upslope.core.errors import InputError
from upslope.deep.networks import Array, Mlp, Network
from upslope.deep.settings import Settings
from upslope.envs.spaces import Spaces

LARGEST_FEATURE = 10.0
_CLOCK_SPANS = np.array([[1], [4], [16]], np.float32)
"""The step is shown as the share of the horizon that is left, and as its nearness to the end on
these time scales. One-hot steps would each have to be learned apart."""
MOST_PARAMETERS = 100_000_000
INITIAL_LOG_STD = -0.5


class Scale(NamedTuple):
    """The mean and standard deviation of each row of something, as columns [rows, 1]."""

    mean: Array
    std: Array

    def restore(self, standardised: Array) -> Array:
        return self.mean + self.std * standardised


class Weights(NamedTuple):
    """All that a policy needs beside its `Agent`."""

    actor: Array
    critic: Array
    observation_scale: Scale
    value_scale: Scale
    picture_scale: Scale | None = None
    """A row for each number of an image."""


class Decision(NamedTuple):
    actions: Array
    """A row of indices for each choice, then the controls, yet to be stretched and clipped."""
    outputs: Array
    """The logits or means that they were chosen from; from a shared network, then the standardised
    values and the new memory."""


@dataclass(frozen=True)
class Agent:
    spaces: Spaces
    actor: Any
    critic: Network | None
    """None where the actor is a `SharedNetwork`, which also gives the values."""
    clipped: bool = False
    curious: bool = False

    @staticmethod
    def build(
        spaces: Spaces,
        settings: Settings,
        network: Callable[..., Any] | None = None,
        raw_pixels: bool = False,
    ) -> "Agent":
        """`raw_pixels` is for image runs that were saved in format 1."""
        seen, hidden = spaces.observations, settings.hidden
        extras = settings.clip_rewards, settings.curious
        streams = 1 + sum(extras)
        inputs, active = seen.features, seen.numbers + len(seen.counts)

        def make(outputs: int) -> Network:
            if network is None:
                return Mlp((inputs, *hidden, outputs), active)
            from upslope.deep.own_network import OwnNetwork

            return OwnNetwork(network, inputs, outputs)

        if settings.curious and not inputs:
            raise InputError("curious needs numbers or categories to count, not only an image.")
        if not (seen.image or settings.recurrent):
            agent = Agent(spaces, make(spaces.actions.size), make(streams), *extras)
        elif network is not None:
            raise InputError("A network of your own takes a vector: no image, and not recurrent.")
        else:
            from upslope.deep.shared_network import SharedNetwork, choose_convolutions

            convolutions = choose_convolutions(seen.image, settings.cnn == "nature")
            memory, outputs = (
                settings.recurrent * (hidden or (64,))[-1],
                spaces.actions.size + streams,
            )
            shared = SharedNetwork(
                seen.image, convolutions, inputs, active, hidden, memory, outputs, raw_pixels
            )
            agent = Agent(spaces, shared, None, *extras)
        if (size := agent.actor.size * (2 if agent.critic else 1)) > MOST_PARAMETERS:
            raise InputError(
                f"The networks have about {size:,} parameters and the limit is "
                f"{MOST_PARAMETERS:,}; choose narrower hidden layers."
            )
        return agent

    @property
    def streams(self) -> int:
        """The kinds of reward that the critic predicts: the true one, its sign, and novelty."""
        return 1 + self.clipped + self.curious

    @property
    def memory(self) -> int:
        return 0 if self.critic else self.actor.memory

    def no_memories(self, copies: int) -> np.ndarray | None:
        return np.zeros((self.memory, copies), np.float32) if self.memory else None

    def memory_in(self, outputs: Array) -> Array | None:
        return outputs[-self.memory :] if self.memory else None

    def values_in(self, outputs: Array) -> Array:
        """A shared network's standardised values."""
        return outputs[self.spaces.actions.size :][: self.streams]

    def initial(self, random: np.random.Generator) -> Weights:
        """The actor's vector ends with the log standard deviation of each real-valued action."""
        log_std = np.full(len(self.spaces.actions.low), INITIAL_LOG_STD)
        image = self.spaces.observations.image
        pixels = math.prod(image.shape) if image and not self.actor.raw_pixels else 0
        return Weights(
            np.concatenate([self.actor.initial(random), log_std], dtype=np.float32),
            self.critic.initial(random) if self.critic else np.zeros(0, np.float32),
            Scale(*np.zeros((2, self.spaces.observations.size, 1), np.float32)),
            Scale(*np.zeros((2, self.streams, 1), np.float32)),
            Scale(*np.zeros((2, pixels, 1), np.float32)) if pixels else None,
        )

    def featurizer(self, scale: Scale) -> Callable[[Array], Array]:
        """Raw observations [size, samples] -> standardised and one-hot [features, samples]."""
        xp, observations = scale.mean.__array_namespace__(), self.spaces.observations
        mean, std = (part[: observations.numbers] for part in scale)
        # A feature that has never varied has taught nothing, and so is left out.
        factor = (std > 0) / xp.where(std > 0, std, 1)
        low, high = np.array([[-LARGEST_FEATURE], [LARGEST_FEATURE]], np.float32)
        categories = [
            np.arange(start, start + count, dtype=np.float32)[:, None]
            for start, count in zip(observations.starts, observations.counts, strict=True)
        ]

        def standardised(numbers: Array) -> Array:
            return xp.minimum(xp.maximum((numbers - mean) * factor, low), high)

        def mixed(raw: Array) -> Array:
            rows = enumerate(categories, start=observations.numbers)
            parts = [raw[row] == column for row, column in rows]
            if observations.numbers:
                parts.insert(0, standardised(raw[: observations.numbers]))
            if observations.horizon:
                left = observations.horizon - raw[observations.size - 1]
                parts += [left[None] / observations.horizon, xp.exp((1 - left) / _CLOCK_SPANS)]
            return xp.concatenate(parts, dtype=np.float32)

        return mixed if categories else standardised

    def split_actor(self, parameters: Array) -> tuple[Array, Array]:
        """The network's parameters, and the log standard deviations as a column."""
        network, log_std = parameters.__array_namespace__().split(parameters, [self.actor.size])
        return network, log_std[:, None]

    def draw_noise(self, random: np.random.Generator, *shape: int) -> np.ndarray:
        """Noise for `decider`, of shape [*shape[:-1], actions, shape[-1]]."""
        actions, (*leading, samples) = self.spaces.actions, shape
        waits = random.standard_exponential((*leading, actions.logits, samples), np.float32)
        normal = random.standard_normal((*leading, len(actions.low), samples), np.float32)
        return np.concatenate([-np.log(waits + np.float32(1e-30)), normal], axis=-2)

    def decider(self, weights: Weights) -> Callable[..., Decision]:
        """The function that draws actions or, with no noise, takes the most likely ones.

        Gumbel noise added to logits makes their argmax a draw from the softmax.
        """
        xp = weights.actor.__array_namespace__()
        featurize = self.featurizer(weights.observation_scale)
        parameters, log_std = self.split_actor(weights.actor)
        pictures = () if self.critic else (weights.picture_scale,)
        network, actions = self.actor.bind(parameters, *pictures), self.spaces.actions
        spread = xp.concatenate([xp.ones((actions.logits, 1), np.float32), xp.exp(log_std)])

        def decide(
            raw: Array, masks: Array, noise: Array, frames: Array = None, memory: Array = None
        ) -> Decision:
            if self.critic:
                drawn = outputs = network(featurize(raw))
            else:
                outputs = network(featurize(raw), frames, memory)
                drawn = outputs[: actions.size]
            if noise is not None:
                drawn = drawn + (spread * noise if actions.low else noise)
            if actions.counts:
                chosen = actions.by_choice(drawn, masks, -np.inf).argmax(1)
                controls = drawn[actions.logits :]
                drawn = (
                    xp.concatenate([chosen, controls], dtype=np.float32) if actions.low else chosen
                )
            return Decision(drawn, outputs)

        return decide

    def values(
        self, weights: Weights, raw: Array, frames: Array = None, memory: Array = None
    ) -> Array:
        """[streams, samples], in the rewards' own units."""
        if self.critic:
            standard = self.critic.bind(weights.critic)(
                self.featurizer(weights.observation_scale)(raw)
            )
        else:
            standard = self.values_in(
                self.decider(weights)(raw, None, None, frames, memory).outputs
            )
        return weights.value_scale.restore(standard)
