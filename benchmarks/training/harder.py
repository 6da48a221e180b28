"""Scores with default settings beyond classic control. It needs the extras.

python benchmarks/training/harder.py [TASK ...]
"""

import resource
import sys

import numpy as np

import upslope
from upslope.envs.atari import make_games

TASKS = {
    "LunarLander-v3": (1_000_000, 3),
    "Hopper-v5": (1_000_000, 3),
    "HalfCheetah-v5": (1_000_000, 3),
    "SpaceInvaders-MinAtar": (10_000_000, 1),
    "ALE/SpaceInvaders-v5": (1_500_000, 1),
}
"""Steps and seeds."""


def random_score(name, games=64):
    env, random = make_games(name, games, {}, None), np.random.default_rng(0)
    env.reset(seed=0)
    scores, playing = np.zeros(games), np.ones(games, bool)
    while playing.any():
        _, rewards, *over, _ = env.step(random.integers(env.single_action_space.n, size=games))
        scores += rewards * playing
        playing &= ~np.logical_or(*over)
    return scores.mean()


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        steps, seeds = TASKS[name]
        for seed in range(1000, 1000 + seeds):
            run = upslope.train(name, steps=steps, seed=seed, episodes=32)
            print(f"{run}\nlatest training episodes: {run.history[-1].mean_return:.5g}", flush=True)
        if name.startswith("ALE/"):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            random = random_score(name)
            behind = [row for row in run.history if not row.mean_return >= 2 * random]
            print(f"peak memory: {peak:.0f} MB; random play: {random:.0f}")
            print(f"training games were last below twice that after {behind[-1].seconds:.0f} s")
