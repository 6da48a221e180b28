"""Inputs on which other trainers have given wrong results."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from tiny_envs import QUICK, Match, Scripted, same_weights

import upslope


def train(make, **settings):
    return upslope.train(make, **QUICK | settings)


@pytest.mark.filterwarnings("ignore:No reward signal")
def test_a_time_limit_is_no_ending():
    run = train(lambda: Scripted(lambda *_: (1, False)), horizon=5, gamma=0.9, steps=20_000)
    assert run.policy.value([0]) == pytest.approx(10, abs=0.05)


@pytest.mark.filterwarnings("ignore:No reward signal")
def test_the_bootstrap_uses_the_last_observation_and_not_the_next_start():
    # Episodes show 0, 1, 1 and are cut off at another 1, where only 1 pays: V(1) = 1 / (1 - γ).
    # Bootstrapping from the restart's 0 would give about 1.6.
    env = Scripted(lambda step, _: (min(step, 1), False), show=lambda step: min(step, 1))
    policy = train(env, horizon=3, gamma=0.5, steps=20_000, lr=3e-3).policy
    assert [policy.value([0]), policy.value([1])] == pytest.approx([1, 2], abs=0.05)


@pytest.mark.filterwarnings("ignore:No reward signal")
@pytest.mark.parametrize("steps", [3, 1001])
def test_every_counted_step_is_a_real_one(steps):
    taken = []
    run = train(
        lambda: Scripted(lambda _, action: (taken.append(action) or action, True)), steps=steps
    )
    assert run.steps == len(taken) == run.history[-1].episodes == steps
    assert run.history[-1].mean_length == 1
    assert run.history[-1].mean_return == pytest.approx(np.mean(taken[-50:]))


class Fork(Scripted):
    """The first action picks 1 step that pays 1, or 8 steps that pay 1.3 in all."""

    def __init__(self):
        super().__init__(self.pay, show=lambda step: min(step, 1))

    def pay(self, step, action):
        return (1, True) if (step, action) == (0, 0) else (1.3 / 8, step == 7)


@pytest.mark.parametrize("baseline", ["none", "mean", "value"])
@pytest.mark.parametrize("credit", ["total", "to-go", "immediate"])
def test_reinforce_uses_whole_episodes_and_does_not_prefer_short_ones(credit, baseline):
    settings = {"credit": credit, "baseline": baseline, "gamma": 1, "hidden": (16,), "horizon": 8}
    run = upslope.train(Fork, algo="reinforce", steps=12_000, episodes=0, **settings)
    assert all(row.episodes == row.update * run.settings.envs for row in run.history)
    assert run.policy.act([0]) == (0 if credit == "immediate" else 1)


def test_discrete_spaces_may_start_anywhere():
    class Echo(gymnasium.Env):
        observation_space = action_space = Discrete(3, start=-1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.shown = int(self.np_random.integers(-1, 2))
            return self.shown, {}

        def step(self, action):
            assert action in (-1, 0, 1)
            return self.shown, float(action == self.shown), True, False, {}

    policy = train(Echo, steps=4000).policy
    assert [policy.act(shown) for shown in (-1, 0, 1)] == [-1, 0, 1]


@pytest.mark.parametrize(("low", "high", "best"), [(-0.1, 0.1, 0.05), (2, 5, 5), (0, np.inf, 2)])
def test_bounded_actions_stay_legal_and_the_first_ratio_is_one(low, high, best):
    env = Scripted(
        lambda step, action: (-abs(action[0] - best), step == 2),
        show=float,
        actions=Box(low, high, (1,)),
    )
    # A2C takes one step on each batch, so its KL is that of the first ratio.
    run = upslope.train(env, algo="a2c", steps=30_000, lr=0.02, hidden=(16,), episodes=0)
    assert max(row.kl for row in run.history) < 1e-10
    assert run.policy.act([1])[0] == pytest.approx(best, abs=min(high - low, 4) / 10)


@pytest.mark.parametrize(
    ("centre", "spread", "prize"), [(1000, 1, 3e4), (1000, 1, 3e-4), (0, 1e-6, 1), (-1e6, 1e3, 1)]
)
def test_defaults_learn_in_any_units(centre, spread, prize):
    env = Match(centre, spread, prize)
    policy = train(env, steps=8000).policy
    for side in (0, 1):
        assert policy.act(env.observe(side)) == side
        assert policy.value(env.observe(side)) == pytest.approx(prize, rel=0.2)


def test_an_array_that_is_changed_in_place_trains_as_fresh_ones_do():
    class Reusing(gymnasium.ObservationWrapper):
        def __init__(self):
            super().__init__(gymnasium.make("CartPole-v1"))
            self.only = np.zeros(4, np.float32)

        def observation(self, observation):
            self.only[:] = observation
            return self.only

    fresh = train("CartPole-v1", steps=1000, compiled=False)
    assert same_weights(train(Reusing, steps=1000).policy, fresh.policy)


def test_a_batch_one_larger_than_a_minibatch_gives_finite_weights_that_learn():
    policy = train(Match, envs=1, rollout=65, minibatch=64, steps=3000).policy
    assert np.isfinite(policy.weights.actor).all()
    assert [policy.act([-1]), policy.act([1])] == [0, 1]


@pytest.mark.parametrize("broken", ["reward", "observation"])
def test_a_nan_names_its_step_and_the_last_good_checkpoint_stays(tmp_path, broken):
    count = itertools.count(1)

    class Spoiled(Scripted):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            if next(count) == 302:
                return (
                    (observation, np.nan, *rest)
                    if broken == "reward"
                    else (observation * np.nan, reward, *rest)
                )
            return observation, reward, *rest

    with pytest.raises(
        upslope.UpslopeError, match=f"NaN or infinite {broken} at step 302"
    ) as caught:
        train(
            lambda: Spoiled(lambda _, action: (action, False)), horizon=10, steps=1000, out=tmp_path
        )
    assert "Step 256 is saved" in str(caught.value)
    assert same_weights(upslope.load(tmp_path), caught.value.policy)
    assert np.isfinite(caught.value.policy.weights.actor).all()


def test_a_diverging_loss_stops_the_run_with_finite_weights_saved(tmp_path):
    with pytest.raises(upslope.UpslopeError, match=r"loss diverged.* at step \d"):
        train("Pendulum-v1", steps=5000, lr=1e6, out=tmp_path)
    assert all(np.isfinite(part).all() for part in upslope.load(tmp_path).weights[:4])


def test_no_two_copies_seeds_or_scorings_share_a_stream():
    seeds = []

    class Noting(Match):
        def reset(self, *, seed=None, options=None):
            seeds.extend([] if seed is None else [seed])
            return super().reset(seed=seed)

    for seed in (0, 1):
        train(Noting, steps=128, seed=seed, episodes=4)
    # Greedy and sampled scoring share their 4 starts on purpose.
    assert (len(seeds), len(set(seeds))) == (2 * (4 + 4 + 4), 2 * (4 + 4))


def test_scoring_counts_long_episodes_as_often_as_short_ones():
    made = itertools.count()

    def make():
        length = 100 if next(made) % 2 else 1
        return Scripted(lambda step, _: (1, step + 1 == length))

    policy = train(Match, steps=128).policy
    score = upslope.evaluate(policy, env=make, horizon=100, episodes=40)
    assert score.mean_return == score.sampled.mean_return == 50.5


@pytest.mark.parametrize("through", ["info", "method"])
def test_three_legal_actions_of_1400(through):
    mask = np.isin(np.arange(1400), [5, 600, 1399])

    class Masked(Scripted):
        def __init__(self):
            super().__init__(
                lambda _, action: ({5: 0, 600: 1, 1399: 0}[action], True), actions=Discrete(1400)
            )
            if through == "method":
                self.action_masks = lambda: mask

        def reset(self, **options):
            return super().reset(**options)[0], {"action_mask": mask} if through == "info" else {}

    run = train(Masked, steps=3000, episodes=5, horizon=9)
    assert all(0 < row.entropy <= np.log(3) + 1e-5 for row in run.history)
    assert run.mean_return == 1
    assert {run.policy.act([0], True, mask) for _ in range(200)} <= {5, 600, 1399}
    with pytest.raises(upslope.InputError, match="action_mask"):
        run.policy.act([0])


def test_an_endless_episode_asks_for_a_horizon_and_keeps_the_policy(monkeypatch):
    monkeypatch.setattr("upslope.deep.scoring.LONGEST_EPISODE", 500)
    monkeypatch.setattr("upslope.deep.collect_python.LONGEST_EPISODE", 500)
    endless = Scripted(lambda _, action: (action, False))
    with pytest.raises(upslope.InputError, match="--horizon") as caught:
        train(endless, steps=2000, episodes=5)
    assert caught.value.policy.act([0]) == 1
    with pytest.raises(upslope.InputError, match="--horizon"):
        upslope.train(endless, algo="reinforce")
