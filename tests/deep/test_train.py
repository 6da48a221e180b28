"""What `upslope.train` promises to callers."""

import subprocess
import sys
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Text
from tiny_envs import QUICK, Match, Scripted, same_weights

import upslope
from upslope.envs.find import load_callable

SHOP = f"{Path(__file__).parents[2] / 'examples' / 'shop.py'}"


@pytest.mark.parametrize(
    ("env", "goal", "settings"),
    [
        ("CartPole-v1", 475, {"steps": 100_000}),
        ("CartPole-v1", 250, {"steps": 200_000, "algo": "a2c"}),
        ("CartPole-v1", 400, {"steps": 200_000, "algo": "reinforce"}),
        ("Pendulum-v1", -200, {"steps": 400_000}),
        ("MountainCar-v0", -130, {"steps": 500_000, "curious": True}),
    ],
)
def test_defaults_learn(env, goal, settings):
    run = upslope.train(env, **settings)
    assert run.compiled
    assert run.mean_return >= goal
    assert run.interval.low <= run.mean_return <= run.interval.high


def test_the_shop_ends_near_its_exact_optimum():
    policy = upslope.train(f"{SHOP}:Shop", steps=51_200, episodes=0).policy
    model, share, allowed = (
        load_callable(f"{SHOP}:{name}") for name in ("model", "share_of_best", "allowed_orders")
    )
    # No stationary policy gets more than 98.5% of this optimum, which reads the calendar.
    assert share(model(), lambda stock: policy.act([stock], action_mask=allowed(stock))) > 0.956


def test_a_run_with_no_signal_says_so_and_names_the_switch():
    with pytest.warns(UserWarning, match="returned -200.*--curious"):
        upslope.train("MountainCar-v0", steps=4000, **QUICK)


@pytest.mark.parametrize("env", ["CartPole-v1", Match])
def test_a_seed_fixes_the_run(env):
    first, again, other = (
        upslope.train(env, steps=1000, seed=s, **QUICK).policy for s in (0, 0, 1)
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)


@pytest.mark.parametrize("env", ["CartPole-v1", Match])
def test_another_seed_length_or_learning_rate_compiles_nothing(env, caplog):
    upslope.train(env, steps=500, **QUICK)
    with jax.log_compiles():
        upslope.train(env, steps=70_000 if env != Match else 999, seed=5, lr=1e-4, **QUICK)
        assert "Compiling" not in caplog.text
        jax.jit(lambda: 1)()
    assert "Compiling" in caplog.text


def test_a_callback_sees_every_update_and_stops_the_run_at_the_one_it_says():
    seen = []
    run = upslope.train(
        "CartPole-v1",
        steps=50_000,
        callback=lambda m: seen.append(m.steps) or m.update == 7 or 1,
        **QUICK,
    )
    assert seen == [128 * update for update in range(1, 8)]
    assert run.steps == run.history[-1].steps == 7 * 128


def test_stop_at_ends_the_run_once_the_greedy_policy_is_that_good():
    run = upslope.train("CartPole-v1", stop_at=475)
    assert run.steps < 50_000
    assert run.mean_return > 450


def test_minimize_seeks_the_lowest_return():
    run = upslope.train(Match, minimize=True, stop_at=0, steps=50_000, **QUICK | {"episodes": 20})
    assert (run.mean_return, run.steps < 5000) == (0, True)


def test_a_reward_and_an_ending_may_come_as_arrays_of_one():
    env = Scripted(lambda _, action: (np.array([action]), np.array([True])))
    assert upslope.train(env, steps=1000, **QUICK | {"episodes": 2}).mean_return == 1


def test_nothing_is_written_without_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upslope.train(Match, steps=200, **QUICK)
    assert not list(tmp_path.iterdir())


def test_tuples_of_discrete_observations():
    policy = upslope.train("Blackjack-v1", steps=80_000, episodes=0).policy
    assert (policy.act((21, 5, 0)), policy.act((8, 10, 0))) == (0, 1)


def relu_network(inputs, outputs, key):
    return eqx.nn.MLP(inputs, outputs, 8, 1, key=key)


def test_a_network_of_ones_own_trains_and_must_be_named_again(tmp_path):
    run = upslope.train(Match, network=relu_network, steps=6000, lr=5e-3, out=tmp_path, **QUICK)
    loaded = upslope.load(tmp_path, network=relu_network)
    assert [loaded.act([-1]), loaded.act([1])] == [0, 1]
    assert loaded.value([1]) == run.policy.value([1])
    with pytest.raises(upslope.InputError, match="network="):
        upslope.load(tmp_path)
    with pytest.raises(upslope.InputError, match="shape"):
        upslope.load(tmp_path, network=lambda i, o, key: eqx.nn.MLP(i, o, 9, 1, key=key))


class Corridor(upslope.CompiledEnv):
    """Walk to `goal` from a random cell; stepping off either end is masked."""

    goal: int
    spoil_at: int = -1
    observation_space = Discrete(5)
    action_space = Discrete(2)
    horizon = 20

    def reset(self, key):
        return {"cell": jax.random.randint(key, (), 1, 4), "age": 0}

    def step(self, state, action, key):
        cell = state["cell"] + 2 * action - 1
        reward = jnp.where(state["age"] == self.spoil_at, jnp.nan, -1.0)
        return {"cell": cell, "age": state["age"] + 1}, reward, cell == self.goal

    def observe(self, state):
        return state["cell"]

    def action_mask(self, state):
        return jnp.array([state["cell"] > 0, state["cell"] < 4])


def test_a_compiled_environment_of_ones_own_and_its_fields_decide_the_policy():
    for goal in (0, 4):
        run = upslope.train(
            Corridor, env_args={"goal": goal}, steps=8000, **QUICK | {"episodes": 30}
        )
        assert run.compiled
        assert run.policy.act(2, action_mask=[1, 1]) == goal // 4
        assert set(run.evaluation.greedy.returns) == {-1, -2, -3}


def test_a_nan_in_a_compiled_environment_is_named_and_earlier_updates_are_kept():
    # No episode reaches the goal, and all last 40 steps: the 33rd step of copy 0 is step 129.
    with pytest.raises(upslope.UpslopeError, match="reward at step 129") as caught:
        upslope.train(Corridor(9, spoil_at=32), horizon=40, **QUICK)
    assert caught.value.policy.value(2) < 0


class Drifting(Corridor):
    def step(self, state, action, key):
        return state | {"age": state["age"] + 0.5}, 0, False


def changed(env, **attributes):
    vars(env).update(attributes)
    return env


SHARED = Match()


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("missing.py:make", {}, "no file missing.py"),
        (f"{SHOP}:shop", {}, "no callable 'shop'; it defines .*Shop"),
        (SHOP, {}, "file.py:name"),
        ("CartPole-v1", {"env_args": {"wind": 1}}, "wind"),
        (Match, {"env_args": {"wind": 1}}, "wind"),
        (Drifting(0), {}, "one shape and type"),
        (lambda: 3, {}, "this gave int"),
        (lambda: SHARED, {}, "new environment each time"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), {"envs": 3}, "has 2 copies"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), {"horizon": 3}, "TimeLimit"),
        (lambda: changed(Match(), observation_space=Text(3)), {}, "Text spaces are not"),
        (lambda: changed(Match(), observation_space=Box(0, 1, (2,))), {}, "does not fit"),
        (lambda: changed(Match(), observation_space=Discrete(10**12)), {}, "limits are"),
        (lambda: changed(Match(), step=lambda _: (0, 0, False, {})), {}, "step must return"),
        (lambda: changed(Match(), reset=lambda seed: np.zeros(1)), {}, "reset must return"),
        (lambda: changed(Match(), action_masks=lambda: [0, 0]), {}, "allows no action"),
        (lambda: changed(Match(), action_masks=lambda: [1]), {}, r"shape \(2,\)"),
        (lambda: Scripted(lambda *_: ([1, 2], True)), {}, "one number"),
        (Match, {"step": 5}, "did you mean steps"),
        (Match, {"steps": 0}, "steps must be a whole number"),
        (Match, {"gamma": 1.5}, "gamma must be"),
        (Match, {"lr": float("nan")}, "lr must be"),
        (Match, {"algo": "dqn"}, "ppo, a2c, reinforce"),
        (Match, {"algo": "a2c", "epochs": 4}, "epochs is for ppo"),
        (Match, {"baseline": "mean"}, "built in"),
        (Match, {"algo": "reinforce", "envs": 1, "baseline": "mean"}, "2 or more"),
        (Match, {"envs": 100_000, "rollout": 100_000}, "lower envs or rollout"),
        (Match, {"hidden": (10**5, 10**5)}, "narrower"),
        (Match, {"resume": True}, "resume needs out"),
    ],
)
def test_bad_input_names_its_cause(env, settings, message):
    with pytest.raises(upslope.InputError, match=message):
        upslope.train(env, **settings)


def test_the_callers_jax_and_numpy_settings_are_left_alone():
    program = """
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
devices, before = jax.devices(), dict(jax.config.values)
np.random.seed(1)
import upslope
assert upslope.train("Pendulum-v1", steps=2000, curious=True, episodes=0).steps == 2000
assert (jax.devices(), dict(jax.config.values)) == (devices, before)
assert np.random.random() == np.random.RandomState(1).random()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_clipped_rewards_steer_the_policy_and_leave_its_value_in_true_units():
    class Lottery(Match):
        """Action 0 pays 1; action 1 pays 100 half the time."""

        def step(self, action):
            return self.observe(0), 100.0 * self.side if action else 1.0, True, False, {}

        def observe(self, side):
            return np.zeros(1, np.float32)

    for clip_rewards, action in ((False, 1), (True, 0)):
        policy = upslope.train(
            Lottery, clip_rewards=clip_rewards, steps=20_000, lr=3e-3, **QUICK
        ).policy
        assert policy.act([0.0]) == action
        value = policy.probabilities([0.0]) @ [1, 50]
        assert policy.value([0.0]) == pytest.approx(value, rel=0.1, abs=1)
