"""Environments so small that the right answer is known."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

QUICK = {"envs": 4, "rollout": 32, "minibatch": 64, "epochs": 4, "hidden": (16,), "episodes": 0}
"""One shape for most tests, so that they share compiled programs."""


class Scripted(gymnasium.Env):
    """`rule(step, action)` gives (reward, terminated); `show(step)` gives the observation."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)
    action_space = Discrete(2)

    def __init__(self, rule, show=lambda step: 0.0, actions=None):
        self.rule, self.show = rule, show
        self.action_space = actions or self.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.array([self.show(0)], np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, terminated = self.rule(self.steps, action)
        self.steps += 1
        return np.array([self.show(self.steps)], np.float32), reward, terminated, False, {}


class Match(gymnasium.Env):
    """One step: the action should say on which side of `centre` the observation lies."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)
    action_space = Discrete(2)

    def __init__(self, centre=0.0, spread=1.0, prize=1.0):
        self.centre, self.spread, self.prize = centre, spread, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.observe(self.side), {}

    def step(self, action):
        return self.observe(self.side), self.prize * (action == self.side), True, False, {}

    def observe(self, side):
        return np.array([self.centre + self.spread * (2 * side - 1)], np.float32)


def same_weights(first, second):
    return all(map(np.array_equal, first.weights, second.weights))
