"""The search for a good policy under a discount. It is all heuristic; `certificate` has the proof.

The automatic method is policy iteration that evaluates each policy only as exactly as it deserves:
by plain sweeps while they converge quickly, and by the linear solver once they do not.
"""

import math
from collections import deque
from functools import cached_property
from typing import NamedTuple

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, Step, noise, update_in_order
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import INDEX, Rows
from upslope.mdp.wavefront import propagate

FORCING = 0.03  # each policy is evaluated to this share of the residual that chose it
FEW_SWITCHES = 0.002  # as a share of the states; such a policy is nearly final
FEW_OUTCOMES = 64  # per state; with more, sweeps over all pairs cost more than the rounds they save
SLOW = 0.87  # plain sweeps that shrink the span by less than this give way to the linear solver
PATIENCE = 120  # outcomes per state that slow sweeps may still visit, if moves are scattered
GAUSS_SEIDEL_SWEEPS = 8
PATIENT_ROUNDS = 20  # without a clear gain, after which rounding is taken to be in the way


class Attempt(NamedTuple):
    """What a method found, before any of it is proven."""

    values: np.ndarray
    choice: np.ndarray
    iterations: int


def optimise(
    rows: Rows,
    gamma: float,
    goal: float,
    method: str,
    progress: Progress,
    fresh: bool = True,
    solver: LinearSolver | None = None,
) -> Attempt:
    """Bring the span of the residual down to `goal`, or as far as it will go.

    A model that is not `fresh` is shaped by good values already, and needs no head start. A
    `solver` for the same transitions and discount brings its factors along.
    """
    greedy = Greedy(rows, gamma, skip=True)
    watch = Watch(goal, progress, 1 / (1 - gamma) if method == "value-iteration" else 0)
    advance = _Advance(greedy, method, solver or LinearSolver(rows, gamma))
    has_choices = rows.n_pairs > rows.n_states
    values, rewards = np.zeros(rows.n_states), greedy.best_reward
    step = Step(rewards, rewards.min(), rewards.max(), rows.n_states if has_choices else 0)
    wants_head_start = fresh and method == "auto" and has_choices and advance.is_sparse
    spread = propagate(rows, gamma, rewards, goal / 4, progress) if wants_head_start else None
    if spread is not None:
        values, advance.sweep_failures_left = spread, 0
        step = greedy(values, margin=noise(values) / 4)
    iteration, floor, target = 1, noise(values), math.inf
    while not watch.is_done(step, floor):
        # Halving the target makes this exact policy iteration in the end, which must converge.
        target = min(FORCING * step.span, target / 2)
        if step.switches <= FEW_SWITCHES * rows.n_states:
            target *= FORCING if step.switches else 0
        values = advance(step, max(target, goal / 4))
        iteration, floor = iteration + 1, noise(values)
        step = greedy(values, margin=floor / 4)
    return Attempt(values, greedy.choice, iteration)


class _Advance:
    """Takes the values on from a greedy step, in the way that suits the method and the model."""

    def __init__(self, greedy: Greedy, method: str, solver: LinearSolver) -> None:
        self._solver = solver
        self.greedy, self.rows, self.method = greedy, greedy.rows, method
        self.is_sparse = self.rows.n_outcomes <= FEW_OUTCOMES * self.rows.n_states
        self.sweep_failures_left = 2
        self._switches, self._crawling_rounds = math.inf, 0

    def __call__(self, step: Step, target: float) -> np.ndarray:
        if self.method == "value-iteration":
            return step.values
        if self.method == "policy-iteration":
            return self._solver(self.rows.reward, self.greedy.choice, step.values, 0.0)
        is_crawling = self._is_crawling(step.switches)
        if self.sweep_failures_left > 0:
            step, arrived = self._sweep(step, 2 * target)
            if arrived:
                return step.values
            self.sweep_failures_left -= 2 if self._is_local else 1
        values = self._solver(self.rows.reward, self.greedy.choice, step.values, target)
        if is_crawling:
            self._gauss_seidel(values)
        return values

    @cached_property
    def _is_local(self) -> bool:
        """Whether most moves are to states with a nearby number, as on a grid or in a queue."""
        rows = self.rows
        states = np.arange(0, rows.n_states, 1 + rows.n_states // 50)
        outcomes = rows.first_outcome[rows.first_pair[states]].astype(np.int64)
        moves = rows.next_state.take(outcomes, mode="clip") - states if rows.n_outcomes else 0
        return bool(np.mean(np.abs(moves) <= rows.n_states / 16) > 0.5)

    @cached_property
    def _patience(self) -> float:
        """How many slow sweeps to sit through: scattered, uncertain moves mix in the end."""
        length = self.rows.n_outcomes / self.rows.n_pairs
        return 0 if length < 1.5 or self._is_local else max(PATIENCE / length, 10)

    def _is_crawling(self, switches: int) -> bool:
        """Whether improvement is passing from state to state, one step a round."""
        self._crawling_rounds = self._crawling_rounds + 1 if switches > self._switches / 4 else 0
        self._switches = switches
        is_cheap = self.is_sparse and switches > FEW_SWITCHES * self.rows.n_states
        period = (1 if self._is_local else 2) if is_cheap else 3 if self.is_sparse else 10
        return self._crawling_rounds > 0 and self._crawling_rounds % period == 0

    def _sweep(self, step: Step, target: float) -> tuple[Step, bool]:
        """Follow the policy until the span is at most `target`; False if that goes too slowly."""
        spans, recent = [step.span], deque([step.values], maxlen=3)
        while spans[-1] > target:
            if len(recent) == 3 and (limit := _extrapolate(recent, spans)) is not None:
                recent.clear()
                recent.append(limit)
            elif len(spans) > 4 and spans[-1] > SLOW**4 * spans[-5]:
                if spans[-1] <= noise(step.values):
                    break
                if len(spans) > self._patience:
                    return step, False
            step = self.greedy.follow(recent[-1])
            spans.append(step.span)
            recent.append(step.values)
        return step, True

    def _gauss_seidel(self, values: np.ndarray) -> None:
        """Sweep in place, so that news can cross the whole model in one sweep."""
        if self._is_local:
            upwards = np.arange(len(values), dtype=INDEX)
            orders = [upwards[::-1].copy(), upwards] * (GAUSS_SEIDEL_SWEEPS // 2)
        else:  # the best states first; each sweep costs more, for it jumps about in memory
            orders = [np.argsort(-values).astype(INDEX)] * (GAUSS_SEIDEL_SWEEPS // 2)
        changes = np.empty_like(values)
        for order in orders:
            update_in_order(self.rows, self.greedy.gamma, values, order, changes)


def _extrapolate(recent: deque[np.ndarray], spans: list[float]) -> np.ndarray | None:
    """Where the sweeps are heading, if one mode is left, such as the slow drain to a terminal."""
    rate = spans[-1] / spans[-2]
    if not 0.5 < rate < 1 or abs(rate - spans[-2] / spans[-3]) > 0.05 * (1 - rate):
        return None
    earlier, later = recent[1] - recent[0], recent[2] - recent[1]
    if np.ptp(later - rate * earlier) > 0.3 * (1 - rate) * spans[-1]:
        return None
    return recent[2] + later * (rate / (1 - rate))


class Watch:
    """Reports an iteration's progress, and sees when it has arrived or rounding has stalled it."""

    def __init__(self, goal: float, progress: Progress, patience: float = 0) -> None:
        """`patience` is how many rounds, beyond the usual, may pass without a clear gain."""
        self._goal, self._progress = max(goal, 1e-300), progress
        self._patience = PATIENT_ROUNDS + patience
        self._first, self._best, self._highest = math.nan, math.inf, -math.inf
        self._rounds = self._last_gain = 0

    def is_done(self, step: Step, floor: float) -> bool:
        """Note a round's residual; `floor` is the size of rounding's own changes."""
        span = step.span
        if not span > max(self._goal, 2 * floor):
            return True
        self._rounds += 1
        if self._rounds == 1:
            self._first = span
        if span < 0.9 * self._best:
            self._best, self._last_gain = span, self._rounds
        elif step.switches and (total := float(step.values.sum())) > self._highest + floor:
            # While a policy improves, its residual may grow, but then so do its values.
            self._highest, self._last_gain = total, self._rounds
        first = math.log(self._first)
        note = f"iteration {self._rounds:,}, residual {span:.1e}"
        self._progress(first - math.log(self._best), first - math.log(self._goal), note)
        is_circling = self._rounds > 100 * self._patience + 2 * len(step.values)
        return is_circling or self._rounds > self._patience + 1.1 * self._last_gain
