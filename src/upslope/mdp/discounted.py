"""Discounted reward, γ < 1.

For any v, with δ = Tv - v, both the optimal values and those of the greedy policy lie between
v + min δ / (1 - γ) and v + max δ / (1 - γ) (MacQueen's bounds). So a method only has to make the
span of δ small.
"""

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.certificate import Answer, centre, residuals, shaped
from upslope.mdp.iteration import optimise
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import Rows


def solve_discounted(
    rows: Rows, gamma: float, tol: float, method: str, progress: Progress
) -> Answer:
    """The optimum, refined until its bound is within `tol` or stops shrinking."""
    goal, solver = 1.8 * tol * (1 - gamma), LinearSolver(rows, gamma)
    values, choice, iterations = optimise(rows, gamma, goal, method, progress, solver=solver)
    answer = Answer(*_prove(rows, gamma, values, choice, tol), choice, iterations)
    while answer.error_bound > tol:
        # Rounding is in the way, so solve for the digits that the values lack.
        base = np.where(rows.ended(), 0.0, answer.values)
        rest = shaped(rows, gamma, base)
        values, choice, more = optimise(
            rest, gamma, goal / 4, "auto", progress, fresh=False, solver=solver
        )
        correction, slack = _prove(rest, gamma, values, choice, 0.0)
        values, bound = centre(base, correction - slack, correction + slack)
        if not bound < 0.9 * answer.error_bound:
            break
        answer = Answer(values, bound, choice, answer.iterations + more)
    return answer


def _prove(
    rows: Rows, gamma: float, values: np.ndarray, choice: np.ndarray, tol: float
) -> tuple[np.ndarray, float]:
    low, high = residuals(rows, gamma, values, choice)
    return centre(values, low.min() / (1 - gamma), high.max() / (1 - gamma), tol)
