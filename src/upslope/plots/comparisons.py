"""A report's comparisons: the leaders' curves beside their scores."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from upslope.core.errors import InputError
from upslope.core.statistics import why_no_interval
from upslope.plots.figure import Plot, count_along, draw_intervals, dress, new_figure
from upslope.reports.comparison import LEADERS, Comparison
from upslope.reports.wording import one_line

MOST_COMPARISONS = 12


def plot_comparisons(comparisons: Sequence[Comparison]) -> Plot:
    if not 1 <= len(comparisons) <= MOST_COMPARISONS:
        raise InputError(
            f"A picture holds 1 to {MOST_COMPARISONS} comparisons, not {len(comparisons):,}."
        )
    figure = new_figure(11, 3.6 * len(comparisons))
    rows = figure.subplots(len(comparisons), 2, squeeze=False, width_ratios=(3, 2))
    for comparison, (left, right) in zip(comparisons, rows, strict=True):
        _draw_curves(left, comparison)
        _draw_scores(right, comparison)
    return figure


def _draw_curves(axes: Axes, comparison: Comparison) -> None:
    unit = "episodes" if comparison.kind == "explore" else "steps"
    title = f"{one_line(comparison.name, 40)} {comparison.problem_text}".strip()
    dress(axes, title, unit, comparison.curve_text)
    for place, entry in enumerate(comparison.scored[:LEADERS]):
        if band := entry.curves.get(unit):
            colour, held = f"C{place}", slice(max(band.live - 1, 0), None)
            axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(band.x[: band.live], band.centre[: band.live], colour)
            axes.plot(band.x[held], band.centre[held], f"{colour}:")
    count_along(axes.xaxis)


def _draw_scores(axes: Axes, comparison: Comparison) -> None:
    leaders = comparison.scored[:LEADERS]
    shown = f" of the best {len(leaders)}" if len(comparison.scored) > LEADERS else ""
    dress(axes, f"IQM{shown}, with 95% intervals", comparison.measure_text, "")
    rows = {entry.name: (entry.interquartile_mean, entry.interval) for entry in leaders}
    draw_intervals(axes, rows, [f"C{place}" for place in range(len(leaders))])
    for place, entry in enumerate(leaders):
        if reason := why_no_interval(entry.scores):  # a bare dot would look like a sure one
            style: dict[str, Any] = {
                "textcoords": "offset points",
                "ha": "center",
                "size": 7,
                "color": "0.4",
            }
            axes.annotate(reason, (entry.interquartile_mean, place), (0, -11), **style)
