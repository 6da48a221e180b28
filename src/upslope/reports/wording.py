"""Numbers, settings and lists as the terminal and the page both write them."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import east_asian_width

from upslope.core.intervals import Interval

MOST_LISTED = 4
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def number(value: float, like: float = math.nan) -> str:
    """Four significant digits; given `like`, an uncertainty, enough to show two of that."""
    if not math.isfinite(value):
        return "none"
    size = like if 0 < like < math.inf else abs(value) / 100
    if value == 0 and size == 0:
        return "0"
    decimals = max(1 - math.floor(math.log10(size)), 0)
    if decimals > 7 or abs(value) >= 1e12:
        return f"{value:.7g}" if size == like else f"{value:.4g}"
    text = f"{value:z,.{decimals}f}"
    return text if size == like or not decimals else text.rstrip("0").rstrip(".")


def bounds(interval: Interval, like: float | None = None) -> str:
    low, high = (number(end, like or interval.high - interval.low) for end in interval)
    return f"[{low}, {high}]"


def compact(value: float) -> str:
    """1.5k, 20M."""
    rounded = float(f"{value:.3g}")
    for unit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= unit:
            return f"{rounded / unit:g}{suffix}"
    return f"{rounded:g}"


def setting(value: Any) -> str:
    """As it would be typed after its flag."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list | tuple):
        return ",".join(map(setting, value)) or "none"
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def assignments(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={setting(value)}" for name, value in settings.items())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], last: str = "and") -> str:
    """a, b and c; a long list ends in a count."""
    parts: Sequence[str] = list(names)
    if len(parts) > MOST_LISTED:
        parts = [*parts[: MOST_LISTED - 1], f"{len(parts) - MOST_LISTED + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def one_line(text: str, most: float = math.inf) -> str:
    """Without control characters, and shortened in the middle, since names differ at their ends.

    `most` counts columns, of which a Chinese character takes two.
    """
    shown = _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    width = len(shown)
    if not shown.isascii():
        width += sum(east_asian_width(char) in "WF" for char in shown)
    if width <= most:
        return shown
    half = int(most * len(shown) / width) // 2
    return f"{shown[:half]}…{shown[1 - half :]}"


def repeats(same: Sequence[str], clashing: Sequence[str]) -> list[str]:
    """Notes on what was left out for having the seed and the settings of something else."""
    notes = []
    if same:
        notes.append(f"Counted once, as repeats of the same seed and settings: {listed(same)}.")
    if clashing:
        notes.append(
            f"Left out, as repeats of a seed and settings, though with other results: "
            f"{listed(clashing)}. If their code differed, name each group in Python: "
            "report({'old': ..., 'new': ...})."
        )
    return notes
