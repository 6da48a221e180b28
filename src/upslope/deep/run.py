"""What `train` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upslope.core.files import PathLike
from upslope.core.intervals import Interval
from upslope.core.result import Result
from upslope.deep.folder import NetworkSource, load
from upslope.deep.metrics import Metrics
from upslope.deep.policy import Policy
from upslope.deep.scoring import Evaluation
from upslope.deep.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Run(Result):
    """One trained policy, with its score and its history."""

    policy: Policy
    """As it was after the last update."""
    evaluation: Evaluation
    """From the real environment, on episodes that played no part in training or stopping."""
    settings: Settings
    """All of them, with the presets filled in."""
    steps: int
    """Environment steps taken, over all copies."""
    seconds: float
    """Spent on training, compiling included and final scoring not."""
    history: tuple[Metrics, ...]
    """Up to 4,096 evenly spaced updates; metrics.csv has them all."""
    compiled: bool
    """Whether it trained on a compiled environment."""
    out: Path | None
    """Its folder, if it was saved."""

    @property
    def mean_return(self) -> float:
        """The greedy policy's mean return."""
        return self.evaluation.mean_return

    @property
    def interval(self) -> Interval:
        """The 95% interval of `mean_return`, over episodes."""
        return self.evaluation.interval

    @property
    def title(self) -> str:
        """The algorithm and the environment."""
        return f"{self.settings.algo.upper()} on {self.policy.origin.name}"

    def summary(self) -> str:
        lines = [
            f"{self.title}: {self.steps:,} steps in {self.seconds:.1f} s"
            + (" (compiled)" if self.compiled else "")
        ]
        if self.settings.episodes != 0:
            lines.append(self.evaluation.summary())
        if self.out:
            lines.append(f"Saved in {self.out}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        run = {"steps": self.steps, "seconds": self.seconds, "out": self.out}
        return run | self.evaluation.to_dict() | {"compiled": self.compiled}

    def plot(self) -> "Figure":
        """The learning curve."""
        from upslope.plots.learning import learning_curve

        return learning_curve(self)


def find_policy(source: PathLike | Run | Policy, network: NetworkSource) -> Policy:
    if isinstance(source, Run):
        return source.policy
    return source if isinstance(source, Policy) else load(source, network)
