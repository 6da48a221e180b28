import math
from functools import partial

import jax
import numpy as np
import pytest
from tabular.small_models import random_model

from upslope import MDP, InputError, gradients
from upslope.deep import returns
from upslope.tabular import exact_gradient

MODEL = random_model(0, shift=1, horizon=4)
measure = partial(gradients, MODEL, episodes=100_000)


def ratings(*rewards, chance=1.0):
    """One choice, whose actions each pay their reward with this chance."""
    return MDP.from_function(
        lambda _, action: [(chance, "done", rewards[action]), (1 - chance, "done", 0.0)],
        lambda state: range(len(rewards) * (state != "done")),
        "choosing",
        horizon=1,
    )


def test_total_and_to_go_are_unbiased_and_immediate_is_not():
    result = measure()
    assert len(result.estimators) == 10
    assert result.gradient == pytest.approx(exact_gradient(MODEL, np.zeros((4, 5, 3))).gradient)
    for name, found in result.estimators.items():
        if name.startswith(("total", "to-go")):
            assert found.bias < 1.5 * found.standard_error < 0.2
            assert not found.biased
        if name.startswith("immediate"):
            assert found.biased and found.bias > 10 * found.standard_error
            assert found.episodes_to_accuracy is None
    variances = [result.estimators[name].variance for name in ("total/none", "to-go/none")]
    assert variances[0] > variances[1] > result.estimators["to-go/value"].variance


def test_the_mean_estimates_are_those_that_theory_gives():
    """Immediate credit follows the gradient of each step's reward, and to-go drops γ^t."""
    result = measure(gamma=0.5, exact_critic=True)
    undiscounted = result.gradient / 0.5 ** np.arange(4)[:, None, None]
    for name in ("to-go/mean", "advantage/value"):
        assert result.estimators[name].mean == pytest.approx(undiscounted, abs=0.004)
        assert result.estimators[name].biased
    assert not result.estimators["total/mean"].biased
    last = result.estimators["immediate/none"].mean[-1]
    assert last == pytest.approx(undiscounted[-1], abs=0.004)


def test_advantage_is_as_good_as_its_critic():
    assert not measure(exact_critic=True, gae_lambda=0).estimators["advantage/value"].biased
    blind = measure(critic_episodes=0, gae_lambda=0).estimators
    assert blind["advantage/value"].mean == pytest.approx(blind["immediate/none"].mean)


def test_variances_and_episodes_have_their_closed_forms():
    """With rewards 10 and 12, an estimate is ±(r - b)/2 on each of two logits."""
    found = gradients(ratings(10, 12), episodes=100_000, exact_critic=True).estimators
    assert found["total/none"].variance == pytest.approx((100 + 144) / 4 - 0.5, rel=0.01)
    assert found["total/value"].variance == pytest.approx(0, abs=1e-6)
    assert found["total/mean"].variance == pytest.approx(0.5 / 7, rel=0.03)
    assert found["total/none"].episodes_to_accuracy == pytest.approx(60.5 / 0.005, rel=0.01)


@pytest.mark.parametrize(("name", "variance"), [("total/none", 60.5), ("total/mean", 0.5 / 7)])
def test_stated_errors_are_the_real_ones(name, variance):
    runs = [
        gradients(ratings(10, 12), episodes=400, seed=seed).estimators[name] for seed in range(150)
    ]
    real, stated = np.mean([(run.bias**2, run.standard_error**2) for run in runs], axis=0)
    assert real / stated == pytest.approx(1, abs=0.3)
    assert sum(run.biased for run in runs) <= 15
    intervals = [run.variance_interval for run in runs]
    assert sum(not low <= variance <= high for low, high in intervals) <= 15


def test_it_is_the_trainers_own_credit_that_is_measured(monkeypatch):
    real = returns.episode_credit
    monkeypatch.setattr(returns, "episode_credit", lambda *arguments: 2 * real(*arguments))
    try:
        found = gradients(ratings(0, 1, 2), envs=3, episodes=30_000).estimators
    finally:
        jax.clear_caches()
    assert found["total/mean"].bias == pytest.approx(1, abs=0.05)


def test_an_old_batch_needs_its_ratio_and_clipping_brings_some_bias_back():
    reused = partial(gradients, ratings(0, 1), policy=[[0.2, 0.8], [0, 0]], drawn_by="uniform")
    found = {
        correction: reused(correction=correction).estimators["total/none"]
        for correction in ("none", "ratio", "clip")
    }
    assert found["none"].bias == pytest.approx(1 - 0.5 / 0.8, abs=0.02)
    assert not found["ratio"].biased
    assert found["clip"].bias == pytest.approx(1)  # the ratio of 1.6 is past the clip


def test_a_reward_too_rare_to_sample_is_not_taken_for_bias():
    result = gradients(ratings(0, 1, chance=1e-9), episodes=1000)
    found = result.estimators["total/none"]
    assert found.bias == pytest.approx(1) and not found.biased
    assert found.variance_interval.high == math.inf
    assert result.undersampled and "too rare" in result.summary()


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_rewards_unit_changes_nothing(scale):
    plain = measure(episodes=2000).estimators
    scaled = gradients(random_model(0, shift=1, scale=scale, horizon=4), episodes=2000).estimators
    for name, found in scaled.items():
        assert found.bias == pytest.approx(plain[name].bias, rel=1e-3)
        assert found.variance / scale**2 == pytest.approx(plain[name].variance, rel=1e-3)


def test_a_gradient_of_zero_has_a_variance_but_no_relative_bias():
    result = gradients(ratings(3, 3))
    assert math.isnan(result.estimators["total/none"].bias)
    assert result.estimators["total/none"].variance == pytest.approx(4.5, rel=0.01)
    assert "gradient is 0" in result.summary()
    result.plot().canvas.draw()


def test_the_default_samples_until_noise_is_small():
    result = gradients(ratings(3, 4, 5))
    assert result.estimators["total/none"].standard_error == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 1}, "episodes"),
        ({"accuracy": 0}, "accuracy"),
        ({"envs": 1}, "envs"),
        ({"gamma": 2}, "gamma"),
        ({"correction": "all"}, "correction"),
        ({"horizon": 2_000_000}, "shorten the horizon"),
        ({"policy": [0] * 6, "drawn_by": "uniform"}, "never does"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        gradients("river-swim", **arguments)
