"""BiCGSTAB on a sparse system that comes with approximate factors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import inlined, kernel, reordering_kernel, span
from upslope.mdp.rows import INDEX

DEEPEST = 1e-13  # the most that one run is asked to reduce its residual
MOST_STEPS = 3000  # of one run


class Entries(NamedTuple):
    """Sparse rows. The arrays have room for two entries more, which are read and not used."""

    first: np.ndarray
    column: np.ndarray
    entry: np.ndarray

    @staticmethod
    def empty(n_rows: int, room: int) -> "Entries":
        """Rows with room for this many entries."""
        return Entries(np.zeros(n_rows + 1, INDEX), np.zeros(room + 2, INDEX), np.zeros(room + 2))

    def transposed(self) -> "Entries":
        """The columns as rows."""
        from scipy import sparse

        shape, used = (len(self.first) - 1,) * 2, slice(self.first[-1])
        flipped = sparse.csr_array((self.entry[used], self.column[used], self.first), shape).tocsc()
        column, entry = (np.pad(part, (0, 2)) for part in (flipped.indices, flipped.data))
        return Entries(flipped.indptr.astype(INDEX), column.astype(INDEX), entry)

    def row_sums(self) -> np.ndarray:
        """The sum of each row's entries."""
        rows = np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))
        return np.bincount(rows, self.entry[: len(rows)], len(self.first) - 1)


NO_MOVES = Entries.empty(-1, 0)


class System(NamedTuple):
    """A matrix with its states in `order`, and each row divided by its pivot.

    It is near (I - lower)(I - upper). With `NO_MOVES` it equals diagonal - lower - upper, and
    otherwise diagonal + (the row sums of moves) - moves.
    """

    order: np.ndarray
    pivot: np.ndarray
    diagonal: np.ndarray
    lower: Entries
    upper: Entries
    moves: Entries = NO_MOVES

    @property
    def step_work(self) -> int:
        """About how many multiplications a step of BiCGSTAB takes."""
        entries = sum(int(part.first[-1:].sum()) for part in (self.lower, self.upper, self.moves))
        return 2 * entries + 12 * len(self.order)

    def transposed(self) -> "System":
        """The system of the transposed matrix, with the same factors."""
        flipped = self._replace(lower=self.upper.transposed(), upper=self.lower.transposed())
        if not len(self.moves.first):
            return flipped
        moves = self.moves.transposed()
        diagonal = self.diagonal + self.moves.row_sums() - moves.row_sums()
        return flipped._replace(diagonal=diagonal, moves=moves)

    def solve_factors(self, right: np.ndarray) -> np.ndarray:
        """The solution, if the factors are exact."""
        solution = np.zeros_like(right)
        _solve_lower(self.lower, right, solution)
        _solve_upper(self.upper, solution, solution)
        return solution


class Bicgstab:
    """Van der Vorst's method, with its memory."""

    def __init__(self, size: int) -> None:
        self.vectors = np.empty((6, size))
        # Scattered positive numbers. With the usual shadow vector, the first residual, the method
        # breaks down once the residual has drifted away from where it began.
        multiples = np.arange(1, size + 1, dtype=np.uint32) * np.uint32(2654435761)
        self._shadow = (multiples ^ multiples >> 15) / 2.0**32

    def __call__(
        self, system: System, right: np.ndarray, reduction: float, goes_on: Callable[[float], bool]
    ) -> tuple[np.ndarray, bool]:
        """A solution, and whether it shrinks the residual to this share.

        After each step, `goes_on` is asked with a forecast of the steps that remain.
        """
        vectors, scalars = self.vectors, np.ones(3)
        solution, residual = vectors[:2]
        vectors[:] = 0
        _solve_lower(system.lower, right, residual)
        first = least = math.sqrt(_dot(residual, residual))
        if first == 0:
            return solution, True
        goal = max(reduction, DEEPEST) * first
        for steps in range(1, MOST_STEPS):
            length = _bicgstab_step(system, self._shadow, vectors, scalars, goal)
            if not goal < length < math.inf:
                break
            least = min(least, length)
            remaining = steps * math.log(least / goal) / max(math.log(first / least), 1e-9)
            # Convergence tends to slow down, and a forecast from few steps is not to be trusted.
            if not goes_on(min(1.5 * remaining, 8 * steps)):
                break
        _solve_upper(system.upper, solution, solution)
        return solution, length <= goal


@inlined
def _substitute(part: Entries, row: int, total: float, solution: np.ndarray) -> None:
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
def _solve_lower(lower: Entries, right: np.ndarray, solution: np.ndarray) -> None:
    for row in range(len(right)):
        _substitute(lower, row, right[row], solution)


@kernel
def _solve_upper(upper: Entries, right: np.ndarray, solution: np.ndarray) -> None:
    for row in range(len(right) - 1, -1, -1):
        _substitute(upper, row, right[row], solution)


@kernel
def _apply(system: System, vector: np.ndarray, result: np.ndarray, scratch: np.ndarray) -> None:
    """The preconditioned matrix times a vector."""
    _solve_upper(system.upper, vector, scratch)
    if len(system.moves.first):
        for row in range(len(vector)):
            right = system.diagonal[row] * scratch[row]
            for at in span(system.moves.first, row):
                right += system.moves.entry[at] * (scratch[row] - scratch[system.moves.column[at]])
            _substitute(system.lower, row, right, result)
        return
    # Where the factors are the matrix's own triangles, the product is free (Eisenstat's trick).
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
