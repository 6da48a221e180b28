"""Total reward until termination, γ = 1.

A small residual proves nothing here, so the answer is bracketed instead. If Tu ≤ u, no policy that
ends is worth more than u; if a policy ends and its own operator does not lower l, it is worth at
least l. Both come from solving for what the values lack with a small bonus, or fine, on each step.
"""

import math

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, noise
from upslope.mdp.certificate import Answer, centre, residuals, shaped
from upslope.mdp.graph import Components, Graph
from upslope.mdp.iteration import Attempt, Watch, optimise
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import INDEX, Rows, restrict

NEARLY_ONE = 1 - 1e-6  # the discount whose optimal policy is the first guess
BONUS_FACTORS = (1, 1e2, 1e4, 1e6, 1e9)  # of the rounding error, tried until one gives a proof
MOST_SWEEPS = 100_000  # of value iteration, which need not converge; policy iteration then does


class NeverEnds(Exception):
    """The total until termination is not defined from the marked states."""

    def __init__(self, states: np.ndarray, reason: str) -> None:
        self.states, self.reason = states, reason


def solve_total(
    rows: Rows, terminal: np.ndarray, tol: float, method: str, progress: Progress
) -> Answer:
    graph = Graph(rows)
    if (trapped := (graph.ways_to(terminal) < 0) & ~terminal).any():
        raise NeverEnds(trapped, "no terminal state is ever reached from")
    # A free loop leaves no room for a strict bound, so each becomes one state with its exits.
    free = graph.end_components((rows.reward == 0) & (rows.errors() == 0))
    merged, origin = restrict(rows, ~free.inside, free.group)
    try:
        answer = _Problem(merged, progress).solve(tol, method)
    except NeverEnds as error:
        raise NeverEnds(error.states[free.group], error.reason) from None
    values = np.where(terminal, 0.0, answer.values[free.group])
    if (idle := free.member & (values < -answer.error_bound)).any():
        raise NeverEnds(idle, "it is better to loop forever at no cost than to end from")
    choice = leave_by(graph, free, origin[answer.choice], rows.first_pair[:-1])
    return answer._replace(values=values, choice=choice)


def leave_by(
    graph: Graph, components: Components, exits: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    """The policy that walks through each group to its exit pair; one with -1 does `otherwise`."""
    exits = exits[exits >= 0]
    doors = np.zeros(graph.rows.n_states, np.bool_)
    doors[graph.owners[exits]] = True
    choice = graph.ways_to(doors, components.inside)
    choice[graph.owners[exits]] = exits
    return np.where(choice < 0, otherwise, choice).astype(INDEX)


class _Problem:
    """A model with no free loop, in which every state can reach an ending."""

    def __init__(self, rows: Rows, progress: Progress) -> None:
        self.rows, self.progress = rows, progress
        self.graph, self.solver = Graph(rows), LinearSolver(rows)
        self.ending = rows.lengths() == 0
        self.ended = rows.ended()

    def solve(self, tol: float, method: str) -> Answer:
        values, choice, iterations = self._first_guess(tol, method)
        stuck = self.graph.stuck(self.ended, choice)
        choice[stuck] = self.graph.ways_to(~stuck)[stuck]
        values, choice, rounds = self._improve(self.rows, choice, values, 0.0)
        rest = shaped(self.rows, 1.0, values)
        for factor in BONUS_FACTORS:
            bonus = factor * max(float(rest.reward_error[choice].max()), 1e-280)
            high, bold = self._ceiling(rest, choice, bonus)
            if high is None:
                continue
            # The bolder policy may have found a gain too fine for `values` to show.
            answers = []
            for policy in (choice, bold):
                if (low := self._floor(rest, policy, bonus)) is not None:
                    estimate, bound = centre(values, low, high)
                    answers.append(Answer(estimate, bound, policy, iterations + rounds))
                    if bound <= tol:
                        break
            if answers:
                return min(answers, key=lambda answer: answer.error_bound)
        return Answer(values, math.inf, choice, iterations + rounds)

    def _first_guess(self, tol: float, method: str) -> Attempt:
        rows = self.rows
        if method == "auto" and rows.n_pairs > rows.n_states:
            return optimise(rows, NEARLY_ONE, tol * 1e-3, method, self.progress)
        greedy, values, sweeps = Greedy(rows, 1.0), np.zeros(rows.n_states), 0
        while method == "value-iteration" and sweeps < MOST_SWEEPS:
            step = greedy(values)
            values, sweeps = step.values, sweeps + 1
            self.progress(sweeps, None, f"iteration {sweeps:,}, change {step.span:.1e}")
            if step.span <= max(tol, noise(values)):
                break
        return Attempt(values, greedy.choice, sweeps)

    def _improve(self, rows: Rows, choice: np.ndarray, values: np.ndarray, slack: float) -> Attempt:
        """Policy iteration from a policy that ends, until no switch gains more than `slack`."""
        greedy, watch = Greedy(rows, 1.0), Watch(slack, self.progress)
        greedy.choice[:], rounds = choice, 0
        while True:
            rounds += 1
            values = self.solver(rows, 1.0, greedy.choice, values, slack / 4)
            floor = 4 * noise(values)
            step = greedy(values, margin=max(slack, floor))
            # Improving on a policy that ends gives one that does not only if its loop pays.
            if step.switches and (stuck := self.graph.stuck(self.ended, greedy.choice)).any():
                raise NeverEnds(self._loops(greedy.choice, stuck), "a loop pays forever through")
            if step.switches == 0 or watch.is_done(step, floor):
                return Attempt(values, greedy.choice, rounds)

    def _loops(self, choice: np.ndarray, stuck: np.ndarray) -> np.ndarray:
        chosen = np.zeros(self.rows.n_pairs, np.bool_)
        chosen[choice[stuck]] = True
        return self.graph.end_components(chosen).member

    def _ceiling(
        self, rest: Rows, choice: np.ndarray, bonus: float
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Proven upper values of `rest`, if this bonus suffices, and the policy that set them."""
        start = np.zeros(rest.n_states)
        try:
            high, bold, _ = self._improve(self._nudged(rest, bonus, 1), choice, start, bonus / 4)
        except NeverEnds as error:
            raise NeverEnds(error.states, "a loop whose rewards cancel never ends in") from None
        holds = residuals(rest, 1.0, high, bold)[1][~self.ended] <= 0
        return high if holds.all() else None, bold

    def _floor(self, rest: Rows, choice: np.ndarray, fine: float) -> np.ndarray | None:
        """Proven lower values of this policy in `rest`, if this fine suffices."""
        start = np.zeros(rest.n_states)
        low = self.solver(self._nudged(rest, fine, -1), 1.0, choice, start, fine / 4)
        holds = residuals(rest, 1.0, low, choice)[0][~self.ended] >= 0
        return low if holds.all() else None

    def _nudged(self, rest: Rows, amount: float, sign: int) -> Rows:
        nudged = rest.reward + sign * (2 * rest.reward_error + amount)
        return rest.paying(np.where(self.ending, 0.0, nudged))
