"""The figure of a stream's mistakes."""

from matplotlib.figure import Figure

from upslope.online import StreamResult
from upslope.plots.figure import new_plot


def plot_stream(result: StreamResult) -> Figure:
    title = f"{result.mistakes:,} mistakes in {result.rows:,} rows"
    figure, axes = new_plot(title, "row", "mistakes so far")
    axes.plot(*zip(*result.curve, strict=True))
    return figure
