"""Learners' exact regret."""

from typing import TYPE_CHECKING

import numpy as np

from upslope.plots.figure import Plot, draw_band, literal, new_plot

if TYPE_CHECKING:
    from upslope.experiments import Exploration


def regret_curves(result: "Exploration") -> Plot:
    title = f"Exact regret: the mean of {result.seeds:,} seeds, with 95% bands"
    title = title if result.seeds > 1 else "Exact regret of one seed"
    figure, axes = new_plot(title, "episodes", "cumulative regret")
    for name, found in result.learners.items():
        episodes, regret, margin = (np.append(0, part) for part in found.curve().values())
        draw_band(axes, episodes, regret, np.maximum(regret - margin, 0), regret + margin, name)
    # Labels are passed on, since Matplotlib would hide one that starts with an underscore.
    axes.legend(axes.lines, map(literal, result.learners), frameon=False)
    return figure
