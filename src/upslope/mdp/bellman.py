"""The Bellman operator:  (Tv)(s) = max_a  r(s,a) + γ Σ_s' P(s'|s,a) v(s')."""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import inlined, kernel, span
from upslope.mdp.prefetching import prefetch
from upslope.mdp.rows import INDEX, UNIT, Rows
from upslope.mdp.threads import in_threads

AHEAD = 8  # rows that are fetched before their turn, where the processor cannot foresee them
LONG_ROWS = 8  # outcomes per pair, from which it pays to skip pairs that cannot be the best


class Step(NamedTuple):
    """New values, with the least and the most by which any state's value rose."""

    values: np.ndarray
    least: float
    most: float
    switches: int
    """How many states changed their choice."""

    @property
    def span(self) -> float:
        """The spread of the changes, which bounds the error."""
        return self.most - self.least


class Chain(NamedTuple):
    """The rows of the chosen pairs, side by side so that a sweep reads memory in order."""

    begin: np.ndarray
    end: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    pair: np.ndarray
    """Which pair each state's slot holds now."""


class Greedy:
    """Applies the operator, and keeps the best pair of each state in `choice`.

    A state changes its choice only for a gain of more than `margin`, so ties cannot make it cycle.
    With `skip`, a pair is not computed again while its last value, plus all that values have risen
    since, is below the best (Hastings and van Nunen's temporary elimination).
    """

    def __init__(self, rows: Rows, gamma: float, skip: bool = False) -> None:
        self.rows, self.gamma = rows, gamma
        self.choice, self.best_reward = np.empty(rows.n_states, INDEX), np.empty(rows.n_states)
        room = np.zeros(rows.n_states + 1, INDEX)
        _survey(rows, self.choice, self.best_reward, room)
        self._chain, self._stale = _empty_chain(rows, room), True
        skip = skip and rows.n_outcomes >= LONG_ROWS * rows.n_pairs
        self._ceilings = rows.reward.copy() if skip else None
        self._seen: np.ndarray | float = 0.0
        self._rise = 0.0

    def __call__(self, values: np.ndarray, margin: float = 0.0) -> Step:
        rows = self.rows
        arguments = rows, self.gamma, values, self.choice, margin
        if self._ceilings is None:
            updated = np.empty_like(values)
            parts = in_threads(_backup, rows.n_states, rows.n_outcomes, *arguments, updated)
        else:
            self._rise += self.gamma * float((values - self._seen).max())
            self._seen, updated = values, self.follow(values).values
            bounds = self._ceilings, self._rise, np.empty(rows.n_pairs, INDEX)
            work = rows.n_outcomes // 2
            parts = in_threads(_challenge, rows.n_states, work, *arguments, updated, *bounds)
        step = _step(updated, parts)
        self._stale |= step.switches > 0
        return step

    def follow(self, values: np.ndarray) -> Step:
        """Apply the operator of the present choice."""
        chain, updated = self._chain, np.empty_like(values)
        size = len(values), len(chain.next_state) + len(values)
        if self._stale:
            in_threads(_refresh, *size, self.rows, self.choice, chain)
            self._stale = False
        return _step(updated, in_threads(_follow, *size, chain, self.gamma, values, updated))


def pair_values(rows: Rows, gamma: float, values: np.ndarray) -> np.ndarray:
    """Q for each pair."""
    q = np.empty(rows.n_pairs)
    in_threads(_pair_values, rows.n_pairs, rows.n_outcomes, rows, gamma, values, q)
    return q


def pair_values_by_step(rows: Rows, gamma: float, values: np.ndarray) -> np.ndarray:
    """Q for each [step, pair], from values `[step, state]` that are 0 after the last step."""
    q = np.empty((len(values), rows.n_pairs))
    q[-1] = rows.reward
    for step, later in enumerate(values[1:]):
        q[step] = pair_values(rows, gamma, later)
    return q


def noise(values: np.ndarray) -> float:
    """The size of a change in `values` that rounding alone may well cause."""
    return 16 * UNIT * float(max(values.max(), -values.min()))


def _step(values: np.ndarray, parts: list[tuple[float, float, int]]) -> Step:
    if len(parts) == 1:
        return Step(values, *parts[0])
    least, most, switches = zip(*parts, strict=True)
    return Step(values, min(least), max(most), sum(switches))


def _empty_chain(rows: Rows, room: np.ndarray) -> Chain:
    if rows.n_pairs == rows.n_states:  # the model is its own chain
        first = rows.first_outcome
        arrays = rows.next_state, rows.probability, rows.reward
        return Chain(first[:-1], first[1:], *arrays, rows.first_pair[:-1])
    arrays = np.empty(room[-1], INDEX), np.empty(room[-1]), np.empty(rows.n_states)
    held = np.full(rows.n_states, rows.n_pairs, INDEX)
    return Chain(room[:-1], np.empty_like(held), *arrays, held)


@inlined
def _expected(rows: Rows | Chain, begin: int, stop: int, values: np.ndarray) -> float:
    probability, successor = rows.probability, rows.next_state
    at, end = np.uint64(begin), np.uint64(stop)  # unsigned, like all indices in the hot loops
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    total = other = 0.0
    while at + four <= end:  # two sums, so that long rows do not wait on one chain of additions
        total += probability[at] * values[successor[at]]
        other += probability[at + one] * values[successor[at + one]]
        total += probability[at + two] * values[successor[at + two]]
        other += probability[at + three] * values[successor[at + three]]
        at += four
    if at < end:
        total += probability[at] * values[successor[at]]
        if at + one < end:
            other += probability[at + one] * values[successor[at + one]]
            if at + two < end:
                total += probability[at + two] * values[successor[at + two]]
    return total + other


@inlined
def _q(rows: Rows, gamma: float, values: np.ndarray, pair: int) -> float:
    begin, end = rows.first_outcome[pair], rows.first_outcome[pair + np.uint64(1)]
    return rows.reward[pair] + gamma * _expected(rows, begin, end, values)


@inlined
def _fetch(rows: Rows, pair: int) -> None:
    begin, end = np.int64(rows.first_outcome[pair]), np.int64(rows.first_outcome[pair + 1])
    for at in range(begin, min(end, begin + 32) + 7, 8):
        prefetch(rows.probability, at)
        prefetch(rows.next_state, at)


@kernel
def update_in_order(
    rows: Rows, gamma: float, values: np.ndarray, order: np.ndarray, changes: np.ndarray
) -> None:
    """Back these states up in place, one after another, and note how much each changed."""
    for place in range(len(order)):
        state = order[place]
        old, best, best_pair = values[state], -math.inf, np.uint64(0)
        for pair in span(rows.first_pair, state):
            q = _q(rows, gamma, values, pair)
            best_pair = pair if q > best else best_pair
            best = max(best, q)
        stay = 0.0
        for at in span(rows.first_outcome, best_pair):
            stay += rows.probability[at] if rows.next_state[at] == state else 0.0
        if stay > 0 and best > old:  # an action that may stay put can be repeated until it moves
            best = old + (best - old) / (1 - gamma * stay)
        values[state], changes[place] = best, abs(best - old)


@kernel
def _survey(rows: Rows, choice: np.ndarray, best_reward: np.ndarray, room: np.ndarray) -> None:
    """Choose by reward alone, and lay out slots that fit each state's longest row."""
    for state in range(np.uint64(len(choice))):
        best, longest = -math.inf, 0
        for pair in span(rows.first_pair, state):
            if rows.reward[pair] > best:
                best, best_pair = rows.reward[pair], pair
            end = np.int64(rows.first_outcome[pair + np.uint64(1)])
            longest = max(longest, end - rows.first_outcome[pair])
        choice[state], best_reward[state] = best_pair, best
        room[state + np.uint64(1)] = room[state] + longest


@kernel
def _backup(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    choice: np.ndarray,
    margin: float,
    updated: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    least, most, switches = math.inf, -math.inf, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        chosen = best_pair = np.uint64(choice[state])
        best = current = -math.inf
        for pair in span(rows.first_pair, state):
            q = _q(rows, gamma, values, pair)
            current = q if pair == chosen else current
            best_pair = pair if q > best else best_pair
            best = max(best, q)
        switches += best > current + margin
        choice[state] = best_pair if best > current + margin else chosen
        updated[state] = best
        least, most = min(least, best - values[state]), max(most, best - values[state])
    return least, most, switches


@kernel
def _challenge(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    choice: np.ndarray,
    margin: float,
    updated: np.ndarray,
    ceilings: np.ndarray,
    rise: float,
    rivals: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    """Like `_backup`, where `updated` holds the values of the present choice."""
    at = last = np.int64(rows.first_pair[begin])
    for state in range(np.uint64(begin), np.uint64(end)):
        ceilings[choice[state]] = level = updated[state] - rise
        for pair in span(rows.first_pair, state):
            rivals[np.uint64(last)] = pair
            last += ceilings[pair] > level
    least, most, switches = math.inf, -math.inf, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        best_pair = choice[state]
        best = current = updated[state]
        while at < last and rivals[at] < rows.first_pair[state + np.uint64(1)]:
            _fetch(rows, rivals[min(at + AHEAD, last - 1)])
            pair, at = rivals[at], at + 1
            q = _q(rows, gamma, values, pair)
            ceilings[pair] = q - rise
            if q > best:
                best, best_pair = q, pair
        if best > current + margin:
            choice[state] = best_pair
            switches += 1
        updated[state] = best
        least, most = min(least, best - values[state]), max(most, best - values[state])
    return least, most, switches


@kernel
def _refresh(rows: Rows, choice: np.ndarray, chain: Chain, begin: int, end: int) -> None:
    for state in range(np.uint64(begin), np.uint64(end)):
        later = min(state + np.uint64(AHEAD), np.uint64(end - 1))
        if choice[later] != chain.pair[later]:
            _fetch(rows, choice[later])
        pair, place = choice[state], np.uint64(chain.begin[state])
        if pair != chain.pair[state]:
            for at in span(rows.first_outcome, pair):
                chain.next_state[place] = rows.next_state[at]
                chain.probability[place] = rows.probability[at]
                place += np.uint64(1)
            chain.end[state], chain.reward[state] = place, rows.reward[pair]
            chain.pair[state] = pair


@kernel
def _follow(
    chain: Chain, gamma: float, values: np.ndarray, updated: np.ndarray, begin: int, end: int
) -> tuple[float, float, int]:
    least, most = math.inf, -math.inf
    for state in range(np.uint64(begin), np.uint64(end)):
        expected = _expected(chain, chain.begin[state], chain.end[state], values)
        updated[state] = value = chain.reward[state] + gamma * expected
        least, most = min(least, value - values[state]), max(most, value - values[state])
    return least, most, 0


@kernel
def _pair_values(
    rows: Rows, gamma: float, values: np.ndarray, q: np.ndarray, begin: int, end: int
) -> None:
    for pair in range(np.uint64(begin), np.uint64(end)):
        q[pair] = _q(rows, gamma, values, pair)
