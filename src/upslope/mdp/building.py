"""Checking a model's numbers and putting them into rows: the step that every reader ends with."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import kernel, reordering_kernel, span
from upslope.core.errors import InputError
from upslope.core.memory import check_memory
from upslope.mdp.model import MDP
from upslope.mdp.names import Names
from upslope.mdp.rows import EXACT, INDEX, UNIT, Rows, rounding, with_endings
from upslope.mdp.threads import in_threads

MOST_STATES = 100_000_000  # and actions
MOST_OUTCOMES = 2_000_000_000
MOST_REWARD = 1e100
BYTES_PER_STATE = 100  # the least that building and solving take
ALWAYS_ROUNDING = 2e-6  # a sum this near 1 passes, which covers single precision


class Pairs(NamedTuple):
    """Rows of outcomes, in order of state and then action."""

    state: np.ndarray
    action: np.ndarray
    first_outcome: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray


def check_size(n_states: int, n_actions: int, n_outcomes: int = 0) -> None:
    """Refuse a model that is empty, beyond the limits, or too large for the memory."""
    sizes = n_states, n_actions, n_outcomes
    limits = MOST_STATES, MOST_STATES, MOST_OUTCOMES
    for kind, size, most in zip(("states", "actions", "outcomes"), sizes, limits, strict=True):
        if size > most:
            raise InputError(f"The model has {size:,} {kind}; the limit is {most:,}.")
    if n_states == 0 or n_actions == 0:
        raise InputError("A model needs at least one state and one action.")
    what = f"A model of {n_states:,} states"
    check_memory(BYTES_PER_STATE * n_states, what, "number its states from 0, without gaps")


def from_outcomes(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    state: np.ndarray,
    action: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
) -> MDP:
    """A model from five columns with an entry for each outcome, in any order."""
    check_size(len(states), len(actions), len(state))
    key = state.astype(np.int64) * len(actions) + action
    if (key[1:] < key[:-1]).any():
        order = stable_order(key)
        key, next_state = key[order], next_state[order]
        probability, reward = probability[order], reward[order]
    first = np.flatnonzero(np.diff(key, prepend=-1))
    owner, action = np.divmod(key[first], len(actions))
    pairs = Pairs(owner, action, np.append(first, len(key)), next_state, probability)
    return assemble(states, actions, pairs, reward, per_outcome=True)


def stable_order(key: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting keys that carry their own positions is ten times as quick."""
    if int(key.max()) >= 2**63 // len(key):
        return np.argsort(key, kind="stable")
    return np.sort(key * len(key) + np.arange(len(key))) % len(key)


def from_episodic_outcomes(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    may_start: np.ndarray,
    *columns: np.ndarray,
) -> MDP:
    """Like `from_outcomes`, with a sixth column that marks the outcomes that end an episode.

    A state that only such outcomes lead to, and in which no episode may start, is terminal whatever
    actions it lists. If any other is entered that way, those outcomes lead to an added state.
    """
    state, action, next_state, probability, reward, ended = columns
    terminal = np.zeros(len(states), np.bool_)
    terminal[next_state[ended & (probability > 0)]] = True
    terminal[next_state[~ended & (probability > 0)]] = False
    terminal &= ~may_start
    if (rerouted := ended & (probability > 0) & ~terminal[next_state]).any():
        next_state = np.where(rerouted, len(states), next_state.astype(np.int64))
        states = [*states, "end" if "end" not in states else "end of episode"]
    kept = (column[~terminal[state]] for column in (state, action, next_state, probability, reward))
    return from_outcomes(states, actions, *kept)


def assemble(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    pairs: Pairs,
    reward: np.ndarray,
    per_outcome: bool,
) -> MDP:
    """A model from rows, with a reward for each pair or for each outcome."""
    first, successor = _indices(pairs.first_outcome), _indices(pairs.next_state)
    rows = Rows(first[:0], first, successor, _doubles(pairs.probability), _doubles(reward), EXACT)
    try:
        rows = _checked_outcomes(rows, len(states), per_outcome)
        _check_rewards(rows, per_outcome)
    except _BadPair as bad:
        pair, problem = bad.args
        place = f"State {states[pairs.state[pair]]!r}, action {actions[pairs.action[pair]]!r}"
        raise InputError(f"{place}: {problem}.") from None
    rows, outcome_reward = _with_mean_rewards(rows) if per_outcome else (rows, None)
    counts = np.bincount(pairs.state, minlength=len(states))
    rows, pair_action = with_endings(rows, counts, pairs.action.astype(np.int32))
    return MDP(Names("state", states), Names("action", actions), rows, pair_action, outcome_reward)


class _BadPair(Exception):
    """Carries a pair's number, and what is wrong with it."""


def _checked_outcomes(rows: Rows, n_states: int, per_outcome: bool) -> Rows:
    """The rows as they are, or renormalised and without their impossible outcomes."""
    first, successor, given = rows.first_outcome, rows.next_state, rows.probability
    if all(in_threads(_are_plain, len(first) - 1, len(given), first, successor, given, n_states)):
        return rows
    if len(successor) and successor.max() >= n_states:
        pair = _pair_of(first, int(successor.argmax()))
        raise _BadPair(pair, "a next state is not one of the states")
    probability = np.empty_like(given)
    if (pair := _renormalise(first, given, probability)) >= 0:
        raise _BadPair(pair, _fault(given[first[pair] : first[pair + 1]]))
    rows = rows._replace(probability=probability, probability_error=UNIT)
    if probability.all():
        return rows
    possible = probability > 0
    return rows._replace(
        first_outcome=_indices(np.concatenate([[0], possible.cumsum()])[first]),
        next_state=successor[possible],
        probability=probability[possible],
        reward=rows.reward[possible] if per_outcome else rows.reward,
    )


def _check_rewards(rows: Rows, per_outcome: bool) -> None:
    reward = rows.reward
    if not max(reward.max(initial=0), -reward.min(initial=0)) <= MOST_REWARD:
        bad = int(np.argmin(np.abs(reward) <= MOST_REWARD))
        raise _BadPair(
            _pair_of(rows.first_outcome, bad) if per_outcome else bad,
            f"the reward is {reward[bad]}; it must be finite, and at most {MOST_REWARD} in size",
        )


def _with_mean_rewards(rows: Rows) -> tuple[Rows, np.ndarray | None]:
    """Turn a reward for each outcome into means; also return the former, if they say more."""
    each, n_pairs = rows.reward, len(rows.first_outcome) - 1
    rows = rows._replace(reward=np.empty(n_pairs), reward_error=np.empty(n_pairs))
    if not any(in_threads(_mean_rewards, n_pairs, len(each), rows, each)):
        return rows._replace(reward_error=EXACT), None
    np.multiply(rows.reward_error, rounding(rows.lengths()), out=rows.reward_error)
    return rows, each


def _indices(array: np.ndarray) -> np.ndarray:
    return np.require(array.view(INDEX) if array.dtype == np.int32 else array, INDEX, ["C", "W"])


def _doubles(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float64, ["C", "W"])


def _pair_of(first: np.ndarray, outcome: int) -> int:
    return int(np.searchsorted(first, outcome, side="right")) - 1


def _fault(row: np.ndarray) -> str:
    if not (row >= 0).all():
        return f"a probability is {row[np.argmin(row >= 0)]}; each must be from 0 to 1"
    return f"the probabilities sum to {row.sum():.10g}, and must sum to 1"


@reordering_kernel
def _are_plain(
    first: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    n_states: int,
    begin: int,
    end: int,
) -> bool:
    """Whether these rows can be used as they are, which is the common case."""
    faults = 0
    for outcome in range(np.uint64(first[begin]), np.uint64(first[end])):
        faults += successor[outcome] >= n_states
    for pair in range(begin, end):
        total = 0.0
        for outcome in span(first, pair):
            total += probability[outcome] if probability[outcome] > 0 else np.inf
        faults += not abs(total - 1) <= 2 * UNIT * (first[pair + 1] - first[pair])
    return faults == 0


@kernel
def _renormalise(first: np.ndarray, given: np.ndarray, probability: np.ndarray) -> int:
    """Divide each row by its sum; return the first row that rounding cannot excuse, or -1."""
    for pair in range(len(first) - 1):
        row, total = given[first[pair] : first[pair + 1]], 0.0
        for entry in row:
            total += entry if entry >= 0 else np.nan
        if not (abs(total - 1) <= ALWAYS_ROUNDING or _is_rounded(row, total)):
            return pair
        for outcome in span(first, pair):
            probability[outcome] = given[outcome] / total
    return -1


@kernel
def _is_rounded(row: np.ndarray, total: float) -> bool:
    """Whether the row could sum to 1 before it was written with three or more decimals."""
    for decimals in range(3, 10):
        scale, written, terms = 10.0**decimals, True, 0
        for entry in row:
            written &= abs(entry * scale - np.rint(entry * scale)) < 1e-7 * scale * entry + 1e-9
            terms += entry > 0
        if written:
            return abs(total - 1) < min(0.499 * terms / scale, 0.005)
    return False


@kernel
def _mean_rewards(rows: Rows, reward: np.ndarray, begin: int, end: int) -> bool:
    """Fill in each mean, and the size of its terms if they differ; return whether any do."""
    any_vary = False
    for pair in range(begin, end):
        first, mean, size, varies = rows.first_outcome[pair], 0.0, 0.0, False
        for outcome in range(first, rows.first_outcome[pair + 1]):
            mean += rows.probability[outcome] * reward[outcome]
            size += rows.probability[outcome] * abs(reward[outcome])
            varies |= reward[outcome] != reward[first]
        rows.reward[pair] = mean if varies else reward[first]
        rows.reward_error[pair] = size if varies else 0.0
        any_vary |= varies
    return any_vary
