"""Total reward until termination, γ = 1.

A small residual proves nothing here, so the answer is bracketed instead. If Tu ≤ u, no policy that
ends is worth more than u; if a policy ends and its own operator does not lower l, it is worth at
least l. Both come from solving for what the values lack with a small bonus, or fine, on each step.
"""

import math
from collections.abc import Sequence

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, noise
from upslope.mdp.certificate import Answer, centre, residuals, shaped
from upslope.mdp.graph import Components, Graph
from upslope.mdp.iteration import Attempt, Watch, optimise
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import INDEX, UNIT, Rows, restrict

NEARLY_ONE = 1 - 1e-6  # the discount whose optimal policy is the first guess
ATTEMPTS = ((8, 0), (1e-9, 0), (0, 1e-13), (1e-6, 0), (0, 1e-11), (1e-3, 0), (1e4, 0))
"""Ways to an upper bound: a bonus, in units of the largest residual, or else how near values must
be to count as a plateau, as a share of the largest. The first is quickest, the second tightest."""
MOST_SWEEPS = 100_000  # of value iteration, which need not converge; policy iteration then does


class NeverEnds(Exception):
    """The total until termination is not defined from the marked states."""

    def __init__(self, states: np.ndarray, reason: str) -> None:
        self.states, self.reason = states, reason


def solve_total(
    rows: Rows, terminal: np.ndarray, tol: float, method: str, progress: Progress
) -> Answer:
    """The best total among policies that end; raises `NeverEnds` where that is not the optimum."""
    graph = Graph(rows)
    if (trapped := (graph.ways_to(terminal) < 0) & ~terminal).any():
        raise NeverEnds(trapped, "no terminal state is ever reached from")
    free, merged, origin = _merge_free_loops(graph)
    try:
        answer = _Problem(merged, progress).solve(tol, method, ATTEMPTS)
    except NeverEnds as error:
        raise NeverEnds(error.states[free.group], error.reason) from None
    values = np.where(terminal, 0.0, answer.values[free.group])
    if (idle := free.member & (values < -answer.error_bound)).any():
        raise NeverEnds(idle, "it is better to loop forever at no cost than to end from")
    choice = leave_by(graph, free, origin[answer.choice], rows.first_pair[:-1])
    return answer._replace(values=values, choice=choice)


def _merge_free_loops(graph: Graph) -> tuple[Components, Rows, np.ndarray]:
    """A free loop leaves no room for a bonus, so each becomes one state with all of its exits."""
    free = graph.end_components((graph.rows.reward == 0) & (graph.rows.errors() == 0))
    return free, *restrict(graph.rows, ~free.inside, free.group)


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
        self.graph, self.solver = Graph(rows), LinearSolver(rows, 1.0)
        self.ending = rows.lengths() == 0
        self.ended = rows.ended()

    def solve(self, tol: float, method: str, attempts: Sequence[tuple[float, float]]) -> Answer:
        """The tightest bracket that these attempts prove; its bound is infinite if none does."""
        values, choice, iterations = self._first_guess(tol, method)
        stuck = self.graph.stuck(self.ended, choice)
        choice[stuck] = self.graph.ways_to(~stuck)[stuck]
        values, choice, rounds = self._improve(self.rows, choice, values, 0.0)
        return self._prove(Answer(values, math.inf, choice, iterations + rounds), tol, attempts)

    def _prove(self, found: Answer, tol: float, attempts: Sequence[tuple[float, float]]) -> Answer:
        best, values, choice = found, found.values, found.choice
        rest, largest = shaped(self.rows, 1.0, values), np.abs(values).max()
        if (low := self._floor(rest, choice)) is None:
            return found
        chosen_error = rest.reward_error[choice].max()
        residual = max(rest.reward.max(), -rest.reward[choice].min(), chosen_error, 1e-270)
        has_choices, is_tight, loop = self.rows.n_pairs > self.rows.n_states, False, None
        for share, width in attempts:
            high, bold = None, choice
            if width and has_choices:
                high = self._plateau_ceiling(values, width * largest, tol)
            elif share and not is_tight:
                try:
                    high, bold = self._ceiling(rest, choice, share * residual)
                except NeverEnds as error:  # a loop costs less than this bonus; try a smaller one
                    loop = error.states if loop is None else loop
                is_tight = high is not None and share < 1  # a larger bonus would only do worse
            if high is None:
                continue
            answer = Answer(*centre(values, low, high, tol), choice, found.iterations)
            # The policy behind the ceiling may have found a gain too fine for `values` to show.
            may_help = answer.error_bound > tol and (bold != choice).any()
            if may_help and (higher := self._floor(rest, bold)) is not None:
                bolder = Answer(*centre(values, higher, high), bold, found.iterations)
                answer = min(answer, bolder, key=_bound)
            best = min(best, answer, key=_bound)
            if best.error_bound <= max(tol, 1e-12 * largest * is_tight):
                break
        if loop is not None and best is found:
            raise NeverEnds(loop, "a loop whose rewards cancel never ends in")
        return best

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
            values = self.solver(rows.reward, greedy.choice, values, slack / 4)
            floor = 4 * noise(values)
            if floor > slack > 0:  # episodes have grown too long for doubles to tell
                return Attempt(values, greedy.choice, rounds)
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
        high, bold, _ = self._improve(self._nudged(rest, bonus, 1), choice, start, bonus / 4)
        holds = residuals(rest, 1.0, high, bold)[1][~self.ended] <= 0
        return high if holds.all() else None, bold

    def _plateau_ceiling(self, values: np.ndarray, width: float, tol: float) -> np.ndarray | None:
        """Like `_ceiling`, for models such as large frozen lakes.

        There a policy can roam among states of equal value for 1e20 steps, over which any bonus
        adds up. Merging those states only adds options, so the merged optimum is a ceiling.
        """
        order, group = np.argsort(values), np.empty(len(values), np.int64)
        group[order] = np.cumsum(np.diff(values[order], prepend=0) > width)
        group = np.unique(np.where(self.ended, -1, group), return_inverse=True)[1]
        free, merged, _ = _merge_free_loops(Graph(restrict(self.rows, ~self.ending, group)[0]))
        direct = [attempt for attempt in ATTEMPTS if not attempt[1]]
        try:
            answer = _Problem(merged, self.progress).solve(tol / 2, "auto", direct)
        except NeverEnds:
            return None
        rise = answer.values[free.group[group]] - values
        ceiling = rise + answer.error_bound + 4 * UNIT * (np.abs(rise) + answer.error_bound)
        return ceiling if answer.error_bound < math.inf else None

    def _floor(self, rest: Rows, choice: np.ndarray) -> np.ndarray | None:
        """Proven lower values of this policy in `rest`."""
        low, size = np.zeros(rest.n_states), np.abs(rest.reward[choice]).max()
        for share in (1e-6, 1e-3, 1.0):
            fine = share * max(size, rest.reward_error[choice].max(), 1e-280)
            low = self.solver(self._nudged(rest, fine, -1).reward, choice, low, fine / 4)
            if (residuals(rest, 1.0, low, choice)[0][~self.ended] >= 0).all():
                return low
        return None

    def _nudged(self, rest: Rows, amount: float, sign: int) -> Rows:
        nudged = rest.reward + sign * (2 * rest.reward_error + amount)
        return rest.paying(np.where(self.ending, 0.0, nudged))


def _bound(answer: Answer) -> float:
    return answer.error_bound
