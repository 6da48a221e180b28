"""The values of one deterministic policy: the linear system  (I - γP) v = r.

BiCGSTAB solves it, preconditioned by an incomplete factorisation in the order in which probability
flows. That factorisation is exact for queues, trees and certain moves, and close for grids. Where
it makes slow headway, a sparse LU takes over.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from upslope.core.compiling import inlined, kernel, reordering_kernel, span
from upslope.mdp.bellman import noise
from upslope.mdp.rows import INDEX, Rows

LUMPING = 0.8  # the share of dropped fill that goes to the diagonal; all of it is too fragile
FEW_ENTRIES = 4  # longer rows are not searched for the way back, which costs their length squared
DEEPEST = 1e-13  # the most that one run of BiCGSTAB is asked to reduce its residual
CHEAPEST_LU = 50  # in BiCGSTAB steps
MOST_STEPS = 3000  # of one run
MOST_BANDWIDTH = 3000  # beyond which an LU would take many minutes and gigabytes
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
    """Evaluates policies on one set of transitions, reusing its memory and its last factors."""

    def __init__(self, rows: Rows, gamma: float) -> None:
        self._rows, self._gamma, size = rows, gamma, rows.n_states
        self._system = System(
            np.empty(size, INDEX), np.empty(size), np.empty(size), *_triangles(size, 0)
        )
        self._work, self._shadow = np.empty((6, size)), _shadow(size)
        self._choice, self._stays, self._steps = np.empty(0, INDEX), np.empty(0, np.intp), 0
        self._lu: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(
        self, reward: np.ndarray, choice: np.ndarray, guess: np.ndarray, target: float
    ) -> np.ndarray:
        """Values whose residual is at most `target`, or as small as it would get."""
        if not np.array_equal(choice, self._choice):
            self._set_up(choice)
        rows, gamma, system = self._rows.paying(reward), self._gamma, self._system
        values, residual = guess.copy(), np.empty_like(guess)
        values[self._stays] = reward[choice[self._stays]] / (1 - gamma) if gamma < 1 else 0
        size, caution = _residual(rows, gamma, choice, values, residual), 0.3
        while size > max(target, noise(values)):
            attempt, left = values.copy(), np.empty_like(values)
            if self._lu:
                attempt, converged = values + self._lu(residual), False
            else:
                right = residual.take(system.order) / system.pivot / size
                change, converged = self._krylov(right, caution * target / size)
                _correct(attempt, system.order, size, change)
            if is_better := (smaller := _residual(rows, gamma, choice, attempt, left)) < size / 2:
                values, residual, size = attempt, left, smaller
            if is_better and (converged or self._lu):
                continue
            if self._lu or size < max(target, 16 * noise(values)):
                break
            if converged and caution * target > DEEPEST * size:
                caution /= 1000  # the preconditioner made the residual look smaller than it is
            elif not (self._factor_fully() or is_better):
                break
        return values

    def _set_up(self, choice: np.ndarray) -> None:
        rows, system = self._rows, self._system
        likely, rank = np.empty(rows.n_states, INDEX), np.full(rows.n_states, NONE, INDEX)
        size = _likely_successors(rows, choice, likely)
        if size + 2 > len(system.lower.entry):
            lower, upper = _triangles(rows.n_states, size + size // 8)
            system = self._system = system._replace(lower=lower, upper=upper)
        _flow_order(likely, system.order, rank)
        # Where the policy stays put the value is known, so moves to there count as leaving.
        self._choice, self._stays = choice.copy(), np.flatnonzero(likely == NONE)
        rank[self._stays], self._steps = NONE, 0
        _factor(rows, self._gamma, choice, rank, system, self._work)
        self._lu = None
        for of_last_policy in ("_matrix", "_lu_steps"):
            vars(self).pop(of_last_policy, None)

    def _krylov(self, right: np.ndarray, reduction: float) -> tuple[np.ndarray, bool]:
        """Solve by BiCGSTAB, or stop with False where an LU promises to be quicker."""
        system, vectors, scalars = self._system, self._work, np.ones(3)
        solution, residual = vectors[:2]
        vectors[:] = 0
        _solve_lower(system.lower, right, residual)
        first = least = math.sqrt(_dot(residual, residual))
        goal = max(reduction, DEEPEST) * first
        for steps in range(1, MOST_STEPS):
            length = _bicgstab_step(system, self._shadow, vectors, scalars, goal)
            least, self._steps = min(least, length), self._steps + 1
            if not goal < length < math.inf:
                break
            remaining = steps * math.log(least / goal) / max(math.log(first / least), 1e-9)
            # Convergence tends to slow down, and a forecast from few steps is not to be trusted.
            cost = min(max(1.5 * remaining, self._steps / 3), 8 * steps)
            # The cost of the LU takes some work to estimate, so first test against the cheapest.
            if cost > CHEAPEST_LU and cost > self._lu_steps:
                break
        _solve_upper(system.upper, solution, solution)
        return solution, length <= goal

    @cached_property
    def _lu_steps(self) -> float:
        """About what a sparse LU costs, in BiCGSTAB steps, judged from the matrix's bandwidth."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        matrix, size = self._matrix, self._rows.n_states
        rank = np.empty(size, np.int32)
        rank[reverse_cuthill_mckee(matrix, symmetric_mode=False)] = np.arange(size)
        distances = np.abs(np.repeat(rank, np.diff(matrix.indptr)) - rank[matrix.indices])
        links = matrix.nnz / size - 1  # with one per state there is no fill, and three is a grid
        bandwidth = 2 * distances.mean() * min(max(links - 1, 0), 1)
        nanoseconds = size * 280 * min(links, 3) ** 2 + 5 * bandwidth**3
        return math.inf if bandwidth > MOST_BANDWIDTH else nanoseconds / (3 * matrix.nnz)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """In the caller's order, from which the LU finds a better one than from the flow order."""
        rows, shape = self._rows, (self._rows.n_pairs, self._rows.n_states)
        arrays = rows.probability, rows.next_state.view(np.int32), rows.first_outcome.view(np.int32)
        moves = self._gamma * sparse.csr_array(arrays, shape)[self._choice]
        moves.sum_duplicates()
        moves -= sparse.diags_array(moves.diagonal())
        leaving = 1 - self._gamma + moves.sum(axis=1)
        leaving[self._stays] = 1
        return sparse.diags_array(leaving, format="csr") - moves

    def _factor_fully(self) -> bool:
        """Set up the LU, unless it would be too large or is singular in doubles."""
        from scipy.sparse.linalg import splu

        if self._lu_steps < math.inf:
            # The matrix is diagonally dominant, so it needs no pivoting.
            options = {"SymmetricMode": True, "DiagPivotThresh": 0.0, "ColPerm": "MMD_AT_PLUS_A"}
            with suppress(RuntimeError):
                factors = splu(self._matrix.T, relax=1, panel_size=1, options=options)
                self._lu = partial(factors.solve, trans="T")
        return self._lu is not None


def _triangles(n_states: int, size: int) -> list[Triangle]:
    return [
        Triangle(np.zeros(n_states + 1, INDEX), np.zeros(size + 2, INDEX), np.zeros(size + 2))
        for _ in range(2)
    ]


def _shadow(size: int) -> np.ndarray:
    """Scattered positive numbers. With the usual shadow vector, the first residual, BiCGSTAB
    breaks down once the residual has drifted away from where it began."""
    multiples = np.arange(1, size + 1, dtype=np.uint32) * np.uint32(2654435761)
    return (multiples ^ multiples >> 15) / 2.0**32


@kernel
def _residual(
    rows: Rows, gamma: float, choice: np.ndarray, values: np.ndarray, residual: np.ndarray
) -> float:
    """Fill in the residual, from differences as the certificate does, and return its size."""
    size = total = 0.0
    for state in range(len(choice)):
        pair, here, change = choice[state], values[state], 0.0
        for outcome in span(rows.first_outcome, pair):
            change += rows.probability[outcome] * (values[rows.next_state[outcome]] - here)
        residual[state] = rows.reward[pair] + gamma * change - (1 - gamma) * here
        size, total = max(size, abs(residual[state])), total + residual[state]
    return size if math.isfinite(total) else math.inf


@kernel
def _correct(values: np.ndarray, order: np.ndarray, scale: float, change: np.ndarray) -> None:
    for row in range(len(order)):
        values[order[row]] += scale * change[row]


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


@inlined
def _substitute(part: Triangle, row: int, total: float, solution: np.ndarray) -> None:
    """One row of a triangular solve. Short rows vary in length unpredictably, so the first two
    entries are read whether or not they belong to the row; the arrays have room for that."""
    one, two = np.uint64(1), np.uint64(2)
    at, end = np.uint64(part.first[np.uint64(row)]), np.uint64(part.first[np.uint64(row) + one])
    first = part.entry[at] * (at < end) * solution[part.column[at]]
    second = part.entry[at + one] * (at + one < end) * solution[part.column[at + one]]
    for other in range(at + two, end):
        total += part.entry[other] * solution[part.column[other]]
    total = total + first + second
    solution[np.uint64(row)] = total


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
def _bicgstab_step(
    system: System, shadow: np.ndarray, vectors: np.ndarray, scalars: np.ndarray, goal: float
) -> float:
    """One step of van der Vorst's method; returns the length of the residual."""
    solution, residual, direction = vectors[0], vectors[1], vectors[2]
    image, second_image, scratch = vectors[3], vectors[4], vectors[5]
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
