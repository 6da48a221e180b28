"""What `train` returns for several seeds, and where it keeps them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upslope.core.intervals import Interval
from upslope.core.result import Result, text_table
from upslope.deep.run import Run
from upslope.deep.scoring import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Runs(Result):
    """One setting, trained on several seeds. Intervals are over seeds, not episodes."""

    runs: tuple[Run, ...]
    """An ordinary run for each seed."""
    out: Path | None
    """The folder that holds theirs."""

    @property
    def mean_return(self) -> float:
        """The mean, over seeds, of the greedy policy's return."""
        return self._score("greedy").mean_return

    @property
    def interval(self) -> Interval:
        """Student's 95% interval for `mean_return`."""
        return self._score("greedy").interval

    @property
    def steps(self) -> int:
        """Over all seeds."""
        return sum(run.steps for run in self.runs)

    @property
    def seconds(self) -> float:
        """Over all seeds. Those that train side by side are each charged a share of the time."""
        return sum(run.seconds for run in self.runs)

    def summary(self) -> str:
        first = self.runs[0]
        lines = [
            f"{first.title}, {len(self.runs):,} seeds: {self.steps:,} steps in "
            f"{self.seconds:.1f} s{' (compiled)' if first.compiled else ''}"
        ]
        if first.settings.episodes != 0:
            scores = {name: self._score(name) for name in ("greedy", "sampled")}
            rows = [
                (name, f"{score.mean_return:.5g}", score.interval, _extremes(score))
                for name, score in scores.items()
            ]
            header = ["policy", "return", "95% interval over seeds", "lowest to highest"]
            lines.append(text_table(header, rows))
        if self.out:
            lines.append(f"Saved in {self.out}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "out": self.out,
            **self._score("greedy").to_dict(),
            "sampled": self._score("sampled").to_dict(),
            "runs": [{"seed": run.settings.seed} | run.to_dict() for run in self.runs],
        }

    def plot(self) -> "Figure":
        """Each seed's learning curve."""
        from upslope.plots.seeds import learning_curves

        return learning_curves(self)

    def _score(self, policy: str) -> Score:
        return Score.of([getattr(run.evaluation, policy).mean_return for run in self.runs])


def _extremes(score: Score) -> str:
    return f"{min(score.returns):.5g} to {max(score.returns):.5g}"
