import math

import numpy as np
import polars as pl
import pytest

from upslope import InputError
from upslope.bandits import replay, simulate, simulation


def test_lai_robbins_constants():
    assert simulation.lai_robbins(np.array([0.9, 0.8])) == pytest.approx(2.252, abs=1e-3)
    means = np.array([0.1, *[0.05, 0.02, 0.01] * 3])
    assert simulation.lai_robbins(means) == pytest.approx(17.445, abs=1e-3)
    assert simulation.lai_robbins(np.array([0, 2.0]), noise=3) == 9
    assert simulation.lai_robbins(np.array([0, 1.0])) == 0


@pytest.mark.parametrize("means", [[0.9, 0.8], [0.9, 0.6, 0.5, 0.1]])
def test_ucb_and_exp3_stay_within_their_proven_bounds(means):
    result = simulate(means, ["ucb", "exp3"], steps=50_000, seeds=20)
    steps, gaps = result.checkpoints, max(means) - np.array(means[1:])
    ucb_bound = 8 * np.log(steps) * (1 / gaps).sum() + (1 + math.pi**2 / 3) * gaps.sum()
    assert (result.rules["ucb"].means < ucb_bound).all()
    assert (result.rules["exp3"].means < 2 * np.sqrt(steps * len(means) * np.log(len(means)))).all()


def test_uniform_play_has_the_regret_of_the_mean_gap():
    curve = simulate([0.9, 0.5], "ucb", steps=1000, seeds=200, epsilon=1).rules["ucb"]
    assert curve.interval.low < 200 < curve.interval.high < 202
    assert curve.pulls.sum() == pytest.approx(1000)


@pytest.mark.parametrize(
    ("means", "noise"), [(None, None), ([0.01, 0.02, 0.005], None), ([1000, 1005, 990], 20)]
)
def test_the_default_is_close_to_thompson_sampling(means, noise):
    found = simulate(means, "auto,thompson", noise=noise, steps=5000, seeds=100).rules
    assert found["auto"].regret < 1.6 * found["thompson"].regret


def test_results_depend_on_the_seed_and_not_on_threads_or_slices(monkeypatch):
    def regret(seed):
        return simulate(rule="thompson", steps=500, seeds=5, seed=seed).rules["thompson"].regret

    first = regret(0)
    monkeypatch.setattr(simulation, "kernel_threads", lambda: 3)
    monkeypatch.setattr(simulation, "SLICE", 50)
    assert regret(0) == first != regret(1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"means": [0.5, 20]}, "give noise"),
        ({"means": []}, "means must list"),
        ({"means": [math.nan]}, "finite"),
        ({"rule": "linucb"}, "rule must be"),
        ({"rule": "ucb", "noise": 1}, "unbounded noise"),
        ({"seeds": 10**9}, "seeds must be"),
        ({"steps": 10**12}, "too long"),
    ],
)
def test_bad_simulations_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**options)


def test_replay_learns_the_prescribing_problem():
    result = replay(steps=1000)
    assert result.interval.low > result.best_fixed_reward + 0.25
    assert result.regret == round(1000 * (1 - result.mean_reward))


def test_replay_shuffles_a_sorted_table_and_hides_the_label():
    noise = np.random.default_rng(0).random(600)
    table = pl.DataFrame({"noise": noise, "y": ["a"] * 300 + ["b"] * 300, "copy": range(600)})
    assert replay(table, "y", rule="linucb", ignore=["copy"]).mean_reward < 0.6
    assert replay(table, "y", rule="linucb").mean_reward > 0.9


def test_replay_of_raw_pendigits(shared_data):
    assert replay(shared_data / "streams/pendigits.csv", "class", steps=2000).mean_reward > 0.87
