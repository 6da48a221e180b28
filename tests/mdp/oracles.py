"""Independent answers for small models: SciPy's linear program, and exact rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
from scipy.optimize import linprog


def random_model(seed, most_states=5, ends=False):
    """P[s,a,s'] and R[s,a] with many zeros and ties, so that every structure turns up."""
    generator = np.random.default_rng(seed)
    n_states, n_actions = generator.integers(2, most_states + 1), generator.integers(1, 4)
    shape = (n_states, n_actions, n_states)
    P = generator.random(shape) ** 3 * (generator.random(shape) < generator.choice([0.1, 0.4, 1]))
    state, action = np.indices(shape[:2])
    P[state, action, generator.integers(n_states, size=shape[:2])] += 0.1
    whole = generator.integers(-2, 3, shape[:2]).astype(float)
    R = whole if generator.random() < 0.5 else generator.normal(size=shape[:2])
    if ends:
        P[-1], R[-1] = np.eye(n_states)[-1], 0
    return P / P.sum(axis=2, keepdims=True), R * 10.0 ** generator.integers(-2, 3)


def linear_program(P, R, gamma):
    """The least v with v ≥ r + γPv. With γ = 1 the last state is terminal."""
    n_states = len(P)
    rows = (gamma * P - np.eye(n_states)[:, None]).reshape(-1, n_states)
    bounds = [(None, None)] * (n_states - 1) + [(0, 0) if gamma == 1 else (None, None)]
    return linprog(np.ones(n_states), rows, -R.ravel(), bounds=bounds).x


def finite_program(P, R, gamma, horizon):
    n_states, n_actions = R.shape
    now = np.kron(np.eye(horizon), np.eye(n_states).repeat(n_actions, axis=0))
    later = np.kron(np.eye(horizon, k=1), gamma * P.reshape(-1, n_states))
    limits = -np.tile(R.ravel(), horizon)
    solved = linprog(np.ones(horizon * n_states), later - now, limits, bounds=(None, None))
    return solved.x.reshape(horizon, n_states)


def gain_program(P, R):
    """The multichain program: the least g with g ≥ Pg and g + h ≥ r + Ph."""
    n_states, n_actions = R.shape
    own = np.eye(n_states).repeat(n_actions, axis=0)
    drift = P.reshape(-1, n_states) - own
    rows = np.block([[drift, 0 * drift], [-own, drift]])
    limits = np.concatenate([np.zeros(R.size), -R.ravel()])
    return linprog(np.repeat([1, 0], n_states), rows, limits, bounds=(None, None)).x[:n_states]


def rational(P, R):
    """The renormalised model, exactly."""
    P, R = (np.vectorize(Fraction, otypes=[object])(array) for array in (P, R))
    return P / P.sum(axis=2, keepdims=True), R


def exact_values(P, R, gamma, policy):
    """A policy's values in a rational model, or None if γ = 1 and it does not end."""
    size = len(P) - (gamma == 1)
    taken = np.arange(size), np.asarray(policy)[:size]
    table = np.column_stack(
        [np.eye(size, dtype=int) - Fraction(gamma) * P[taken][:, :size], R[taken]]
    )
    for row in range(size):
        if table[row, row] == 0:
            return None
        table[row] /= table[row, row]
        for other in set(range(size)) - {row}:
            table[other] -= table[other, row] * table[row]
    return np.append(table[:, -1], [Fraction(0)] * (len(P) - size))


def exact_optimum(P, R, gamma):
    policies = itertools.product(range(R.shape[1]), repeat=len(P) - (gamma == 1))
    values = [exact_values(P, R, gamma, policy) for policy in policies]
    return np.max([value for value in values if value is not None], axis=0)


def distance(values, exact):
    pairs = zip(values.ravel().tolist(), exact.ravel(), strict=True)
    return max(abs(Fraction(value) - truth) for value, truth in pairs)
