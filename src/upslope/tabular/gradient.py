"""The exact gradient of a softmax policy's value, by the policy gradient theorem:

∂J/∂θ(s,a) = d(s) π(a|s) (Q(s,a) - V(s))        d(s) = Σ_t γ^t P(s_t = s)
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.result import Result, no_progress
from upslope.mdp import MDP, evaluate_policy, open_model
from upslope.mdp.bellman import pair_values
from upslope.mdp.finite import solve_finite
from upslope.mdp.model import Start
from upslope.mdp.names import numbers
from upslope.mdp.rows import Rows, rounding, under_policy
from upslope.mdp.solving import choose_criterion
from upslope.tabular.world import check_policy_size

KRYLOV_STEPS = 300


@dataclass(frozen=True, repr=False, eq=False)
class Gradient(Result):
    value: float
    """J, the policy's value from the start."""
    gradient: np.ndarray
    """∂J/∂logits, shaped like the logits."""
    occupancy: np.ndarray
    """d, as [state], or [step, state] with a horizon. It is 0 in terminal states."""
    error_bound: float
    """Neither J nor any entry of the gradient is further than this from the truth."""

    def summary(self) -> str:
        return (
            f"Value {self.value:.7g}; gradient of shape {self.gradient.shape} and length "
            f"{np.linalg.norm(self.gradient):.7g}; error at most {self.error_bound * 1.05:.1e}"
        )

    def to_dict(self) -> dict[str, Any]:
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
    """The value of the policy softmax(`logits`), over the allowed actions, and its gradient.

    `logits` is [state, action] (zeros unless given), [step, state, action] with a horizon, or
    [action] for a policy that cannot tell states apart. `gamma` and `horizon` are as in `solve`.
    """
    mdp = open_model(model).with_details(start=start)
    criterion = choose_criterion(mdp, gamma, horizon)
    gamma, horizon, table = criterion.gamma, criterion.horizon, (mdp.n_states, mdp.n_actions)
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
    horizon = len(policy)
    answer = solve_finite(rows, gamma, horizon, policy, no_progress)
    later = [*answer.values[1:], np.zeros(rows.n_states)]
    q = np.stack([pair_values(rows, gamma, values) for values in later])
    occupancy = state_chances(rows, start, policy) * gamma ** np.arange(horizon)[:, None]
    drift = horizon * rounding(_most_terms(rows)) * occupancy.sum()
    return _theorem(rows, policy, answer.values, q, answer.error_bound, occupancy, drift)


def state_chances(rows: Rows, start: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """P(s_t = s), as [step, state]."""
    chances, owners, lengths = [start], rows.owners(), rows.lengths()
    for weights in policy[:-1]:
        flow = np.repeat(chances[-1][owners] * weights, lengths) * rows.probability
        chances.append(np.bincount(rows.next_state, flow, rows.n_states))
    return np.stack(chances)


def _without_horizon(mdp: MDP, policy: np.ndarray, gamma: float) -> PairGradient:
    from scipy import sparse

    rows, chain = mdp.rows, under_policy(mdp.rows, policy)
    solution = evaluate_policy(mdp, mdp.by_action(policy, 0.0), gamma)
    parts = chain.probability, chain.next_state.astype(np.int64), chain.first_outcome
    moves = sparse.csr_array(parts, shape=(mdp.n_states,) * 2, copy=True)
    counted = ~mdp.terminal
    system = sparse.eye_array(counted.sum()) - gamma * moves[counted][:, counted]
    occupancy, drift = np.zeros(mdp.n_states), 0.0
    if counted.any():
        occupancy[counted] = found = _solve(system.T, mdp.start[counted])
        residual = np.abs(system.T @ found - mdp.start[counted]).sum()
        residual += rounding(_most_terms(rows)) * found.sum()
        # Mass that is misplaced stays wrong for as long as an episode can be expected to last.
        lifetime = 1 / (1 - gamma) if gamma < 1 else 2 * _solve(system, np.ones(len(found))).max()
        drift = residual * lifetime
    q = pair_values(rows, gamma, solution.values)
    return _theorem(rows, policy, solution.values, q, solution.error_bound, occupancy, drift)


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
    owners, first = rows.owners(), rows.first_pair[:-1].astype(np.intp)
    # V is taken from Q again, so that the error they share cancels.
    advantage = q - np.add.reduceat(policy * q, first, axis=-1)[..., owners]
    q_error = value_error + rounding(_most_terms(rows)) * np.abs(policy * q).max()
    bound = 2 * q_error * max(occupancy.sum(), 1) + occupancy_error * np.abs(advantage).max()
    return PairGradient(
        values, occupancy, occupancy[..., owners] * policy * advantage, float(bound)
    )


def _softmax(mdp: MDP, logits: np.ndarray) -> np.ndarray:
    """[..., state, action] -> [..., pair]. A logit of -inf rules its action out."""
    owners, first = mdp.rows.owners(), mdp.rows.first_pair[:-1].astype(np.intp)
    scores = np.where(mdp.terminal[owners], 0, logits[..., owners, mdp.pair_action])
    largest = np.maximum.reduceat(scores, first, axis=-1)
    for *_, state in np.argwhere(~np.isfinite(largest)):
        raise InputError(f"The largest logit of state {mdp.states[state]!r} is not finite.")
    odds = np.exp(scores - largest[..., owners])
    return odds / np.add.reduceat(odds, first, axis=-1)[..., owners]


def _most_terms(rows: Rows) -> int:
    """The longest sum that one step takes, forwards or backwards."""
    counts = np.bincount(rows.next_state), rows.lengths(), np.diff(rows.first_pair)
    return sum(int(count.max(initial=0)) for count in counts)


def _solve(system: Any, right: np.ndarray) -> np.ndarray:
    """BiCGSTAB suits models that mix quickly, and a sparse LU the chains and grids that do not."""
    from scipy.sparse.linalg import bicgstab, spsolve

    with np.errstate(all="ignore"):
        # A start in one state would break BiCGSTAB down at once, so it begins from a dense guess.
        guess = np.random.default_rng(0).random(len(right)) / len(right)
        found, _ = bicgstab(system, right, guess, rtol=1e-13, maxiter=KRYLOV_STEPS)
        solved = np.abs(system @ found - right).sum() <= 1e-10 * right.sum()
    return found if solved else spsolve(system.tocsc(), right)
