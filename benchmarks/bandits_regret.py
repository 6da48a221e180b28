"""Regret of the default rule on raw columns, against each peer's best of a small grid.

python benchmarks/bandits_regret.py [TABLE ...] [--store FILE]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from streams_data import TABLES, prepared, remembered, table

import upslope

SHUFFLES = {"pendigits": 1, "letter": 1}
"""Other tables are quick and their counts are small, so they are averaged over three."""
VOWPAL_GRID = [
    f"{exploration} {features}"
    for exploration in (
        "--squarecb --gamma_scale 10",
        "--squarecb --gamma_scale 1000",
        "--squarecb --gamma_scale 1000 -l 0.1",
        "--epsilon 0.02",
    )
    for features in ("-q sa", "-q sa --cubic ssa")
]
MABWISER_GRID = [LearningPolicy.LinUCB(alpha) for alpha in (0.1, 0.3, 1.0)]


def vowpal_regret(options: str, contexts: np.ndarray, labels: list[int]) -> int:
    random = np.random.default_rng(0)
    model = vowpalwabbit.Workspace(f"--cb_explore_adf {options} -b 22 --quiet")
    arms = [f"|a {arm}x" for arm in range(max(labels) + 1)]
    regret = 0
    for context, label in zip(contexts, labels, strict=True):
        features = " ".join(f"f{i}:{x:.5g}" for i, x in enumerate(context) if x)
        lines = [f"shared |s one {features}", *arms]
        chances = np.array(model.predict(lines))
        arm = int(random.choice(len(arms), p=chances / chances.sum()))
        lines[1 + arm] = f"0:{-(arm == label)}:{chances[arm]} {arms[arm]}"
        model.learn(lines)
        regret += arm != label
    return regret


def mabwiser_regret(policy: LearningPolicy, contexts: np.ndarray, labels: list[int]) -> int:
    contexts = np.column_stack([contexts, np.ones(len(contexts))])  # it fits no intercept
    arms = list(range(max(labels) + 1))
    model = MAB(arms, policy, seed=0)
    regret = 0
    for step, label in enumerate(labels):
        context = contexts[step : step + 1]
        arm = model.predict(context) if step else 0
        model.partial_fit([arm], [int(arm == label)], context)
        regret += arm != label
    return regret


def best_of(grid: list, regret: Callable, name: str, store: Path | None) -> tuple[float, str]:
    counts: dict[str, list[float]] = {str(setting): [] for setting in grid}
    for shuffle in range(SHUFFLES.get(name, 3)):
        frame, labels = table(name, shuffle)
        for setting in grid:
            run = partial(regret, setting, prepared(frame), labels)
            counts[str(setting)].append(remembered(store, f"{name} {shuffle} {setting}", run))
    return min((round(mean(found), 1), setting) for setting, found in counts.items())


def our_regret(name: str, seed: int) -> int:
    frame, labels = table(name, seed % SHUFFLES.get(name, 3))
    bandit = upslope.Bandit(range(max(labels) + 1), seed=seed)
    regret = 0
    for context, label in zip(frame.iter_rows(named=True), labels, strict=True):
        decision = bandit.choose(context)
        bandit.reward(decision.id, decision.arm == label)
        regret += decision.arm != label
    return regret


def compare(name: str, store: Path | None) -> float:
    vowpal = best_of(VOWPAL_GRID, vowpal_regret, name, store)
    mabwiser = best_of(MABWISER_GRID, mabwiser_regret, name, store)
    ours = [our_regret(name, seed) for seed in range(3)]
    ratio = mean(ours) / min(vowpal, mabwiser)[0]
    print(f"{name}: Upslope {mean(ours):.0f} {ours}, ratio {ratio:.2f}")
    print(f"  Vowpal Wabbit {vowpal}\n  MABWiser {mabwiser}", flush=True)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--store", type=Path, help="keep peers' counts here between runs")
    arguments = parser.parse_args()
    ratios = [compare(name, arguments.store) for name in arguments.tables]
    print(f"Geometric mean of the ratios: {geometric_mean(ratios):.2f}")
