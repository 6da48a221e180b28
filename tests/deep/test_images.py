import jax
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from PIL import Image
from tiny_envs import Spot, same_weights

import upslope
from upslope.deep.shared_network import Convolution, _convolve
from upslope.deep.task import find_task

TINY = {"envs": 4, "rollout": 16, "minibatch": 32, "hidden": (32,), "episodes": 0}


@pytest.mark.parametrize(("span", "stride"), [(2, 3), (3, 2), (6, 1)])
@pytest.mark.parametrize("cached", [0, 2**21])
def test_the_convolution_equals_the_ordinary_one(span, stride, cached, monkeypatch):
    monkeypatch.setattr("upslope.deep.shared_network.CACHED_PATCHES", cached)
    random, channels = np.random.default_rng(0), 5
    x, kernel = random.normal(size=(2, 14, 17, 4)), random.normal(size=(6, 6, 4, channels))
    weights = kernel.reshape(span, stride, span, stride, 4, -1).transpose(5, 0, 2, 1, 3, 4)
    found = _convolve(
        x.transpose(3, 1, 2, 0),
        Convolution(span, stride, channels),
        weights.reshape(channels, -1),
        np.zeros((channels, 1)),
    )
    expected = jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(found.transpose(3, 1, 2, 0), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "rows_axis"),
    [((4, 84, 84), 1), ((84, 84, 3), 0), ((4, 84, 84, 3), 1), ((10, 10, 6), 0)],
)
def test_every_layout_trains_the_same_as_bytes_and_as_floats(shape, rows_axis):
    as_bytes, as_floats = (Spot(shape, bright, rows_axis) for bright in (255, 1.0))
    first, second = (upslope.train(env, steps=640, **TINY).policy for env in (as_bytes, as_floats))
    assert same_weights(first, second)
    for env, policy in ((as_bytes, first), (as_floats, second)):
        assert [policy.act(env.observe(side)) for side in (0, 1)] == [0, 1]
    with pytest.raises(upslope.InputError, match="outside 0 to 1"):
        second.act(as_bytes.observe(0))


def test_an_image_beside_a_category_is_learned_saved_and_loaded(tmp_path):
    class Flipped(Spot):
        def __init__(self):
            super().__init__((12, 12, 1))
            self.spot = Spot((12, 12, 1))
            self.observation_space = Dict(picture=self.observation_space, flip=Discrete(2))

        def observe(self, side, flip=None):
            flip = self.np_random.integers(2) if flip is None else flip
            return {"flip": flip, "picture": self.spot.observe(side ^ flip)}

    upslope.train(Flipped, steps=12_000, lr=3e-3, out=tmp_path, **TINY)
    policy, cases = upslope.load(tmp_path), list(np.ndindex(2, 2))
    assert [policy.act(Flipped().observe(*case)) for case in cases] == [side for side, _ in cases]


def test_atari_reports_whole_unclipped_games_and_can_be_watched(tmp_path):
    pytest.importorskip("ale_py")
    run = upslope.train("ALE/SpaceInvaders-v5", steps=128, **TINY | {"episodes": 2})
    # A clipped game scores under 30, and a single life of random play seldom reaches 100.
    assert all(score % 5 == 0 for score in run.evaluation.sampled.returns)
    assert run.evaluation.sampled.mean_return > 50
    recording = upslope.watch(run, out=tmp_path / "play.gif", steps=40)
    with Image.open(recording.out) as gif:
        assert (gif.size, gif.n_frames > 3) == ((160, 210), True)


def test_the_watched_atari_screen_shows_the_game_that_is_played():
    pytest.importorskip("ale_py")
    env = find_task("ALE/Breakout-v5", {}).make()
    env.reset(seed=3)
    for action in np.random.default_rng(0).integers(4, size=60):
        observation, *_ = env.step(action)
    paddle = env.render()[190, 8:152, 0] > 0
    seen = observation[-1, 76, 4:80] > 30
    assert np.flatnonzero(paddle).mean() / 144 == pytest.approx(
        np.flatnonzero(seen).mean() / 76, abs=0.02
    )


@pytest.mark.filterwarnings("ignore:scatter inputs")  # gymnax's own
def test_a_gymnax_game_trains_compiled():
    pytest.importorskip("gymnax")
    run = upslope.train("SpaceInvaders-MinAtar", steps=100_000, episodes=2)
    assert run.compiled
    assert run.history[-1].mean_return > 1.5 * run.history[2].mean_return
    assert run.mean_return > 0


def test_a_lost_life_ends_credit_and_not_the_game():
    pytest.importorskip("ale_py")
    games = find_task("ALE/Breakout-v5", {}).copies(1)
    games.start([0])
    steps = []
    while not (steps and steps[-1].ended):
        steps.append(games.step([0], np.ones((1, 1), int)))  # serve, and never move
    assert sum(step.terminated[0] for step in steps) == 5


def test_a_faint_mark_on_a_bright_background_is_seen():
    class Faint(Spot):
        def observe(self, side):
            return 200 + super().observe(side) // 64

    env = Faint((12, 12, 1))
    policy = upslope.train(env, steps=3200, **TINY).policy
    assert min(policy.probabilities(env.observe(side))[side] for side in (0, 1)) > 0.9
