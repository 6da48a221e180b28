"""Regret of the rules on arms whose true means are known."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.bandits import rules, tallies, tiers
from upslope.bandits.examples import LUNCH
from upslope.bandits.rules import RULES
from upslope.bandits.settings import MOST_ARMS, Settings
from upslope.core.cores import kernel_threads
from upslope.core.errors import InputError, check_choice, check_count, check_number
from upslope.core.files import PathLike
from upslope.core.intervals import Interval, mean_margin
from upslope.core.regret_record import Contender, RegretRecord, check_out
from upslope.core.result import Progress, Result, no_progress, text_table
from upslope.core.versions import installed_versions
from upslope.online.cleaning import LARGEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN_RULES = tuple(name for name, rule in RULES.items() if rule.plain is not None)
CURVE_POINTS = 100
MOST_RUNS_TIMES_ARMS = 10**7
MOST_SCORES = 10**13  # of arms over all steps and seeds: some hours
SLICE = 10**7
"""Arms scored between returns to Python, which is when progress shows and Ctrl-C acts."""


class RegretCurve(NamedTuple):
    """One rule's regret in a simulation.

    Attributes:
        means: The cumulative regret at each checkpoint, as a mean over seeds.
        margins: Half the width of each mean's 95% interval.
        pulls: Each arm's mean number of pulls.
        seconds: The time that all the seeds took.
    """

    means: np.ndarray
    margins: np.ndarray
    pulls: np.ndarray
    seconds: float

    @property
    def regret(self) -> float:
        """The mean regret after the last step."""
        return float(self.means[-1])

    @property
    def interval(self) -> Interval:
        """The 95% interval of `regret`."""
        margin = float(self.margins[-1])
        return Interval(self.regret - margin, self.regret + margin)


@dataclass(frozen=True, repr=False)
class Simulation(Result):
    """The rules' regret on arms with known means; the result of `simulate`.

    Attributes:
        means: Each arm's true mean reward.
        steps: The decisions in each run.
        seeds: The runs of each rule.
        checkpoints: The steps at which regret was recorded.
        rules: Each rule's regret.
        lai_robbins: In the long run, no rule that suits all problems has less regret than this
            × log t.
        record: What `out` saves and `report` reads.
    """

    means: dict[str, float]
    steps: int
    seeds: int
    checkpoints: np.ndarray
    rules: dict[str, RegretCurve]
    lai_robbins: float
    record: RegretRecord

    def summary(self) -> str:
        """Lay out each rule's final regret as a table."""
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
        """Give what `--json` prints."""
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
        """Draw each rule's regret with its band, beside the Lai-Robbins line."""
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
    """Measure the regret of rules on arms whose true means are known.

    Args:
        means: Each arm's mean reward, in a list or by name. By default, four places for lunch.
        rule: One or several rules of `Bandit` that need no context. By default, all that suit
            the rewards.
        steps: Decisions in each run.
        seeds: Runs of each rule.
        seed: Fixes the random draws.
        noise: Make rewards normal with this standard deviation, and not 0 or 1.
        epsilon: As for `Bandit`.
        half_life: As for `Bandit`.
        out: A folder to save the regrets in, for `report`.
        overwrite: Replace the regrets that are there.
        progress: Called with the rules done, their number and the current one's name.

    Returns:
        Each rule's regret over time, with its 95% band.

    Raises:
        InputError: An option is wrong, or the simulation is too large.
    """
    check_out(out, overwrite)
    noise = None if noise is None else check_number("noise", noise, 0, LARGEST)
    named = _checked_means(LUNCH if means is None else means, noise)
    steps = check_count("steps", steps, 1, 10**12)
    seeds = check_count("seeds", seeds, 1, MOST_RUNS_TIMES_ARMS // max(len(named), CURVE_POINTS))
    if steps * seeds * len(named) > MOST_SCORES:
        raise InputError(
            f"steps × seeds × arms is {steps * seeds * len(named):.1e}, which would take too long; "
            f"keep it within {MOST_SCORES:.0e}."
        )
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
    start = tallies.new_tallies(len(means), (0, 1), settings.epsilon, settings.half_life)
    arms, common = (np.repeat(array[None], runs, axis=0) for array in start)
    seeds = np.random.default_rng(settings.seed).integers(2**63, size=runs)
    threads = min(runs, kernel_threads())
    shares = list(zip(*(np.array_split(x, threads) for x in (arms, common, seeds)), strict=True))
    rule, spread = RULES[settings.rule].plain, -1.0 if noise is None else noise
    stride = max(SLICE // (runs * len(means)), 1)
    play = tiers.compiled(rules.play)
    with ThreadPoolExecutor(threads) as pool:
        for before, checkpoint in itertools.pairwise([0, *checkpoints.tolist()]):
            for first in range(before + 1, checkpoint + 1, stride):
                last = min(first + stride - 1, checkpoint)
                task = (means, spread, first, last)
                for job in [pool.submit(play, rule, *share, *task) for share in shares]:
                    job.result()
                yield last, arms[:, tallies.DECISIONS]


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
