"""A head start for grids, mazes and other models in which value has far to travel.

Policy iteration carries news of a distant goal only a few states a round. Here states are ranked
by their distance from the best ones, and Gauss-Seidel sweeps a window that slides outwards as the
states at its near edge settle. Each state is updated a bounded number of times, from the cache.
"""

from bisect import bisect

import numpy as np

from upslope.core.compiling import allocating_kernel, kernel, span
from upslope.core.result import Progress
from upslope.mdp.bellman import update_in_order
from upslope.mdp.rows import INDEX, Rows

WINDOW = 48  # layers of equal distance
LEAST_WINDOW = 512  # states, so that thin layers do not mean a call for each
SLOW = 0.8  # the window waits for its near edge only while each sweep shrinks the change by this
HURRY = 8  # otherwise it moves on by one part in this many
LEAST_LAYERS = 24  # with fewer, nothing is far away
LEAST_STATES = 100  # a smaller model gains microseconds, and would compile for a second
LIKELY = 0.25  # an outcome counts as a way somewhere at this share of its pair's likeliest


def propagate(
    rows: Rows, gamma: float, best_reward: np.ndarray, target: float, progress: Progress
) -> np.ndarray | None:
    """Values whose residual is about `target` if moves are purposeful, and a fair guess if not.

    None where there is no news to carry far: most states have a reward of their own to go by, or
    all are near the best ones.
    """
    n_states, sample = rows.n_states, np.sort(best_reward[:: 1 + rows.n_states // 200])
    typical = sample[len(sample) // 2]
    if n_states < LEAST_STATES or 2 * np.count_nonzero(sample == typical) <= len(sample):
        return None
    first_way, ways = np.zeros(n_states + 1, INDEX), np.empty(rows.n_outcomes, INDEX)
    _find_ways(rows, first_way, ways, np.full(n_states, n_states, INDEX))
    best = np.flatnonzero(best_reward == best_reward.max()).astype(INDEX)
    order, first_in_layer = _layers(*_reverse(first_way, ways), best)
    if len(first_in_layer) < LEAST_LAYERS:
        return None
    # Most states then start with no residual, and stay so unless news reaches them.
    stays = first_way[1:] == first_way[:-1]
    values = np.where(stays, best_reward, typical) / (1 - gamma)
    changes, near, edge = np.empty(n_states), 0, np.inf
    layers = first_in_layer.tolist()
    while near < n_states:
        progress(near, n_states, "spreading values")
        far = layers[min(bisect(layers, near) + WINDOW, len(layers) - 1)]
        far = min(max(far, near + LEAST_WINDOW), n_states)
        update_in_order(rows, gamma, values, order[near:far], changes)
        settled = _count_settled(changes[: far - near], target)
        before, edge = edge, changes[: 1 + (far - near) // HURRY].max()
        if edge > SLOW * before and edge > target:
            settled, edge = max(settled, 1 + (far - near) // HURRY), np.inf
        near += settled
    return values


@kernel
def _count_settled(changes: np.ndarray, target: float) -> int:
    count = 0
    while count < len(changes) and changes[count] <= target:
        count += 1
    return count


@kernel
def _find_ways(rows: Rows, first: np.ndarray, ways: np.ndarray, listed_for: np.ndarray) -> None:
    """List the likely successors of each state, once each."""
    count = 0
    for state in range(len(listed_for)):
        listed_for[state] = state
        for pair in span(rows.first_pair, state):
            largest = 0.0
            for outcome in span(rows.first_outcome, pair):
                moves = rows.next_state[outcome] != state
                largest = max(largest, rows.probability[outcome] * moves)
            for outcome in span(rows.first_outcome, pair):
                successor = rows.next_state[outcome]
                if rows.probability[outcome] >= LIKELY * largest and listed_for[successor] != state:
                    ways[count], listed_for[successor] = successor, state
                    count += 1
        first[state + 1] = count


@allocating_kernel
def _reverse(first: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_states = len(first) - 1
    first_source, sources = np.zeros(n_states + 2, INDEX), np.empty(first[n_states], INDEX)
    for way in range(first[n_states]):
        first_source[ways[way] + 2] += 1
    for state in range(n_states):
        first_source[state + 2] += first_source[state + 1]
    for state in range(n_states):
        for way in span(first, state):
            sources[first_source[ways[way] + 1]] = state
            first_source[ways[way] + 1] += 1
    return first_source[:-1], sources


@allocating_kernel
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
            for way in span(first_source, order[place]):
                if not found[sources[way]]:
                    order[count], found[sources[way]] = sources[way], True
                    count += 1
    return order, first_in_layer[: layers + 1]
