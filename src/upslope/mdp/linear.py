"""The values of one deterministic policy: the linear system  (I - γP) v = r.

BiCGSTAB solves it, preconditioned by an incomplete factorisation in the order in which probability
flows. That factorisation is exact for queues, trees and certain moves, and close for grids. Where
it makes no headway, a sparse LU takes over.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upslope.mdp.bellman import noise
from upslope.mdp.compiled import inlined, kernel, reordering_kernel
from upslope.mdp.rows import INDEX, Rows

LUMPING = 0.9  # the share of dropped fill that goes to the diagonal; all of it is too fragile
LONG_ROW = 16  # longer rows are not searched for the way back, which costs their length squared
KRYLOV_STEPS = 300  # about the cost of a sparse LU on a grid
MOST_LU_WORK = 4e12  # states times bandwidth squared; a 1,500 x 1,500 grid is just within it
NONE = np.iinfo(INDEX).max


class Triangle(NamedTuple):
    first: np.ndarray
    column: np.ndarray
    entry: np.ndarray


class System(NamedTuple):
    """`diagonal - lower - upper`: the matrix in flow order, each row divided by its pivot."""

    order: np.ndarray
    pivot: np.ndarray
    diagonal: np.ndarray
    lower: Triangle
    upper: Triangle


class LinearSolver:
    """Evaluates one policy after another, and remembers whether the model needs the LU."""

    def __init__(self) -> None:
        self._direct = False

    def __call__(
        self, rows: Rows, gamma: float, choice: np.ndarray, guess: np.ndarray, target: float
    ) -> np.ndarray:
        """Values whose residual is at most `target`, or as small as it would get."""
        values = guess.copy()
        system = _system(rows, gamma, choice, values)
        factors = _lu(system) if self._direct else None
        residual = _residual(rows, gamma, choice, values)
        while (size := float(np.abs(residual).max())) > max(target, noise(values)):
            right = residual[system.order] / system.pivot / size
            change = factors(right) if factors else _krylov(system, right, 0.3 * target / size)
            attempt = values.copy()
            attempt[system.order] += size * change
            left = _residual(rows, gamma, choice, attempt)
            if np.abs(left).max() < 0.5 * size:
                values, residual = attempt, left
            elif factors or size < 16 * noise(values) or not (factors := _lu(system)):
                break
        self._direct = factors is not None
        return values


def _system(rows: Rows, gamma: float, choice: np.ndarray, values: np.ndarray) -> System:
    """Set up the system, and set `values` where the policy stays put: those need no solving."""
    n_states = rows.n_states
    likely, order = np.empty(n_states, INDEX), np.empty(n_states, INDEX)
    size = _likely_successors(rows, choice, likely)
    stays = np.flatnonzero(likely == NONE)
    values[stays] = rows.reward[choice[stays]] / (1 - gamma) if gamma < 1 else 0
    rank = np.full(n_states, NONE, INDEX)
    _flow_order(likely, order, rank)
    rank[stays] = NONE
    lower, upper = (
        Triangle(np.zeros(n_states + 1, INDEX), np.empty(size, INDEX), np.empty(size))
        for _ in range(2)
    )
    system = System(order, np.empty(n_states), np.empty(n_states), lower, upper)
    _factor(rows, gamma, choice, rank, system, np.zeros(n_states, INDEX), np.empty((2, n_states)))
    return system


def _krylov(system: System, right: np.ndarray, reduction: float) -> np.ndarray:
    vectors = np.zeros((7, len(right)))
    solution, residual, shadow = vectors[:3]
    _solve_lower(system.lower, right, residual)
    # The usual shadow, the first residual, breaks down when the residual drifts off its support.
    np.random.default_rng(0).random(out=shadow)
    scalars = np.ones(3)
    goal = max(reduction, 1e-13) * math.sqrt(_dot(residual, residual))
    for _ in range(KRYLOV_STEPS):
        if not goal < _bicgstab_step(system, vectors, scalars, goal) < math.inf:
            break
    _solve_upper(system.upper, solution, solution)
    return solution


def _lu(system: System) -> Callable[[np.ndarray], np.ndarray] | None:
    """A solver by sparse LU, unless the factors would be too large or are singular in doubles."""
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    n_states = len(system.order)
    matrix = sparse.diags_array(system.diagonal, format="csr")
    for first, column, entry in (system.lower, system.upper):
        matrix -= sparse.csr_array((entry[: first[-1]], column[: first[-1]], first), matrix.shape)
    if n_states**3 > MOST_LU_WORK:
        rank = np.argsort(reverse_cuthill_mckee(matrix))
        row, column = matrix.nonzero()
        if n_states * np.mean(np.abs(rank[row] - rank[column])) ** 2 > MOST_LU_WORK:
            return None
    try:  # the matrix is diagonally dominant, so it needs no pivoting
        options = {"SymmetricMode": True}
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve
    except RuntimeError:
        return None


@kernel
def _residual(rows: Rows, gamma: float, choice: np.ndarray, values: np.ndarray) -> np.ndarray:
    residual = np.empty_like(values)
    for state, pair in enumerate(choice):
        here, change = values[state], 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            change += rows.probability[outcome] * (values[rows.next_state[outcome]] - here)
        residual[state] = rows.reward[pair] + gamma * change - (1 - gamma) * here
    return residual


@kernel
def _likely_successors(rows: Rows, choice: np.ndarray, likely: np.ndarray) -> int:
    """Find where each state most likely moves on to, and count the policy's outcomes."""
    outcomes = 0
    for state, pair in enumerate(choice):
        largest, successor = 0.0, NONE
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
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
    rows: Rows,
    gamma: float,
    choice: np.ndarray,
    rank: np.ndarray,
    system: System,
    slot: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill in `system`. Pivots are sums of what leaves a state, so nothing cancels as γ nears 1."""
    lower, upper = system.lower, system.upper
    leaked, onward = shares[0], shares[1]
    n_lower = n_upper = 0
    for row, state in enumerate(system.order):
        leak = 1.0 if rank[state] == NONE else 1 - gamma
        pair, back, ahead = choice[state], 0.0, 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            column, entry = rank[rows.next_state[outcome]], gamma * rows.probability[outcome]
            if column == NONE:
                leak += entry
            elif column < row:
                n_lower, back = _add(lower, row, n_lower, column, entry, slot), back + entry
            elif column > row:
                n_upper, ahead = _add(upper, row, n_upper, column, entry, slot), ahead + entry
        lower.first[row + 1], upper.first[row + 1] = n_lower, n_upper
        diagonal = leak + back + ahead
        for at in range(lower.first[row], lower.first[row + 1]):
            earlier = lower.column[at]
            dropped = onward[earlier]
            if upper.first[earlier + 1] <= upper.first[earlier] + LONG_ROW:
                dropped = 0.0
                for other in range(upper.first[earlier], upper.first[earlier + 1]):
                    dropped += upper.entry[other] * (upper.column[other] != row)
            leak += lower.entry[at] * (leaked[earlier] + (1 - LUMPING) * dropped)
        system.pivot[row] = leak + ahead
        scale = 1 / (leak + ahead)
        leaked[row], onward[row] = leak * scale, ahead * scale
        system.diagonal[row] = diagonal * scale
        for at in range(lower.first[row], lower.first[row + 1]):
            lower.entry[at] *= scale
        for at in range(upper.first[row], upper.first[row + 1]):
            upper.entry[at] *= scale


@inlined
def _add(part: Triangle, row: int, size: int, column: int, entry: float, slot: np.ndarray) -> int:
    """Add an entry to the row being filled, merging a repeated column; return the new size."""
    at = slot[column]
    if part.first[row] <= at < size and part.column[at] == column:
        part.entry[at] += entry
    else:
        part.column[size], part.entry[size], slot[column] = column, entry, size
        size += 1
    return size


@inlined
def _substitute(part: Triangle, row: int, total: float, solution: np.ndarray) -> None:
    at, end = np.uint64(part.first[row]), np.uint64(part.first[row + 1])
    while at < end:
        total += part.entry[at] * solution[part.column[at]]
        at += np.uint64(1)
    solution[row] = total


@kernel
def _solve_lower(lower: Triangle, right: np.ndarray, solution: np.ndarray) -> None:
    for row in range(len(right)):
        _substitute(lower, row, right[row], solution)


@kernel
def _solve_upper(upper: Triangle, right: np.ndarray, solution: np.ndarray) -> None:
    for row in range(len(right) - 1, -1, -1):
        _substitute(upper, row, right[row], solution)


@kernel
def _apply(system: System, vector: np.ndarray, result: np.ndarray, scratch: np.ndarray) -> None:
    """The preconditioned matrix times a vector, at the cost of one product (Eisenstat's trick)."""
    _solve_upper(system.upper, vector, scratch)
    for row in range(len(vector)):
        right = vector[row] + (system.diagonal[row] - 2) * scratch[row]
        _substitute(system.lower, row, right, result)
    for row in range(len(vector)):
        result[row] += scratch[row]


@reordering_kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for row in range(len(left)):
        total += left[row] * right[row]
    return total


@kernel
def _move(
    solution: np.ndarray, residual: np.ndarray, step: float, along: np.ndarray, image: np.ndarray
) -> None:
    for row in range(len(solution)):
        solution[row] += step * along[row]
    for row in range(len(solution)):
        residual[row] -= step * image[row]


@kernel
def _bicgstab_step(system: System, vectors: np.ndarray, scalars: np.ndarray, goal: float) -> float:
    """One step of van der Vorst's method; returns the length of the residual."""
    solution, residual, shadow = vectors[0], vectors[1], vectors[2]
    direction, image, second_image, scratch = vectors[3], vectors[4], vectors[5], vectors[6]
    rho, omega = _dot(shadow, residual), scalars[2]
    beta = rho / scalars[0] * scalars[1] / omega
    for row in range(len(solution)):
        direction[row] = residual[row] + beta * (direction[row] - omega * image[row])
    _apply(system, direction, image, scratch)
    alpha = rho / _dot(shadow, image)
    if not math.isfinite(alpha):
        return math.inf
    _move(solution, residual, alpha, direction, image)
    if _dot(residual, residual) > goal * goal:
        _apply(system, residual, second_image, scratch)
        omega = _dot(second_image, residual) / _dot(second_image, second_image)
        _move(solution, residual, omega, residual, second_image)
    scalars[0], scalars[1], scalars[2] = rho, alpha, omega
    return math.sqrt(_dot(residual, residual))
