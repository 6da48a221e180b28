"""The public calls: choose the criterion, run its solver, and hold the answer to `tol`."""

from dataclasses import replace
from typing import Any

import numpy as np

from upslope.core.errors import InputError, UpslopeError, check_choice, check_count, check_positive
from upslope.core.files import PathLike, check_writable
from upslope.core.result import Progress, bound_text, no_progress
from upslope.mdp.certificate import Answer
from upslope.mdp.criterion import Criterion, check_direction, choose_criterion
from upslope.mdp.discounted import solve_discounted
from upslope.mdp.finite import solve_finite
from upslope.mdp.model import MDP, Start
from upslope.mdp.policies import likeliest, pair_weights
from upslope.mdp.rows import Rows, under_policy
from upslope.mdp.simulation import Estimate, Simulator
from upslope.mdp.solution import Solution
from upslope.mdp.sources import open_model

METHODS = ("auto", "value-iteration", "policy-iteration")
DEFAULT_TOL = 1e-6
USELESS = 1e-3  # a bound above this share of the values is a failure, even with no tol
MOST_EPISODES = 100_000_000


def solve(
    model: MDP | PathLike,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool = False,
    tol: float | None = None,
    start: Start = None,
    method: str = "auto",
    policy: Any = None,
    monte_carlo: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Solution:
    """Find the optimal policy and its values, with a proven error bound.

    Args:
        model: An `MDP`, a built-in name, a model file, or a Gymnasium id with a transition table.
        gamma: The discount; the model's own unless given, or 1 with a horizon. With 1 and no
            horizon, rewards are summed until termination.
        horizon: Stop after this many steps. The results gain a leading step axis.
        average: Optimise the long-run reward per step.
        minimize: Read rewards as costs.
        tol: The error to prove. None means 1e-6, or as near as doubles allow.
        start: A state, or a distribution over states, for `start_value`.
        method: "auto", or the textbook "value-iteration" or "policy-iteration".
        policy: Score this policy instead, as `evaluate_policy` does.
        monte_carlo: Also estimate the start value from this many simulated episodes.
        seed: For `monte_carlo`.
        out: Write every state's value and action to this table.
        overwrite: Replace `out` if it exists.
        progress: Called with the work done, the total and a note.

    Returns:
        The values, the policy and the bound.

    Raises:
        InputError: The model or an argument is bad, or with γ = 1 the total is not defined.
        UpslopeError: `tol` could not be proven. The message gives the bound that was reached.
    """
    check_choice("method", method, METHODS)
    tol = None if tol is None else check_positive("tol", tol)
    check_count("seed", seed, least=0)
    if monte_carlo is not None:
        check_count("monte_carlo", monte_carlo, least=2, most=MOST_EPISODES)
        if average:
            raise InputError("Monte Carlo needs episodes that end; give a gamma or a horizon.")
    if out is not None:
        check_writable(out, overwrite)
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon, average, minimize)
    if policy is None:
        check_direction(mdp, minimize)
    weights = None if policy is None else pair_weights(mdp, policy, criterion.horizon)
    solution = _solution(mdp, criterion, weights, tol, method, progress)
    if monte_carlo is not None:
        estimate = simulate(
            mdp,
            solution,
            monte_carlo,
            gamma=criterion.gamma,
            horizon=criterion.horizon,
            seed=seed,
            progress=progress,
        )
        solution = replace(solution, monte_carlo=estimate)
    if out is not None:
        solution.save(out, overwrite)
    return solution


def evaluate_policy(
    model: MDP | PathLike, policy: Any, gamma: float | None = None, **options: Any
) -> Solution:
    """Compute a policy's values, with a proven error bound.

    Args:
        model: As for `solve`.
        policy: Actions `[state]` or probabilities `[state, action]`, either with a leading step
            axis if there is a horizon; a mapping of names; a table or file; a `Solution`; or
            "uniform".
        gamma: As for `solve`.
        **options: The other keywords of `solve`.

    Returns:
        The policy's `values`, `q` and `error_bound`.
    """
    if policy is None:
        raise InputError("evaluate_policy needs a policy.")
    return solve(model, gamma, policy=policy, **options)


def simulate(
    model: MDP | PathLike,
    policy: Any,
    episodes: int = 10_000,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    start: Start = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Estimate:
    """Estimate a policy's value from the start by Monte Carlo.

    Args:
        model: As for `solve`.
        policy: What `evaluate_policy` takes, or a callable from a `History` to an action's name.
        episodes: How many to draw.
        gamma: As for `solve`.
        horizon: As for `solve`.
        start: A state, or a distribution over states.
        seed: The same seed gives the same episodes.
        progress: Called with the work done, the total and a note.

    Returns:
        The mean return with its 95% interval, and each episode's return.
    """
    episodes = check_count("episodes", episodes, least=2, most=MOST_EPISODES)
    seed = check_count("seed", seed, least=0)
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon)
    if not callable(policy):
        policy = pair_weights(mdp, policy, criterion.horizon)
    return Simulator(mdp).estimate(
        policy, episodes, criterion.gamma, criterion.horizon, seed, progress
    )


def _solution(
    mdp: MDP,
    criterion: Criterion,
    weights: np.ndarray | None,
    tol: float | None,
    method: str,
    progress: Progress,
) -> Solution:
    rows = mdp.rows
    if criterion.minimize:
        rows = rows._replace(reward=-rows.reward)
    # Tiny rewards get a tolerance to match, or any policy would do.
    scale = float(max(rows.reward.max(), -rows.reward.min())) or 1.0
    aim = tol or DEFAULT_TOL * min(scale, 1.0)
    answer = _answer(mdp, rows, criterion, weights, aim, method, progress)
    if not answer.error_bound <= aim:
        _check_shortfall(answer, tol, scale)
    policy = mdp.pair_action[answer.choice if weights is None else likeliest(rows, weights)]
    values = 0 - answer.values if criterion.minimize else answer.values
    values[..., rows.ended()] = 0
    if policy.shape != values.shape:
        policy = np.broadcast_to(policy, values.shape)
    bias = 0 - answer.bias if criterion.minimize and answer.bias is not None else answer.bias
    return Solution(
        mdp,
        criterion,
        values,
        policy,
        answer.error_bound,
        answer.iterations,
        optimal=weights is None,
        bias=bias,
        weights=weights,
    )


def _check_shortfall(answer: Answer, tol: float | None, scale: float) -> None:
    """Without a `tol`, the best that doubles allow passes, unless it says next to nothing."""
    reached = f"the error is at most {bound_text(answer.error_bound)}"
    if not answer.error_bound <= USELESS * max(scale, np.abs(answer.values).max()):
        raise UpslopeError(
            f"No useful bound could be proven in doubles ({reached}): the model takes too long to "
            "end or to mix. Give a smaller gamma, or a horizon."
        )
    if tol is not None:
        raise UpslopeError(f"tol={tol:g} could not be proven in doubles: {reached}; loosen it.")


def _answer(
    mdp: MDP,
    rows: Rows,
    criterion: Criterion,
    weights: np.ndarray | None,
    tol: float,
    method: str,
    progress: Progress,
) -> Answer:
    gamma, horizon = criterion.gamma, criterion.horizon
    if weights is not None and weights.ndim == 1:
        rows, weights = under_policy(rows, weights), None
    if horizon is not None:
        if method == "policy-iteration":
            raise InputError("With a horizon the method is backward induction, or value-iteration.")
        return solve_finite(rows, gamma, horizon, weights, progress)
    if gamma < 1:
        return solve_discounted(rows, gamma, tol, method, progress)
    # These two need SciPy's graph routines, which the other criteria can start without.
    from upslope.mdp.average import solve_average
    from upslope.mdp.total import NeverEnds, solve_total

    if criterion.average:
        return solve_average(rows, tol, method, progress)
    try:
        return solve_total(rows, mdp.terminal, tol, method, progress)
    except NeverEnds as error:
        states = np.flatnonzero(error.states)
        raise InputError(
            f"With gamma 1 the total is not defined: {error.reason} "
            f"state{'s' * (len(states) > 1)} {mdp.states.some(states)}. "
            "Give a gamma below 1, a horizon, or average."
        ) from None
