"""Regret of the default rule where the truth is linear, against LinUCB's best of a grid.

python benchmarks/bandits_linear.py
"""

import numpy as np

import upslope

STEPS, SEEDS = 5000, range(100, 108)
PROBLEMS = [(5, 10, 0.5), (5, 10, 2.0), (10, 4, 0.2), (3, 25, 1.0)]  # arms, features, noise
ALPHAS = (0.1, 0.3, 1.0, 2.0)


def problem(arms: int, features: int, noise: float, seed: int) -> tuple[np.ndarray, ...]:
    random = np.random.default_rng(seed)
    contexts = random.normal(size=(STEPS, features))
    means = contexts @ random.normal(size=(features, arms)) / features**0.5
    means += random.normal(size=arms) / 2
    return contexts, means, means + noise * random.normal(size=means.shape)


def linucb_choices(contexts: np.ndarray, rewards: np.ndarray, alpha: float) -> list[int]:
    """LinUCB as published (Li, Chu, Langford and Schapire 2010), with an intercept."""
    contexts = np.column_stack([contexts, np.ones(STEPS)])
    inverses = np.stack([np.eye(contexts.shape[1])] * rewards.shape[1])
    sums, choices = np.zeros(inverses.shape[:2]), []
    for x, reward in zip(contexts, rewards, strict=True):
        spreads = inverses @ x
        arm = int(np.argmax((spreads * sums).sum(axis=1) + alpha * np.sqrt(spreads @ x)))
        inverses[arm] -= np.outer(spreads[arm], spreads[arm]) / (1 + spreads[arm] @ x)
        sums[arm] += reward[arm] * x
        choices.append(arm)
    return choices


def our_choices(contexts: np.ndarray, rewards: np.ndarray, seed: int) -> list[int]:
    bandit, choices = upslope.Bandit(range(rewards.shape[1]), seed=seed), []
    for x, reward in zip(contexts, rewards, strict=True):
        decision = bandit.choose(x)
        bandit.reward(decision.id, reward[decision.arm])
        choices.append(decision.arm)
    return choices


if __name__ == "__main__":
    for shape in PROBLEMS:
        regrets = []
        for seed in SEEDS:
            contexts, means, rewards = problem(*shape, seed)
            runs = [our_choices(contexts, rewards, seed)]
            runs += [linucb_choices(contexts, rewards, alpha) for alpha in ALPHAS]
            regrets.append([(means.max(axis=1) - means[range(STEPS), run]).sum() for run in runs])
        ours, *theirs = np.mean(regrets, axis=0)
        print(
            f"arms, features, noise {shape}: Upslope {ours:.0f}, "
            f"LinUCB {np.round(theirs).tolist()}, ratio {ours / min(theirs):.2f}",
            flush=True,
        )
