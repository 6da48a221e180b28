"""The exact gradient of a softmax policy's value, by the policy gradient theorem:

∂J/∂θ(s,a) = d(s) π(a|s) (Q(s,a) - V(s))        d(s) = Σ_t γ^t P(s_t = s)
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.result import Result, bound_text, no_progress
from upslope.mdp import MDP, evaluate_policy, open_model
from upslope.mdp.bellman import pair_values, pair_values_by_step
from upslope.mdp.criterion import choose_criterion
from upslope.mdp.finite import solve_finite
from upslope.mdp.linear import LinearSolver
from upslope.mdp.model import Start
from upslope.mdp.names import numbers
from upslope.mdp.rows import Rows, leaves, rounding, under_policy
from upslope.tabular.world import check_policy_size


@dataclass(frozen=True, repr=False, eq=False)
class Gradient(Result):
    """A softmax policy's value, and its exact gradient."""

    value: float
    """J, the policy's value from the start."""
    gradient: np.ndarray
    """∂J/∂logits, shaped like the logits."""
    occupancy: np.ndarray
    """d, as [state], or [step, state] with a horizon. It is 0 in terminal states."""
    error_bound: float
    """Neither J nor any entry of the gradient is further than this from the truth."""

    def summary(self) -> str:
        """Describe the value, the gradient's length and the bound in a line."""
        return (
            f"Value {self.value:.7g}; gradient of shape {self.gradient.shape} and length "
            f"{np.linalg.norm(self.gradient):.7g}; error at most {bound_text(self.error_bound)}"
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the fields by name."""
        return dict(vars(self))


class PairGradient(NamedTuple):
    """For a logit at each of the model's pairs; with a horizon, arrays lead with the step."""

    values: np.ndarray
    occupancy: np.ndarray
    gradient: np.ndarray
    error_bound: float


def exact_gradient(
    model: MDP | PathLike,
    logits: ArrayLike | None = None,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    start: Start = None,
) -> Gradient:
    """Compute the value of the policy softmax(`logits`) over the allowed actions, and its gradient.

    Args:
        model: An `MDP`, or anything that `solve` opens.
        logits: `[state, action]`, zeros unless given; `[step, state, action]` with a horizon; or
            `[action]` for a policy that cannot tell states apart. -inf rules an action out.
        gamma: As for `solve`.
        horizon: As for `solve`.
        start: A state, or a distribution over states.

    Returns:
        The value, a gradient shaped like the logits, and a bound on the error of both.
    """
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon)
    gamma, horizon, table = criterion.gamma, criterion.horizon, (mdp.n_states, mdp.n_actions)
    mdp.check_table_size()
    logits = np.zeros(table) if logits is None else numbers("logits", logits)
    shapes = [table[1:], table, *([(horizon, *table)] if horizon else [])]
    if logits.shape not in shapes:
        raise InputError(f"logits has shape {logits.shape}, not {' or '.join(map(str, shapes))}.")
    policy = _softmax(mdp, np.broadcast_to(logits, (*logits.shape[:-2], *table)))
    if horizon is None:
        found = _without_horizon(mdp, policy, gamma)
    else:
        check_policy_size(mdp, horizon)
        policy = np.broadcast_to(policy, (horizon, mdp.rows.n_pairs))
        found = with_horizon(mdp.rows, mdp.start, policy, gamma)
    shared_by_steps = horizon is not None and logits.ndim < 3
    gradient = mdp.by_action(found.gradient.sum(0) if shared_by_steps else found.gradient, 0.0)
    return Gradient(
        float(mdp.start @ np.atleast_2d(found.values)[0]),
        gradient.sum(0) if logits.ndim == 1 else gradient,
        found.occupancy * ~mdp.terminal,
        found.error_bound,
    )


def with_horizon(rows: Rows, start: np.ndarray, policy: np.ndarray, gamma: float) -> PairGradient:
    """The gradient of a [step, pair] policy's value."""
    horizon = len(policy)
    answer = solve_finite(rows, gamma, horizon, policy, no_progress)
    q = pair_values_by_step(rows, gamma, answer.values)
    occupancy = state_chances(rows, start, policy) * gamma ** np.arange(horizon)[:, None]
    drift = horizon * rounding(_most_terms(rows)) * occupancy.sum()
    return _theorem(rows, policy, answer.values, q, answer.error_bound, occupancy, drift)


def state_chances(rows: Rows, start: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """P(s_t = s), as [step, state]."""
    chances, owners = [start], rows.owners()
    for weights in policy[:-1]:
        chances.append(_moved(rows, chances[-1][owners] * weights))
    return np.stack(chances)


def _without_horizon(mdp: MDP, policy: np.ndarray, gamma: float) -> PairGradient:
    rows, solution = mdp.rows, evaluate_policy(mdp, mdp.by_action(policy, 0.0), gamma)
    occupancy, drift = _occupancy(under_policy(rows, policy), mdp.start, ~mdp.terminal, gamma)
    q = pair_values(rows, gamma, solution.values)
    return _theorem(rows, policy, solution.values, q, solution.error_bound, occupancy, drift)


def _occupancy(
    chain: Rows, start: np.ndarray, counted: np.ndarray, gamma: float
) -> tuple[np.ndarray, float]:
    """d in the counted states, and the sum of its errors."""
    solver, choice = LinearSolver(chain, gamma), chain.first_pair[:-1]

    def shortfall(visits: np.ndarray) -> np.ndarray:
        return counted * (start + gamma * _moved(chain, visits) - visits)

    visits = counted * solver.visits(choice, start)
    if gamma < 1:
        stays = ~leaves(chain, np.arange(chain.n_states))
        visits += stays * shortfall(visits) / (1 - gamma)
        lifetime = 1 / (1 - gamma)
    else:
        lifetime = 2 * solver(1.0 * counted, choice, np.zeros(chain.n_states), 0.1).max()
    # Mass that is misplaced stays wrong for as long as an episode can be expected to last.
    misplaced = np.abs(shortfall(visits)).sum() + rounding(_most_terms(chain)) * visits.sum()
    return visits, float(misplaced * lifetime)


def _moved(rows: Rows, mass: np.ndarray) -> np.ndarray:
    """The mass in each state, one step after this much has taken each pair."""
    flow = np.repeat(mass, rows.lengths()) * rows.probability
    return np.bincount(rows.next_state, flow, rows.n_states)


def _theorem(
    rows: Rows,
    policy: np.ndarray,
    values: np.ndarray,
    q: np.ndarray,
    value_error: float,
    occupancy: np.ndarray,
    occupancy_error: float,
) -> PairGradient:
    """The bound is on the sum of all entries' errors, so it also holds where logits are shared."""
    owners = rows.owners()
    # V is taken from Q again, so that the error they share cancels.
    advantage = q - rows.over_pairs(np.add, policy * q)[..., owners]
    q_error = value_error + rounding(_most_terms(rows)) * np.abs(policy * q).max()
    bound = 2 * q_error * max(occupancy.sum(), 1) + occupancy_error * np.abs(advantage).max()
    return PairGradient(
        values, occupancy, occupancy[..., owners] * policy * advantage, float(bound)
    )


def _softmax(mdp: MDP, logits: np.ndarray) -> np.ndarray:
    """[..., state, action] -> [..., pair]. A logit of -inf rules its action out."""
    owners = mdp.rows.owners()
    scores = np.where(mdp.terminal[owners], 0, logits[..., owners, mdp.pair_action])
    largest = mdp.rows.over_pairs(np.maximum, scores)
    for *_, state in np.argwhere(~np.isfinite(largest)):
        raise InputError(f"The largest logit of state {mdp.states[state]!r} is not finite.")
    odds = np.exp(scores - largest[..., owners])
    return odds / mdp.rows.over_pairs(np.add, odds)[..., owners]


def _most_terms(rows: Rows) -> int:
    """The longest sum that one step takes, forwards or backwards."""
    counts = np.bincount(rows.next_state), rows.lengths(), np.diff(rows.first_pair)
    return sum(int(count.max(initial=0)) for count in counts)
