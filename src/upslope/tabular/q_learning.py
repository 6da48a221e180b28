"""Q-learning, which keeps no model: it explores by dithering, or by optimism."""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import span
from upslope.core.errors import check_number
from upslope.tabular.table import Table, act_greedily
from upslope.tabular.world import Trail, World


class QLearning(NamedTuple):
    """A Q for each step, with the step size of Jin et al. 2018, arXiv:1807.03765:

        Q += (H + 1) / (H + n) (r + γ V(s') - Q)
        V = min(ceiling, max_a Q + bonus (high - low) sqrt(L / n))

    L is the log of the visits to the state. An episode is learned from its end backwards, so that
    a reward reaches its start at once.
    """

    table: Table
    dither: float
    bonus: float
    q: np.ndarray
    visits: np.ndarray
    values: np.ndarray
    hopes: np.ndarray
    """Scratch space for Q with its bonus."""

    @staticmethod
    def dithering(world: World, random: np.random.Generator, *, dither: float = 0.1) -> "QLearning":
        """Epsilon-greedy: Q starts at 0, and the share `dither` of actions is random."""
        dither = check_number("dither", dither, 0, 1)
        return QLearning._start(Table.of(world), dither, 0.0, np.zeros(world.horizon))

    @staticmethod
    def optimistic(world: World, random: np.random.Generator, *, bonus: float = 0.7) -> "QLearning":
        """Greedy, from a Q that starts at the ceiling and is kept up by a bonus."""
        table = Table.of(world)
        return QLearning._start(table, 0.0, check_number("bonus", bonus, 0), table.ceiling)

    @staticmethod
    def _start(table: Table, dither: float, bonus: float, initial: np.ndarray) -> "QLearning":
        visits = np.zeros_like(table.policy)
        values = np.append(initial, 0)[:, None] * ~table.terminal
        arrays = visits + initial[:, None], visits, values, visits[0].copy()
        return QLearning(table, dither, bonus, *arrays)

    def learn(self, trail: Trail, length: int) -> None:
        """Update Q along an episode, and the policy in the states that it met."""
        table, horizon = self.table, len(self.q)
        for step in range(length - 1, -1, -1):
            q, visits, ceiling = self.q[step], self.visits[step], table.ceiling[step]
            state, taken = trail.states[step], trail.pairs[step]
            later = table.gamma * self.values[step + 1, trail.states[step + 1]]
            visits[taken] += 1
            rate = (horizon + 1) / (horizon + visits[taken])
            q[taken] += rate * (trail.rewards[step] + later - q[taken])
            if self.bonus:
                pairs, seen = span(table.first_pair, state), 1.0
                for pair in pairs:
                    seen += visits[pair]
                doubt = self.bonus * (table.high - table.low) * math.sqrt(math.log(seen))
                for pair in pairs:
                    self.hopes[pair] = q[pair] + doubt / math.sqrt(max(visits[pair], 1.0))
                q = self.hopes
            best = act_greedily(table, step, state, q, self.dither)
            self.values[step, state] = min(best, ceiling)
