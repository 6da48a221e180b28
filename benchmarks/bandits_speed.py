"""Time per decision, pull and message, against peers in the same run.

python benchmarks/bandits_speed.py [live] [contexts] [messages] [simulated] [durable]
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba
from streams_data import TEXTS, texts
from streams_mistakes import mistakes, vowpal_mistakes, vowpal_words

import upslope

ARMS = list(range(10))
MEANS = np.linspace(0.1, 0.9, len(ARMS)).tolist()
REPEATS = 5

Run = Callable[[], tuple[int, float]]
"""Does some steps; returns their number, and a score that shows that they were done right."""


def compare(title: str, runs: dict[str, Run]) -> None:
    """Each run's fastest of several turns, so that loading and compiling do not count."""
    seconds, scores = dict.fromkeys(runs, float("inf")), {}
    for _ in range(REPEATS):
        for name, run in runs.items():
            started = time.perf_counter()
            steps, scores[name] = run()
            seconds[name] = min(seconds[name], (time.perf_counter() - started) / steps)
    print(title)
    for name, each in seconds.items():
        ratio = each / next(iter(seconds.values()))
        print(f"  {name:28}{each * 1e6:10.3f} µs {ratio:7.1f}x   score {scores[name]:.3f}")


def ours(steps: int, rule: str, path: Path | None = None) -> tuple[int, float]:
    draw, total = random.Random(0).random, 0
    with upslope.Bandit(ARMS, rule, seed=0, path=path) as live:
        for _ in range(steps):
            decision = live.choose()
            total += (reward := draw() < MEANS[decision.arm])
            live.reward(decision.id, reward)
    return steps, total / steps


def river(steps: int, policy: bandit.base.Policy) -> tuple[int, float]:
    draw, total = random.Random(0).random, 0
    for _ in range(steps):
        arm = policy.pull(ARMS)
        total += (reward := draw() < MEANS[arm])
        policy.update(arm, reward)
    return steps, total / steps


def live() -> None:
    steps = 20_000
    runs = {
        "Upslope ucb": lambda: ours(steps, "ucb"),
        "River UCB": lambda: river(steps, bandit.UCB(delta=1, seed=0)),
        "Upslope auto": lambda: ours(steps, "auto"),
    }
    compare("One decision and its reward, 10 arms (score: mean reward)", runs)


def simulated() -> None:
    steps, seeds = 20_000, 1000

    def many(rule: str, seeds: int) -> tuple[int, float]:
        curve = upslope.bandits.simulate(MEANS, rule, steps=steps, seeds=seeds).rules[rule]
        return steps * seeds, max(MEANS) - curve.regret / steps

    runs = {
        "Upslope ucb": lambda: many("ucb", seeds),
        "River UCB": lambda: river(steps, bandit.UCB(delta=1, seed=0)),
    }
    compare("One simulated pull, 10 arms (score: mean reward)", runs)
    runs = {
        "Upslope thompson": lambda: many("thompson", seeds // 10),
        "River Thompson": lambda: river(steps, bandit.ThompsonSampling(proba.Beta(), seed=0)),
    }
    compare("The same with Thompson sampling", runs)


def contexts() -> None:
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(10_000, 16))
    payoffs = rows @ generator.normal(size=(16, len(ARMS))) / 4
    payoffs = (payoffs + generator.normal(size=payoffs.shape) / 2).tolist()
    dicts = [{f"f{i}": x for i, x in enumerate(row)} for row in rows.tolist()]
    lines = [" ".join(f"{name}:{x:.5g}" for name, x in row.items()) for row in dicts]

    def upslope_run(rule: str, inputs: list | np.ndarray) -> tuple[int, float]:
        model, total = upslope.Bandit(ARMS, rule, seed=0), 0.0
        for context, payoff in zip(inputs, payoffs, strict=False):
            decision = model.choose(context)
            model.reward(decision.id, payoff[decision.arm])
            total += payoff[decision.arm]
        return len(inputs), total / len(inputs)

    def mabwiser_run(steps: int = 1000) -> tuple[int, float]:
        model, total = MAB(ARMS, LearningPolicy.LinUCB(1.0), seed=0), 0.0
        for step in range(steps):
            arm = model.predict(rows[step : step + 1]) if step else 0
            model.partial_fit([arm], [payoffs[step][arm]], rows[step : step + 1])
            total += payoffs[step][arm]
        return steps, total / steps

    def vowpal_run() -> tuple[int, float]:
        """Its fastest form: fixed arms, and the lines of text made beforehand."""
        model = vowpalwabbit.Workspace(f"--cb_explore {len(ARMS)} --cb_type mtr --quiet")
        draw, total = random.Random(0).choices, 0.0
        for line, payoff in zip(lines, payoffs, strict=True):
            chances = model.predict(f"| {line}")
            (arm,) = draw(ARMS, chances)
            model.learn(f"{arm + 1}:{-payoff[arm]}:{chances[arm]} | {line}")
            total += payoff[arm]
        return len(lines), total / len(lines)

    runs = {
        "Upslope linucb, arrays": lambda: upslope_run("linucb", rows),
        "Upslope linucb, dicts": lambda: upslope_run("linucb", dicts),
        "MABWiser LinUCB": mabwiser_run,
        "Vowpal Wabbit": vowpal_run,
        "Upslope auto, arrays": lambda: upslope_run("auto", rows[:2000]),
    }
    compare("One decision and its reward, 10 arms, 16 features (score: mean reward)", runs)


def messages() -> None:
    for name in TEXTS:
        rows, labels = texts(name)
        words = [vowpal_words(row) for row in rows]

        def timed(count: Callable[..., int], *arguments: object, labels: list = labels) -> Run:
            return lambda: (len(labels), count(*arguments, labels))

        runs = {
            "Upslope": timed(lambda *data: mistakes(upslope.OnlineClassifier(), *data), rows),
            "Vowpal Wabbit, words ready": timed(
                vowpal_mistakes, "--loss_function hinge -l 5", words
            ),
        }
        compare(f"One message of {name} predicted and learned (score: mistakes)", runs)


def durable() -> None:
    def run() -> tuple[int, float]:
        with tempfile.TemporaryDirectory() as folder:
            return ours(1000, "auto", Path(folder) / "bandit.db")

    compare("One durable decision and its reward, each synced to disk", {"Upslope auto": run})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (live, contexts, messages, simulated, durable)}
    for name in sys.argv[1:] or parts:
        parts[name]()
