"""The bias and variance of gradient estimators."""

from typing import TYPE_CHECKING

import numpy as np

from upslope.plots.figure import Plot, new_plot

if TYPE_CHECKING:
    from upslope.experiments import Estimators


def bias_and_variance(result: "Estimators") -> Plot:
    figure, left = new_plot("Bias", "over the exact gradient's length", "")
    grid = figure.add_gridspec(1, 2)
    left.set_subplotspec(grid[0])
    right = figure.add_subplot(grid[1], sharey=left, title="Variance", xlabel="of one episode")
    for place, found in enumerate(result.estimators.values()):
        color = "C3" if found.biased else "C0"
        bars = (
            (left, found.bias, found.bias_interval),
            (right, found.variance, found.variance_interval),
        )
        for axes, value, (low, high) in bars:
            axes.plot([low, high if np.isfinite(high) else value], [place, place], color=color)
            axes.plot(value, place, "o" if np.isfinite(high) else ">", color=color)
    if all(found.variance > 0 for found in result.estimators.values()):
        right.set_xscale("log")
    left.set_yticks(range(len(result.estimators)), result.estimators)
    left.invert_yaxis()
    right.spines[["top", "right"]].set_visible(False)
    right.grid(alpha=0.25)
    right.tick_params(labelleft=False)
    figure.suptitle(
        f"{result.episodes:,} episodes, 95% intervals; red is more bias than noise explains"
    )
    return figure
