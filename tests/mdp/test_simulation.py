"""Monte Carlo, and models as Gymnasium environments."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from upslope import MDP, InputError, evaluate_policy, solve
from upslope.mdp import open_model, simulate, simulation


def lottery(chance, prize, loss):
    outcomes = [(chance, "over", prize), (1 - chance, "over", loss)]
    return MDP.from_function(lambda s, a: outcomes, lambda s: ["play"] * (s == "in"), "in", gamma=1)


@pytest.mark.parametrize(
    ("model", "options"),
    [("inventory", {}), ("river-swim", {}), ("FrozenLake-v1", {"gamma": 1})],
)
def test_intervals_cover_the_exact_value(model, options):
    best = solve(model, **options)
    intervals = [
        simulate(best.mdp, best, 200, seed=seed, **options).interval for seed in range(200)
    ]
    assert 180 <= sum(low <= best.start_value <= high for low, high in intervals) <= 198


def test_real_outcomes_are_drawn_and_the_seed_decides_them():
    first, again, other = (simulate(lottery(0.4, 5, -3), "uniform", seed=s) for s in (1, 1, 2))
    assert set(first.returns) == {5, -3}
    assert first.returns.tolist() == again.returns.tolist() != other.returns.tolist()


def test_a_prize_that_was_never_drawn_still_widens_the_interval():
    estimate = simulate(lottery(1e-6, 1e6, 0), "uniform", 100)
    assert estimate.mean == 0
    assert estimate.interval.high > 1


def test_the_cut_of_a_discounted_episode_is_inside_the_interval():
    low, high = simulate("star-grid", solve("star-grid"), 10).interval
    assert low <= 5.9049 <= high


def test_a_callable_sees_the_whole_history():
    def swim_until_paid_twice(history):
        assert len(history.states) == len(history.rewards) + 1 == history.step + 1
        return "right" if history.rewards.count(1) < 2 else "left"

    river = open_model("river-swim")

    def remembering(state, action):
        place, paid = state
        for row in table.filter(state=str(place), action=action).iter_rows():
            yield row[3], (int(row[2]), paid + (row[4] == 1)), row[4]

    table = river.to_frame()
    larger = MDP.from_function(remembering, lambda s: ["right" if s[1] < 2 else "left"], (0, 0))
    low, high = simulate(river, swim_until_paid_twice, 2000).interval
    assert low <= evaluate_policy(larger, "uniform", horizon=20).start_value <= high < low + 0.1


def test_an_episode_that_never_ends_asks_for_a_horizon(monkeypatch):
    monkeypatch.setattr(simulation, "MOST_CALLS", 100)
    monkeypatch.setattr(simulation, "MOST_STEPS", 100)
    for policy in ("uniform", lambda history: "stay"):
        with pytest.raises(InputError, match="give a horizon"):
            simulate("star-grid", policy, gamma=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", ["star-grid", "river-swim", "inventory", "FrozenLake-v1"])
def test_environments_pass_gymnasiums_checker(model):
    check_env(open_model(model).to_env(horizon=50))


def test_an_environment_pays_what_the_model_says():
    best = solve("inventory", gamma=1, horizon=5)
    env, returns = best.mdp.to_env(horizon=5), np.zeros(2000)
    for episode in range(len(returns)):
        state, info = env.reset(seed=episode)
        for step in range(5):
            assert info["action_mask"].sum() == 21 - state
            state, reward, terminated, truncated, info = env.step(best.policy[step, state])
            returns[episode] += reward
            assert (terminated, truncated) == (False, step == 4)
    assert abs(returns.mean() - best.start_value) < 3 * returns.std() / len(returns) ** 0.5


def test_an_environment_terminates():
    env = lottery(0.4, 5, -3).to_env()
    env.reset(seed=0)
    assert env.step(0)[2:4] == (True, False)


def test_flat_outcomes():
    mdp = open_model("inventory")
    first, next_state, probability, reward = mdp.outcomes
    pair = np.repeat(np.arange(21 * 21), np.diff(first))
    best = solve(mdp)
    q = np.bincount(pair, probability * (reward + 0.95 * best.values[next_state]), 21 * 21)
    assert q.reshape(21, 21)[mdp.allowed] == pytest.approx(best.q[mdp.allowed])
