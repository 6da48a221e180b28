"""The learning curves of one setting's seeds."""

import math
from typing import TYPE_CHECKING

from matplotlib.ticker import EngFormatter

from upslope.plots.figure import Plot, new_plot

if TYPE_CHECKING:
    from upslope.deep.seeds import Runs


def learning_curves(seeds: "Runs") -> Plot:
    runs = seeds.runs
    figure, axes = new_plot(f"{runs[0].title}, {len(runs):,} seeds", "environment steps", "return")
    for run in runs:
        steps, returns = (
            [row.steps for row in run.history],
            [row.mean_return for row in run.history],
        )
        (line,) = axes.plot(steps, returns, color="C0", alpha=len(runs) ** -0.35, linewidth=1)
    line.set_label("each seed's latest training episodes")
    if math.isfinite(margin := seeds.interval.high - seeds.mean_return):
        label, end = (
            "final greedy policies, with the interval over seeds",
            max(r.steps for r in runs),
        )
        axes.errorbar(end, seeds.mean_return, margin, fmt="C1o", capsize=4, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False)
    return figure
