"""The cheapest factors of a policy's system: no fill, in the order in which probability flows.

They are exact for certain moves and for trees that drain to their root, and close for purposeful
moves on a grid.
"""

import numpy as np

from upslope.core.compiling import kernel, span
from upslope.mdp.krylov import Entries, System
from upslope.mdp.rows import INDEX, Rows

LUMPING = 0.8  # the share of dropped fill that goes to the diagonal; all of it is too fragile
FEW_ENTRIES = 4  # longer rows are not searched for the way back, which costs their length squared
NONE = np.iinfo(INDEX).max


class FlowFactors:
    """Factors one policy after another in the same memory."""

    def __init__(self, rows: Rows, gamma: float, work: np.ndarray) -> None:
        self._rows, self._gamma, self._work, size = rows, gamma, work, rows.n_states
        arrays = np.empty(size, INDEX), np.empty(size), np.empty(size)
        self._system = System(*arrays, Entries.empty(size, 0), Entries.empty(size, 0))

    def __call__(self, choice: np.ndarray) -> tuple[System, np.ndarray]:
        """The system, and the states in which the policy stays put.

        Their values are known, so moves to them count as leaving.
        """
        rows, system = self._rows, self._system
        likely, rank = np.empty(rows.n_states, INDEX), np.full(rows.n_states, NONE, INDEX)
        size = _likely_successors(rows, choice, likely)
        if size + 2 > len(system.lower.entry):
            lower, upper = (Entries.empty(rows.n_states, size + size // 8) for _ in range(2))
            system = self._system = system._replace(lower=lower, upper=upper)
        _flow_order(likely, system.order, rank)
        stays = np.flatnonzero(likely == NONE)
        rank[stays] = NONE
        _factor(rows, self._gamma, choice, rank, system, self._work)
        return system, stays


@kernel
def _likely_successors(rows: Rows, choice: np.ndarray, likely: np.ndarray) -> int:
    """Find where each state most likely moves on to, and count the policy's outcomes."""
    outcomes = 0
    for state, pair in enumerate(choice):
        largest, successor = 0.0, NONE
        for outcome in span(rows.first_outcome, pair):
            if rows.probability[outcome] > largest and rows.next_state[outcome] != state:
                largest, successor = rows.probability[outcome], rows.next_state[outcome]
            outcomes += 1
        likely[state] = successor
    return outcomes


@kernel
def _flow_order(likely: np.ndarray, order: np.ndarray, rank: np.ndarray) -> None:
    """Put each state before its likely successor, as far as cycles allow."""
    free = len(order)
    for first in range(len(order)):
        state, length = first, 0
        while state != NONE and rank[state] == NONE:
            rank[state], state, length = 0, likely[state], length + 1
        free -= length
        state = first
        for place in range(free, free + length):
            order[place], rank[state], state = state, place, likely[state]


@kernel
def _factor(
    rows: Rows, gamma: float, choice: np.ndarray, rank: np.ndarray, system: System, work: np.ndarray
) -> None:
    """Fill in `system`. Pivots are sums of what leaves a state, so nothing cancels as γ nears 1."""
    lower, upper, leaked, onward = system.lower, system.upper, work[0], work[1]
    n_lower = n_upper = np.uint64(0)
    for row in range(len(rank)):
        state, back, ahead = system.order[row], 0.0, 0.0
        leak = 1.0 if rank[state] == NONE else 1 - gamma
        for outcome in span(rows.first_outcome, choice[state]):
            column, entry = rank[rows.next_state[outcome]], gamma * rows.probability[outcome]
            if column < row:
                lower.column[n_lower], lower.entry[n_lower] = column, entry
                n_lower, back = n_lower + np.uint64(1), back + entry
            elif column == NONE:
                leak += entry
            elif column > row:
                upper.column[n_upper], upper.entry[n_upper] = column, entry
                n_upper, ahead = n_upper + np.uint64(1), ahead + entry
        lower.first[row + 1], upper.first[row + 1] = n_lower, n_upper
        diagonal = leak + back + ahead
        for at in span(lower.first, row):
            earlier = lower.column[at]
            dropped = onward[earlier]
            if n_lower <= lower.first[row] + FEW_ENTRIES:
                dropped = 0.0
                for other in span(upper.first, earlier):
                    dropped += upper.entry[other] * (upper.column[other] != row)
            leak += lower.entry[at] * (leaked[earlier] + (1 - LUMPING) * dropped)
        system.pivot[row], scale = leak + ahead, 1 / (leak + ahead)
        leaked[row], onward[row] = leak * scale, ahead * scale
        system.diagonal[row] = diagonal * scale
        for at in span(lower.first, row):
            lower.entry[at] *= scale
        for at in span(upper.first, row):
            upper.entry[at] *= scale
