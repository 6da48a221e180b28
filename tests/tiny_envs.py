"""Environments so small that the right answer is known."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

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
    import jax

    return jax.tree.all(jax.tree.map(np.array_equal, first.weights, second.weights))


class Mixed(gymnasium.Env):
    """One step: pick the colour and the best allowed size, switch on if high, push by the level."""

    observation_space = Dict(level=Box(98, 102, (1,)), colour=Discrete(3))
    action_space = Dict(pick=MultiDiscrete([3, 4]), push=Box(-2, 2, (1,)), switch=MultiBinary(1))
    MASK = np.array([1, 1, 1, 1, 1, 0, 0, 1, 1], bool)

    def __init__(self, backwards=False):
        self.backwards = backwards

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.colour = self.np_random.choice([-1, 1]), self.np_random.integers(3)
        return self.observe(), {"action_mask": self.MASK}

    def step(self, action):
        assert self.action_space.contains(action)
        (colour, size), (push,), (switch,) = action["pick"], action["push"], action["switch"]
        assert size < 2
        reward = (
            (colour == self.colour) + size + (switch == (self.level > 0)) - abs(push - self.level)
        )
        return self.observe(), reward, True, False, {}

    def observe(self):
        items = [("level", np.array([self.level + 100], np.float32)), ("colour", self.colour)]
        return dict(items[:: -1 if self.backwards else 1])


class Spot(gymnasium.Env):
    """One step: say in which half of the picture the bright square is."""

    action_space = Discrete(2)

    def __init__(self, shape, bright=255, rows_axis=0):
        dtype = np.uint8 if bright == 255 else np.float32
        self.observation_space, self.rows_axis = Box(0, bright, shape, dtype), rows_axis

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.observe(self.side), {}

    def step(self, action):
        return self.observe(self.side), float(action == self.side), True, False, {}

    def observe(self, side):
        picture = np.zeros_like(self.observation_space.high)
        grid = np.moveaxis(picture, (self.rows_axis, self.rows_axis + 1), (0, 1))
        quarter = len(grid) // 4
        grid[quarter : 2 * quarter, 2 * quarter * side :][:, :quarter] = (
            self.observation_space.high.max()
        )
        return picture


class Recall(gymnasium.Env):
    """The first observation shows a cue, which the last action must repeat. Action 2 is masked."""

    observation_space = action_space = Discrete(3)
    MASK = np.array([1, 1, 0], bool)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return self.cue, {"action_mask": self.MASK}

    def step(self, action):
        assert action != 2
        last, self.steps = self.steps == self.delay, self.steps + 1
        return 2, float(last and action == self.cue), last, False, {"action_mask": self.MASK}
