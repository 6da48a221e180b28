"""The learning curves of one setting's seeds."""

from typing import TYPE_CHECKING

import numpy as np

from upslope.plots.figure import Plot, new_plot
from upslope.plots.learning import finish_curve
from upslope.reports.wording import counted

if TYPE_CHECKING:
    from upslope.deep.seeds import Runs


def learning_curves(seeds: "Runs") -> Plot:
    runs = seeds.runs
    title = f"{runs[0].title}, {counted(len(runs), 'seed')}"
    figure, axes = new_plot(title, "environment steps", "return")
    for run in runs:
        steps, returns = np.reshape(
            [(row.steps, row.mean_return) for row in run.history], (-1, 2)
        ).T
        style = "C0." if len(steps) == 1 else "C0-"
        (line,) = axes.plot(steps, returns, style, alpha=len(runs) ** -0.35, linewidth=1)
    line.set_label("each seed's latest training episodes")
    end, label = max(run.steps for run in runs), "mean of the final greedy policies"
    finish_curve(axes, end, seeds.mean_return, seeds.interval.high, label)
    return figure
