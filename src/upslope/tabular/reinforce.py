"""REINFORCE on a table of logits."""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import span
from upslope.core.errors import check_number
from upslope.tabular.table import Table
from upslope.tabular.world import Trail, World

SLOWEST_BASELINE = 0.05


class Reinforce(NamedTuple):
    """One step up the gradient after each episode, with a logit for each step and pair:

        θ += lr (G_t - b(t, s_t)) / size ∇ log π(a_t|s_t)

    G is the return to go, and b its recent mean. `size`, the largest credit so far, frees `lr`
    from the rewards' unit.
    """

    table: Table
    lr: float
    logits: np.ndarray
    baseline: np.ndarray
    visits: np.ndarray
    size: np.ndarray

    @staticmethod
    def start(world: World, random: np.random.Generator, *, lr: float = 1.0) -> "Reinforce":
        """A learner that acts uniformly; `lr` is its step in the logits."""
        table, lr = Table.of(world), check_number("lr", lr, 0, 1e6)
        baseline, visits = np.zeros((2, world.horizon, world.mdp.n_states))
        return Reinforce(table, lr, np.zeros_like(table.policy), baseline, visits, np.zeros(1))

    def learn(self, trail: Trail, length: int) -> None:
        """Push each action of an episode by its credit."""
        table, to_go = self.table, 0.0
        for step in range(length - 1, -1, -1):
            state, logits, policy = trail.states[step], self.logits[step], table.policy[step]
            to_go = trail.rewards[step] + table.gamma * to_go
            credit = to_go - self.baseline[step, state]
            self.visits[step, state] += 1
            visits = self.visits[step, state]
            self.baseline[step, state] += max(1 / visits, SLOWEST_BASELINE) * credit
            if visits == 1 or credit == 0:  # a first visit only sets the baseline
                continue
            self.size[0], table.changed[0] = max(self.size[0], abs(credit)), True
            push, pairs = self.lr * credit / self.size[0], span(table.first_pair, state)
            logits[trail.pairs[step]] += push
            largest, total = -np.inf, 0.0
            for pair in pairs:
                logits[pair] -= push * policy[pair]
                largest = max(largest, logits[pair])
            for pair in pairs:
                policy[pair] = math.exp(logits[pair] - largest)
                total += policy[pair]
            for pair in pairs:
                policy[pair] /= total
