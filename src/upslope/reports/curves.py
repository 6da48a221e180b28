"""Several seeds' curves as one, with a band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upslope.core.statistics import interquartile_band

POINTS = 160


class Band(NamedTuple):
    """The interquartile mean over seeds, with a 95% interval at each point."""

    x: np.ndarray
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    live: int
    """The first so many points come before any seed had ended."""


def learning_bands(metrics: Sequence[np.ndarray], seed: int) -> dict[str, Band]:
    """By steps and by seconds, from each run's rows of (steps, seconds, return).

    Every seed counts at every point: one that has ended keeps its last value. Dropping it would
    leave the rest to speak for all, and under `stop_at` they are the worst.
    """
    runs = [rows.T for table in metrics if len(rows := table[np.isfinite(table[:, 2])])]
    if not runs:
        return {}
    start, ends = max(run[0, 0] for run in runs), [run[0, -1] for run in runs]
    points = min(POINTS, 2 * max(run.shape[1] for run in runs))
    grid = np.unique([*np.linspace(start, max(ends), points), max(start, min(ends))])
    returns = [np.interp(grid, steps, values) for steps, _, values in runs]
    band = Band(grid, *interquartile_band(returns, seed), int((grid <= min(ends)).sum()))
    # The median pace, since the one seed that paid for compiling would stretch the whole axis.
    times = [
        np.interp(grid, steps, seconds) * np.maximum(grid / max(steps[-1], 1), 1)
        for steps, seconds, _ in runs
    ]
    return {"steps": band, "seconds": band._replace(x=np.median(times, axis=0))}
