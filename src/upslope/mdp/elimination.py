"""Stronger factors of a policy's system: eliminate its states in turn, and drop faint moves.

In reverse Cuthill-McKee order, queues, bands and trees fill in little or not at all. On a grid the
new moves fade quickly with distance, so few need to be kept. Pivots are sums of what leaves a
state (Grassmann, Taksar and Heyman), so nothing cancels as γ nears 1.
"""

from typing import NamedTuple

import numpy as np

from upslope.core.compiling import helper, kernel, span
from upslope.core.memory import memory_limit
from upslope.mdp.flow import NONE
from upslope.mdp.krylov import Entries, System
from upslope.mdp.rows import INDEX, Rows

LUMPING = 0.95  # the share of dropped moves that count as staying put; the rest count as leaving
SHORT_ROW = 4  # up to this many moves are kept however faint, so that thin models come out exact
HUB = 10  # a state with this many times the usual links would tie distant parts together
WORK_PER_CALL = 20_000_000  # between which Ctrl-C gets its turn
HEAD_START = 0.03  # the share of the work that the first rows may borrow
BYTES_PER_ENTRY = 100  # of the memory limit: both triangles, their copies, and room for the rest


class _Scratch(NamedTuple):
    weight: np.ndarray
    """Of the present row's move to each state; 0 where it has none."""
    earlier: np.ndarray
    """Its moves to states that are gone, with the earliest last."""
    later: np.ndarray
    leaked: np.ndarray
    """For each state that is gone, the chance of leaving before a later state is reached."""
    work: np.ndarray
    """The multiplications so far, and the moves dropped."""


class Elimination:
    """One policy's moves, in the order in which to eliminate its states."""

    def __init__(self, rows: Rows, gamma: float, choice: np.ndarray, stays: np.ndarray) -> None:
        size, lengths = rows.n_states, rows.first_outcome[choice + 1] - rows.first_outcome[choice]
        self._moves, self._leak = Entries.empty(size, int(lengths.sum())), np.empty(size)

        def collect(order: np.ndarray) -> None:
            rank, slot = np.empty(size, INDEX), np.zeros(size, INDEX)
            rank[order] = np.arange(size)
            rank[stays] = NONE
            _collect(rows, gamma, choice, order, rank, slot, self._moves, self._leak)

        collect(np.arange(size, dtype=INDEX))
        self._order = _banded_order(self._moves)
        collect(self._order)

    def factor(self, faint: float, most_work: float) -> tuple[System, bool] | None:
        """The system, and whether its factors are exact; None if they take too much.

        A move is dropped if it is less than the share `faint` of all that leaves its state.
        """
        size, moves, row = len(self._order), self._moves, 0
        lower, upper = (Entries.empty(size, len(moves.entry) + 4 * size) for _ in range(2))
        earlier, later = np.empty((2, size), INDEX)
        scratch = _Scratch(np.zeros(size), earlier, later, np.empty(size), np.zeros(2))
        system = System(self._order, np.empty(size), self._leak, lower, upper, moves)
        most_entries = min(memory_limit() / BYTES_PER_ENTRY, 2**30)
        while row < size:
            # Work that runs ahead of its share will not fit, so it is given up early.
            allowed, spent = most_work * min(HEAD_START + row / size, 1), scratch.work[0]
            if spent > allowed or max(lower.first[row], upper.first[row]) > most_entries:
                return None
            lower, upper = _with_room(lower, row), _with_room(upper, row)
            system = system._replace(lower=lower, upper=upper)
            row = _eliminate(system, faint, scratch, row, min(allowed, spent + WORK_PER_CALL))
        pivots = np.pad(np.repeat(system.pivot, np.diff(moves.first)), (0, 2), constant_values=1)
        scaled = moves._replace(entry=moves.entry[: len(pivots)] / pivots)
        return system._replace(diagonal=self._leak / system.pivot, moves=scaled), not scratch.work[
            1
        ]


def _with_room(part: Entries, row: int) -> Entries:
    """A row may move to every state, so that many entries must be free before it is begun."""
    size, used = len(part.first), int(part.first[row])
    if used + size + 2 <= len(part.entry):
        return part
    larger = Entries.empty(0, 2 * (used + size))._replace(first=part.first)
    larger.column[:used], larger.entry[:used] = part.column[:used], part.entry[:used]
    return larger


def _banded_order(moves: Entries) -> np.ndarray:
    """Reverse Cuthill-McKee, with hubs, such as a state that all others can reset to, last."""
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size, column = len(moves.first) - 1, moves.column[: moves.first[-1]].view(np.int32)
    pattern = np.ones(len(column), np.bool_), column, moves.first.view(np.int32)
    links = sparse.csr_array(pattern, (size, size))
    links = links + links.T
    counts = np.diff(links.indptr)
    is_hub = counts > HUB * (1 + counts.mean())
    others = np.flatnonzero(~is_hub)
    order = reverse_cuthill_mckee(links[others][:, others] if is_hub.any() else links, True)
    return np.concatenate([others[order], np.flatnonzero(is_hub)]).astype(INDEX)


@kernel
def _collect(
    rows: Rows,
    gamma: float,
    choice: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    slot: np.ndarray,
    moves: Entries,
    leak: np.ndarray,
) -> None:
    """List each state's moves to others, once each, and what leaves the system from it."""
    count = 0
    for row in range(len(order)):
        leak[row] = 1.0 if rank[order[row]] == NONE else 1 - gamma
        for outcome in span(rows.first_outcome, choice[order[row]]):
            column, entry = rank[rows.next_state[outcome]], gamma * rows.probability[outcome]
            if column == NONE:
                leak[row] += entry
            elif slot[column] > moves.first[row]:  # one past where this row has listed it
                moves.entry[slot[column] - 1] += entry
            elif column != row:
                moves.column[count], moves.entry[count] = column, entry
                count += 1
                slot[column] = count
        moves.first[row + 1] = count


@kernel
def _eliminate(system: System, faint: float, scratch: _Scratch, begin: int, pause: float) -> int:
    """Factor rows from `begin` until the work passes `pause`; return the first that is left."""
    lower, upper, size = system.lower, system.upper, len(system.pivot)
    for row in range(begin, size):
        free = min(len(lower.entry) - lower.first[row], len(upper.entry) - upper.first[row])
        if free < size + 3 or scratch.work[0] > pause:
            return row
        n_later, leak, dropped = _follow_earlier(system, faint, scratch, row)
        leaving, kept, count = leak + dropped, 0.0, np.uint64(upper.first[row])
        for place in range(n_later):
            leaving += scratch.weight[scratch.later[place]]
        for place in range(n_later):
            column = scratch.later[place]
            weight, scratch.weight[column] = scratch.weight[column], 0.0
            if weight < faint * leaving and n_later > SHORT_ROW:
                dropped += weight
            else:
                upper.column[count], upper.entry[count] = column, weight
                count, kept = count + np.uint64(1), kept + weight
        upper.first[row + 1] = count
        scratch.work[1] += dropped > 0
        leak += (1 - LUMPING) * dropped
        system.pivot[row] = pivot = leak + kept
        scratch.leaked[row] = leak / pivot
        for at in span(lower.first, row):
            lower.entry[at] /= pivot
        for at in span(upper.first, row):
            upper.entry[at] /= pivot
    return size


@helper
def _follow_earlier(
    system: System, faint: float, scratch: _Scratch, row: int
) -> tuple[int, float, float]:
    """Replace the row's moves to states that are gone by where those lead.

    Returns how many later states it then moves to, what leaves the system, and what was dropped.
    """
    lower, weight = system.lower, scratch.weight
    leak = leaving = system.diagonal[row]
    for at in span(system.moves.first, row):
        leaving += system.moves.entry[at]
    weight[row] = 1.0  # so that coming back is never listed as a move
    n_earlier, n_later = _add(system.moves, row, 1.0, scratch, row, 0, 0)
    dropped, count = 0.0, np.uint64(lower.first[row])
    while n_earlier:
        n_earlier -= 1
        gone = scratch.earlier[n_earlier]
        share, weight[gone] = weight[gone], 0.0
        if share < faint * leaving and count >= lower.first[row] + SHORT_ROW:
            dropped += share
            continue
        lower.column[count], lower.entry[count] = gone, share
        count, leak = count + np.uint64(1), leak + share * scratch.leaked[gone]
        n_earlier, n_later = _add(system.upper, gone, share, scratch, row, n_earlier, n_later)
    weight[row], lower.first[row + 1] = 0.0, count
    return n_later, leak, dropped


@helper
def _add(
    source: Entries,
    of: int,
    share: float,
    scratch: _Scratch,
    row: int,
    n_earlier: int,
    n_later: int,
) -> tuple[int, int]:
    """Add a share of a row of `source` to the present row, and list the moves that are new."""
    weight, earlier, work = scratch.weight, scratch.earlier, 0
    for at in span(source.first, of):
        column, added = source.column[at], share * source.entry[at]
        if weight[column] == 0 and added > 0:
            if column > row:
                scratch.later[n_later], n_later = column, n_later + 1
            else:
                place, n_earlier = n_earlier, n_earlier + 1
                while place > 0 and earlier[place - 1] < column:
                    earlier[place], place, work = earlier[place - 1], place - 1, work + 1
                earlier[place] = column
        weight[column] += added
        work += 1
    scratch.work[0] += work
    return n_earlier, n_later
