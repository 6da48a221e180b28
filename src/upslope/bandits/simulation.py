"""Regret of the rules on arms whose true means are known."""

import itertools
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.bandits import rules
from upslope.bandits.examples import LUNCH
from upslope.bandits.settings import MOST_ARMS, RULES, Settings
from upslope.core.errors import InputError, check_choice, check_count, check_number
from upslope.core.files import PathLike
from upslope.core.intervals import Interval, mean_margin
from upslope.core.regret_record import Contender, RegretRecord, check_out, installed_versions
from upslope.core.result import Progress, Result, no_progress, text_table
from upslope.online.columns import LARGEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN_RULES = tuple(name for name, rule in RULES.items() if rule.plain is not None)
CURVE_POINTS = 100
MOST_RUNS_TIMES_ARMS = 10**7
SLICE = 10**7
"""Arms scored between returns to Python, which is when progress shows and Ctrl-C acts."""


class RegretCurve(NamedTuple):
    """Cumulative regret at each checkpoint: the mean over seeds and its 95% margin."""

    means: np.ndarray
    margins: np.ndarray
    pulls: np.ndarray
    """Each arm's mean number of pulls."""
    seconds: float

    @property
    def regret(self) -> float:
        return float(self.means[-1])

    @property
    def interval(self) -> Interval:
        return Interval(
            self.regret - float(self.margins[-1]), self.regret + float(self.margins[-1])
        )


@dataclass(frozen=True, repr=False)
class Simulation(Result):
    means: dict[str, float]
    steps: int
    seeds: int
    checkpoints: np.ndarray
    rules: dict[str, RegretCurve]
    lai_robbins: float
    """In the long run no rule that suits all problems has less regret than this × log t."""
    record: RegretRecord
    """What `out` saves and `report` reads."""

    def summary(self) -> str:
        best = np.array(list(self.means.values())) == max(self.means.values())
        rows = [
            (name, f"{curve.regret:.1f}", curve.interval, f"{curve.pulls @ best / self.steps:.1%}")
            for name, curve in self.rules.items()
        ]
        return "\n".join(
            [
                f"{len(self.means):,} arms, {self.steps:,} steps, {self.seeds:,} seeds",
                text_table(("rule", "regret", "95% interval", "best arm"), rows),
                f"Lai-Robbins line: {self.lai_robbins:.4g} × log t = "
                f"{self.lai_robbins * math.log(self.steps):.1f} (asymptotic, so not a floor)",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        curves = {
            name: {
                "regret": curve.regret,
                "interval": curve.interval,
                "pulls": curve.pulls,
                "curve": curve.means,
                "seconds": curve.seconds,
            }
            for name, curve in self.rules.items()
        }
        fields = {name: value for name, value in vars(self).items() if name != "record"}
        return fields | {"rules": curves}

    def plot(self) -> "Figure":
        from upslope.plots.bandits import plot_simulation

        return plot_simulation(self)


def simulate(
    means: Sequence[float] | Mapping[str, float] | None = None,
    rule: str | Sequence[str] | None = None,
    *,
    steps: int = 10_000,
    seeds: int = 50,
    seed: int = 0,
    noise: float | None = None,
    epsilon: float | None = None,
    half_life: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Simulation:
    """Run rules on arms with the given `means`, by default four places for lunch.

    Rewards are 0 or 1, or normal with the standard deviation `noise`. With no `rule`, all that
    suit the rewards run. `epsilon` and `half_life` are as for `Bandit`. `out` is a folder to save
    the regrets in, for `report`; those that are there are replaced only with `overwrite`.
    """
    check_out(out, overwrite)
    noise = None if noise is None else check_number("noise", noise, 0, LARGEST)
    named = _checked_means(LUNCH if means is None else means, noise)
    steps = check_count("steps", steps, 1, 10**12)
    seeds = check_count("seeds", seeds, 1, MOST_RUNS_TIMES_ARMS // max(len(named), CURVE_POINTS))
    contenders = [
        Settings.checked(name, seed, epsilon=epsilon, half_life=half_life)
        for name in _checked_rules(rule, noise)
    ]
    values = np.array(list(named.values()))
    checkpoints = np.unique(np.ceil(np.linspace(0, steps, CURVE_POINTS + 1)[1:]).astype(np.int64))
    curves, recorded = {}, {}
    for done, settings in enumerate(contenders):
        started = time.perf_counter()
        regrets: list[np.ndarray] = []
        for step, pulls in _play(settings, values, noise, seeds, checkpoints):
            if step == checkpoints[len(regrets)]:
                regrets.append((pulls * (values.max() - values)).sum(axis=1))
            progress(done + step / steps, len(contenders), settings.rule)
        seconds, by_seed = time.perf_counter() - started, np.array(regrets).T
        curves[settings.rule] = RegretCurve(
            by_seed.mean(axis=0), mean_margin(by_seed), pulls.mean(axis=0), seconds
        )
        tuning = {name: getattr(settings, name) for name in ("rule", "epsilon", "half_life")}
        recorded[settings.rule] = Contender.of(by_seed, seconds, tuning)
    title, problem = f"{len(named):,}-armed bandit", {"means": named, "noise": noise}
    versions = installed_versions("numba", "numpy")
    record = RegretRecord(
        "simulate", title, problem, settings.seed, checkpoints, recorded, versions
    )
    if out is not None:
        record.write(out)
    return Simulation(named, steps, seeds, checkpoints, curves, lai_robbins(values, noise), record)


def lai_robbins(means: np.ndarray, noise: float | None = None) -> float:
    """The sum over worse arms of gap / KL(arm, best) (Lai and Robbins 1985)."""
    best, worse = means.max(), means[means < means.max()]
    if noise is not None:
        return float((2 * noise**2 / (best - worse)).sum())
    if best == 1:
        return 0.0
    wins = worse * np.log(np.maximum(worse, 1e-300) / best)
    return float(((best - worse) / (wins + (1 - worse) * np.log((1 - worse) / (1 - best)))).sum())


def _play(
    settings: Settings, means: np.ndarray, noise: float | None, runs: int, checkpoints: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield a step and the pulls by [run, arm] so far, at each checkpoint and more often."""
    start = rules.new_statistics(len(means), (0, 1), settings.epsilon, settings.half_life)
    arms, common = (np.repeat(array[None], runs, axis=0) for array in start)
    seeds = np.random.default_rng(settings.seed).integers(2**63, size=runs)
    threads = min(runs, os.cpu_count() or 1)
    shares = list(zip(*(np.array_split(x, threads) for x in (arms, common, seeds)), strict=True))
    rule, spread = RULES[settings.rule].plain, -1.0 if noise is None else noise
    stride = max(SLICE // (runs * len(means)), 1)
    with ThreadPoolExecutor(threads) as pool:
        for before, checkpoint in itertools.pairwise([0, *checkpoints.tolist()]):
            for first in range(before + 1, checkpoint + 1, stride):
                last = min(first + stride - 1, checkpoint)
                task = (means, spread, first, last)
                for job in [pool.submit(rules.play, rule, *share, *task) for share in shares]:
                    job.result()
                yield last, arms[:, rules.DECISIONS]


def _checked_means(means: Any, noise: float | None) -> dict[str, float]:
    if not hasattr(means, "__len__") or not 1 <= len(means) <= MOST_ARMS:
        raise InputError(f"means must list from 1 to {MOST_ARMS:,} numbers, such as 0.9,0.8.")
    pairs = means.items() if isinstance(means, Mapping) else enumerate(means)
    named = {str(name): check_number("Each mean", mean, -LARGEST, LARGEST) for name, mean in pairs}
    if noise is None and not all(0 <= mean <= 1 for mean in named.values()):
        raise InputError("The means of yes/no rewards are from 0 to 1; for others, give noise.")
    return named


def _checked_rules(rule: str | Sequence[str] | None, noise: float | None) -> list[str]:
    suitable = [name for name in PLAIN_RULES if noise is None or not RULES[name].needs_range]
    names = rule.split(",") if isinstance(rule, str) else rule or suitable
    for name in names:
        check_choice("rule" if noise is None else "With unbounded noise, rule", name, suitable)
    return list(dict.fromkeys(names))
