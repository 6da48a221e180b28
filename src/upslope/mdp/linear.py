"""The values of one deterministic policy: the linear system  (I - γP) v = r.

BiCGSTAB solves it, first with the cheap factors of `flow`. Where it makes slow headway it moves to
those of `elimination`, which keep ever fainter moves until they are exact.
"""

import math
from functools import cached_property

import numpy as np

from upslope.core.compiling import kernel, span
from upslope.mdp.bellman import noise
from upslope.mdp.elimination import Elimination
from upslope.mdp.flow import FlowFactors
from upslope.mdp.krylov import DEEPEST, Bicgstab, System
from upslope.mdp.rows import INDEX, Rows

FAINT = (5e-4, 1e-5, 1e-8, 0.0)  # the moves that each set of stronger factors drops
USUAL_PRICE = 50  # of the next factors, in steps of BiCGSTAB with the present ones
HIGHEST_PRICE = 5000


class LinearSolver:
    """Evaluates policies on one set of transitions, reusing its memory and its last factors."""

    def __init__(self, rows: Rows, gamma: float) -> None:
        self._rows, self._gamma, self._choice = rows, gamma, np.empty(0, INDEX)
        self._prices = [USUAL_PRICE] * len(FAINT) + [math.inf]

    def __call__(
        self, reward: np.ndarray, choice: np.ndarray, guess: np.ndarray, target: float
    ) -> np.ndarray:
        """Values whose residual is at most `target`, or as small as it would get."""
        self._set_up(choice)
        rows, gamma = self._rows.paying(reward), self._gamma
        values, residual = guess.copy(), np.empty_like(guess)
        values[self._stays] = reward[choice[self._stays]] / (1 - gamma) if gamma < 1 else 0
        size, caution = _residual(rows, gamma, choice, values, residual), 0.3
        while size > max(target, noise(values)):
            system, attempt, left = self._system, values.copy(), np.empty_like(values)
            right = residual.take(system.order) / system.pivot / size
            change, converged = self._solve(system, right, caution * target / size)
            _correct(attempt, system.order, size, change)
            if is_better := (smaller := _residual(rows, gamma, choice, attempt, left)) < size / 2:
                values, residual, size = attempt, left, smaller
            if is_better and converged:
                continue
            if self._is_exact or size < max(target, 16 * noise(values)):
                break
            if converged and caution * target > DEEPEST * size:
                caution /= 1000  # the factors made the residual look smaller than it is
            elif (converged and self._level > 0) or not (self._strengthen() or is_better):
                break
        return values

    def visits(self, choice: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The discounted visits from `start` to each state; 0 where the policy stays put."""
        self._set_up(choice)
        start, visits = start.copy(), np.empty_like(start)
        start[self._stays] = 0
        while True:
            system = self._system
            scaled, converged = self._solve(system.transposed(), start[system.order], 0.0)
            visits[system.order] = scaled / system.pivot
            if converged or not self._strengthen():
                return visits

    @cached_property
    def _bicgstab(self) -> Bicgstab:  # made on first use, since plain sweeps often suffice
        return Bicgstab(self._rows.n_states)

    @cached_property
    def _flow(self) -> FlowFactors:
        return FlowFactors(self._rows, self._gamma, self._bicgstab.vectors)

    def _set_up(self, choice: np.ndarray) -> None:
        if not np.array_equal(choice, self._choice):
            self._choice, (self._system, self._stays) = choice.copy(), self._flow(choice)
            self._elimination: Elimination | None = None
            self._level, self._steps, self._is_exact = 0, 0, False

    def _solve(self, system: System, right: np.ndarray, share: float) -> tuple[np.ndarray, bool]:
        """Shrink the residual to this share, or stop with False for stronger factors."""

        def goes_on(remaining: float) -> bool:
            self._steps, price = self._steps + 1, self._prices[self._level]
            # Factors that have proved dear are not bought on a forecast alone.
            return max(remaining, self._steps / 3) <= price or 2 * self._steps < price - USUAL_PRICE

        if self._is_exact:
            return system.solve_factors(right), True
        return self._bicgstab(system, right, share, goes_on)

    def _strengthen(self) -> bool:
        """Try for the next factors at their price, or else raise it; False if they have none."""
        level, price = self._level, self._prices[self._level]
        if price == math.inf:
            return False
        if self._elimination is None:
            self._elimination = Elimination(self._rows, self._gamma, self._choice, self._stays)
        most_work = float(price * self._system.step_work)
        if found := self._elimination.factor(FAINT[level], most_work):
            (self._system, self._is_exact), self._level, self._steps = found, level + 1, 0
        else:
            self._prices[level] = 4 * price if 4 * price <= HIGHEST_PRICE else math.inf
        return True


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
