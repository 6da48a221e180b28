import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from tabular.small_models import one_choice, random_model

from upslope import MDP, InputError, explore, solve
from upslope.deep.settings import choose_settings
from upslope.experiments import Learning


class Scripted:
    """Swims left until it has seen `after` episodes, and then plays the optimum."""

    def __init__(self, problem, random, after=30):
        self.left, self.best = after, solve("river-swim").policy

    def policy(self):
        return np.zeros(6, int) if self.left > 0 else self.best

    def learn(self, episode):
        self.left -= 1


def test_a_scripted_learner_has_the_regret_and_settling_time_that_its_script_gives():
    result = explore("river-swim", Scripted, episodes=200, seeds=6)
    found = result.learners["Scripted"]
    assert found.regret == pytest.approx(30 * (3.397263959 - 0.1))
    assert found.interval == pytest.approx((found.regret, found.regret))
    assert (found.episodes_to_epsilon, found.episodes_interval) == (30, (30, 30))
    assert found.curve()["regret"][[0, -1]] == pytest.approx([found.regret / 30, found.regret])


def test_a_learner_is_shown_real_episodes_and_nothing_else():
    mdp, episodes = random_model(2), []

    class Recorder:
        def __init__(self, problem, random):
            assert set(vars(problem)) == {"allowed", "horizon", "gamma", "reward_range"}
            self.policy, self.learn = lambda: "uniform", episodes.append

    explore(mdp, Recorder, horizon=4, episodes=50, seeds=1, minimize=True)
    real = {(int(s), int(a), int(t), -r) for s, a, t, _, r in mdp.to_frame().iter_rows()}
    for states, actions, rewards in episodes:
        assert set(zip(states[:-1], actions, states[1:], rewards, strict=True)) <= real
        assert len(actions) == 4 or mdp.terminal[states[-1]]
    assert len({episode.rewards.sum() for episode in episodes}) > 20


@pytest.mark.parametrize(
    ("regrets", "window", "needed"),
    [
        ([0, 0, 0, 0], 2, 0),
        ([9, 0, 0, 9, 0, 0], 1, 4),
        ([9, 0, 0, 0, 3, 0, 0, 0], 4, 1),
        ([0, 0, 0, 0, 9, 9], 2, None),
        ([9, 9, 9, 0], 2, None),
    ],
)
def test_staying_within_epsilon(regrets, window, needed):
    assert Learning.of(np.array([regrets], float), 1, window, 0).episodes_to_epsilon == needed


def test_the_median_interval_is_the_tabulated_one():
    """For 20 samples, tables give the 6th and the 15th."""
    found = Learning.of(2.0 * (np.arange(40) <= np.arange(20)[:, None]), 1, 1, 0)
    assert (found.episodes_to_epsilon, found.episodes_interval) == (10, (6, 15))


def test_a_run_depends_only_on_the_seed_and_its_number():
    def psrl(*listed, **options):
        return explore("river-swim", [*listed, "psrl"], **options).learners["psrl"].regrets

    alone = psrl(episodes=50, seeds=2)
    assert (psrl("ucbvi", episodes=80, seeds=5)[:2, :50] == alone).all()
    assert not {*map(tuple, psrl(episodes=50, seeds=2, seed=1))} & {*map(tuple, alone)}


def test_settings_and_labels():
    listed = {"$all_random": "q-learning:dither=1", "_soon": partial(Scripted, after=0)}
    result = explore("river-swim", listed, episodes=20, seeds=1)
    assert result.learners["$all_random"].regret == pytest.approx(20 * result.uniform_regret)
    assert result.learners["_soon"].regret == 0
    assert result.learners["_soon"].interval.high == math.inf
    assert len(result.plot().axes[0].get_legend().get_texts()) == 2


@pytest.mark.parametrize("name", ["ppo", "a2c"])
def test_the_trainer_starts_uniform_and_learns(name):
    """Episodes end before the horizon, so each update holds more of them than it planned for."""
    result = explore(one_choice([0.9, 0.1]), name, horizon=2, episodes=30_000, seeds=2)
    settings = choose_settings({"algo": name})
    regrets, batch = result.learners[name].regrets, settings.envs * settings.rollout
    assert regrets[:, :batch] == pytest.approx(np.full((2, batch), 0.4))
    assert (regrets[:, batch] < 0.4).all()
    assert regrets[:, -1].max() < 0.05
    assert (regrets[0] != regrets[1]).any()


def test_an_interrupt_stops_the_threads():
    def interrupt(done, total, note):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):  # left to finish, this would take many minutes
        explore("inventory", "psrl", horizon=50, episodes=2_000_000, seeds=4, progress=interrupt)


def test_tabular_learners_do_not_import_jax():
    code = "import sys, upslope; upslope.explore('river-swim', episodes=5); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"jax", "matplotlib", "gymnasium"} & set(done.stdout.split())


class Unfinished(Scripted):
    def policy(self):
        return np.full((6, 2), 0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "sarsa"}, "no learner 'sarsa'; choose from psrl"),
        ({"learner": "psrl,psrl"}, "twice"),
        ({"learner": []}, "at least one"),
        ({"learner": "psrl:bonus=1"}, "it has prior"),
        ({"learner": "q-learning:dither=2"}, "dither must be"),
        ({"learner": "ucbvi:2"}, "setting=value"),
        ({"learner": "ppo:steps=5"}, "steps cannot be set"),
        ({"learner": Scripted.__new__(Scripted)}, "give a class"),
        ({"learner": lambda problem, random: 3}, "needs the methods"),
        ({"learner": Unfinished}, "Unfinished, episode 1: .* sum to 0.8"),
        ({"episodes": 10**12}, "the limit is"),
        ({"horizon": 10**7}, "shorten the horizon"),
        ({"epsilon": -1}, "epsilon"),
        ({"model": "star-grid"}, "give --horizon"),
        ({"model": MDP.from_arrays([[[1.0]]], [[0.0]], "sas", horizon=2)}, "terminal"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        explore(**{"model": "river-swim", "episodes": 5} | arguments)
