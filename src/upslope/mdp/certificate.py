"""What proves an answer: bounds on the Bellman residual that hold in exact arithmetic.

Solvers may use any heuristic, since nothing they compute is trusted until it has passed through
here. The advantage of a pair is computed from differences,

    A(s,a) = r(s,a) + γ Σ_s' P(s'|s,a) (v(s') - v(s)) - (1 - γ) v(s),

so its rounding error scales with the rewards and the differences, not with the values.
"""

from typing import NamedTuple

import numpy as np

from upslope.mdp.compiled import in_threads, inlined, kernel
from upslope.mdp.rows import UNIT, Rows, rounding

_PER_TERM, _PER_SUM = float(rounding(1) - rounding(0)), float(rounding(0))
_UNDERFLOW = 1e-300


class Answer(NamedTuple):
    """The optimal values, and the values of `choice`, are within `error_bound` of `values`."""

    values: np.ndarray
    choice: np.ndarray
    error_bound: float
    iterations: int
    bias: np.ndarray | None = None


def residuals(
    rows: Rows, gamma: float, values: np.ndarray, choice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each state: a floor under the chosen pair's advantage, and a ceiling over every pair's."""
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
    base: np.ndarray | float, low: np.ndarray | float, high: np.ndarray | float
) -> tuple[np.ndarray, float]:
    """The middle of `base + [low, high]`, and how far any point of it can be from that."""
    values = np.asarray(base + (low + high) / 2)
    half_width = np.max((high - low) / 2 + 8 * UNIT * (np.abs(low) + np.abs(high)))
    return values, float(half_width + 2 * UNIT * max(values.max(), -values.min()))


@inlined
def _advantage(
    rows: Rows, gamma: float, values: np.ndarray, here: float, pair: int
) -> tuple[float, float]:
    """A pair's advantage, and a bound on the error in it."""
    begin, end = np.uint64(rows.first_outcome[pair]), np.uint64(rows.first_outcome[pair + 1])
    change = size = 0.0
    for outcome in range(begin, end):
        difference = values[rows.next_state[outcome]] - here
        change += rows.probability[outcome] * difference
        size += rows.probability[outcome] * abs(difference)
    reward, decay = rows.reward[pair], (1 - gamma) * here
    error = _PER_TERM * (end - begin) * size + _PER_SUM * (size + abs(reward) + abs(decay))
    if len(rows.reward_error):
        error += rows.reward_error[pair]
    return reward + gamma * change - decay, error + _UNDERFLOW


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
    for state in range(begin, end):
        ceiling = -np.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            advantage, error = _advantage(rows, gamma, values, values[state], pair)
            ceiling = max(ceiling, advantage + error)
            if pair == choice[state]:
                low[state] = advantage - error
        high[state] = ceiling


@kernel
def _shape(rows: Rows, gamma: float, values: np.ndarray, into: Rows, begin: int, end: int) -> None:
    for state in range(begin, end):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            advantage, error = _advantage(rows, gamma, values, values[state], pair)
            into.reward[pair], into.reward_error[pair] = advantage, error
