"""On random small models, for each criterion: the bound is never smaller than the true error."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st
from mdp import oracles

from upslope import MDP, InputError, evaluate_policy, solve

seeds = st.integers(0, 2**32)
methods = st.sampled_from(["auto", "value-iteration", "policy-iteration"])
tolerances = st.sampled_from([None, 1e-2, 1e-6, 1e-9])


def build(P, R):
    """A last state that only loops for nothing gets no action instead, as in a table."""
    P = P.copy()
    P[-1] *= R[-1].any() or P[-1, :, -1].min() < 1
    return MDP.from_arrays(P, R, "sas")


def assert_near_program(solution, program, R):
    """The linear program is itself only good to about seven digits."""
    slack = 1e-7 * (np.abs(program).max() + np.abs(R).max())
    assert np.abs(solution.values - program).max() <= solution.error_bound + slack


@given(seeds, st.sampled_from([0, 0.3, 0.9, 0.99]), methods, tolerances, st.booleans())
def test_discounted(seed, gamma, method, tol, minimize):
    P, R = oracles.random_model(seed, most_states=4)
    sign = -1 if minimize else 1
    mdp = MDP.from_arrays(P, sign * R, "sas")
    best = solve(mdp, gamma, tol=tol, method=method, minimize=minimize)
    assert best.error_bound <= (tol or 1e-6)
    assert np.abs(best.q - sign * R - gamma * P @ best.values).max() < 1e-9
    best.values[:] *= sign
    assert_near_program(best, oracles.linear_program(P, R, gamma), R)
    P, R = oracles.rational(P, R)
    for truth in oracles.exact_optimum(P, R, gamma), oracles.exact_values(P, R, gamma, best.policy):
        assert oracles.distance(best.values, truth) <= best.error_bound


@given(seeds, st.sampled_from([1 - 1e-6, 1 - 1e-8, 1 - 1e-10]))
def test_rounding_is_included_when_gamma_is_nearly_one(seed, gamma):
    P, R = oracles.random_model(seed, most_states=4, ends=seed % 2)
    best = solve(build(P, R), gamma)
    assert best.error_bound <= max(1e-6, 1e-13 * np.abs(R).max() / (1 - gamma))
    truth = oracles.exact_optimum(*oracles.rational(P, R), gamma)
    assert oracles.distance(best.values, truth) <= best.error_bound


@given(seeds, st.sampled_from([0.5, 1]), st.integers(1, 12))
def test_finite_horizon(seed, gamma, horizon):
    P, R = oracles.random_model(seed)
    best = solve(build(P, R), gamma, horizon=horizon, tol=1e-8)
    assert_near_program(best, oracles.finite_program(P, R, gamma, horizon), R)
    P, R = oracles.rational(P, R)
    truth = attained = np.zeros(len(P), object)
    for step in reversed(range(horizon)):
        truth = (R + Fraction(gamma) * P.dot(truth)).max(axis=1)
        attained = (R + Fraction(gamma) * P.dot(attained))[np.arange(len(P)), best.policy[step]]
        assert oracles.distance(best.values[step], truth) <= best.error_bound
        assert oracles.distance(best.values[step], attained) <= best.error_bound


@settings(max_examples=200)
@given(seeds, st.sampled_from(["auto", "policy-iteration"]))
def test_until_termination(seed, method):
    P, R = oracles.random_model(seed, ends=True)
    # Only steps that may end can pay, so no loop does; a third of all steps are free.
    R = np.where(P[..., -1] > 0, R, -np.abs(R)) * (np.arange(R.size).reshape(R.shape) % 3 > 0)
    mdp, program = MDP.from_arrays(P, R, "sas"), oracles.linear_program(P, R, 1)
    assume(mdp.terminal.sum() == 1)
    try:
        best = solve(mdp, 1, method=method)
    except InputError:
        # Then some state cannot end, or never ending beats the best that ends.
        assert program is None or (solve(mdp, 1 - 1e-9).values > program + 1e-6).any()
        return
    assert best.error_bound <= 1e-6
    assert_near_program(best, program, R)
    P, R = oracles.rational(P, R)
    for truth in oracles.exact_optimum(P, R, 1), oracles.exact_values(P, R, 1, best.policy):
        assert oracles.distance(best.values, truth) <= best.error_bound


@settings(max_examples=200)
@given(seeds, methods, tolerances)
def test_average(seed, method, tol):
    P, R = oracles.random_model(seed, most_states=7, ends=seed % 2)
    best = solve(build(P, R), average=True, method=method, tol=tol)
    assert best.error_bound <= (tol or 1e-6)
    assert_near_program(best, oracles.gain_program(P, R), R)
    taken = np.arange(len(P)), best.policy
    assert best.values + best.bias == pytest.approx(
        R[taken] + P[taken] @ best.bias, abs=tol or 1e-5
    )
    # (1 - γ) V tends to the gain, and is within 1e-30 of it here.
    gap = Fraction(1, 10**50)
    attained = gap * oracles.exact_values(*oracles.rational(P, R), 1 - gap, best.policy)
    assert oracles.distance(best.values, attained) <= best.error_bound + 1e-30


@given(seeds, st.sampled_from([0.5, 0.999]))
def test_random_policies_and_rewards(seed, gamma):
    P, _ = oracles.random_model(seed)
    generator = np.random.default_rng(seed)
    R, policy = generator.normal(size=P.shape), generator.dirichlet(np.ones(P.shape[1]), len(P))
    scored = evaluate_policy(MDP.from_arrays(P, R, "sas"), policy, gamma, tol=1e-9)
    P, R = oracles.rational(P, R)
    weights = oracles.rational(policy[:, None], policy)[0][:, 0, :, None]
    chain, rewards = (weights * P).sum(1)[:, None], (weights * P * R).sum((1, 2))[:, None]
    truth = oracles.exact_values(chain, rewards, gamma, [0] * len(P))
    assert oracles.distance(scored.values, truth) <= scored.error_bound


@given(seeds)
def test_policies_that_depend_on_the_step(seed):
    P, R = oracles.random_model(seed)
    policy = np.random.default_rng(seed).dirichlet(np.ones(R.shape[1]), (6, len(P)))
    scored = evaluate_policy(MDP.from_arrays(P, R, "sas"), policy, horizon=6, tol=1e-9)
    (P, R), truth = oracles.rational(P, R), np.zeros(len(P), object)
    weights, _ = oracles.rational(policy, policy)
    for step in reversed(range(6)):
        q = R + P.dot(truth)
        truth = (weights[step] * q).sum(axis=1)
        assert oracles.distance(scored.values[step], truth) <= scored.error_bound
        assert scored.q[step] == pytest.approx(q.astype(float), abs=1e-9)
