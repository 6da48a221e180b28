"""A user's own vector environment, in each autoreset mode."""

import itertools

import gymnasium
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from tiny_envs import QUICK, Mixed, Scripted

import upslope

each_mode = pytest.mark.parametrize("mode", AutoresetMode)


def vector(mode, *makers):
    def make():
        env = SyncVectorEnv(list(itertools.islice(itertools.cycle(makers), 4)), autoreset_mode=mode)
        env.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP  # as another instance would
        return env

    return make


@each_mode
def test_filler_steps_enter_no_loss_statistic_or_count(mode):
    real = []

    def lasting(length):
        return lambda: Scripted(
            lambda step, _: (real.append(1) or 1, step + 1 == length),
            show=lambda step: length - step,
        )

    run = upslope.train(vector(mode, lasting(1), lasting(2)), steps=12_800, gamma=1, **QUICK)
    assert run.steps == 12_800 <= len(real) < 12_804
    assert all(row.mean_return == row.mean_length for row in run.history)
    assert [run.policy.value([1]), run.policy.value([2])] == pytest.approx([1, 2], abs=0.02)


@pytest.mark.filterwarnings("ignore:No reward signal")
@each_mode
def test_the_bootstrap_uses_the_last_observation(mode):
    def make():
        return TimeLimit(
            Scripted(lambda step, _: (min(step, 1), False), lambda step: min(step, 1)), 3
        )

    policy = upslope.train(vector(mode, make), gamma=0.5, steps=20_000, lr=3e-3, **QUICK).policy
    assert [policy.value([0]), policy.value([1])] == pytest.approx([1, 2], abs=0.05)


@each_mode
def test_masks_mixed_spaces_and_scoring(mode):
    run = upslope.train(vector(mode, Mixed), steps=6000, lr=2e-3, **QUICK | {"episodes": 10})
    assert run.mean_return > 2
    assert len(run.evaluation.greedy.returns) == 10


@each_mode
def test_whole_episodes_of_unequal_length(mode):
    def lasting(length):
        return lambda: Scripted(lambda step, _: (1, step + 1 == length))

    make = vector(mode, lasting(1), lasting(7))
    run = upslope.train(make, algo="reinforce", steps=160, episodes=9, hidden=(16,))
    assert [(row.steps, row.mean_return) for row in run.history] == [
        (16 * n, 4) for n in range(1, 11)
    ]
    assert sorted(run.evaluation.greedy.returns) == [1] * 5 + [7] * 4


def test_gymnasiums_own_vector_cartpole_is_learned():
    run = upslope.train(lambda: gymnasium.make_vec("CartPole-v1", 8), stop_at=300, episodes=8)
    assert run.steps < 100_000
    assert run.mean_return > 250
