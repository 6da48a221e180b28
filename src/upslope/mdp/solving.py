"""The public calls: choose the criterion, run its solver, and hold the answer to `tol`."""

from dataclasses import replace
from typing import Any

import numpy as np

from upslope.core.errors import InputError, UpslopeError, check_choice, check_count, check_number
from upslope.core.files import PathLike, check_writable
from upslope.core.result import Progress, no_progress
from upslope.mdp.certificate import Answer
from upslope.mdp.discounted import solve_discounted
from upslope.mdp.finite import solve_finite
from upslope.mdp.model import MDP, Start
from upslope.mdp.policies import likeliest, pair_weights
from upslope.mdp.rows import Rows, under_policy
from upslope.mdp.simulation import Estimate, Simulator
from upslope.mdp.solution import Criterion, Solution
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
    """The optimal policy and its values, or the values of `policy`, with a proven error bound.

    `gamma=1` with no horizon sums rewards until termination. A `tol` that is given is met, or
    `UpslopeError` says what was reached; None means 1e-6, or as near as doubles allow.
    `monte_carlo` also estimates the start value from that many simulated episodes.
    """
    check_choice("method", method, METHODS)
    if tol is not None and check_number("tol", tol, 0) == 0:
        raise InputError("tol must be above 0.")
    if monte_carlo is not None:
        check_count("monte_carlo", monte_carlo, least=2, most=MOST_EPISODES)
        if average:
            raise InputError("Monte Carlo needs episodes that end; give a gamma or a horizon.")
    if out is not None:
        check_writable(out, overwrite)
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon, average, minimize)
    if mdp.has_costs and not minimize and policy is None:
        raise InputError("This model's table lists costs; pass --minimize, or call them rewards.")
    weights = None if policy is None else _weights(mdp, policy, criterion.horizon)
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
    """V and Q of a policy, exactly; `options` are those of `solve`.

    A policy is an array of actions `[state]` or of probabilities `[state, action]` (with a horizon,
    either may have a leading step axis), a mapping of names, a table, a `Solution` or "uniform".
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
    """Estimate a policy's value from the start by Monte Carlo, with a 95% interval.

    Besides what `evaluate_policy` takes, `policy` may be a callable from a `History` to an action.
    """
    episodes = check_count("episodes", episodes, least=2, most=MOST_EPISODES)
    seed = check_count("seed", seed, least=0)
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon)
    if not callable(policy):
        policy = _weights(mdp, policy, criterion.horizon)
    return Simulator(mdp).estimate(
        policy, episodes, criterion.gamma, criterion.horizon, seed, progress
    )


def choose_criterion(
    mdp: MDP,
    gamma: float | None,
    horizon: int | None,
    average: bool = False,
    minimize: bool = False,
) -> Criterion:
    """γ comes from the caller or the model, or is 1 with a horizon; it is never guessed."""
    if average:
        if horizon is not None or gamma not in (None, 1):
            raise InputError(
                "The average reward has no gamma and no horizon; give one of the three."
            )
        return Criterion(1.0, None, True, minimize)
    given = mdp.with_details(gamma=gamma, horizon=horizon)
    horizon = None if gamma is not None and horizon is None else given.horizon
    if given.gamma is None and horizon is None:
        raise InputError(
            "This model has no discount of its own; give --gamma (1 sums until termination), "
            "--horizon or --average."
        )
    return Criterion(1.0 if given.gamma is None else given.gamma, horizon, False, minimize)


def _weights(mdp: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    if callable(policy):
        raise InputError("A callable policy has no exact value; upslope.mdp.simulate estimates it.")
    if isinstance(policy, Solution):
        # A table carries a policy over to another model or horizon, by names and steps.
        if policy.mdp.rows is not mdp.rows or policy.criterion.horizon != horizon:
            policy = policy.to_frame()
        elif policy.weights is None:
            policy = policy.policy
        else:
            policy = mdp.by_action(policy.weights, 0.0)
    return pair_weights(mdp, policy, horizon)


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
    proof = answer.error_bound, answer.iterations
    return Solution(mdp, criterion, values, policy, *proof, weights is None, bias, weights)


def _check_shortfall(answer: Answer, tol: float | None, scale: float) -> None:
    """Without a `tol`, the best that doubles allow passes, unless it says next to nothing."""
    reached = f"the error is at most {answer.error_bound * 1.05:.1e}"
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
