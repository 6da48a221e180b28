"""A sweep's trials, with the figure that chose the winner kept apart from the fair one."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from upslope.core.statistics import why_no_interval
from upslope.reports import wording
from upslope.reports.curves import Band, learning_bands
from upslope.reports.metrics_file import read_metrics
from upslope.reports.training_run import reading
from upslope.sweeps.record import TRIALS, Sweep, Trial

STATUSES = ("finished", "stopped", "unfinished", "failed")


@dataclass(frozen=True, eq=False)
class Search:
    sweep: Sweep
    seed: int

    @property
    def name(self) -> str:
        return Path(self.sweep.out).resolve().name

    @cached_property
    def trials(self) -> list[Trial]:
        """The best first."""
        return self.sweep.ranking

    @cached_property
    def best(self) -> "Trial | None":
        return self.sweep.best

    @property
    def searched(self) -> list[str]:
        return list(self.sweep.space)

    @property
    def tally(self) -> str:
        found = [trial.status for trial in self.sweep.trials]
        parts = [f"{found.count(status):,} {status}" for status in STATUSES if status in found]
        return wording.counted(len(found), "trial") + (f" ({', '.join(parts)})" if parts else "")

    @property
    def fresh_text(self) -> str:
        """The mean that `sweep` printed, with its interval."""
        interval, mean = self.sweep.interval, self.sweep.mean_return
        if reason := why_no_interval(self.sweep.fresh_returns):
            return f"{wording.number(mean)} ({reason})"
        return f"{wording.number(mean, interval.high - interval.low)} {wording.bounds(interval)}"

    @property
    def why_not_fresh(self) -> str | None:
        """Why the winner has no score on fresh seeds, if it has none."""
        winner = self.sweep.winner
        if winner and winner.error:
            return f"It failed on a fresh seed: {winner.error}"
        if not self.sweep.fresh_returns:
            return "It has not been scored on fresh seeds yet; sweep --resume continues."
        return None if math.isfinite(self.sweep.mean_return) else "A fresh seed has no value."

    def curve(self, trial: Trial) -> Band | None:
        metrics = []
        for path in sorted(Path(self.sweep.out, TRIALS, str(trial.number)).glob("*/metrics.csv")):
            with reading(path):
                metrics.append(read_metrics(path))
        return learning_bands(metrics, self.seed).get("steps")

    def summary(self) -> str:
        lines = [f"Sweep {self.name} on {self.sweep.env}: {self.tally}"]
        if (best := self.best) is None:
            lines.append("No trial has finished, so it is in no comparison.")
        else:
            seeds = wording.counted(len(self.sweep.fresh_returns), "fresh seed")
            lines += [
                f"Trial {best.number} ({wording.assignments(best.settings)}) scored best, "
                f"{wording.number(best.mean_return)}, which includes the luck that selected it.",
                self.why_not_fresh or f"Quote its mean on {seeds}: {self.fresh_text}.",
            ]
        return "\n".join(map(wording.one_line, lines))
