"""Where a number falls along an axis, and the axis's ticks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from upslope.reports import wording

_LOG_FROM_RATIO = 20
_MOST_CATEGORIES_NAMED = 6


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    marks: dict[float, str]
    log: bool = False

    def share(self, values: ArrayLike) -> np.ndarray:
        """0 at the low end, and 1 at the high."""
        numbers = np.log10(values) if self.log else np.asarray(values, float)
        return (numbers - self.low) / (self.high - self.low)

    def percent(self, value: float) -> float:
        return round(100 * float(self.share(value)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.percent(value), text) for value, text in self.marks.items()]


def linear_axis(label: str, values: ArrayLike, margin: float = 0.04, most: int = 6) -> Axis:
    """It spans the finite values, with up to `most` ticks at round numbers."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    size = max(abs(low), abs(high))
    if high - low <= 1e-9 * size:
        low, high = (low - size / 10, high + size / 10) if size else (0.0, 1.0)
    low, high = low - margin * (high - low), high + margin * (high - low)
    unit = 10.0 ** math.floor(math.log10((high - low) / most))
    for step in (unit, 2 * unit, 5 * unit, 10 * unit, 20 * unit):
        counts = range(math.ceil(low / step), math.floor(high / step) + 1)
        if len(counts) <= most:
            break
    return Axis(label, low, high, _marks([count * step for count in counts]))


def setting_axis(label: str, values: Sequence[float]) -> Axis:
    """Logarithmic where the values span orders of magnitude, as learning rates do."""
    if min(values) <= 0 or max(values) < _LOG_FROM_RATIO * min(values):
        return linear_axis(label, values, margin=0.08, most=4)
    powers = linear_axis(label, np.log10(values), margin=0.08)
    decades = range(math.ceil(powers.low), math.floor(powers.high) + 1)
    marks = {
        10.0**power: wording.compact(10.0**power) for power in decades[:: len(decades) // 5 + 1]
    }
    if len(marks) < 2:
        marks = {end: wording.compact(end) for end in (min(values), max(values))}
    return Axis(label, powers.low, powers.high, marks, log=True)


def category_axis(label: str, names: Sequence[str]) -> Axis:
    marks = list(enumerate(names))[:: (len(names) - 1) // _MOST_CATEGORIES_NAMED + 1]
    return Axis(label, -0.5, len(names) - 0.5, dict(marks))


def _marks(values: Sequence[float]) -> dict[float, str]:
    """Each as briefly as still says it exactly."""
    if max(map(abs, values), default=0) >= 5000 and all(float(f"{v:.3g}") == v for v in values):
        return {value: wording.compact(value) for value in values}
    return {value: f"{value:,.12g}" for value in values}
