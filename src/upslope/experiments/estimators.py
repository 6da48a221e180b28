"""What `gradients` returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.intervals import Interval
from upslope.core.result import Result, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Estimator:
    """One estimator's results. Intervals are at 95%. Where the gradient is 0, ratios are NaN."""

    bias: float
    """The distance of the mean estimate from the exact gradient, over that gradient's length."""
    bias_interval: Interval
    """For `bias`."""
    standard_error: float
    """The `bias` that sampling noise alone would show, as a root mean square."""
    variance: float
    """The trace of the covariance of one episode's estimate."""
    variance_interval: Interval
    """For `variance`."""
    episodes_to_accuracy: int | None
    """For a mean whose relative error is `accuracy`, as a root mean square; None if none is."""
    episodes_interval: Interval
    """For `episodes_to_accuracy`; an end is infinite where the bias may be too large."""
    mean: np.ndarray
    """The mean estimate, [step, state, action]."""

    @property
    def biased(self) -> bool:
        """Whether noise cannot explain the bias."""
        return self.bias_interval.low > 0


@dataclass(frozen=True, repr=False, eq=False)
class Estimators(Result):
    """The bias and variance of each credit and baseline, beside the exact gradient."""

    estimators: dict[str, Estimator]
    """Keyed "CREDIT/BASELINE"."""
    gradient: np.ndarray
    """The exact one, by the logit of each [step, state, action]."""
    length: float
    """The exact gradient's."""
    value: float
    """The policy's, from the start."""
    error_bound: float
    """On `value` and on `gradient`."""
    gamma: float
    """The discount."""
    accuracy: float
    """The relative error for which episodes are counted."""
    episodes: int
    """How many were drawn."""
    undersampled: bool
    """Rewards that matter were too rare for this many episodes; the intervals allow for them."""

    def summary(self) -> str:
        """Describe each estimator in a row of a table."""
        header = ["credit/baseline", "bias", "95% interval", "variance", "95% interval"]
        rows = [
            (
                name,
                f"{found.bias:.3f}{'*' if found.biased else ' '}",
                "[{:.3f}, {:.3f}]".format(*found.bias_interval),
                f"{found.variance:.4g}",
                "[{:.4g}, {:.4g}]".format(*found.variance_interval),
                "never" if found.episodes_to_accuracy is None else found.episodes_to_accuracy,
                found.episodes_interval.counts_text(),
            )
            for name, found in self.estimators.items()
        ]
        lines = [
            f"Over {len(self.gradient):,} steps with gamma {self.gamma:.15g}, the policy's value "
            f"is {self.value:.6g} and its exact gradient has length {self.length:.4g}.",
            f"From {self.episodes:,} episodes:",
            text_table([*header, f"episodes to {100 * self.accuracy:g}%", "95% interval"], rows),
            "* More than noise explains. Bias and accuracy are relative to the gradient's length.",
        ]
        if math.isnan(next(iter(self.estimators.values())).bias):
            lines[-1] = "The gradient is 0, so nothing is relative to it; try another --horizon."
        elif self.undersampled:
            lines.append("Some rewards were too rare to measure well; more --episodes would help.")
        elif any(found.standard_error > self.accuracy for found in self.estimators.values()):
            lines.append("An unmarked bias may be all noise; more --episodes would narrow it.")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints: all but the arrays."""
        estimators = {
            name: {key: value for key, value in vars(found).items() if key != "mean"}
            | {"biased": found.biased}
            for name, found in self.estimators.items()
        }
        rest = {key: value for key, value in vars(self).items() if key != "gradient"}
        return rest | {"estimators": estimators, "horizon": len(self.gradient)}

    def plot(self) -> "Figure":
        """Each estimator's bias and variance."""
        from upslope.plots.estimators import bias_and_variance

        return bias_and_variance(self)
