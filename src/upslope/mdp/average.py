"""Long-run average reward, for models with any number of recurrent classes.

Within an end component the gain is one number, between the least and the largest of Th - h for any
h (Odoni's bounds). From any state, the gain is the best mean of those numbers over where a policy
can settle, which is a total-reward problem.
"""

import numpy as np

from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, Step, noise
from upslope.mdp.certificate import Answer, centre, residuals, shaped
from upslope.mdp.graph import Components, Graph
from upslope.mdp.iteration import Watch, optimise
from upslope.mdp.linear import LinearSolver
from upslope.mdp.rows import EXACT, INDEX, Rows, offsets, restrict
from upslope.mdp.total import leave_by, solve_total

# 1 - γ of each round. A round removes the part of the residual that mixes faster than this.
# The first finds most of the policy while evaluating one is still cheap.
DISCOUNT_GAPS = (1e-3, 1e-6, 1e-8, 1e-10, 1e-10, 1e-12, 1e-12, 1e-14, 1e-14)


def solve_average(rows: Rows, tol: float, method: str, progress: Progress) -> Answer:
    """The best gain from each state, with a bias for the policy that attains it."""
    rows = _looping_at_ends(rows)
    graph = Graph(rows)
    components = graph.end_components(np.ones(rows.n_pairs, np.bool_))
    if np.ptp(components.group[components.member]) == 0:  # every state has that component's gain
        whole = _gains(rows, np.zeros(rows.n_states, np.int64), tol, method, progress)
        if whole.error_bound <= tol or components.member.all():  # else some state is slow to leave
            return whole
    inner_rows, origin = restrict(rows, components.inside)
    inner = _gains(inner_rows, components.group, tol / 2, method, progress)
    outer, exits = _settle(rows, components, inner.values, tol / 4, progress)
    gain = outer.values[components.group]
    choice = leave_by(graph, components, exits, origin[inner.choice])
    assert inner.bias is not None
    bias = _extend_bias(rows, choice, gain, inner.bias, exits[components.group] >= 0)
    bound = (inner.error_bound + outer.error_bound) * (1 + 1e-15)
    return Answer(gain, bound, choice, inner.iterations + outer.iterations, bias)


def _looping_at_ends(rows: Rows) -> Rows:
    """Give each ending a loop: time goes on there, and it has a relative value like any state."""
    lengths = rows.lengths()
    if lengths.all():
        return rows
    places = rows.first_outcome[:-1][lengths == 0].astype(np.int64)
    return rows._replace(
        first_outcome=offsets(np.maximum(lengths, 1)),
        next_state=np.insert(rows.next_state, places, rows.owners()[lengths == 0]),
        probability=np.insert(rows.probability, places, 1.0),
    )


def _gains(rows: Rows, group: np.ndarray, tol: float, method: str, progress: Progress) -> Answer:
    """Solve a model whose groups are closed and have one gain each.

    Each round corrects the bias by solving a discounted problem whose rewards are the residuals.
    Unlike the average-reward equations, that is well posed for periodic and multichain policies.
    """
    leader = np.unique(group, return_index=True)[1][group]
    bias, iterations = np.zeros(rows.n_states), 0
    if method == "value-iteration":
        bias, iterations = _relative_value_iteration(rows, group, leader, tol, progress)
    best, rest = None, shaped(rows, 1.0, bias)
    gain = rows.over_pairs(np.maximum, rest.reward)[leader]
    for gap in DISCOUNT_GAPS:
        excess = rest.paying(rest.reward - np.repeat(gain, np.diff(rows.first_pair)))
        inner = "policy-iteration" if method == "policy-iteration" else "auto"
        change, choice, more = optimise(excess, 1 - gap, tol / 4, inner, progress, not iterations)
        change -= change[leader]
        low, high = residuals(rest, 1.0, change, choice)
        gain, bound = centre(0.0, -_largest(-low, group), _largest(high, group))
        bias, iterations = bias + change, iterations + more
        if best is None or bound < best.error_bound:
            best = Answer(gain, bound, choice, iterations, bias)
        if bound <= tol:
            break
        rest = shaped(rows, 1.0, bias)
    assert best is not None
    return best


def _relative_value_iteration(
    rows: Rows, group: np.ndarray, leader: np.ndarray, tol: float, progress: Progress
) -> tuple[np.ndarray, int]:
    greedy, watch, bias = Greedy(rows, 1.0), Watch(tol / 4, progress, 1000), np.zeros(rows.n_states)
    sweeps = 0
    while True:
        change, sweeps = greedy(bias).values - bias, sweeps + 1
        span = float((_largest(change, group) - change).max())
        if watch.is_done(Step(bias, 0.0, span, 0), noise(bias)):
            return bias, sweeps
        bias = bias + (change - change[leader]) / 2  # half steps converge on periodic chains too


def _largest(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each state, the largest value in its group."""
    largest = np.full(group.max() + 1, -np.inf)
    np.maximum.at(largest, group, values)
    return largest[group]


def _settle(
    rows: Rows, components: Components, gain: np.ndarray, tol: float, progress: Progress
) -> tuple[Answer, np.ndarray]:
    """The best gain from each group, and the pair by which it is left, or -1 to stay in it."""
    # Each member of a component gets a twin, whose one pair collects the gain and ends.
    members = np.flatnonzero(components.member)
    twins = members[np.unique(components.group[members], return_index=True)[1]]
    end, ones = rows.n_states + len(twins), np.ones(len(twins), INDEX)
    extended = Rows(
        offsets(np.concatenate([np.diff(rows.first_pair), ones, [0]])),
        offsets(np.concatenate([rows.lengths(), ones])),
        np.concatenate([rows.next_state, end * ones]),
        np.concatenate([rows.probability, ones]),
        np.concatenate([np.zeros(rows.n_pairs), gain[twins]]),
        EXACT,
        rows.probability_error,
    )
    group = np.concatenate(
        [components.group, components.group[twins], [components.group.max() + 1]]
    )
    merged, origin = restrict(extended, np.concatenate([~components.inside, ones > 0]), group)
    ended = np.arange(merged.n_states) == merged.n_states - 1
    answer = solve_total(merged, ended, tol, "auto", progress)
    exits = origin[answer.choice]
    return answer, np.where(exits < rows.n_pairs, exits, -1)


def _extend_bias(
    rows: Rows, choice: np.ndarray, gain: np.ndarray, bias: np.ndarray, passing: np.ndarray
) -> np.ndarray:
    """Solve the policy's bias equation on the states that it only passes through."""
    rest = shaped(rows, 1.0, bias)
    keep = np.zeros(rows.n_pairs, np.bool_)
    keep[choice[passing]] = True
    chain, _ = restrict(rest.paying(rest.reward - gain[rows.owners()]), keep)
    return bias + LinearSolver(chain, 1.0)(
        chain.reward, chain.first_pair[:-1], np.zeros_like(bias), 0.0
    )
