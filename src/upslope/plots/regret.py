"""Learners' exact regret."""

from typing import TYPE_CHECKING

import numpy as np

from upslope.plots.figure import Plot, add_legend, count_along, draw_band, new_plot

if TYPE_CHECKING:
    from upslope.experiments import Exploration


def regret_curves(result: "Exploration") -> Plot:
    title = f"Exact regret: the mean of {result.seeds:,} seeds, with 95% bands"
    title = title if result.seeds > 1 else "Exact regret of one seed"
    figure, axes = new_plot(title, "episodes", "cumulative regret")
    lines = {}
    for name, found in result.learners.items():
        episodes, regret, margin = (np.append(0, part) for part in found.curve().values())
        low = np.maximum(regret - margin, 0)
        lines[name] = draw_band(axes, episodes, regret, low, regret + margin, name)
    count_along(axes.xaxis)
    add_legend(axes, lines)
    return figure
