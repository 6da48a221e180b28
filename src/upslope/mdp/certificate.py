"""What proves an answer: bounds on the Bellman residual that hold in exact arithmetic.

Solvers may use any heuristic, since nothing they compute is trusted until it has passed through
here. The advantage of a pair is computed from differences,

    A(s,a) = r(s,a) + γ Σ_s' P(s'|s,a) (v(s') - v(s)) - (1 - γ) v(s),

so its rounding error scales with the rewards and the differences, not with the values.
"""

from typing import NamedTuple

import numpy as np

from upslope.core.compiling import exact_kernel, inlined, kernel, span
from upslope.mdp.rows import UNIT, Rows, rounding
from upslope.mdp.threads import in_threads

_PER_TERM, _PER_SUM = float(rounding(1) - rounding(0)), float(rounding(0))
_SPLIT = 2.0**27 + 1
_UNDERFLOW, _NEGLIGIBLE = 1e-300, 1e-250


class Answer(NamedTuple):
    """The optimal values, and the values of `choice`, are within `error_bound` of `values`."""

    values: np.ndarray
    error_bound: float
    choice: np.ndarray
    iterations: int
    bias: np.ndarray | None = None


def residuals(
    rows: Rows, gamma: float, values: np.ndarray, choice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each state: a floor under the chosen pair's advantage, and a ceiling over them all."""
    low, high = np.empty_like(values), np.empty_like(values)
    in_threads(_residuals, rows.n_states, rows.n_outcomes, rows, gamma, values, choice, low, high)
    return low, high


def shaped(rows: Rows, gamma: float, values: np.ndarray) -> Rows:
    """The model that pays advantages. Its values are what `values` lacks, for every policy.

    Solving it refines an answer beyond the digits that one array of doubles can hold.
    """
    result = rows._replace(reward=np.empty(rows.n_pairs), reward_error=np.empty(rows.n_pairs))
    in_threads(_shape, rows.n_states, rows.n_outcomes, rows, gamma, values, result)
    return result


def centre(
    base: np.ndarray | float, low: np.ndarray | float, high: np.ndarray | float, tol: float = 0.0
) -> tuple[np.ndarray, float]:
    """A point for `base + [low, high]`, and how far any of that range can be from it.

    It is the middle, unless `base` itself is within `tol`: moving it would blur its round numbers.
    """
    if (distance := max(np.max(high), -np.min(low)) * (1 + 8 * UNIT)) <= tol:
        return np.asarray(base), float(distance)
    values = np.asarray(base + (low + high) / 2)
    values[np.abs(values) < _NEGLIGIBLE] = 0  # the guard against underflow should not show
    half_width = np.max((high - low) / 2 + 8 * UNIT * (np.abs(low) + np.abs(high)))
    return values, float(half_width + _NEGLIGIBLE + 2 * UNIT * max(values.max(), -values.min()))


@kernel
def _residuals(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    choice: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for state in range(np.uint64(begin), np.uint64(end)):
        here, ceiling, floor = values[state], -np.inf, -np.inf
        for pair in span(rows.first_pair, state):
            change, error = _expected_change(rows, values, here, pair)
            advantage, error = _advantage(rows, gamma, here, pair, change, error)
            ceiling = max(ceiling, advantage + error)
            floor = advantage - error if pair == choice[state] else floor
        low[state], high[state] = floor, ceiling


@exact_kernel
def _shape(rows: Rows, gamma: float, values: np.ndarray, into: Rows, begin: int, end: int) -> None:
    """Sums in twice the precision (Ogita, Rump and Oishi), so terms that cancel leave no error."""
    for state in range(np.uint64(begin), np.uint64(end)):
        for pair in span(rows.first_pair, state):
            change = lost = total = lost_in_total = size = terms = 0.0
            for outcome in span(rows.first_outcome, pair):
                chance = rows.probability[outcome]
                difference, rest = _two_sum(values[rows.next_state[outcome]], -values[state])
                term, lost_in_product = _two_product(chance, difference)
                change, lost_in_sum = _two_sum(change, term)
                lost += lost_in_sum + lost_in_product + chance * rest
                total, lost_in_sum = _two_sum(total, chance)
                lost_in_total += lost_in_sum
                size, terms = size + abs(term), terms + 1
            change = (change + lost) / (total + lost_in_total) if terms else 0.0
            slack = 2.01 * rows.probability_error + (4 * (terms + 2) * UNIT) ** 2
            into.reward[pair], into.reward_error[pair] = _advantage(
                rows, gamma, values[state], pair, change, slack * size
            )


@inlined
def _expected_change(rows: Rows, values: np.ndarray, here: float, pair: int) -> tuple[float, float]:
    """Σ P (v(s') - v(s)) and its error. Two sums let long rows overlap their additions."""
    one = np.uint64(1)
    at, end = np.uint64(rows.first_outcome[pair]), np.uint64(rows.first_outcome[pair + one])
    relative = _PER_TERM * np.int64(end - at) + _PER_SUM
    change = other = size = 0.0
    while at + one < end:
        first = rows.probability[at] * (values[rows.next_state[at]] - here)
        second = rows.probability[at + one] * (values[rows.next_state[at + one]] - here)
        change, other, size = change + first, other + second, size + (abs(first) + abs(second))
        at += one + one
    if at < end:
        first = rows.probability[at] * (values[rows.next_state[at]] - here)
        change, size = change + first, size + abs(first)
    return change + other, relative * size


@inlined
def _advantage(
    rows: Rows, gamma: float, here: float, pair: int, change: float, error: float
) -> tuple[float, float]:
    """A pair's advantage and its error, from the expected change in value and the error in that."""
    reward, decay = rows.reward[pair], (1 - gamma) * here
    error += _PER_SUM * (abs(change) + abs(reward) + abs(decay)) + _UNDERFLOW
    if len(rows.reward_error):
        error += rows.reward_error[pair]
    return reward + gamma * change - decay, error


@inlined
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def _two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what rounding lost, by Dekker's split into halves."""
    a_high, b_high = _SPLIT * a - (_SPLIT * a - a), _SPLIT * b - (_SPLIT * b - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
