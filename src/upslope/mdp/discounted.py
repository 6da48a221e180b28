"""Discounted reward, γ < 1.

For any v, with δ = Tv - v, both the optimal values and those of the greedy policy lie between
v + min δ / (1 - γ) and v + max δ / (1 - γ) (MacQueen's bounds). So each method below only has to
make the span of δ small.
"""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, Step, follow, noise
from upslope.mdp.certificate import Answer, centre, residuals, shaped
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import Rows
from upslope.mdp.wavefront import propagate

FORCING = 0.03  # each policy is evaluated to this share of the residual that chose it
SLOW = 0.75  # sweeps that shrink the span by less than this factor give way to the linear solver
FEW_OUTCOMES = 64  # per state; with more, a wavefront costs more than the rounds that it saves
ROUNDS_BEFORE_WAVEFRONT = 16


class Attempt(NamedTuple):
    """What a method found, before any of it is proven."""

    values: np.ndarray
    choice: np.ndarray
    iterations: int


def solve_discounted(
    rows: Rows, gamma: float, tol: float, method: str, progress: Progress
) -> Answer:
    goal = 1.8 * tol * (1 - gamma)
    values, choice, iterations = optimise(rows, gamma, goal, method, progress)
    estimate, bound = _prove(rows, gamma, values, choice)
    if bound > tol:  # rounding is in the way, so solve for the digits that the values lack
        rest = shaped(rows, gamma, estimate)
        values, better, more = optimise(rest, gamma, goal / 4, "auto", progress, fresh=False)
        correction, slack = _prove(rest, gamma, values, better)
        refined, tighter = centre(estimate, correction - slack, correction + slack)
        if tighter < bound:
            return Answer(refined, better, tighter, iterations + more)
    return Answer(estimate, choice, bound, iterations)


def _prove(
    rows: Rows, gamma: float, values: np.ndarray, choice: np.ndarray
) -> tuple[np.ndarray, float]:
    low, high = residuals(rows, gamma, values, choice)
    return centre(values, low.min() / (1 - gamma), high.max() / (1 - gamma))


def optimise(
    rows: Rows, gamma: float, goal: float, method: str, progress: Progress, fresh: bool = True
) -> Attempt:
    """Bring the span of the residual down to `goal`, or as far as it will go.

    "auto" is policy iteration that evaluates each policy only as exactly as it deserves: by plain
    sweeps while they converge quickly, and by the linear solver once they do not. A model that is
    not `fresh` is shaped by good values already, and needs no wavefront.
    """
    greedy = Greedy(rows, gamma, skip=rows.n_outcomes >= 8 * rows.n_pairs)
    solver, watch = LinearSolver(), Watch(goal, progress)
    has_choices = rows.n_pairs > rows.n_states
    sweeping = method == "auto"
    wavefront_due = math.inf
    if method == "auto" and fresh and has_choices:
        few = rows.n_outcomes <= FEW_OUTCOMES * rows.n_states
        wavefront_due = 0 if few else ROUNDS_BEFORE_WAVEFRONT
    values, target = np.zeros(rows.n_states), math.inf
    for iteration in count(1):
        floor = noise(values)
        step = greedy(values, margin=floor / 4)
        if watch.is_done(step, floor):
            break
        if method == "value-iteration":
            values = step.values
            continue
        # Halving the target makes this exact policy iteration in the end, which must converge.
        target = max(min(FORCING * step.span, target / 2), goal / 4)
        if method == "policy-iteration":
            target = 0.0
        elif not has_choices or (iteration > 1 and step.switches == 0):
            target = goal / 4
        if sweeping:
            step, sweeping = _sweep(rows, gamma, greedy.choice, step, 2 * target)
        if sweeping:
            values = step.values
        elif iteration >= wavefront_due:
            values, wavefront_due = propagate(rows, gamma, goal / 4, progress), math.inf
            target, watch = math.inf, Watch(goal, progress)
        else:
            values = solver(rows, gamma, greedy.choice, step.values, target)
    return Attempt(values, greedy.choice, iteration)


def _sweep(
    rows: Rows, gamma: float, choice: np.ndarray, step: Step, target: float
) -> tuple[Step, bool]:
    """Follow the policy until the span is at most `target`; False if that goes too slowly."""
    spans = [step.span]
    while spans[-1] > target:
        if len(spans) > 3 and spans[-1] > SLOW**3 * spans[-4]:
            return step, spans[-1] <= noise(step.values)
        step = follow(rows, gamma, step.values, choice)
        spans.append(step.span)
    return step, True


class Watch:
    """Reports an iteration's progress, and sees when it has arrived or rounding has stalled it."""

    def __init__(self, goal: float, progress: Progress) -> None:
        self._goal, self._progress = max(goal, 1e-300), progress
        self._first, self._best, self._highest = math.nan, math.inf, -math.inf
        self._rounds = self._last_gain = 0

    def is_done(self, step: Step, floor: float) -> bool:
        if not step.span > max(self._goal, 2 * floor):
            return True
        self._rounds += 1
        if self._rounds == 1:
            self._first = step.span
        # While a policy improves, its residual may grow, but then so do its values.
        total = float(step.values.sum())
        if step.span < self._best or (step.switches and total > self._highest + floor):
            self._last_gain = self._rounds
        self._best, self._highest = min(self._best, step.span), max(self._highest, total)
        done, whole = (math.log(self._first) - math.log(x) for x in (self._best, self._goal))
        self._progress(done, whole, f"iteration {self._rounds:,}, residual {step.span:.1e}")
        return self._rounds > 40 + 1.1 * self._last_gain
