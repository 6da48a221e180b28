"""What `explore` returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.intervals import LEVEL, Interval, mean_margin
from upslope.core.regret_record import RegretRecord
from upslope.core.result import Result, text_table
from upslope.mdp import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Learning:
    """One learner's results. Intervals are at 95%, over seeds."""

    regret: float
    """Summed over the episodes; the mean over seeds."""
    interval: Interval
    """Student's t, for `regret`."""
    episodes_to_epsilon: int | None
    """The episodes before a run comes and stays within epsilon: the median over seeds, or
    None if most did not get there."""
    episodes_interval: Interval
    """For that median; it needs six seeds."""
    seeds_within_epsilon: int
    """How many runs came and stayed within epsilon."""
    seconds: float
    """Wall-clock time for all seeds, scoring included and compiling not."""
    regrets: np.ndarray
    """[seed, episode]: the regret of each episode's policy."""

    @staticmethod
    def of(regrets: np.ndarray, epsilon: float, window: int, seconds: float) -> "Learning":
        """Sum up a learner's regrets, `[seed, episode]`."""
        totals = regrets.sum(1)
        needed = np.sort([_settling(run, epsilon, window) for run in regrets])
        regret, margin = float(totals.mean()), float(mean_margin(totals))
        median = needed[(len(needed) - 1) // 2]
        return Learning(
            regret,
            Interval(max(regret - margin, 0.0), regret + margin),
            int(median) if math.isfinite(median) else None,
            _median_interval(needed),
            int(np.isfinite(needed).sum()),
            seconds,
            regrets,
        )

    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced numbers of episodes, and each seed's regret after so many."""
        count = self.regrets.shape[1]
        ends = np.unique(np.ceil(np.arange(1, CURVE_POINTS + 1) * count / CURVE_POINTS).astype(int))
        return ends, np.add.reduceat(self.regrets, np.append(0, ends[:-1]), axis=1).cumsum(1)

    def curve(self) -> dict[str, np.ndarray]:
        """Cumulative `regret`, with its `margin`, after evenly spaced numbers of `episodes`."""
        ends, sums = self.cumulative()
        return {"episodes": ends, "regret": sums.mean(0), "margin": mean_margin(sums)}


@dataclass(frozen=True, repr=False, eq=False)
class Exploration(Result):
    """The exact regret of each learner on one model."""

    learners: dict[str, Learning]
    """By name or label, in the order given."""
    optimum: Solution
    """The best policy over the horizon, and its values."""
    uniform_regret: float
    """What one episode of random actions loses."""
    epsilon: float
    """The regret of a policy that counts as near enough."""
    window: int
    """The episodes over which staying within epsilon is judged."""
    error_bound: float
    """On the regret of one episode."""
    record: RegretRecord
    """What `out` saves and `report` reads."""

    @property
    def seeds(self) -> int:
        """The runs of each learner."""
        return next(iter(self.learners.values())).regrets.shape[0]

    @property
    def episodes(self) -> int:
        """In each run."""
        return next(iter(self.learners.values())).regrets.shape[1]

    def summary(self) -> str:
        """Describe each learner in a row of a table."""
        header = ["learner", "regret", "95% interval", f"episodes to {self.epsilon:.3g}"]
        rows = [
            (
                name,
                f"{found.regret:.5g}",
                found.interval,
                "not reached" if found.episodes_to_epsilon is None else found.episodes_to_epsilon,
                found.episodes_interval.counts_text(),
                f"{found.seeds_within_epsilon}/{self.seeds}",
                f"{found.seconds:.2f}",
            )
            for name, found in self.learners.items()
        ]
        return (
            f"Optimal {self.optimum.criterion}: {self.optimum.start_value:.6g}. "
            f"Random actions lose {self.uniform_regret:.4g} an episode.\n"
            f"Exact regret over {self.episodes:,} episodes:\n"
            + text_table([*header, "95% interval", "seeds", "seconds"], rows)
        )

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints, with curves in place of single episodes."""
        learners = {
            name: {key: value for key, value in vars(found).items() if key != "regrets"}
            | {"curve": found.curve()}
            for name, found in self.learners.items()
        }
        return {
            "learners": learners,
            "optimum": self.optimum.start_value,
            "uniform_regret": self.uniform_regret,
            "error_bound": self.error_bound,
            "epsilon": self.epsilon,
            "window": self.window,
            "horizon": self.optimum.criterion.horizon,
            "gamma": self.optimum.criterion.gamma,
            "episodes": self.episodes,
            "seeds": self.seeds,
        }

    def plot(self) -> "Figure":
        """Cumulative regret, with bands."""
        from upslope.plots.regret import regret_curves

        return regret_curves(self)


def _settling(regrets: np.ndarray, epsilon: float, window: int) -> float:
    """The episodes before the first good one from which no window's mean exceeds epsilon.

    A sound learner never quite stops trying other actions, so with single episodes in place of
    windows the answer would often be close to the length of the run, whatever that was.
    """
    excess = np.cumsum(np.append(0, regrets - epsilon))
    missed = np.flatnonzero(excess[window:] > excess[:-window])
    settled = int(missed[-1]) + 1 if len(missed) else 0
    if settled > len(regrets) - window:
        return math.inf
    return settled + int(np.argmax(regrets[settled:] <= epsilon))


def _median_interval(ordered: np.ndarray) -> Interval:
    """From order statistics, which need no distribution and allow for runs that never got there."""
    from scipy.special import bdtr

    count = len(ordered)
    beyond = int((bdtr(np.arange(count), count, 0.5) <= (1 - LEVEL) / 2).sum())
    if beyond == 0:
        return Interval(0, math.inf)
    return Interval(float(ordered[beyond - 1]), float(ordered[-beyond]))
