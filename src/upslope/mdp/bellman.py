"""The Bellman operator:  (Tv)(s) = max_a  r(s,a) + γ Σ_s' P(s'|s,a) v(s')."""

import math
from typing import NamedTuple

import numpy as np

from upslope.mdp.compiled import in_threads, inlined, kernel
from upslope.mdp.rows import UNIT, Rows


class Step(NamedTuple):
    """New values, with the least and the most by which any state's value rose."""

    values: np.ndarray
    least: float
    most: float
    switches: int
    """How many states changed their choice."""

    @property
    def span(self) -> float:
        return self.most - self.least


class Greedy:
    """Applies the operator, and keeps the best pair of each state in `choice`.

    A state changes its choice only for a gain of more than `margin`, so ties cannot make it cycle.
    With `skip`, a pair is not computed again while its last value, plus all that values have risen
    since, is below the best (Hastings and van Nunen's temporary elimination).
    """

    def __init__(self, rows: Rows, gamma: float, skip: bool = False) -> None:
        self.rows, self.gamma = rows, gamma
        self.choice = rows.first_pair[:-1].copy()
        self._ceilings = rows.reward.copy() if skip else np.empty(0)
        self._seen, self._rise = np.zeros(rows.n_states), 0.0

    def __call__(self, values: np.ndarray, margin: float = 0.0) -> Step:
        if len(self._ceilings):
            self._rise += self.gamma * float((values - self._seen).max())
            self._seen = values.copy()
        rows, updated = self.rows, np.empty_like(values)
        arguments = rows, self.gamma, values, updated, self.choice, margin
        parts = in_threads(
            _backup, rows.n_states, rows.n_outcomes, *arguments, self._ceilings, self._rise
        )
        return _step(updated, parts)


def follow(rows: Rows, gamma: float, values: np.ndarray, choice: np.ndarray) -> Step:
    """Apply the operator of one deterministic policy."""
    updated = np.empty_like(values)
    outcomes = rows.n_outcomes * rows.n_states // rows.n_pairs
    arguments = rows, gamma, values, updated, choice
    return _step(updated, in_threads(_follow, rows.n_states, outcomes, *arguments))


def pair_values(rows: Rows, gamma: float, values: np.ndarray) -> np.ndarray:
    """Q for each pair."""
    q = np.empty(rows.n_pairs)
    in_threads(_pair_values, rows.n_pairs, rows.n_outcomes, rows, gamma, values, q)
    return q


def noise(values: np.ndarray) -> float:
    """The size of a change in `values` that rounding alone may well cause."""
    return 16 * UNIT * float(max(values.max(), -values.min()))


def _step(values: np.ndarray, parts: list[tuple[float, float, int]]) -> Step:
    least, most, switches = zip(*parts, strict=True)
    return Step(values, min(least), max(most), sum(switches))


@inlined
def _expected(rows: Rows, pair: int, values: np.ndarray) -> float:
    probability, successor = rows.probability, rows.next_state
    at, end = np.uint64(rows.first_outcome[pair]), np.uint64(rows.first_outcome[pair + 1])
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    total = other = 0.0
    while at + four <= end:  # two sums, so that long rows do not wait on one chain of additions
        total += probability[at] * values[successor[at]]
        other += probability[at + one] * values[successor[at + one]]
        total += probability[at + two] * values[successor[at + two]]
        other += probability[at + three] * values[successor[at + three]]
        at += four
    while at < end:
        total += probability[at] * values[successor[at]]
        at += one
    return total + other


@kernel
def _backup(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    updated: np.ndarray,
    choice: np.ndarray,
    margin: float,
    ceilings: np.ndarray,
    rise: float,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    least, most, switches = math.inf, -math.inf, 0
    skip = len(ceilings) > 0
    for state in range(begin, end):
        chosen = best_pair = np.int64(choice[state])
        best = current = rows.reward[chosen] + gamma * _expected(rows, chosen, values)
        for pair in range(np.int64(rows.first_pair[state]), np.int64(rows.first_pair[state + 1])):
            if pair == chosen or (skip and ceilings[pair] + rise <= best):
                continue
            q = rows.reward[pair] + gamma * _expected(rows, pair, values)
            if skip:
                ceilings[pair] = q - rise
            if q > best:
                best, best_pair = q, pair
        if skip:
            ceilings[chosen] = current - rise
        if best > current + margin:
            choice[state] = best_pair
            switches += 1
        updated[state] = best
        least, most = min(least, best - values[state]), max(most, best - values[state])
    return least, most, switches


@kernel
def _follow(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    updated: np.ndarray,
    choice: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    least, most = math.inf, -math.inf
    for state in range(begin, end):
        value = rows.reward[choice[state]] + gamma * _expected(rows, choice[state], values)
        updated[state] = value
        least, most = min(least, value - values[state]), max(most, value - values[state])
    return least, most, 0


@kernel
def _pair_values(
    rows: Rows, gamma: float, values: np.ndarray, q: np.ndarray, begin: int, end: int
) -> None:
    for pair in range(begin, end):
        q[pair] = rows.reward[pair] + gamma * _expected(rows, pair, values)
