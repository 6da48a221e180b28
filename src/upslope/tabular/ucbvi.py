"""UCBVI: plan in the estimated model, with a bonus for what is still uncertain."""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.errors import check_number
from upslope.tabular.experience import Experience, record
from upslope.tabular.table import Table, act_greedily
from upslope.tabular.world import Trail, World


class Ucbvi(NamedTuple):
    """Azar, Osband and Munos 2017, arXiv:1703.05449, with a bonus of Bernstein's form:

        Q = min(ceiling, r + γ P V + bonus (sqrt(L Var[r + γ V] / n) + L range / 2n))

    L is the log of the episode's number, so no bad luck rules a pair out for good, and `range` is
    that of r + γ V. The paper's own constants serve its proof, and are far too large to use.
    """

    table: Table
    seen: Experience
    bonus: float
    episodes: np.ndarray
    q: np.ndarray
    values: np.ndarray
    """For this step and the next, in turn."""

    @staticmethod
    def start(world: World, random: np.random.Generator, *, bonus: float = 0.5) -> "Ucbvi":
        """A learner that has seen nothing; `bonus` scales its optimism."""
        rows = world.mdp.rows
        arrays = np.zeros(1), np.zeros(rows.n_pairs), np.zeros((2, rows.n_states))
        bonus = check_number("bonus", bonus, 0)
        return Ucbvi(Table.of(world), Experience.none(world), bonus, *arrays)

    def learn(self, trail: Trail, length: int) -> None:
        """Count an episode, and plan optimistically from the last step back."""
        table, seen, values, horizon = self.table, self.seen, self.values, len(self.table.policy)
        record(seen, trail, length)
        self.episodes[0] += 1
        confidence = math.log(1 + self.episodes[0])
        for step in range(horizon - 1, -1, -1):
            ceiling, later = table.ceiling[step], values[1 - (step & 1)]
            gamma, least, most = table.gamma * (step < horizon - 1), np.inf, -np.inf
            for value in later:
                least, most = min(least, value), max(most, value)
            room = confidence * (table.high - table.low + gamma * (most - least)) / 2
            for pair in range(len(self.q)):
                if seen.visits[pair] == 0:
                    self.q[pair] = ceiling
                    continue
                # Offsets from one successor keep a certain move's variance at exactly 0.
                origin, total, squares = later[seen.successor[seen.first[pair]]], 0.0, 0.0
                for place in range(seen.first[pair] + np.uint32(1), seen.stop[pair]):
                    offset = gamma * (later[seen.successor[place]] - origin)
                    total += seen.times[place] * offset
                    squares += seen.times[place] * offset * offset
                share = 1 / seen.visits[pair]
                scatter = seen.reward_scatter[pair] + max(squares - total * total * share, 0.0)
                doubt = self.bonus * (math.sqrt(confidence * scatter) + room)
                q = seen.mean_reward[pair] + gamma * origin + (total + doubt) * share
                self.q[pair] = min(q, ceiling)
            for state in range(len(table.terminal)):
                if not table.terminal[state]:
                    values[step & 1, state] = act_greedily(table, step, state, self.q, 0.0)
