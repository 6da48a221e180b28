"""A training run's learning curve."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from upslope.plots.figure import Plot, count_along, draw_band, new_plot

if TYPE_CHECKING:
    from upslope.deep.run import Run


def learning_curve(run: "Run") -> Plot:
    figure, axes = new_plot(run.title, "environment steps", "return")
    rows = [(row.steps, row.mean_return, row.return_error) for row in run.history]
    steps, mean, error = np.reshape(rows, (-1, 3)).T
    label = "latest training episodes, ± 2 standard errors"
    draw_band(axes, steps, mean, mean - 2 * error, mean + 2 * error, label)
    finish_curve(axes, run.steps, run.mean_return, run.interval.high, "final greedy policy")
    return figure


def finish_curve(axes: Axes, steps: int, score: float, high: float, label: str) -> None:
    """Add the final score, if there is one, with its interval, if it has one."""
    if math.isfinite(high - score):
        label += ", with a 95% interval"
        axes.errorbar(steps, score, high - score, fmt="C1o", capsize=4, label=label)
    elif math.isfinite(score):
        axes.plot(steps, score, "C1o", label=label)
    axes.set_xlim(0, 1.04 * max(steps, 1))
    count_along(axes.xaxis)
    axes.legend(frameon=False)
