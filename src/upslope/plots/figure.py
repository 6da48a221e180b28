"""The look that all figures share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, whose global state is the caller's."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_plot(title: str, xlabel: str, ylabel: str) -> tuple[Plot, Axes]:
    figure = Plot(figsize=(7, 4.2), dpi=110, layout="constrained")
    axes = figure.add_subplot(title=literal(title), xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def draw_band(
    axes: Axes, x: ArrayLike, mean: ArrayLike, low: ArrayLike, high: ArrayLike, label: str
) -> None:
    """A curve with its interval."""
    (line,) = axes.plot(x, mean, label=literal(label))
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def literal(text: str) -> str:
    """Keep users' text from being read as Matplotlib's math markup."""
    return text.replace("$", r"\$")
