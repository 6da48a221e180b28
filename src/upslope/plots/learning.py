"""A training run's learning curve."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import EngFormatter

from upslope.plots.figure import Plot, draw_band, new_plot

if TYPE_CHECKING:
    from upslope.deep.run import Run


def learning_curve(run: "Run") -> Plot:
    title = f"{run.settings.algo.upper()} on {run.policy.origin.name}"
    figure, axes = new_plot(title, "environment steps", "return")
    rows = [(row.steps, row.mean_return, row.return_error) for row in run.history]
    steps, mean, error = np.reshape(rows, (-1, 3)).T
    label = "latest training episodes, ± 2 standard errors"
    draw_band(axes, steps, mean, mean - 2 * error, mean + 2 * error, label)
    if math.isfinite(margin := run.interval.high - run.mean_return):
        label = "final greedy policy, with its interval"
        axes.errorbar(run.steps, run.mean_return, margin, fmt="o", capsize=4, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False)
    return figure
