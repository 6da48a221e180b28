"""Summing up a few seeds' scores, and comparing two sets of them.

The measures are those of Agarwal et al. (2021). Their percentile bootstrap is too narrow on one
task and a handful of seeds, so the intervals differ; `benchmarks/report_coverage.py` measures both.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from upslope.core.intervals import LEVEL, Interval, student_quantile

RESAMPLES = 2000
FEWEST_SEEDS = 3
"""Fewer get no interval."""
FEWEST_TIED_SEEDS = 11
"""Seeds that all tie show no spread. Only from this many is it unlikely (0.75^11 < 0.05) that a
quarter of further seeds would score otherwise, and so move the interquartile mean."""
_MOST_RESAMPLED = 1000
_TAIL = (1 - LEVEL) / 2
_NORMAL_QUANTILE = NormalDist().inv_cdf(1 - _TAIL)


def interquartile_mean(scores: ArrayLike) -> float:
    """The mean of what is left when a quarter, rounded down, is dropped at each end."""
    return float(_middle(np.sort(np.asarray(scores, float))).mean())


def interquartile_interval(scores: ArrayLike, seed: int = 0) -> Interval:
    """A 95% interval for the interquartile mean; unbounded where `why_no_interval` has a reason."""
    if why_no_interval(scores):
        return Interval(-math.inf, math.inf)
    _, low, high = interquartile_band(scores, seed)
    return Interval(float(low), float(high))


def why_no_interval(scores: ArrayLike) -> str | None:
    """A few words to show in place of an interval, if these scores cannot support one."""
    values = np.asarray(scores, float)
    if len(values) < FEWEST_SEEDS:
        return "too few seeds"
    if len(values) < FEWEST_TIED_SEEDS and values.min() == values.max():
        return "all seeds tie"
    return None


def interquartile_band(
    curves: ArrayLike, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the first axis: the interquartile mean, and the low and high ends of its interval.

    It is the percentile bootstrap, stretched about the estimate by `small_sample_stretch`.
    """
    ordered = np.sort(np.asarray(curves, float), axis=0)
    count, centre = len(ordered), _middle(ordered).mean(axis=0)
    if count < FEWEST_SEEDS:
        return centre, np.full_like(centre, -math.inf), np.full_like(centre, math.inf)
    if count > _MOST_RESAMPLED:
        margin = _NORMAL_QUANTILE * _standard_error(ordered)
        return centre, centre - margin, centre + margin
    errors = _resampled_weights(count, seed) @ (ordered - centre)
    below, above = small_sample_stretch(count) * np.quantile(errors, [_TAIL, 1 - _TAIL], axis=0)
    return centre, centre + np.minimum(below, 0), centre + np.maximum(above, 0)


def small_sample_stretch(count: int) -> float:
    """The bootstrap divides a variance by n, not n - 1, and takes it as known. This undoes both."""
    return math.sqrt(count / (count - 1)) * student_quantile(count, 1 - _TAIL) / _NORMAL_QUANTILE


def chance_higher(first: ArrayLike, second: ArrayLike) -> float:
    """The share of pairs in which `first` is higher, a tie counting half: Mann-Whitney's U / nm."""
    ordered = np.sort(np.asarray(second, float))
    values = np.asarray(first, float)
    halves = sum(np.searchsorted(ordered, values, side).sum() for side in ("left", "right"))
    return float(halves / (2 * len(values) * len(ordered)))


def chance_interval(chance: float, first_seeds: int, second_seeds: int) -> Interval:
    """A 95% interval for `chance_higher`: Wilson's, on as many trials as the smaller set has seeds.

    For any two distributions the variance is at most p(1 - p) / min(n, m). A bootstrap would give
    no width at all when every pair agrees, as three seeds a side do by luck one time in ten.
    """
    weight = _NORMAL_QUANTILE**2 / min(first_seeds, second_seeds)
    centre = (chance + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * chance * (1 - chance) + weight**2 / 4) / (1 + weight)
    return Interval(max(min(centre - margin, chance), 0.0), min(max(centre + margin, chance), 1.0))


def _middle(ordered: np.ndarray) -> np.ndarray:
    cut = len(ordered) // 4
    return ordered[cut : len(ordered) - cut]


@lru_cache(maxsize=16)
def _resampled_weights(count: int, seed: int) -> np.ndarray:
    """[resample, rank]: each rank's share in a resample's interquartile mean.

    Sorting a resample of sorted scores is sorting its ranks, so one table serves all scores.
    """
    ranks = np.random.default_rng(seed).integers(count, size=(RESAMPLES, count))
    kept = _middle(np.sort(ranks).T)
    cells = (kept + count * np.arange(RESAMPLES)).ravel()
    return np.bincount(cells, minlength=ranks.size).reshape(ranks.shape) / len(kept)


def _standard_error(ordered: np.ndarray) -> np.ndarray:
    """What the bootstrap tends to with many seeds, from the winsorised variance."""
    middle = _middle(ordered)
    spread = np.clip(ordered, middle[0], middle[-1]).std(axis=0, ddof=1)
    return spread * math.sqrt(len(ordered)) / len(middle)
