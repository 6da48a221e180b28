"""Posterior sampling: draw a model that fits the experience, and act as if it were true."""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import helper, span
from upslope.core.errors import check_number
from upslope.tabular.experience import Experience, record
from upslope.tabular.table import Table, act_greedily
from upslope.tabular.world import Trail, World

MOST_GUESSES = 4
SMALL_SHARE = 0.05


class Guess(NamedTuple):
    """A drawn model, as sparse rows."""

    first: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray


class Psrl(NamedTuple):
    """Osband, Russo and Van Roy 2013, arXiv:1306.0940.

    A pair's successors have a Dirichlet prior that is worth `prior` visits, spread evenly over the
    states. Its mean reward is normal, as if those visits had been spread over the rewards' range.
    """

    table: Table
    seen: Experience
    prior: float
    random: np.random.Generator
    guess: Guess
    q: np.ndarray
    values: np.ndarray
    """For this step and the next, in turn."""

    @staticmethod
    def start(world: World, random: np.random.Generator, *, prior: float = 1.0) -> "Psrl":
        """A learner that has seen nothing; `prior` is in visits."""
        rows, prior = world.mdp.rows, check_number("prior", prior, 0.05, 1e6)
        room = rows.n_outcomes + MOST_GUESSES * rows.n_pairs
        numbers = np.zeros(rows.n_pairs + 1, np.uint32), np.zeros(room, np.uint32)
        guess = Guess(*numbers, np.zeros(room), np.zeros(rows.n_pairs))
        scratch = np.zeros(rows.n_pairs), np.zeros((2, rows.n_states))
        return Psrl(Table.of(world), Experience.none(world), prior, random, guess, *scratch)

    def learn(self, trail: Trail, length: int) -> None:
        """Count an episode, draw a model, and plan in it."""
        table, guess, values, horizon = self.table, self.guess, self.values, len(self.table.policy)
        record(self.seen, trail, length)
        draw_model(table, self.seen, self.prior, self.random, guess)
        for step in range(horizon - 1, -1, -1):
            gamma, later = table.gamma * (step < horizon - 1), values[1 - (step & 1)]
            for pair in range(len(self.q)):
                expected = 0.0
                for place in span(guess.first, pair):
                    expected += guess.probability[place] * later[guess.successor[place]]
                self.q[pair] = guess.reward[pair] + gamma * expected
            for state in range(len(table.terminal)):
                if not table.terminal[state]:
                    values[step & 1, state] = act_greedily(table, step, state, self.q, 0.0)


@helper
def draw_model(
    table: Table, seen: Experience, prior: float, random: np.random.Generator, guess: Guess
) -> None:
    """A dense Dirichlet draw would cost pairs times states. Nearly all of the prior's share falls
    on a few states, so it is dealt out by stick-breaking, and the last of them takes the rest."""
    middle, reach, end = (table.low + table.high) / 2, (table.high - table.low) / 2, 0
    for pair in range(len(guess.reward)):
        begin, visits = end, seen.visits[pair]
        total = unseen = random.standard_gamma(prior)
        for place in range(seen.first[pair], seen.stop[pair]):
            weight = random.standard_gamma(seen.times[place])
            guess.successor[end], guess.probability[end] = seen.successor[place], weight
            total, end = total + weight, end + 1
        for left in range(MOST_GUESSES - 1, -1, -1):
            kept = 0.0
            if left and unseen > SMALL_SHARE * total:
                kept = unseen * random.random() ** (1 / prior)
            guess.successor[end] = random.random() * len(table.terminal)
            guess.probability[end], unseen, end = unseen - kept, kept, end + 1
            if kept == 0:
                break
        for place in range(begin, end):
            guess.probability[place] /= total
        guess.first[pair + 1] = end
        mean = (prior * middle + visits * seen.mean_reward[pair]) / (prior + visits)
        spread = math.sqrt(prior * reach**2 + seen.reward_scatter[pair]) / (prior + visits)
        guess.reward[pair] = mean + spread * random.standard_normal()
