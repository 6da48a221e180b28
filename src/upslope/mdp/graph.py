"""Questions about a model that depend only on which moves are possible."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from upslope.core.compiling import kernel, span
from upslope.mdp.rows import Rows, leaves, restrict


class Components(NamedTuple):
    """The maximal end components: sets of states in which a policy can stay, and roam, forever."""

    group: np.ndarray
    """A number for each state, shared within a component; a state outside all has its own."""
    inside: np.ndarray
    """Marks the pairs that cannot leave their state's component."""
    member: np.ndarray
    """Marks the states that are in a component."""


class Graph:
    """A model with, for each state, the pairs that can lead to it."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.owners = rows, rows.owners()
        incoming = _pattern(rows, rows.first_outcome).tocsc()
        self._incoming = incoming.indptr.astype(np.int64), incoming.indices.astype(np.uint32)

    def ways_to(self, goal: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """For each state, an allowed pair that can bring it nearer to a state marked as `goal`.

        It is -1 for the goals themselves, and for states from which none can be reached.
        """
        allowed = np.ones(self.rows.n_pairs, np.bool_) if allowed is None else allowed
        way = np.full(self.rows.n_states, -1)
        queue, arrived = np.empty_like(way), int(goal.sum())
        queue[:arrived] = np.flatnonzero(goal)
        _search(self.rows, self.owners, *self._incoming, allowed, goal.copy(), queue, arrived, way)
        return way

    def stuck(self, goal: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Marks the states from which this policy cannot reach a goal."""
        chosen = np.zeros(self.rows.n_pairs, np.bool_)
        chosen[choice] = True
        return (self.ways_to(goal, chosen) < 0) & ~goal

    def end_components(self, allowed: np.ndarray) -> Components:
        """The end components that can be formed from the allowed pairs."""
        rows = self.rows
        loops = allowed & ~leaves(rows, np.arange(rows.n_states))
        moves = allowed & ~loops
        while True:
            left = np.bincount(self.owners[moves], minlength=rows.n_states)
            _drop_dead_ends(self.owners, *self._incoming, moves, left, np.empty_like(left))
            kept, _ = restrict(rows, moves)
            links = _pattern(kept, kept.first_outcome[kept.first_pair])
            links.sum_duplicates()
            group = connected_components(links, connection="strong")[1].astype(np.int64)
            leaving = moves & leaves(rows, group)
            if not leaving.any():
                member = np.zeros(rows.n_states, np.bool_)
                member[self.owners[moves | loops]] = True
                return Components(group, moves | loops, member)
            moves &= ~leaving


def _pattern(rows: Rows, first: np.ndarray) -> sparse.csr_array:
    arrays = np.ones(rows.n_outcomes, np.bool_), rows.next_state.astype(np.int32), first
    return sparse.csr_array(arrays, shape=(len(first) - 1, rows.n_states))


@kernel
def _search(
    rows: Rows,
    owners: np.ndarray,
    first_incoming: np.ndarray,
    incoming: np.ndarray,
    allowed: np.ndarray,
    found: np.ndarray,
    queue: np.ndarray,
    count: int,
    way: np.ndarray,
) -> None:
    for place in range(len(queue)):
        if place == count:
            return
        for at in span(first_incoming, queue[place]):
            state = owners[incoming[at]]
            if found[state] or not allowed[incoming[at]]:
                continue
            # Any way would arrive in the end, but one that relies on slipping could take ages.
            largest = 0.0
            for pair in span(rows.first_pair, state):
                if not allowed[pair]:
                    continue
                nearer = 0.0
                for outcome in span(rows.first_outcome, pair):
                    nearer += rows.probability[outcome] * found[rows.next_state[outcome]]
                if nearer > largest:
                    largest, way[state] = nearer, pair
            queue[count], found[state] = state, True
            count += 1


@kernel
def _drop_dead_ends(
    owners: np.ndarray,
    first_incoming: np.ndarray,
    incoming: np.ndarray,
    moves: np.ndarray,
    left: np.ndarray,
    dead: np.ndarray,
) -> None:
    """Unmark each move that can lead to a state with none left, which spares a round per state."""
    count = 0
    for state in range(len(left)):
        dead[count], count = state, count + (left[state] == 0)
    while count:
        count -= 1
        for at in span(first_incoming, dead[count]):
            pair = incoming[at]
            if moves[pair]:
                moves[pair] = False
                left[owners[pair]] -= 1
                if left[owners[pair]] == 0:
                    dead[count], count = owners[pair], count + 1
