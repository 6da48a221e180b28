"""Published and independently computed answers."""

import math

import gymnasium
import numpy as np
import pytest
from scipy.stats import poisson

from upslope import MDP, evaluate_policy, solve

METHODS = ["auto", "value-iteration", "policy-iteration"]
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def row(solution, number, width):
    return [solution.value((number, column)) for column in range(width)]


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.999])
def test_star_grid(gamma):
    assert solve("star-grid", gamma).start_value == pytest.approx(gamma**5 / (1 - gamma), abs=1e-6)


def test_sutton_and_barto_five_by_five():
    def outcomes(cell, move):
        jumps = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}
        to = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
        yield 1, *jumps.get(cell, (to, 0) if min(to) >= 0 and max(to) < 5 else (cell, -1))

    mdp = MDP.from_function(outcomes, list(MOVES), (0, 0), gamma=0.9)
    uniform = evaluate_policy(mdp, "uniform")
    assert row(uniform, 0, 5) == pytest.approx([3.3, 8.8, 4.4, 5.3, 1.5], abs=0.05)
    assert row(solve(mdp), 0, 5) == pytest.approx([22.0, 24.4, 22.0, 19.4, 17.5], abs=0.05)


def test_sutton_and_barto_four_by_four():
    mdp = MDP.from_map("G...\n....\n....\n...G", step=-1, goal=0)
    uniform = evaluate_policy(mdp, "uniform", gamma=1)
    assert uniform.values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20], abs=1e-9)


@pytest.mark.parametrize("right", [0.1, 0.5, 2 - math.sqrt(2)])
def test_short_corridor(right):
    def outcomes(state, action):
        yield 1, max(state + (1 if (action == "right") != (state == 1) else -1), 0), -1

    mdp = MDP.from_function(outcomes, lambda state: ["left", "right"] * (state < 3), 0)
    policy = {state: {"left": 1 - right, "right": right} for state in range(3)}
    expected = (2 * right - 4) / (right * (1 - right))
    assert evaluate_policy(mdp, policy, gamma=1).start_value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("least_stake", [0, 1])
def test_gambler(least_stake, method):
    def stakes(capital):
        return range(least_stake, min(capital, 100 - capital) + 1) if 0 < capital < 100 else []

    def outcomes(capital, stake):
        return [(0.4, capital + stake, capital + stake == 100), (0.6, capital - stake, 0)]

    mdp = MDP.from_function(outcomes, stakes, 50)
    best = solve(mdp, gamma=1, tol=1e-9, method=method)
    assert [best.value(x) for x in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64], abs=1e-9)
    assert evaluate_policy(mdp, best.policy, gamma=1).values == pytest.approx(best.values, abs=1e-9)


def test_jacks_car_rental():
    def lot(requests, returns):
        """From the cars in the morning: the chances of each count at night, and the mean rented."""
        chances, rented = np.zeros((21, 21)), np.zeros(21)
        for cars in range(21):
            for asked, chance in enumerate(poisson.pmf(range(80), requests)):
                night = np.minimum(max(cars - asked, 0) + np.arange(80), 20)
                chances[cars] += chance * np.bincount(night, arrivals[returns], 21)
                rented[cars] += chance * min(asked, cars)
        return chances, rented

    arrivals = {mean: poisson.pmf(range(80), mean) for mean in (2, 3)}
    (first, first_rented), (second, second_rented) = lot(3, 3), lot(4, 2)
    P, R = np.zeros((441, 11, 441)), np.full((441, 11), -np.inf)
    for state, (one, two) in enumerate(np.ndindex(21, 21)):
        for moved in range(max(-5, -two), min(5, one) + 1):
            here, there = min(one - moved, 20), min(two + moved, 20)
            P[state, moved + 5] = np.outer(first[here], second[there]).ravel()
            R[state, moved + 5] = 10 * (first_rented[here] + second_rented[there]) - 2 * abs(moved)
    values = solve(MDP.from_arrays(P, R), gamma=0.9).values[[0, 220, 440]]
    assert values == pytest.approx([421.414063, 574.948324, 636.989607], abs=2e-6)


@pytest.mark.parametrize("method", METHODS)
def test_russell_and_norvig(method):
    mdp = MDP.from_map("...G\n.#.T\nS...", slip=0.2, step=-0.04, gamma=1)
    best = solve(mdp, method=method)
    assert row(best, 0, 3) == pytest.approx([0.812, 0.868, 0.918], abs=5e-4)
    assert row(best, 2, 4) == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=5e-4)
    assert [best.action((2, column)) for column in range(4)] == ["up", "left", "left", "left"]


def test_putermans_two_states():
    mdp = MDP.from_pairs([0, 0, 1], [0, 1, 0], [5, 10, -1], [[0.5, 0.5], [0, 1], [0, 1]])
    best = solve(mdp, gamma=0.95)
    assert best.values == pytest.approx([-8.571429, -20], abs=2e-6)
    assert best.q[1, 1] == -np.inf
    assert solve(mdp, gamma=0.95, minimize=True).q[1, 1] == np.inf


@pytest.mark.parametrize("method", METHODS)
def test_forest(method):
    P = [[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]
    best = solve(MDP.from_arrays(P, [[0, 0], [0, 1], [4, 2]], "ass"), gamma=0.9, method=method)
    assert best.values == pytest.approx([26.244, 29.484, 33.484], abs=1e-6)
    assert best.policy.tolist() == [0, 0, 0]


def test_river_swim():
    best = solve("river-swim")
    assert best.start_value == pytest.approx(3.397263959, abs=1e-9)
    assert (best.values.shape, best.policy.shape, best.q.shape) == ((20, 6), (20, 6), (20, 6, 2))
    assert (best.action(0), best.action(0, step=19)) == ("right", "left")


def test_inventory_orders_up_to_one_level_when_stock_is_low():
    order = solve("inventory").policy
    low = np.flatnonzero(order)
    assert low.tolist() == list(range(len(low)))
    assert len(low) > 1
    assert len(set(low + order[low])) == 1


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("FrozenLake-v1", {"horizon": 100}, 0.744190288),
        ("FrozenLake8x8-v1", {"horizon": 200}, 0.913220150),
        ("FrozenLake-v1", {"gamma": 1}, 14 / 17),
        ("CliffWalking-v1", {"gamma": 0.99}, -12.247898),
        ("CliffWalking-v1", {"gamma": 1}, -13),
    ],
)
def test_gymnasium(name, options, expected):
    assert solve(name, **options).start_value == pytest.approx(expected, abs=1.5e-6)


def test_taxi_policy_earns_its_value_in_the_real_environment():
    env = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))
    best = solve(MDP.from_env(env), gamma=1)
    for seed in range(20):
        (state, _), ended = env.reset(seed=seed), False
        owed = best.values[state]
        while not ended:
            state, reward, ended, _, _ = env.step(best.policy[state])
            owed -= reward
        assert owed == pytest.approx(0, abs=1e-9)


def test_icu_sepsis(shared_data):
    path = shared_data / "mdp" / "icu_sepsis.npz"
    mdp = MDP.read(path)
    values = [solve(mdp, 1, policy=policy).start_value for policy in ("uniform", path, None)]
    assert values == pytest.approx([0.780071, 0.781845, 0.875142], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"), [("riverswim", 1530.963998), ("machine_replacement", -5.338297)]
)
def test_public_tables(shared_data, name, expected):
    best = solve(shared_data / "mdp" / f"{name}_mdp.csv", gamma=0.9)
    assert best.values[0] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("name", "n_states"), [("inventory", 21), ("population", 51)])
def test_public_arrow_files(shared_data, name, n_states):
    best = solve(shared_data / "mdp" / f"{name}.arr", gamma=0.9, tol=1e-6)
    assert best.mdp.states == range(n_states)
    assert best.q.max(axis=1) == pytest.approx(best.values, abs=2e-6)
