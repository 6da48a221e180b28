"""The look that all figures share."""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from upslope.reports.wording import one_line

WIDTH, HEIGHT = 7.0, 4.2
LONGEST_TITLE, LONGEST_NAME = 60, 28
COLOURS = 10  # in Matplotlib's cycle
_MOST_IN_AN_INNER_LEGEND = 7
_LEGEND_ROWS = 20
_DASHES = ("-", "--", ":", "-.")
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, whose global state is the caller's."""

    def draw(self, renderer: Any) -> None:
        # Matplotlib's own font has no Chinese, and it tries only the fonts that a text lists.
        for text in self.findobj(Text):
            if not text.get_text().isascii():
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_wide_fonts()])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float = WIDTH, height: float = HEIGHT) -> Plot:
    return Plot(figsize=(width, height), dpi=110, layout="constrained")


def new_plot(title: str, xlabel: str, ylabel: str, height: float = HEIGHT) -> tuple[Plot, Axes]:
    figure = new_figure(height=height)
    return figure, dress(figure.add_subplot(), title, xlabel, ylabel)


def dress(axes: Axes, title: str, xlabel: str, ylabel: str) -> Axes:
    axes.set(title=literal(title), xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def count_along(axis: Axis) -> None:
    """Ticks for steps, rows or episodes: whole numbers, as 20k or 1.5M."""
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter(EngFormatter(sep=""))


def draw_band(
    axes: Axes, x: ArrayLike, mean: ArrayLike, low: ArrayLike, high: ArrayLike, label: str
) -> Line2D:
    """A curve with its interval. When the colours run out, dashes tell curves apart."""
    dashes = _DASHES[len(axes.lines) // COLOURS % len(_DASHES)]
    marker = "o" if np.isfinite(mean).sum() == 1 else ""
    (line,) = axes.plot(x, mean, linestyle=dashes, marker=marker, label=literal(label))
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return line


def draw_intervals(
    axes: Axes,
    rows: Mapping[str, tuple[float | None, tuple[float, float]]],
    colours: Sequence[str] = (),
) -> None:
    """A row for each name, from the top. An arrowhead marks an interval with no upper end."""
    for place, (value, (low, high)) in enumerate(rows.values()):
        colour = colours[place] if colours else "C0"
        if value is None:
            if np.isfinite([low, high]).all():
                axes.plot([low, high], [place, place], color=colour)
            continue
        axes.plot([end if np.isfinite(end) else value for end in (low, high)], [place] * 2, colour)
        only_open_above = np.isfinite(low) and not np.isfinite(high)
        axes.plot(value, place, ">" if only_open_above else "o", color=colour)
    axes.set_yticks(range(len(rows)), map(name_text, rows))
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)


def height_for(rows: int) -> float:
    return max(1.3 + 0.24 * rows, 2.6)


def add_legend(axes: Axes, named: Mapping[str, Artist], beside: bool = False, **style: Any) -> None:
    """Names are passed on, since Matplotlib would hide a label that starts with an underscore."""
    beside = beside or len(named) > _MOST_IN_AN_INNER_LEGEND
    if beside:
        columns = -(-len(named) // _LEGEND_ROWS)
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": 8, "ncols": columns}
    legend = axes.legend(named.values(), [""] * len(named), frameon=False, **style)
    for text, name in zip(legend.get_texts(), named, strict=True):
        text.set_text(name_text(name))
    if beside and isinstance(figure := axes.figure, Figure):
        figure.set_figwidth(figure.get_figwidth() + 2 * columns - 1)


def literal(text: str, most: int = LONGEST_TITLE) -> str:
    """Users' text on one short line, and not read as Matplotlib's math markup."""
    return one_line(text, most).replace("$", r"\$")


def name_text(name: str) -> str:
    return literal(name, LONGEST_NAME)


@cache
def _wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_FONTS if name in installed]
