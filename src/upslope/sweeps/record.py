"""What `sweep` returns and saves: its trials, and the winner's fresh scores."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from upslope.core.documents import read_document, write_document
from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.intervals import Interval, mean_interval
from upslope.core.result import Result, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEP_FILE = "sweep.json"
FORMAT_VERSION = 1
TRIALS, WINNER = "trials", "winner"
_MOST_LISTED = 10

Status = Literal["unfinished", "finished", "stopped", "failed"]


@dataclass
class Trial:
    """One point of the space, trained on several seeds."""

    number: int
    """From 0; also the name of its folder."""
    settings: dict[str, Any]
    """The values that were searched for."""
    status: Status = "unfinished"
    """It is "stopped" if it was ended early as poor."""
    error: str | None = None
    """Why it failed, if it did."""
    steps: int = 0
    """The most that a seed had taken at the last stage that all of them reached."""
    stages: list[list[float | None]] = field(default_factory=list)
    """Each seed's greedy return at each such stage; None for a policy that has no value."""
    under_way: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By seed, the scores that are in for the next stage."""

    @property
    def returns(self) -> list[float]:
        """Each seed's greedy return at `steps`."""
        latest = self.stages[-1] if self.stages else []
        return [math.nan if value is None else value for value in latest]

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return fmean(self.returns) if self.returns else math.nan


@dataclass(repr=False)
class Sweep(Result):
    """A search over training settings. Trial scores carry the luck of selection; `mean_return`,
    from fresh seeds, does not."""

    out: Path
    """Its folder."""
    env: str
    """The environment's name."""
    settings: dict[str, Any]
    """Those that all trials share."""
    space: dict[str, Any]
    """The choices or the range of each setting that is searched."""
    options: dict[str, Any]
    """`trials`, `search`, `seeds`, `fresh_seeds`, `stop_early` and `seed`."""
    versions: dict[str, str]
    trials: list[Trial] = field(default_factory=list)
    """In the order in which they were proposed."""
    winner: Trial | None = None
    """The best trial's settings, trained again on fresh seeds."""

    @staticmethod
    def read(out: PathLike) -> "Sweep":
        """Open a sweep's folder. It needs neither Ray nor JAX."""
        path = Path(out, SWEEP_FILE)
        if not path.is_file():
            raise InputError(f"There is no sweep in {out}.")
        content = read_document(path, FORMAT_VERSION)
        try:
            content["trials"] = [Trial(**trial) for trial in content["trials"]]
            content["winner"] = content["winner"] and Trial(**content["winner"])
            return Sweep(Path(out), **content)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not Upslope's: {error!r}.") from error

    def save(self) -> None:
        content = asdict(self)
        write_document(content.pop("out") / SWEEP_FILE, FORMAT_VERSION, content)

    @property
    def minimize(self) -> bool:
        return bool(self.settings.get("minimize"))

    @property
    def ranking(self) -> list[Trial]:
        """Best first: finished trials before others, and of equal ones, the quicker learner."""

        def merit(trial: Trial) -> tuple[Any, ...]:
            means = [fmean(self.merits(trial, stage)) for stage in range(len(trial.stages))]
            return trial.status == "finished", trial.status != "failed", len(means), means[::-1]

        return sorted(self.trials, key=merit, reverse=True)

    def merits(self, trial: Trial, stage: int) -> list[float]:
        """Each seed's return at a stage, signed so that higher is better."""
        sign = -1 if self.minimize else 1
        return [-math.inf if value is None else sign * value for value in trial.stages[stage]]

    @property
    def best(self) -> Trial | None:
        """The trial that won or, until all have ended, the best finished one."""
        return next((trial for trial in self.ranking if trial.status == "finished"), None)

    @property
    def best_settings(self) -> dict[str, Any]:
        """Keywords for `train`: the best trial's, with those that all trials share."""
        return self.settings | (self.best.settings if self.best else {})

    @property
    def fresh_returns(self) -> list[float]:
        """The winner's greedy return on each fresh seed."""
        return self.winner.returns if self.winner else []

    @property
    def mean_return(self) -> float:
        """The mean of `fresh_returns`."""
        return self.winner.mean_return if self.winner else math.nan

    @property
    def interval(self) -> Interval:
        """Student's 95% interval for `mean_return`."""
        returns = self.fresh_returns
        return mean_interval(returns) if returns else Interval(-math.inf, math.inf)

    def summary(self) -> str:
        statuses = [trial.status for trial in self.trials]
        counts = ", ".join(f"{statuses.count(name)} {name}" for name in sorted(set(statuses)))
        listed = self.ranking[:_MOST_LISTED]
        rows = [
            [trial.number, *(shown(trial.settings[name]) for name in self.space), *_ending(trial)]
            for trial in listed
        ]
        lines = [
            f"Sweep of {self.env}: {len(self.trials):,} trials ({counts})",
            text_table(["trial", *self.space, "steps", "return", "status"], rows),
        ]
        if unlisted := len(self.trials) - len(listed):
            lines.append(f"and {unlisted:,} more")
        if failed := next((trial for trial in self.trials if trial.error), None):
            lines.append(f"Trial {failed.number} failed: {failed.error}")
        return "\n".join([*lines, *self._verdict(), f"Saved in {self.out}"])

    def to_dict(self) -> dict[str, Any]:
        def described(trial: Trial) -> dict[str, Any]:
            names = ("number", "settings", "status", "error", "steps", "mean_return", "returns")
            return {name: getattr(trial, name) for name in names}

        return {
            "out": self.out,
            "best": self.best and self.best.number,
            "settings": self.best_settings,
            "mean_return": self.mean_return,
            "interval": self.interval,
            "fresh_returns": self.fresh_returns,
            "trials": list(map(described, self.trials)),
        }

    def plot(self) -> "Figure":
        """Each trial's return against each searched setting."""
        from upslope.plots.sweeps import trial_returns

        return trial_returns(self)

    def _verdict(self) -> list[str]:
        if not (self.winner and self.best) or self.winner.status == "unfinished":
            return []
        chosen = ", ".join(f"{name}={shown(value)}" for name, value in self.best.settings.items())
        fresh = (
            f"It failed on a fresh seed: {self.winner.error}"
            if self.winner.error
            else f"On {len(self.fresh_returns)} fresh seeds it returns {self.mean_return:.5g}, "
            f"95% interval {self.interval}."
        )
        return [f"The winner is trial {self.best.number}: {chosen}", fresh]


def shown(value: Any) -> str:
    """A setting's value as its flag would take it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _ending(trial: Trial) -> list[str]:
    scored = [f"{trial.steps:,}", f"{trial.mean_return:.5g}"] if trial.stages else ["", ""]
    return [*scored, trial.status]
