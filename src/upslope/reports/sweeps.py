"""A sweep's trials, with the figure that chose the winner kept apart from the fair one."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.statistics import interquartile_interval, interquartile_mean, why_no_interval
from upslope.reports import wording
from upslope.reports.curves import Band, learning_bands
from upslope.reports.metrics_file import read_metrics
from upslope.reports.sweep_folder import TRIALS
from upslope.reports.training_run import reading

if TYPE_CHECKING:
    from upslope.experiments.sweep_record import Sweep

STATUSES = ("finished", "stopped", "unfinished", "failed")


@dataclass(frozen=True, eq=False)
class Search:
    sweep: "Sweep"
    seed: int

    @property
    def name(self) -> str:
        return Path(self.sweep.out).resolve().name

    @property
    def trials(self) -> list[Any]:
        """The winner, then the others by how far they got and how well they scored."""
        sign = 1 if self.sweep.minimize else -1

        def rank(trial: Any) -> tuple[float, ...]:
            score = sign * trial_score(trial) if trial.returns else math.inf
            return not self.won(trial), STATUSES.index(trial.status), -trial.steps, score

        return sorted(self.sweep.trials, key=rank)

    @property
    def searched(self) -> list[str]:
        return list(dict.fromkeys(name for trial in self.sweep.trials for name in trial.settings))

    @property
    def tally(self) -> str:
        found = [trial.status for trial in self.sweep.trials]
        parts = [f"{found.count(status):,} {status}" for status in STATUSES if status in found]
        return wording.counted(len(found), "trial") + (f" ({', '.join(parts)})" if parts else "")

    @property
    def fresh_score(self) -> float:
        fresh = self.sweep.fresh_returns
        return interquartile_mean(fresh) if fresh else math.nan

    @property
    def fresh_interval_text(self) -> str:
        fresh = self.sweep.fresh_returns
        return why_no_interval(fresh) or wording.bounds(interquartile_interval(fresh, self.seed))

    def won(self, trial: Any) -> bool:
        return self.sweep.best is not None and trial.number == self.sweep.best.number

    def curve(self, trial: Any) -> Band | None:
        metrics = []
        for path in sorted(Path(self.sweep.out, TRIALS, str(trial.number)).glob("*/metrics.csv")):
            with reading(path):
                metrics.append(read_metrics(path))
        return learning_bands(metrics, self.seed).get("steps")

    def summary(self) -> str:
        best, fresh = self.sweep.best, self.sweep.fresh_returns
        lines = [f"Sweep {self.name} on {self.sweep.env}: {self.tally}"]
        if best is None:
            lines.append("It has no winner yet, so it is in no comparison.")
        else:
            lines.append(
                f"Trial {best.number} ({wording.assignments(best.settings)}) won with "
                f"{wording.number(trial_score(best))}, which includes the luck that selected it."
            )
            lines.append(
                f"On {wording.counted(len(fresh), 'fresh seed')}, which is the figure to quote: "
                f"IQM {wording.number(self.fresh_score)}, {self.fresh_interval_text}."
                if fresh
                else "It has not been scored on fresh seeds yet."
            )
        return "\n".join(map(wording.one_line, lines))

    def to_dict(self) -> dict[str, Any]:
        best, fresh = self.sweep.best, self.sweep.fresh_returns
        fields = ("number", "settings", "status", "steps", "returns", "error")
        return {
            "name": self.name,
            "env": self.sweep.env,
            "best": None if best is None else best.number,
            "selected_score": math.nan if best is None else trial_score(best),
            "fresh_returns": fresh,
            "interquartile_mean": self.fresh_score,
            "interval": interquartile_interval(fresh, self.seed),
            "trials": [{name: getattr(trial, name) for name in fields} for trial in self.trials],
        }


def trial_score(trial: Any) -> float:
    """The mean over its seeds, by which the sweep chose."""
    return float(np.mean(trial.returns)) if trial.returns else math.nan
