"""The geometry of the page's charts.

Shapes are SVG paths that stretch to any width, and labels are HTML placed by percentage. Text
therefore keeps its size on a phone, and follows the page's colours and escaping.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.reports import wording
from upslope.reports.axes import Axis, category_axis, linear_axis, setting_axis
from upslope.reports.comparison import LEADERS, Comparison
from upslope.reports.curves import Band
from upslope.reports.sweeps import Search

SIZE = 1000  # of the square that paths are drawn in
MOST_LINES = 100
MOST_SEED_DOTS = 40
_POINTS_OF_A_GREY_LINE = 50
_ROOM_FOR_BANDS = 0.3  # of the curves' own range; three seeds' bands could flatten them


class Series(NamedTuple):
    name: str
    colour: int | None
    """None for the grey lines behind the leaders."""
    line: str
    held: str
    """The part in which some seeds have ended."""
    band: str


class Dot(NamedTuple):
    name: str
    style: str
    left: float
    bottom: float


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    dots: Sequence[Dot] = ()


def curve_charts(comparison: Comparison) -> list[Chart]:
    entries = comparison.entries[:MOST_LINES]
    label = comparison.curve_text
    return [
        _curve_chart(axis, label, [(one.name, one.curves.get(axis)) for one in entries], LEADERS)
        for axis in dict.fromkeys(axis for entry in entries for axis in entry.curves)
    ]


def trials_chart(search: Search) -> Chart | None:
    curves = [(f"trial {one.number}", search.curve(one)) for one in search.trials[:MOST_LINES]]
    if not any(band for _, band in curves):
        return None
    return _curve_chart("steps", "training return", curves, int(search.best is not None))


def setting_charts(search: Search) -> list[Chart]:
    """Each trial's score against each setting that was searched."""
    scored = [trial for trial in reversed(search.trials) if math.isfinite(trial.mean_return)]
    y = linear_axis("trial score", [trial.mean_return for trial in scored], 0.08, most=5)
    charts = []
    for name in search.searched if scored else ():
        x, places = _places(name, [trial.settings[name] for trial in scored])
        dots = [
            Dot(
                f"trial {trial.number}: {wording.assignments({name: trial.settings[name]})}",
                "winner" if trial is search.best else "whole" if trial.status == "finished" else "",
                x.percent(place),
                y.percent(trial.mean_return),
            )
            for trial, place in zip(scored, places, strict=True)
        ]
        charts.append(Chart(x, y, dots=dots))
    return charts


def score_axis(comparison: Comparison) -> Axis:
    ends = [[*one.interval, one.scores.min(), one.scores.max()] for one in comparison.scored]
    return linear_axis("", np.ravel(ends), margin=0.05, most=5)


def seed_dots(scores: np.ndarray, axis: Axis) -> list[tuple[float, int]]:
    """Percentages across and down. Many seeds are shown by evenly spaced ranks."""
    ranks = np.linspace(0, len(scores) - 1, min(len(scores), MOST_SEED_DOTS)).round().astype(int)
    # Staggered, so that seeds with one score can still be counted.
    heights = (28, 72, 17, 83)
    return [(axis.percent(x), heights[k % 4]) for k, x in enumerate(np.sort(scores)[ranks])]


def _places(name: str, values: Sequence[Any]) -> tuple[Axis, Sequence[float]]:
    if all(type(value) in (int, float) for value in values):
        if len(set(values)) > 4:
            return setting_axis(name, values), values
        ordered = sorted(values)
    else:
        ordered = sorted(values, key=lambda value: (len(repr(value)), repr(value)))
    names = list(dict.fromkeys(map(wording.setting, ordered)))
    return category_axis(name, names), [names.index(wording.setting(value)) for value in values]


def _curve_chart(
    x_label: str, y_label: str, curves: Sequence[tuple[str, Band | None]], coloured: int
) -> Chart:
    centres = np.concatenate([band.centre for _, band in curves if band])
    edges = [edge for _, band in curves[:coloured] if band for edge in (band.low, band.high)]
    spanned = np.concatenate([centres, *edges])
    room = _ROOM_FOR_BANDS * np.ptp(centres)
    spanned = spanned[np.isfinite(spanned)].clip(centres.min() - room, centres.max() + room)
    x = linear_axis(x_label, [0, *(band.x[-1] for _, band in curves if band)], margin=0)
    y = linear_axis(y_label, spanned, most=7)
    series = [
        _series(name, place if place < coloured else None, band, x, y)
        for place, (name, band) in enumerate(curves)
        if band
    ]
    return Chart(x, y, series[::-1])  # the best is drawn last, on top


def _series(name: str, colour: int | None, band: Band, x: Axis, y: Axis) -> Series:
    def points(values: np.ndarray) -> np.ndarray:
        shares = np.column_stack([x.share(band.x), 1 - y.share(values)])
        return np.round(SIZE * shares.clip(-10, 10)).astype(int)

    centre, outline = points(band.centre), ""
    live, held = centre[: band.live], centre[max(band.live - 1, 0) :]
    if colour is None:
        live, held = _thinned(live), _thinned(held)
    elif np.isfinite(band.high).all():
        outline = _path(np.concatenate([points(band.low), points(band.high)[::-1]])) + "z"
    return Series(
        name, colour, _path(live), _path(held) if band.live < len(centre) else "", outline
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    kept = np.linspace(0, len(points) - 1, min(len(points), _POINTS_OF_A_GREY_LINE))
    return points[kept.round().astype(int)]


def _path(points: np.ndarray) -> str:
    """In relative moves, which are shorter. The empty first one lets a lone point show."""
    if not len(points):
        return ""
    moves = " ".join(map(str, np.diff(points, axis=0, prepend=points[:1]).ravel().tolist()))
    return "M{} {}l".format(*points[0]) + moves.replace(" -", "-")
