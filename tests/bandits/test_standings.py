"""Intervals that hold however often one looks."""

import numpy as np
import pytest

from upslope import Bandit
from upslope.bandits.sequences import Moments, bounded_sequence, student_sequence

LOOKS = (2, 3, 5, 8, 12, 20, 35, 60, 100, 200, 400, 1000)


def share_ever_missed(draw, mean, sequence, runs=2000):
    samples = draw(np.random.default_rng(0), (runs, LOOKS[-1]))
    missed = np.zeros(runs, bool)
    for size in LOOKS:
        seen = samples[:, :size]
        lows, highs = sequence(Moments(np.full(runs, size), seen.mean(1), seen.var(1) * size))
        missed |= (mean < lows) | (highs < mean)
    return missed.mean()


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda random, n: 1.0 * (random.random(n) < 0.02), 0.02),
        (lambda random, n: 1.0 * (random.random(n) < 0.5), 0.5),
        (lambda random, n: random.beta(2, 8, n), 0.2),
    ],
)
def test_bounded_sequences_cover_at_all_times(draw, mean):
    assert share_ever_missed(draw, mean, lambda x: bounded_sequence(x, 0, 1, 0.05)) <= 0.05


def test_student_sequences_cover_at_all_times():
    missed = share_ever_missed(
        lambda random, n: random.normal(5, 3, n), 5, lambda x: student_sequence(x, 0.05)
    )
    assert 0.005 < missed <= 0.05


def test_sequences_cost_little_more_than_twice_the_width_of_a_single_look():
    sample = Moments(*np.array([[10_000], [0.5], [10_000 * 0.1**2]]))
    for low, high in (bounded_sequence(sample, 0, 1, 0.05), student_sequence(sample, 0.05)):
        assert 1 < (high - low) / (2 * 1.96 * 0.1 / 100) < 2.5


@pytest.mark.parametrize(
    "pay",
    [
        lambda random: random.random() < 0.3,
        lambda random: random.lognormal() / np.exp(0.5) * 0.3,
        lambda random: (random.random() < 0.1) * random.exponential(3),
    ],
)
def test_status_covers_under_adaptive_choice_and_names_no_false_best(pay):
    random, wrong = np.random.default_rng(0), 0
    for seed in range(60):
        bandit, looks = Bandit(range(2), seed=seed), []
        for step in range(1, 401):
            bandit.reward(bandit.choose().id, pay(random))
            if step in LOOKS:
                looks.append(bandit.status())
        intervals = [arm.interval for status in looks for arm in status.arms.values()]
        wrong += any(not low <= 0.3 <= high for low, high in intervals)
        wrong += any(status.best is not None for status in looks)
    assert wrong <= 3


@pytest.mark.parametrize(("scale", "exact"), [(1, True), (50, False)])
def test_status_names_the_best_arm(scale, exact):
    random, bandit = np.random.default_rng(0), Bandit(["poor", "good"], seed=0, epsilon=0.1)
    for _ in range(1500):
        decision = bandit.choose()
        bandit.reward(
            decision.id, scale * (random.random() < {"poor": 0.2, "good": 0.8}[decision.arm])
        )
    status = bandit.status()
    assert (status.best, status.exact) == ("good", exact)
    assert "The best arm is good." in str(status)


def test_arms_that_serve_different_contexts_are_not_ranked():
    bandit = Bandit(["a", "b"], "linucb", seed=0)
    for step in range(400):
        rich = step % 2
        decision = bandit.choose({"rich": rich}, arms=["a" if rich else "b"])
        bandit.reward(decision.id, rich)
    assert bandit.status().best is None
