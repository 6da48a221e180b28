"""The counts from which a model-based learner plans. Steps share them, as they share the model."""

from typing import NamedTuple

import numpy as np

from upslope.core.compiling import helper
from upslope.tabular.world import Trail, World


class Experience(NamedTuple):
    """Pair p has led to `successor[first[p]:stop[p]]`, each as often as `times` says."""

    first: np.ndarray
    stop: np.ndarray
    successor: np.ndarray
    times: np.ndarray
    visits: np.ndarray
    mean_reward: np.ndarray
    reward_scatter: np.ndarray
    """The sum of squared distances from the mean."""

    @staticmethod
    def none(world: World) -> "Experience":
        """Room for all that can be seen in this world."""
        # The model's rows only size the storage, which would otherwise be pairs times states.
        rows = world.mdp.rows
        first, room = rows.first_outcome[:-1], rows.n_outcomes
        seen = first, first.copy(), np.zeros(room, np.uint32), np.zeros(room)
        return Experience(*seen, *np.zeros((3, rows.n_pairs)))


@helper
def record(seen: Experience, trail: Trail, length: int) -> None:
    """Count an episode's transitions and rewards."""
    for step in range(length):
        pair, successor = trail.pairs[step], trail.states[step + 1]
        place = np.int64(seen.first[pair])
        while place < seen.stop[pair] and seen.successor[place] != successor:
            place += 1
        if place == seen.stop[pair]:
            seen.successor[place], seen.stop[pair] = successor, place + 1
        seen.times[place] += 1
        seen.visits[pair] += 1
        surprise = trail.rewards[step] - seen.mean_reward[pair]
        seen.mean_reward[pair] += surprise / seen.visits[pair]
        seen.reward_scatter[pair] += surprise * (trail.rewards[step] - seen.mean_reward[pair])
