"""Settings that met the same problem, ranked on one measure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from upslope.core.errors import InputError
from upslope.core.intervals import Interval
from upslope.core.result import text_table
from upslope.core.statistics import (
    chance_higher,
    chance_interval,
    interquartile_mean,
    why_no_interval,
)
from upslope.reports import wording
from upslope.reports.curves import Band

LEADERS = 8
"""The settings that get a colour, and that every other is set against."""
MOST_ROWS_PRINTED = 12
LONGEST_NAME_PRINTED = 40


class Chance(NamedTuple):
    """That a seed of one setting scores better than a seed of another; a tie counts half."""

    probability: float
    """The share of pairs of seeds."""
    interval: Interval
    """Wilson's, at 95%."""

    @property
    def direction(self) -> int:
        """1 or -1 if the whole interval is above or below a half, and otherwise 0."""
        return (self.interval.low > 0.5) - (self.interval.high < 0.5)

    def __str__(self) -> str:
        return "{:.2f} [{:.2f}, {:.2f}]".format(self.probability, *self.interval)


@dataclass(frozen=True, eq=False)
class Entry:
    """One setting, over its seeds."""

    name: str
    """From its folder or label, or from what sets it apart."""
    settings: dict[str, Any]
    """Those that its seeds share."""
    scores: np.ndarray
    """One for each seed that counts; empty if none does."""
    interval: Interval
    """The 95% interval of `interquartile_mean`."""
    curves: dict[str, Band]
    """By what the x axis counts."""
    costs: dict[str, np.ndarray]
    """The steps or seconds that each seed took."""
    sources: Sequence[str]
    versions: Sequence[Mapping[str, str]]
    left_out: int = 0

    @cached_property
    def interquartile_mean(self) -> float:
        """The mean of the middle half of `scores`."""
        return interquartile_mean(self.scores) if len(self.scores) else math.nan

    @property
    def mean(self) -> float:
        """The mean of `scores`."""
        return float(self.scores.mean()) if len(self.scores) else math.nan

    @property
    def short_name(self) -> str:
        return wording.one_line(self.name, LONGEST_NAME_PRINTED)


@dataclass(eq=False)
class Comparison:
    """Settings that met one problem, ranked. `comparison[name]` is a setting's `Entry`."""

    kind: str
    """train, explore or simulate."""
    name: str
    problem: dict[str, Any]
    """What, beside its name, sets this problem apart."""
    measure: str
    """greedy, sampled, training or regret."""
    measure_text: str
    lower_is_better: bool
    entries: list[Entry]
    """The best first."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        def rank(entry: Entry) -> tuple[float, float]:
            if not len(entry.scores):
                return math.inf, math.inf
            sign = 1 if self.lower_is_better else -1
            return sign * entry.interquartile_mean, sign * entry.mean

        self.entries.sort(key=rank)
        for library, found in versions_used(self.entries).items():
            if len(found) > 1:
                self.notes.append(f"These runs mix versions of {library}: {wording.listed(found)}.")
        if len(self.scored) > LEADERS:
            self.notes.append(
                f"The best of {len(self.scored):,} settings owes part of its lead to luck. "
                "Run it on new seeds before quoting its score."
            )

    def __getitem__(self, name: str) -> Entry:
        for entry in self.entries:
            if entry.name == name:
                return entry
        known = wording.listed(repr(entry.name) for entry in self.entries)
        raise InputError(f"There is no setting {name!r} here; there are {known}.")

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if len(entry.scores)]

    @property
    def heading(self) -> str:
        better = "lower" if self.lower_is_better else "higher"
        return f"{self.measure_text}; {better} is better"

    @property
    def telling_settings(self) -> list[str]:
        """Those that differ, less one that only repeats the names."""
        return [
            name
            for name in differing([entry.settings for entry in self.entries])
            if any(entry.settings.get(name) != entry.name for entry in self.entries)
        ]

    @property
    def curve_text(self) -> str:
        return "training return" if self.kind == "train" else "cumulative regret"

    @property
    def problem_text(self) -> str:
        problem = dict(self.problem)
        if "means" in problem:
            problem["means"] = list(problem["means"].values())
        return wording.assignments(problem)

    def written(self, entry: Entry, score: float) -> str:
        return wording.number(score, self._uncertainty(entry))

    def interval_text(self, entry: Entry) -> str:
        if not len(entry.scores):
            return "no score"
        reason = why_no_interval(entry.scores)
        return reason or wording.bounds(entry.interval, self._uncertainty(entry))

    def _uncertainty(self, entry: Entry) -> float:
        """A column shares its digits, unless they would hide a narrow interval."""
        width = entry.interval.high - entry.interval.low
        return min(self._usual_width, 5 * width or math.inf)

    @cached_property
    def _usual_width(self) -> float:
        widths = [entry.interval.high - entry.interval.low for entry in self.entries]
        return float(np.median([width for width in widths if 0 < width < math.inf] or math.inf))

    def beats(self, first: Entry | str, second: Entry | str) -> Chance:
        """The chance that a seed of `first` scores better than a seed of `second`."""
        ours, theirs = (
            (self[entry] if isinstance(entry, str) else entry).scores for entry in (first, second)
        )
        if not (len(ours) and len(theirs)):
            raise InputError("A setting without a score cannot be compared.")
        chance = chance_higher(*((theirs, ours) if self.lower_is_better else (ours, theirs)))
        return Chance(chance, chance_interval(chance, len(ours), len(theirs)))

    def verdict(self, mark: Callable[[str], str] = str) -> str:
        """What the seeds can and cannot tell about the first setting; empty if it is alone."""
        if len(self.scored) < 2:
            return ""
        best, *rest = self.scored
        leader = mark(best.short_name)
        close = [mark(other.short_name) for other in rest if self.beats(best, other).direction < 1]
        if not close:
            beaten = mark(rest[0].short_name) if len(rest) == 1 else "every other setting"
            return f"{leader} beats {beaten}."
        doubt = f"these seeds do not show that it beats {wording.listed(close, 'or')}"
        tied = best.interquartile_mean == rest[0].interquartile_mean
        return f"{leader} {'ties for the lead, and' if tied else 'leads, but'} {doubt}."

    def summary(self) -> str:
        best, shown = self.entries[0], self.entries[:MOST_ROWS_PRINTED]
        header = ["setting", "seeds", "IQM", "95% interval"]
        rows: list[list[object]] = [
            [
                entry.short_name,
                len(entry.scores),
                self.written(entry, entry.interquartile_mean),
                self.interval_text(entry),
            ]
            for entry in shown
        ]
        if len(self.scored) > 1:
            header.append("P(first beats it)")
            for row, entry in zip(rows, shown, strict=True):
                row.append(self.beats(best, entry) if entry in self.scored[1:] else "")
        details = f" ({self.problem_text})" if self.problem else ""
        title = f"{wording.one_line(self.name + details, 100)}: {self.heading}"
        hidden = len(self.entries) - len(shown)
        lines = [title, text_table(header, rows), f"and {hidden:,} more" * bool(hidden)]
        lines += [self.verdict(), *(f"Note: {wording.one_line(note)}" for note in self.notes)]
        return "\n".join(filter(None, lines))

    def to_dict(self) -> dict[str, Any]:
        scored = self.scored
        settings = {
            entry.name: {
                "seeds": len(entry.scores),
                "left_out": entry.left_out,
                "interquartile_mean": entry.interquartile_mean,
                "interval": entry.interval,
                "mean": entry.mean,
                "scores": entry.scores,
                "beats": {
                    other.name: self.beats(entry, other)._asdict()
                    for other in scored[:LEADERS]
                    if other is not entry and len(entry.scores)
                },
                "settings": entry.settings,
                "sources": entry.sources,
            }
            for entry in self.entries
        }
        described = ("kind", "name", "problem", "measure", "lower_is_better", "notes")
        return {name: getattr(self, name) for name in described} | {"settings": settings}


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names whose values are not the same throughout."""
    names = dict.fromkeys(name for one in settings for name in one)
    return [name for name in names if any(s.get(name) != settings[0].get(name) for s in settings)]


def versions_used(entries: Sequence[Entry]) -> dict[str, dict[str, list[Entry]]]:
    """For each library and each of its versions, the settings that ran on it."""
    used: dict[str, dict[str, dict[Entry, None]]] = {}
    for entry in entries:
        for versions in entry.versions:
            for library, version in versions.items():
                used.setdefault(library, {}).setdefault(version, {})[entry] = None
    return {
        library: {version: list(users) for version, users in found.items()}
        for library, found in used.items()
    }
