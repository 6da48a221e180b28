"""A head start for grids, mazes and other models in which value has far to travel.

Policy iteration carries news of a distant goal only a few states a round. Here states are ranked
by their distance from the best ones, and Gauss-Seidel sweeps a window that slides outwards as the
states at its near edge settle. Each state is updated a bounded number of times, from the cache.
"""

import math

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.compiled import inlined, kernel
from upslope.mdp.rows import INDEX, Rows

WINDOW = 32  # layers of equal distance
PATIENCE = 64  # sweeps in a row that settle no layer, after which the rest gets a single sweep
LIKELY = 0.25  # an outcome counts as a way somewhere at this share of its pair's likeliest
UPDATES_PER_CALL = 2_000_000  # between which Ctrl-C and the progress bar get their turn


def propagate(rows: Rows, gamma: float, target: float, progress: Progress) -> np.ndarray:
    """Values whose residual is about `target` if moves are purposeful, and a fair guess if not."""
    n_states = rows.n_states
    values, first_way = np.empty(n_states), np.zeros(n_states + 1, INDEX)
    ways = np.empty(rows.n_outcomes, INDEX)
    stays = np.zeros(n_states, np.bool_)
    _find_ways(rows, values, stays, first_way, ways)
    best = np.flatnonzero(values == values.max()).astype(INDEX)
    # Most states then start with no residual, and stay so unless news reaches them.
    typical = np.median(values[:: 1 + n_states // 1000])
    values = np.where(stays, values, typical) / (1 - gamma)
    order, first_in_layer = _layers(*_reverse(first_way, ways), best)
    layer, stalled = 0, 0
    while layer < len(first_in_layer) - 1:
        progress(first_in_layer[layer], n_states, "spreading values")
        layer, stalled = _slide(rows, gamma, values, order, first_in_layer, target, layer, stalled)
    return values


@kernel
def _find_ways(
    rows: Rows, best_reward: np.ndarray, stays: np.ndarray, first: np.ndarray, ways: np.ndarray
) -> None:
    """List each state's likely successors, and note its best reward and whether it can move."""
    count = 0
    listed_for = np.full(len(stays), len(stays), INDEX)
    for state in range(len(stays)):
        best, listed_for[state] = -math.inf, state
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            best, largest = max(best, rows.reward[pair]), 0.0
            begin, end = rows.first_outcome[pair], rows.first_outcome[pair + 1]
            for outcome in range(begin, end):
                if rows.next_state[outcome] != state:
                    largest = max(largest, rows.probability[outcome])
            for outcome in range(begin, end):
                successor = rows.next_state[outcome]
                if rows.probability[outcome] >= LIKELY * largest and listed_for[successor] != state:
                    ways[count], listed_for[successor] = successor, state
                    count += 1
        best_reward[state], stays[state], first[state + 1] = best, count == first[state], count


@kernel
def _reverse(first: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_states = len(first) - 1
    first_source, sources = np.zeros(n_states + 2, INDEX), np.empty(first[n_states], INDEX)
    for way in range(first[n_states]):
        first_source[ways[way] + 2] += 1
    for state in range(n_states):
        first_source[state + 2] += first_source[state + 1]
    for state in range(n_states):
        for way in range(first[state], first[state + 1]):
            sources[first_source[ways[way] + 1]] = state
            first_source[ways[way] + 1] += 1
    return first_source[:-1], sources


@kernel
def _layers(
    first_source: np.ndarray, sources: np.ndarray, best: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Search breadth first, backwards from `best` and then from each state not yet found."""
    n_states = len(first_source) - 1
    order, first_in_layer = np.empty(n_states, INDEX), np.zeros(n_states + 1, INDEX)
    found = np.zeros(n_states, np.bool_)
    for place, state in enumerate(best):
        order[place], found[state] = state, True
    count, layers, unfound = len(best), 0, 0
    while first_in_layer[layers] < n_states:
        if count == first_in_layer[layers]:
            while found[unfound]:
                unfound += 1
            order[count], found[unfound] = unfound, True
            count += 1
        layers += 1
        first_in_layer[layers] = count
        for place in range(first_in_layer[layers - 1], first_in_layer[layers]):
            for way in range(first_source[order[place]], first_source[order[place] + 1]):
                if not found[sources[way]]:
                    order[count], found[sources[way]] = sources[way], True
                    count += 1
    return order, first_in_layer[: layers + 1]


@inlined
def _update(rows: Rows, gamma: float, values: np.ndarray, state: int) -> float:
    """Back one state up in place, with its own loops solved out; return the change."""
    old, best = values[state], -math.inf
    for pair in range(np.uint64(rows.first_pair[state]), np.uint64(rows.first_pair[state + 1])):
        at = np.uint64(rows.first_outcome[pair])
        end = np.uint64(rows.first_outcome[pair + np.uint64(1)])
        expected = 0.0
        while at < end:
            expected += rows.probability[at] * values[rows.next_state[at]]
            at += np.uint64(1)
        best = max(best, rows.reward[pair] + gamma * expected)
    values[state] = best
    return abs(best - old)


@kernel
def _slide(
    rows: Rows,
    gamma: float,
    values: np.ndarray,
    order: np.ndarray,
    first_in_layer: np.ndarray,
    target: float,
    near: int,
    stalled: int,
) -> tuple[int, int]:
    """Slide the window on from layer `near` for a while; return the new `near` and `stalled`."""
    layers, updates = len(first_in_layer) - 1, 0
    while near < layers and updates < UPDATES_PER_CALL:
        far, settled = min(near + WINDOW, layers), near
        for layer in range(near, far):
            change = 0.0
            for place in range(first_in_layer[layer], first_in_layer[layer + 1]):
                change = max(change, _update(rows, gamma, values, order[place]))
            if settled == layer and change <= target:
                settled += 1
        updates += np.int64(first_in_layer[far]) - np.int64(first_in_layer[near])
        stalled = 0 if settled > near else stalled + 1
        near = far if stalled > PATIENCE else max(settled, near + 1)
    return near, stalled
