"""Whether the defaults learn: ten seeds a task, scored greedily on the real environment.

python benchmarks/training/learning.py [TASK ...]
"""

import sys
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

import upslope

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import shop

SEEDS = range(1000, 1010)  # none of them was used to choose the defaults
TASKS = {
    "CartPole-v1": (475, {"steps": 100_000}),
    "Acrobot-v1": (-85, {"steps": 500_000}),
    "Pendulum-v1": (-180, {"steps": 500_000}),
    "MountainCarContinuous-v0": (88, {"steps": 500_000, "curious": True}),
    "MountainCar-v0": (-120, {"steps": 1_000_000, "curious": True}),
}
SHOPS = {"shop": (1, 0), "shop-rescaled": (100, 1000)}


def shop_share(seed, factor, offset):
    """The policy's exact profit over the best stationary policy's."""

    def make():
        space = gymnasium.spaces.Box(offset, offset + shop.SHELF, (1,), np.float32)
        env = gymnasium.wrappers.TransformObservation(shop.Shop(), lambda o: o + offset, space)
        return gymnasium.wrappers.TransformReward(env, lambda reward: factor * reward)

    policy, mdp = upslope.train(make, steps=51_200, seed=seed, episodes=0).policy, shop.model()
    learned = shop.share_of_best(
        mdp, lambda stock: policy.act([stock + offset], action_mask=shop.allowed_orders(stock))
    )
    return learned / best_stationary_share(mdp)


def best_stationary_share(mdp):
    """Start from the long-run optimum, and change one order at a time while 50 days gain by it."""
    long_run = upslope.solve(mdp, average=True)
    rule = {stock: long_run.action(stock) for stock in mdp.states}
    best, improved = shop.share_of_best(mdp, rule.get), True
    while improved:
        improved = False
        for stock in mdp.states:
            for order in np.flatnonzero(shop.allowed_orders(stock)).tolist():
                if (share := shop.share_of_best(mdp, (rule | {stock: order}).get)) > best + 1e-12:
                    rule[stock], best, improved = order, share, True
    return best


if __name__ == "__main__":
    for name in sys.argv[1:] or [*TASKS, *SHOPS]:
        if name in SHOPS:
            goal, scores = 0.97, [shop_share(seed, *SHOPS[name]) for seed in SEEDS]
        else:
            goal, settings = TASKS[name]
            scores = [upslope.train(name, seed=seed, **settings).mean_return for seed in SEEDS]
        reached = sum(score >= goal for score in scores)
        print(
            f"{name}: {reached} of {len(scores)} reach {goal}; "
            f"worst {min(scores):.4g}, median {median(scores):.4g}, best {max(scores):.4g}"
        )
