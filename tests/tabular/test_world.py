import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from tabular.small_models import random_model

from upslope import InputError, evaluate_policy, solve
from upslope.mdp import is_model, open_model
from upslope.mdp.hard_examples import deep_sea, shooter
from upslope.tabular.gradient import state_chances
from upslope.tabular.world import World


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10_000),
    horizon=st.integers(1, 7),
    gamma=st.sampled_from([0, 0.8, 1]),
    minimize=st.booleans(),
)
def test_regret_is_the_optimum_less_the_policys_value(seed, horizon, gamma, minimize):
    mdp, random = random_model(seed), np.random.default_rng(seed)
    world = World.of(mdp, horizon, gamma, minimize=minimize)
    best, judge = solve(mdp, gamma, horizon=horizon, minimize=minimize), world.judge()
    for _ in range(2):  # the second use would see what the first left in the scratch space
        odds = random.random((horizon, 5, 3)) * mdp.allowed
        policy = odds / np.maximum(odds.sum(-1, keepdims=True), 1e-300)
        value = evaluate_policy(mdp, policy, gamma, horizon=horizon).start_value
        assert world.regret(policy, judge) == pytest.approx(abs(best.start_value - value))
    assert world.regret(best, judge) == pytest.approx(0, abs=1e-12)


def test_episodes_follow_the_model():
    world, count = World.of(random_model(1), 4), 100_000
    policy = world.policy("uniform")
    trails, lengths = world.sample(policy, count, np.random.default_rng(0))
    chances = state_chances(world.mdp.rows, world.mdp.start, policy)
    for step in range(4):
        seen = np.bincount(trails.states[lengths > step, step], minlength=5) / count
        assert seen[:-1] == pytest.approx(chances[step, :-1], abs=0.006)
    value = evaluate_policy(world.mdp, "uniform", horizon=4).start_value
    assert trails.rewards.sum(1).mean() == pytest.approx(value, abs=0.02)


@pytest.mark.parametrize("size", [1, 2, 7, 60])
def test_deep_sea_has_its_closed_forms(size):
    sea = deep_sea(size)
    assert solve(sea).start_value == pytest.approx(0.99)
    assert evaluate_policy(sea, "uniform").start_value == pytest.approx(2.0**-size - 0.005)


def test_no_one_action_finds_the_treasure():
    sea = deep_sea(10)
    assert all(evaluate_policy(sea, [action] * 56).start_value <= 0 for action in "ab")


def test_the_shooter_earns_most_by_moving_but_most_at_once_by_firing():
    model = shooter()
    assert solve(model).start_value == pytest.approx(10)
    assert evaluate_policy(model, ["fire"] * model.n_states).start_value == pytest.approx(2.9)
    assert set(solve(model, horizon=1).policy.ravel()) == {model.actions.index("fire")}


def test_built_in_names_take_a_size():
    assert open_model("deep-sea").horizon == 10
    assert open_model("deep-sea-20").horizon == 20
    assert open_model("river-swim-12").n_states == 12
    assert is_model("shooter-3") and not is_model("shooter-v0")
    for name in ("deep-sea-0", "deep-sea-99999999", "shooter-40"):
        with pytest.raises(InputError, match="whole number from"):
            open_model(name)
