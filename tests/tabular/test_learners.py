import numpy as np
import pytest
from tabular.small_models import one_choice, random_model

from upslope import evaluate_policy, explore
from upslope.mdp.hard_examples import deep_sea
from upslope.tabular import running
from upslope.tabular.running import BUILT_IN
from upslope.tabular.world import World

CAREFUL = ["psrl", "ucbvi", "q-ucb"]


def test_on_river_swim_only_directed_exploration_has_sublinear_regret():
    found = explore("river-swim", "psrl,ucbvi,q-learning", episodes=8000, seeds=10).learners
    growth = {name: one.regrets.sum() / one.regrets[:, :2000].sum() for name, one in found.items()}
    assert growth["psrl"] < 2 and growth["ucbvi"] < 2  # four times the episodes
    assert growth["q-learning"] > 3.5
    assert found["psrl"].episodes_to_epsilon < 100
    assert found["q-learning"].episodes_to_epsilon is None


def test_psrl_solves_deep_sea_20_and_dithering_does_not():
    found = explore(deep_sea(20), "psrl,q-learning", episodes=1500, seeds=3).learners
    assert found["psrl"].seeds_within_epsilon == 3
    assert found["psrl"].regrets[:, -200:].mean() < 0.05
    assert found["q-learning"].regrets.min() > 0.98


def test_a_random_learners_regret_has_its_closed_form():
    found = explore(deep_sea(6), "random", episodes=500, seeds=2).learners["random"]
    assert found.regret == pytest.approx(500 * (0.99 - (2**-6 - 0.005)), rel=1e-12)
    found = explore(one_choice([0.9, 0.5, 0.1]), "random", episodes=500, seeds=2).learners["random"]
    assert found.regret == pytest.approx(500 * 0.4, rel=1e-12)


@pytest.mark.parametrize("name", CAREFUL)
def test_early_bad_luck_does_not_rule_the_best_action_out(name):
    found = explore(one_choice([0.9, 0.7]), name, episodes=4000, seeds=60).learners[name]
    assert found.regrets[:, -1000:].mean(1).max() < 0.05


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "random"])
@pytest.mark.parametrize("options", [{}, {"minimize": True}, {"gamma": 0.5}])
def test_each_learns_with_missing_actions_endings_and_costs(name, options):
    result = explore(random_model(3, shift=-1), name, horizon=5, episodes=6000, seeds=4, **options)
    assert result.learners[name].regrets[:, -500:].mean() < 0.3 * result.uniform_regret


@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60])
def test_the_rewards_unit_changes_nothing(scale):
    plain, scaled = (
        explore(random_model(5, scale=unit), list(BUILT_IN), horizon=5, episodes=200, seeds=2)
        for unit in (1, scale)
    )
    for name, found in plain.learners.items():
        assert scaled.learners[name].regrets / scale == pytest.approx(found.regrets)


def test_no_learner_knows_the_answer_before_it_has_played():
    """Two models that differ only in which action pays get the same first policy."""
    firsts = [
        explore(one_choice(means), list(BUILT_IN), episodes=1, seeds=8).learners
        for means in ([0.9, 0.1], [0.1, 0.9])
    ]
    for name in BUILT_IN:
        assert sum(first[name].regrets for first in firsts) == pytest.approx(np.full((8, 1), 0.8))


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_episode_is_scored_by_the_policy_that_played_it(name, monkeypatch):
    world, made = World.of(random_model(4), 4), []

    def start(world, random):
        made.append(BUILT_IN[name](world, random))
        return made[0]

    monkeypatch.setattr(running, "WORK_PER_CALL", 1)  # one episode at a time
    regrets, following = [], []
    for (regret,) in running.run_built_in(start, world, 200, np.random.default_rng(0)):
        regrets.append(regret)
        policy = world.mdp.by_action(made[0].table.policy, 0.0)
        following.append(evaluate_policy(world.mdp, policy, horizon=4).start_value)
    assert regrets[1:] == pytest.approx(world.optimum.start_value - np.array(following[:-1]))
