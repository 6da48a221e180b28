from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from upslope.deep import returns, scales
from upslope.deep.descent import draw_orders

advantages = jax.jit(returns.advantages)


def random_batch(seed):
    random = np.random.default_rng(seed)
    rewards, values, next_values = random.normal(size=(3, 7, 3)).astype(np.float32)
    continues = random.random((7, 3)) < 0.7
    continues[-1] = False
    next_values[:-1] = np.where(continues[:-1], values[1:], next_values[:-1])
    return rewards, values, next_values, continues


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_weighted_sum_of_later_errors(seed, gamma, gae_lambda):
    rewards, values, next_values, continues = batch = random_batch(seed)
    errors = rewards + gamma * next_values - values
    found = advantages(*batch, gamma, gae_lambda)
    for t, copy in np.ndindex(rewards.shape):
        span = errors[t : t + continues[t:, copy].argmin() + 1, copy]
        expected = span @ (gamma * gae_lambda) ** np.arange(len(span))
        assert found[t, copy] == pytest.approx(expected, abs=1e-4)


def test_with_lambda_one_an_advantage_is_the_return_to_go_less_the_value():
    rewards, values, next_values, continues = random_batch(0)
    found = advantages(rewards, values, next_values * continues, continues, 0.9, 1.0)
    to_go = returns.discounted_sums(rewards, 0.9 * continues)
    np.testing.assert_allclose(found, to_go - values, atol=1e-5)


def test_a_reward_in_the_next_episode_leaves_earlier_advantages_alone():
    rewards, values, next_values, continues = random_batch(1)
    continues[2] = False
    before = advantages(rewards, values, next_values, continues, 0.99, 0.95)
    rewards[3] = 1000
    after = advantages(rewards, values, next_values, continues, 0.99, 0.95)
    assert np.array_equal(before[:3], after[:3])
    assert (after[3] > 900).all()


def test_the_mean_baseline_does_not_shrink_the_gradient():
    # Two one-step episodes of a fair coin that pays 1 for heads: d/dlogit E[r] is 1/4.
    estimates = []
    for flips in product([0.0, 1.0], repeat=2):
        rewards = np.array([flips])
        credit = returns.episode_credit("total", "mean", rewards, rewards, 0 * rewards)
        estimates.append((credit * (rewards - 0.5)).mean())
    assert np.mean(estimates) == pytest.approx(0.25)


def test_blended_scales_equal_the_scale_of_all_the_live_data():
    rows = np.random.default_rng(0).normal([[1000], [0]], [[3], [1e-4]], (2, 50)).astype("f")
    live = np.arange(50) < 40
    (first,) = scales.measure((rows[:, :10],), live[:10])
    (second,) = scales.measure((np.where(live, rows, np.nan)[:, 10:],), live[10:])
    mean, std = scales.blend(first, second, 30 / 40)
    np.testing.assert_allclose(mean[:, 0], rows[:, :40].mean(1), rtol=1e-4)
    np.testing.assert_allclose(std[:, 0], rows[:, :40].std(1), rtol=1e-4)


@given(st.integers(1, 600), st.integers(1, 700), st.integers(1, 300))
def test_each_epoch_uses_every_sample_once(samples, minibatch, piece):
    for order in draw_orders(np.random.default_rng(0), 2, samples, minibatch, piece):
        assert sorted(order[order < samples]) == list(range(samples))
        assert len(order) == -(-samples // minibatch)
        assert order.shape[-1] <= piece
