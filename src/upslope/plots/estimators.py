"""The bias and variance of gradient estimators."""

from typing import TYPE_CHECKING

from upslope.plots.figure import Plot, draw_intervals, dress, new_figure
from upslope.reports.wording import counted

if TYPE_CHECKING:
    from upslope.experiments import Estimators


def bias_and_variance(result: "Estimators") -> Plot:
    figure, found = new_figure(), result.estimators
    left, right = figure.subplots(1, 2, sharey=True)
    dress(left, "Bias", "over the exact gradient's length", "")
    dress(right, "Variance", "of one episode", "")
    colours = ["C3" if one.biased else "C0" for one in found.values()]
    biases = {name: (one.bias, one.bias_interval) for name, one in found.items()}
    variances = {name: (one.variance, one.variance_interval) for name, one in found.items()}
    draw_intervals(left, biases, colours)
    draw_intervals(right, variances, colours)
    if all(one.variance > 0 for one in found.values()):
        right.set_xscale("log")
    episodes = counted(result.episodes, "episode")
    figure.suptitle(f"{episodes}, 95% intervals; red is more bias than noise explains")
    return figure
