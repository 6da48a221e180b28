"""Confidence intervals for estimated numbers."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.95


class Interval(NamedTuple):
    """The range in which a number lies; at 95% confidence unless it says otherwise."""

    low: float
    """The lower end."""
    high: float
    """The upper end."""

    def __str__(self) -> str:
        return f"[{self.low:.5g}, {self.high:.5g}]"

    def counts_text(self) -> str:
        """Print it as whole numbers, or as nothing if even its lower end is infinite."""
        return "" if self.low == math.inf else f"[{self.low:.0f}, {self.high:.0f}]"


def student_quantile(samples: float, probability: float) -> float:
    """The quantile of Student's t for a mean of this many samples, real or effective."""
    from scipy.special import stdtrit  # a tenth of a second, so only when it is needed

    return float(stdtrit(samples - 1, probability))


def mean_margin(samples: ArrayLike, level: float = LEVEL) -> np.ndarray:
    """Half the width of Student's t interval for the mean over the first axis."""
    values = np.asarray(samples, dtype=float)
    count = len(values)
    if count < 2:
        return np.full(values.shape[1:], math.inf)
    error = values.std(axis=0, ddof=1) / math.sqrt(count)
    if not error.any():
        return error
    return student_quantile(count, (1 + level) / 2) * error


def mean_interval(samples: ArrayLike, level: float = LEVEL) -> Interval:
    """Student's t interval for the mean of independent samples; unbounded for a single one."""
    mean, margin = float(np.mean(np.asarray(samples, float))), float(mean_margin(samples, level))
    return Interval(mean - margin, mean + margin)
