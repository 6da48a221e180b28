"""The truth that learners do not see: it plays their episodes, and scores their policies.

A *policy* here is the probability of each of the model's (state, action) pairs, [step, pair].
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from upslope.core.compiling import exact_kernel, helper, span
from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.memory import check_memory
from upslope.mdp import MDP, Solution, open_model, solve
from upslope.mdp.bellman import pair_values_by_step
from upslope.mdp.criterion import choose_criterion
from upslope.mdp.model import Start
from upslope.mdp.policies import pair_weights
from upslope.tabular.protocol import Problem

MOST_POLICY_ENTRIES = 50_000_000
BYTES_PER_ENTRY = 40  # of the few such tables that any use needs


class Dynamics(NamedTuple):
    """A model's rows, with a reward for each outcome."""

    first_pair: np.ndarray
    first_outcome: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray


class Trail(NamedTuple):
    """Room for the steps of an episode, or of several. `states` has one entry more."""

    states: np.ndarray
    pairs: np.ndarray
    rewards: np.ndarray

    @staticmethod
    def empty(horizon: int, *episodes: int) -> "Trail":
        """Zeros for one episode, or for this many."""
        steps = (*episodes, horizon)
        states = np.zeros((*episodes, horizon + 1), np.uint32)
        return Trail(states, np.zeros(steps, np.uint32), np.zeros(steps))


class Judge(NamedTuple):
    """What `regret_of` reads, and its scratch space; each thread needs its own."""

    gaps: np.ndarray
    start_states: np.ndarray
    start_chances: np.ndarray
    mass: np.ndarray
    reached: np.ndarray
    latest: np.ndarray
    """Room to keep one regret for as long as the policy stands."""


@dataclass(frozen=True, eq=False)
class World:
    """A model whose episodes truly end at the horizon."""

    mdp: MDP
    horizon: int
    gamma: float
    minimize: bool = False
    """Learners always maximise, so they are paid the negatives of costs."""

    @staticmethod
    def of(
        model: MDP | PathLike,
        horizon: int | None,
        gamma: float | None = None,
        start: Start = None,
        minimize: bool = False,
    ) -> "World":
        """Open a model, and refuse one on which no episode could be played and scored."""
        mdp = open_model(model).with_details(start=start, horizon=horizon)
        if mdp.horizon is None:
            raise InputError("This model has no horizon of its own; give --horizon.")
        check_policy_size(mdp, mdp.horizon)
        if mdp.terminal[mdp.start > 0].all():
            raise InputError("Every episode starts in a terminal state; give another --start.")
        return World(mdp, mdp.horizon, choose_criterion(mdp, gamma, mdp.horizon).gamma, minimize)

    @property
    def sign(self) -> int:
        """What rewards are multiplied by, so that more is better."""
        return -1 if self.minimize else 1

    @cached_property
    def dynamics(self) -> Dynamics:
        """What compiled code plays episodes from."""
        rows = self.mdp.rows
        arrays = rows.first_pair, rows.first_outcome, rows.next_state, rows.probability
        return Dynamics(*arrays, self.sign * self.mdp.rewards(), self.mdp.terminal)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """It includes 0 if an episode can end early, since the rest of it then pays that."""
        reward = self.dynamics.reward
        ends = [reward.min(), reward.max(), *([0.0] if self.mdp.terminal.any() else [])]
        return float(min(ends)), float(max(ends))

    @property
    def reward_unit(self) -> float:
        """The size of the largest reward."""
        return max(map(abs, self.reward_range)) or 1.0

    def problem(self) -> Problem:
        """What a learner may know."""
        allowed = self.mdp.allowed & ~self.mdp.terminal[:, None]
        return Problem(allowed, self.horizon, self.gamma, self.reward_range)

    @cached_property
    def optimum(self) -> Solution:
        """The best policy over the horizon."""
        return solve(self.mdp, self.gamma, horizon=self.horizon, minimize=self.minimize)

    @cached_property
    def gaps(self) -> np.ndarray:
        """γ^t (V* - Q*) for each [step, pair]: what taking it costs, seen from the start."""
        rows = self.mdp.rows
        q = self.sign * pair_values_by_step(rows, self.gamma, self.optimum.values)
        np.subtract(rows.over_pairs(np.maximum, q)[:, rows.owners()], q, out=q)
        q *= self.gamma ** np.arange(self.horizon)[:, None]
        return q

    def judge(self) -> Judge:
        """Make the scratch space for one thread's scoring."""
        states, scratch = np.flatnonzero(self.mdp.start), (2, self.mdp.n_states)
        room = np.zeros(scratch), np.zeros(scratch, np.uint32), np.zeros(1)
        return Judge(self.gaps, states, self.mdp.start[states], *room)

    def policy(self, given: Any) -> np.ndarray:
        """A new [step, pair] table from any form that `evaluate_policy` takes."""
        table = np.empty((self.horizon, self.mdp.rows.n_pairs))
        table[:] = pair_weights(self.mdp, given, self.horizon)
        return table

    def regret(self, given: Any, judge: Judge | None = None) -> float:
        """V* - V^π from the start, for any form of policy."""
        return regret_of(self.dynamics, judge or self.judge(), self.policy(given))

    def draw(self, random: np.random.Generator, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """For each episode, the `state` and `luck` that `play` takes."""
        luck = random.random((episodes, 2 * self.horizon + 1))
        return np.searchsorted(self._start_sums, luck[:, -1], side="right"), luck

    def sample(
        self, policy: np.ndarray, episodes: int, random: np.random.Generator
    ) -> tuple[Trail, np.ndarray]:
        """Episodes of one policy, padded with zeros, and their lengths."""
        trails, lengths = Trail.empty(self.horizon, episodes), np.empty(episodes, np.int32)
        play_many(self.dynamics, policy, *self.draw(random, episodes), trails, lengths)
        return trails, lengths

    @cached_property
    def _start_sums(self) -> np.ndarray:
        sums = np.cumsum(self.mdp.start)
        return sums / sums[-1]


def check_policy_size(mdp: MDP, horizon: int) -> None:
    """Refuse a horizon for which a [step, pair] table is too large."""
    if horizon * mdp.rows.n_pairs > MOST_POLICY_ENTRIES:
        raise InputError(
            f"A policy for {horizon:,} steps and {mdp.rows.n_pairs:,} pairs of state and action "
            f"has more than {MOST_POLICY_ENTRIES:,} entries; shorten the horizon."
        )
    what = f"Policies for {horizon:,} steps"
    check_memory(BYTES_PER_ENTRY * horizon * mdp.rows.n_pairs, what, "shorten the horizon")


@exact_kernel
def regret_of(dynamics: Dynamics, judge: Judge, policy: np.ndarray) -> float:
    """V* - V^π from the start, as Σ_t Σ_{s,a} d_t(s) π_t(a|s) γ^t (V*_t(s) - Q*_t(s,a)).

    No term is negative, so nothing cancels and an optimal policy scores 0. The occupancy d is
    carried forward over the states that the policy reaches, which are often few.
    """
    mass, reached, count, regret = judge.mass, judge.reached, len(judge.start_states), 0.0
    for place in range(count):
        reached[0, place] = judge.start_states[place]
        mass[0, judge.start_states[place]] = judge.start_chances[place]
    for step in range(len(policy)):
        now, later, found = step & 1, 1 - (step & 1), 0
        for place in range(count):
            state = reached[now, place]
            here, mass[now, state] = mass[now, state], 0.0
            for pair in span(dynamics.first_pair, state):
                taken = here * policy[step, pair]
                if taken < 1e-290:  # below this, products would underflow
                    continue
                regret += taken * judge.gaps[step, pair]
                for outcome in span(dynamics.first_outcome, pair):
                    successor = dynamics.next_state[outcome]
                    flow = taken * dynamics.probability[outcome]
                    if mass[later, successor] == 0 and flow > 0:
                        reached[later, found] = successor
                        found += 1
                    mass[later, successor] += flow
        count = found
    for place in range(count):
        mass[len(policy) & 1, reached[len(policy) & 1, place]] = 0.0
    return regret


@exact_kernel
def play(dynamics: Dynamics, policy: np.ndarray, state: int, luck: np.ndarray, trail: Trail) -> int:
    """Play an episode from `state` into `trail`, and return its length."""
    trail.states[0] = state
    for step in range(len(policy)):
        here = trail.states[step]
        if dynamics.terminal[here]:
            return step
        pair = _pick(policy[step], dynamics.first_pair, here, luck[2 * step])
        outcome = _pick(dynamics.probability, dynamics.first_outcome, pair, luck[2 * step + 1])
        trail.pairs[step], trail.rewards[step] = pair, dynamics.reward[outcome]
        trail.states[step + 1] = dynamics.next_state[outcome]
    return len(policy)


@exact_kernel
def play_many(
    dynamics: Dynamics,
    policy: np.ndarray,
    states: np.ndarray,
    luck: np.ndarray,
    trails: Trail,
    lengths: np.ndarray,
) -> None:
    """`play` an episode into each row of `trails`."""
    for episode in range(len(states)):
        trail = Trail(trails.states[episode], trails.pairs[episode], trails.rewards[episode])
        lengths[episode] = play(dynamics, policy, states[episode], luck[episode], trail)


@helper
def _pick(chances: np.ndarray, first: np.ndarray, row: int, uniform: float) -> np.uint32:
    """The place in a row on which a uniform number falls; never one with no chance."""
    picked = np.uint32(0)
    for place in span(first, row):
        if chances[place] > 0:
            picked, uniform = np.uint32(place), uniform - chances[place]
            if uniform < 0:
                break
    return picked
