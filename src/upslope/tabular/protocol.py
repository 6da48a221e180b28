"""What a learner is told, what it is shown, and what it must offer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a learner knows before its first episode."""

    allowed: np.ndarray
    """[state, action]; a terminal state allows none."""
    horizon: int
    """Episodes end after this many steps, if not sooner."""
    gamma: float
    """The discount."""
    reward_range: tuple[float, float]
    """The least and the most that one step can pay."""

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.allowed.shape[0]

    @property
    def n_actions(self) -> int:
        """The number of different actions, over all states."""
        return self.allowed.shape[1]


class Episode(NamedTuple):
    """At step t, `actions[t]` in `states[t]` paid `rewards[t]` and led to `states[t + 1]`."""

    states: np.ndarray
    """Positions in the model's states; one more than there are actions."""
    actions: np.ndarray
    """Positions in the model's actions."""
    rewards: np.ndarray
    """With `minimize`, the negatives of the costs."""


class Learner(Protocol):
    """Your own learner. `explore` makes one for each seed, as `Learner(problem, random)`."""

    def policy(self) -> Any:
        """The policy for the next episode, in any form that `evaluate_policy` takes."""

    def learn(self, episode: Episode) -> None:
        """Take in the episode that the policy played."""


LearnerMaker = Callable[[Problem, np.random.Generator], Learner]
