import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

from upslope.deep.compiled.twins import TWINS, find_twin
from upslope.deep.task import find_task


def lively_action(name, env, observation, random):
    """Mostly push along the motion, so that episodes reach goals, walls and speed limits."""
    if name == "CartPole-v1" or random.random() < 0.1:
        return env.action_space.sample()
    push = np.sign(observation[-1]) or 1
    return int(push + 1) if env.action_space.shape == () else push * env.action_space.high


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_steps_as_gymnasium_does(name):
    env, twin, random = gymnasium.make(name), find_twin(name), np.random.default_rng(0)
    assert (twin.action_space, twin.horizon) == (env.action_space, env.spec.max_episode_steps)
    assert twin.observation_space == env.observation_space
    env.action_space.seed(0)
    observation, _ = env.reset(seed=0)
    states, actions, outcomes = [], [], []
    for _ in range(3000):
        states.append(np.array(env.unwrapped.state))
        actions.append(lively_action(name, env, observation, random))
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        outcomes.append([*observation, reward, terminated])
        if terminated or truncated:
            observation, _ = env.reset()

    def step(state, action):
        state, reward, terminated = twin.step(state, action, jax.random.key(0))
        return jax.numpy.hstack([twin.observe(state), reward, terminated])

    found = jax.jit(jax.vmap(step))(np.array(states, np.float32), np.array(actions))
    np.testing.assert_allclose(
        found, outcomes, rtol=1e-4, atol=1e-4 if "Mountain" not in name else 1e-6
    )
    assert np.any(found[:, -1]) == (name != "Pendulum-v1")


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_starts_as_gymnasium_does(name):
    env = gymnasium.make(name).unwrapped
    real = np.array([(env.reset(seed=seed), env.state)[1] for seed in range(1000)])
    keys = jax.random.split(jax.random.key(0), 1000)
    ours = np.asarray(jax.jit(jax.vmap(find_twin(name).reset))(keys))
    assert (stats.ks_2samp(real, ours).pvalue > 0.001).all()
    varied = ours[:, ours.std(0) > 0]
    assert abs(np.corrcoef(varied.T) - np.eye(varied.shape[1])).max() < 0.12


def test_a_twin_stands_in_only_for_the_unmodified_task(monkeypatch):
    def has_twin(source, **given):
        return find_task(source, given, for_training=True).compiled is not None

    assert has_twin("Pendulum-v1")
    assert not has_twin("Pendulum-v1", env_args={"g": 3.0})
    assert not has_twin("Pendulum-v1", compiled=False)
    assert not has_twin(lambda: gymnasium.make("Pendulum-v1"))
    monkeypatch.setattr(gymnasium.spec("Pendulum-v1"), "kwargs", {"g": 3.0})
    assert not has_twin("Pendulum-v1")
