"""Monte Carlo: episodes drawn from a model's real outcomes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upslope.core.compiling import allocating_kernel, kernel, span
from upslope.core.errors import InputError
from upslope.core.intervals import LEVEL, Interval, mean_interval
from upslope.core.result import Progress, Result
from upslope.mdp.model import MDP

NEGLIGIBLE = 1e-9  # a discounted episode is cut where γ^t falls below this
MOST_STEPS = 100_000_000  # of one episode
MOST_CALLS = 1_000_000  # of a callable policy in one episode
STEPS_PER_CALL = 5_000_000  # between which Ctrl-C and the progress bar get their turn


class History(NamedTuple):
    """An episode so far, by name. `states` has one entry more than the others: the present."""

    states: list[Any]
    """From the start to the present."""
    actions: list[Any]
    """The one taken in each earlier state."""
    rewards: list[float]
    """What each action paid."""

    @property
    def state(self) -> Any:
        """The present state."""
        return self.states[-1]

    @property
    def step(self) -> int:
        """The number of actions so far."""
        return len(self.actions)


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """The mean return from the start distribution, with its 95% interval."""

    mean: float
    """Of the discounted returns."""
    interval: Interval
    """Student's t, widened for returns that the sample may have missed."""
    returns: np.ndarray
    """Each episode's."""

    def summary(self) -> str:
        """Describe the mean and its interval in a line."""
        return (
            f"Monte Carlo: {self.mean:.6g}, 95% interval {self.interval}, "
            f"from {len(self.returns):,} episodes"
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the mean, the interval and the number of episodes."""
        return {"mean": self.mean, "interval": self.interval, "episodes": len(self.returns)}


class Simulator:
    """Draws starts and outcomes."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp, self._rewards = mdp, mdp.rewards()
        self._starts = np.cumsum(mdp.start)
        self._chances = _running_sums(mdp.rows.first_outcome, mdp.rows.probability)

    def start(self, random: np.random.Generator) -> int:
        """A state from the start distribution."""
        return _draw(self._starts, 0, len(self._starts), random.random())

    def step(self, state: int, action: int, random: np.random.Generator) -> tuple[int, float]:
        """The next state and the reward."""
        mdp, rows = self.mdp, self.mdp.rows
        arrays = rows.first_pair, mdp.pair_action, rows.first_outcome, self._chances
        outcome = _outcome(*arrays, state, action, random.random())
        if outcome < 0:
            taken = f"action {mdp.actions[action]!r} in state {mdp.states[state]!r}"
            raise InputError(f"The policy takes {taken}, where it is not allowed.")
        return rows.next_state.item(outcome), self._rewards.item(outcome)

    def estimate(
        self,
        policy: np.ndarray | Callable[[History], Any],
        episodes: int,
        gamma: float,
        horizon: int | None,
        seed: int,
        progress: Progress,
    ) -> Estimate:
        """Run a callable, or a policy given as `[pair]` or `[step, pair]` probabilities."""
        random, returns = np.random.default_rng(seed), np.empty(episodes)
        steps = math.inf if horizon is None else horizon
        if gamma < 1:
            steps = min(steps, math.ceil(math.log(NEGLIGIBLE) / math.log(max(gamma, NEGLIGIBLE))))
        most = MOST_CALLS if callable(policy) else MOST_STEPS
        limit, rows = int(min(steps, most)), self.mdp.rows
        if not callable(policy):
            policy = np.stack(
                [_running_sums(rows.first_pair, row) for row in np.atleast_2d(policy)]
            )
        model = rows, self._starts, self._chances, self._rewards, self.mdp.terminal
        done = longest = 0
        while done < episodes:
            if callable(policy):
                returns[done], length, state = self._play(policy, gamma, limit, random)
                done += 1
            else:
                done, length, state = _play(*model, policy, gamma, limit, random, returns, done)
            if length == most < steps:
                raise InputError(
                    f"An episode had not ended after {most:,} steps, in state "
                    f"{self.mdp.states[state]!r}; give a horizon, or a smaller gamma."
                )
            longest = max(longest, length)
            progress(done, episodes, "episodes")
        interval = self._interval(returns, gamma, longest, cut=longest == steps != horizon)
        return Estimate(float(returns.mean()), interval, returns)

    def _play(
        self,
        policy: Callable[[History], Any],
        gamma: float,
        limit: int,
        random: np.random.Generator,
    ) -> tuple[float, int, int]:
        mdp, state, total = self.mdp, self.start(random), 0.0
        history = History([mdp.states[state]], [], [])
        for step in range(limit):
            if mdp.terminal[state]:
                return total, step, state
            action = mdp.actions.index(policy(history))
            state, reward = self.step(state, action, random)
            total += gamma**step * reward
            history.states.append(mdp.states[state])
            history.actions.append(mdp.actions[action])
            history.rewards.append(reward)
        return total, limit, state

    def _interval(self, returns: np.ndarray, gamma: float, longest: int, cut: bool) -> Interval:
        least, most = self._rewards.min(initial=0), self._rewards.max(initial=0)
        low, high = mean_interval(returns)
        if np.ptp(returns) == 0:
            # Equal returns do not rule out a rare other one, so allow for one that could hide.
            unseen = 1 - (1 - LEVEL) ** (1 / len(returns))
            steps = longest if gamma == 1 else min(longest, 1 / (1 - gamma))
            low += unseen * min(least * steps - returns[0], 0)
            high += unseen * max(most * steps - returns[0], 0)
        rest = gamma**longest / (1 - gamma) if cut else 0.0
        return Interval(float(low + rest * least), float(high + rest * most))


def _running_sums(first: np.ndarray, chances: np.ndarray) -> np.ndarray:
    sums = np.empty(len(chances))
    _accumulate(first, chances, sums)
    return sums


@kernel
def _accumulate(first: np.ndarray, chances: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(first) - 1):
        total = 0.0
        for place in span(first, row):
            total += chances[place]
            sums[place] = total


@kernel
def _draw(sums: np.ndarray, begin: int, end: int, uniform: float) -> int:
    """The place in `begin:end` on which a uniform number falls; never one with no chance."""
    level, last = uniform * sums[end - 1], end - 1
    while begin < last:
        middle = (begin + last) // 2
        begin, last = (begin, middle) if sums[middle] > level else (middle + 1, last)
    return begin


@kernel
def _outcome(
    first_pair: np.ndarray,
    pair_action: np.ndarray,
    first_outcome: np.ndarray,
    chances: np.ndarray,
    state: int,
    action: int,
    uniform: float,
) -> int:
    for pair in span(first_pair, state):
        if pair_action[pair] == action:
            begin, end = np.int64(first_outcome[pair]), np.int64(first_outcome[pair + 1])
            return _draw(chances, begin, end, uniform)
    return -1


@allocating_kernel
def _play(
    rows: Any,
    starts: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    terminal: np.ndarray,
    policy: np.ndarray,
    gamma: float,
    limit: int,
    random: np.random.Generator,
    returns: np.ndarray,
    done: int,
) -> tuple[int, int, int]:
    """Play on for a while; return the episodes done, the longest, and the last state."""
    work = longest = state = 0
    while done < len(returns) and work < STEPS_PER_CALL:
        state, total, discount, step = _draw(starts, 0, len(starts), random.random()), 0.0, 1.0, 0
        while step < limit and not terminal[state]:
            begin, end = np.int64(rows.first_pair[state]), np.int64(rows.first_pair[state + 1])
            pair = _draw(policy[min(step, len(policy) - 1)], begin, end, random.random())
            begin, end = np.int64(rows.first_outcome[pair]), np.int64(rows.first_outcome[pair + 1])
            outcome = _draw(chances, begin, end, random.random())
            state, total = rows.next_state[outcome], total + discount * rewards[outcome]
            discount, step = discount * gamma, step + 1
        returns[done] = total
        done, work, longest = done + 1, work + step + 1, max(longest, step)
    return done, longest, state
