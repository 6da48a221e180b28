"""The figure of a stream's mistakes."""

from typing import TYPE_CHECKING

from upslope.plots.figure import Plot, count_along, new_plot
from upslope.reports.wording import counted

if TYPE_CHECKING:
    from upslope.online import StreamResult


def plot_stream(result: "StreamResult") -> Plot:
    title = f"{counted(result.mistakes, 'mistake')} in {counted(result.rows, 'row')}"
    figure, axes = new_plot(title, "row", "mistakes so far")
    axes.plot(*zip(*result.curve, strict=True))
    count_along(axes.xaxis)
    count_along(axes.yaxis)
    return figure
