import json
import sys

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st
from tiny_envs import QUICK, Mixed, same_weights

import upslope
from upslope.deep.agent import Agent
from upslope.envs.spaces import Spaces

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 5], [1, 3]], start=[[4, 0], [-2, 0]], dtype=np.int16),
        spaces.MultiBinary(3),
        spaces.Box(-0.1, 0.3, (2, 2)),
        spaces.Box(0.1, np.inf, (1,), np.float64),
        spaces.Box(-2, 2, (2,), np.int32),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


class Described:
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space


@settings(max_examples=60)
@given(SPACES, SPACES)
def test_any_spaces_survive_json_and_give_legal_actions(observation_space, action_space):
    found = Spaces.of(Described(observation_space, action_space))
    assert Spaces.from_dict(json.loads(json.dumps(found.to_dict()))) == found

    observation_space.seed(0)
    raw = found.observations.flatten_each([observation_space.sample() for _ in range(9)])
    assert found.observations.holds(raw).all()
    agent, random = Agent.build(found, upslope.Settings(hidden=(4,))), np.random.default_rng(0)
    decision = agent.decider(agent.initial(random))(raw.T, None, 5 * agent.draw_noise(random, 9))
    assert all(map(action_space.contains, found.actions.to_each_env(decision.actions)))


def test_mixed_observations_and_masked_mixed_actions_are_learned():
    policy = upslope.train(Mixed, steps=30_000, lr=2e-3, **QUICK).policy
    for colour in range(3):
        for level in (-1, 1):
            observation = {"level": np.array([level + 100.0]), "colour": colour}
            action = policy.act(observation, action_mask=Mixed.MASK)
            assert action["pick"].tolist() == [colour, 1]
            assert action["switch"].tolist() == [level > 0]
            assert action["push"][0] == pytest.approx(level, abs=0.3)


def test_a_dict_observation_is_matched_by_key():
    first, second = (
        upslope.train(Mixed, env_args={"backwards": backwards}, steps=1000, **QUICK).policy
        for backwards in (False, True)
    )
    assert same_weights(first, second)
    with pytest.raises(upslope.InputError, match="colour"):
        first.act({"level": [1], "color": 0}, action_mask=Mixed.MASK)


def test_a_missing_extra_is_named(monkeypatch):
    for module, env, extra in [
        ("Box2D", "LunarLander-v3", "box2d"),
        ("mujoco", "Hopper-v5", "mujoco"),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(upslope.InputError, match=rf"\.\[{extra}\]"):
            upslope.train(env)
