"""Settings as the compiled update takes them: those that shape it, and those that only tune it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from upslope.core.errors import InputError
from upslope.deep import descent
from upslope.deep.agent import Agent
from upslope.deep.runtime import has_spare_core
from upslope.deep.settings import Baseline, Credit, Settings

MOST_BATCH_NUMBERS = 1_000_000_000
CPU_PIECE_PIXELS = 2**20
CPU_PIECE = 256
"""A CPU sums a minibatch's gradient over pieces this large: they stay in its cache, and XLA
does not hand them to threads that compete with the other network's."""
MOST_PAIRED_WORK = 2**34
"""In parameters times samples times epochs: about a second. XLA aborts the process when one device
has waited a minute for the other, and work this large keeps its own threads busy anyway."""


@dataclass(frozen=True)
class Recipe:
    """A change to any of these compiles a new program."""

    agent: Agent
    credit: Credit
    baseline: Baseline
    whole_episodes: bool
    epochs: int
    minibatch: int | None
    """None takes one step on the whole batch."""
    paired: bool = False
    """Two CPU devices take a network each, or share the work on a shared one."""

    @staticmethod
    def of(agent: Agent, settings: Settings) -> "Recipe":
        assert settings.baseline is not None
        estimator = settings.credit, settings.baseline, settings.whole_episodes
        minibatch = settings.minibatch if settings.algo == "ppo" else None
        length = (settings.horizon or 1000) if settings.whole_episodes else settings.rollout
        work = agent.actor.size * settings.envs * length * settings.epochs
        if agent.critic:
            worthwhile = work < MOST_PAIRED_WORK
        else:  # a GRU's steps wait on each other, and gain nothing from being split
            worthwhile = bool(minibatch and agent.spaces.observations.image)
        paired = worthwhile and has_spare_core()
        return Recipe(agent, *estimator, settings.epochs, minibatch, paired)

    def batch_numbers(self, samples: int) -> int:
        """About how many numbers an update on this many samples holds."""
        observations, actions = self.agent.spaces.observations, self.agent.spaces.actions
        widest = max(getattr(self.agent.actor, "widths", [observations.features]))
        numbers = samples * (widest + 2 * observations.size + 2 * actions.size + self.epochs)
        if observations.image:  # bytes, twice; with no minibatches, also every layer's output
            numbers += (
                samples * math.prod(observations.image.shape) // 2 * (1 if self.minibatch else 16)
            )
        return numbers

    def check_batch_size(self, samples: int) -> None:
        if (numbers := self.batch_numbers(samples)) > MOST_BATCH_NUMBERS:
            length = "horizon" if self.whole_episodes else "rollout"
            raise InputError(
                f"A batch of {samples:,} steps would hold {numbers:,} numbers and the limit is "
                f"{MOST_BATCH_NUMBERS:,}; lower envs or {length}."
            )

    def draw_orders(
        self, random: np.random.Generator, updates: int, length: int, envs: int
    ) -> np.ndarray | None:
        """For each update, the `order` that `descent.descend` takes."""
        if self.minibatch is None:
            return None
        piece, image = self.minibatch, self.agent.spaces.observations.image
        if jax.default_backend() == "cpu" and (image or not self.agent.memory):
            piece = min(CPU_PIECE, CPU_PIECE_PIXELS // math.prod(image.shape if image else ()))
        together = length if self.agent.memory else 1  # memory needs a copy's steps in order
        samples, minibatch, piece = (
            max(1, size // together) for size in (length * envs, self.minibatch, piece)
        )
        lanes = 2 if self.paired and not self.agent.critic else 1
        orders = descent.draw_orders(
            random, updates * self.epochs, samples, minibatch, piece, lanes
        )
        return orders.reshape(updates, -1, *orders.shape[2:])


class Knobs(NamedTuple):
    """These are a program's arguments, so they change without compiling again."""

    steps: Any
    sign: Any
    """-1 where rewards are costs."""
    lr: Any
    gamma: Any
    gae_lambda: Any
    clip: Any
    entropy: Any

    @staticmethod
    def of(settings: Settings) -> "Knobs":
        rates = (np.float32(getattr(settings, name)) for name in Knobs._fields[2:])
        return Knobs(np.int32(settings.steps), np.float32(-1 if settings.minimize else 1), *rates)
