"""From the records of `explore` and `bandit simulate` to a comparison for each problem."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.core.intervals import Interval
from upslope.core.regret_record import MOST_CURVES, Contender, RegretRecord
from upslope.core.statistics import interquartile_band, interquartile_interval
from upslope.reports import wording
from upslope.reports.comparison import Comparison, Entry
from upslope.reports.curves import Band
from upslope.reports.naming import distinct_names


class FoundRecord(NamedTuple):
    record: RegretRecord
    source: str
    label: str | None


class _Batch(NamedTuple):
    """The seeds that one call gave one learner."""

    name: str
    contender: Contender
    found: FoundRecord


def compare_regret(records: Sequence[FoundRecord], seed: int) -> list[Comparison]:
    problems: dict[str, list[FoundRecord]] = {}
    for found in records:
        record = found.record
        key = [record.command, record.problem, int(record.checkpoints[-1])]
        problems.setdefault(json.dumps(key), []).append(found)
    return [_compare(same, seed) for same in problems.values()]


def _compare(records: Sequence[FoundRecord], seed: int) -> Comparison:
    first = records[0].record
    unit = "episodes" if first.command == "explore" else "steps"
    groups, notes = _group(records)
    names = distinct_names(
        [[batches[0].name] for batches in groups],
        [batches[0].contender.settings for batches in groups],
    )
    entries = [_entry(*named, unit, seed) for named in zip(names, groups, strict=True)]
    if any(len(entry.scores) > MOST_CURVES for entry in entries):
        notes.append(f"Curves show the first {MOST_CURVES:,} seeds of a call; scores use them all.")
    measure = f"cumulative regret over {wording.counted(int(first.checkpoints[-1]), unit[:-1])}"
    problem: dict[str, Any] = {
        name: value
        for name, value in first.problem.items()
        if value is not None and value is not False
    }
    return Comparison(first.command, first.name, problem, "regret", measure, True, entries, notes)


def _group(records: Sequence[FoundRecord]) -> tuple[list[list[_Batch]], list[str]]:
    """The batches of each learner, with one for each `seed`: a longer one repeats a shorter."""
    groups: dict[str, dict[int, _Batch]] = {}
    repeated, clashing = [], []
    for found in records:
        for name, contender in found.record.contenders.items():
            batch = _Batch(f"{found.label} {name}" if found.label else name, contender, found)
            batches = groups.setdefault(json.dumps([found.label, contender.settings]), {})
            earlier = batches.setdefault(found.record.seed, batch)
            if earlier is batch:
                continue
            kept, dropped = sorted((earlier, batch), key=lambda one: -len(one.contender.totals))
            batches[found.record.seed] = kept
            totals = dropped.contender.totals
            if not np.allclose(kept.contender.totals[: len(totals)], totals):
                clashing.append(f"{dropped.name} in {dropped.found.source}")
            elif kept.found.source != dropped.found.source:
                repeated.append(f"{dropped.name} in {dropped.found.source}")
    return [list(b.values()) for b in groups.values()], wording.repeats(repeated, clashing)


def _entry(name: str, batches: Sequence[_Batch], unit: str, seed: int) -> Entry:
    contenders = [batch.contender for batch in batches]
    totals = np.concatenate([one.totals for one in contenders])
    curves = np.concatenate([one.curves for one in contenders])
    # Regret is never negative, whatever an interval's method would allow.
    low, high = interquartile_interval(totals, seed)
    interval = Interval(max(low, 0.0) if np.isfinite(low) else low, high)
    centre, lows, highs = interquartile_band(np.pad(curves, ((0, 0), (1, 0))), seed)
    x = np.append(0, batches[0].found.record.checkpoints)
    return Entry(
        name,
        contenders[0].settings,
        totals,
        interval,
        {unit: Band(x, centre, np.maximum(lows, 0), highs, len(x))},
        {"seconds": np.array([sum(one.seconds for one in contenders) / len(totals)])},
        [batch.found.source for batch in batches],
        [batch.found.record.versions for batch in batches],
    )
