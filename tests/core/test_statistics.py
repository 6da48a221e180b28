import math

import numpy as np
import pytest
from scipy import stats

from upslope.core import statistics
from upslope.core.statistics import (
    chance_higher,
    chance_interval,
    interquartile_band,
    interquartile_interval,
    interquartile_mean,
    why_no_interval,
)

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.lognormal(size=size),
    "a tenth fail": lambda random, size: (
        random.normal(size=size) - 10 * (random.random(size) < 0.1)
    ),
}


def scipy_interval(scores, seed):
    def trimmed(sample, axis):
        return stats.trim_mean(sample, 0.25, axis)

    options = {"n_resamples": statistics.RESAMPLES, "method": "percentile"}
    found = stats.bootstrap([np.sort(scores)], trimmed, rng=np.random.default_rng(seed), **options)
    return np.array(found.confidence_interval)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 7, 8, 10, 33])
def test_the_interquartile_mean_is_scipys(count):
    scores = np.random.default_rng(count).lognormal(size=count)
    assert interquartile_mean(scores) == pytest.approx(stats.trim_mean(scores, 0.25), rel=1e-14)


@pytest.mark.parametrize("count", [3, 4, 5, 10, 33, 200])
def test_the_interval_is_scipys_bootstrap_stretched(count):
    scores = np.random.default_rng(count).lognormal(size=count)
    centre = stats.trim_mean(scores, 0.25)
    stretch = stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975) * math.sqrt(count / (count - 1))
    expected = centre + stretch * (scipy_interval(scores, seed=7) - centre)
    assert interquartile_interval(scores, seed=7) == pytest.approx(expected, rel=1e-9)


def test_the_formula_for_many_seeds_agrees_with_the_bootstrap():
    scores = np.random.default_rng(0).lognormal(size=1500)
    expected = scipy_interval(scores, seed=0)
    assert interquartile_interval(scores) == pytest.approx(expected, abs=0.05 * np.ptp(expected))


@pytest.mark.parametrize("count", [3, 5, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_interval_holds_the_truth_with_few_seeds(shape, count):
    random = np.random.default_rng(0)
    truth = stats.trim_mean(SHAPES[shape](random, 200_000), 0.25)
    _, low, high = interquartile_band(SHAPES[shape](random, (count, 1000)))
    assert 0.915 < np.mean((low <= truth) & (truth <= high)) < 0.995


@pytest.mark.parametrize(
    ("scores", "reason"),
    [([1.0], "too few seeds"), ([1.0, 1.01], "too few seeds"), ([500.0] * 10, "all seeds tie")],
)
def test_scores_that_show_no_spread_get_no_interval(scores, reason):
    assert why_no_interval(scores) == reason
    assert interquartile_interval(scores) == (-math.inf, math.inf)


def test_enough_tied_seeds_pin_the_mean():
    assert interquartile_interval([500.0] * 11) == (500, 500)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 5), (10, 10), (40, 7)])
def test_the_chance_is_mann_whitneys_with_ties(sizes):
    first, second = (np.random.default_rng(7 + k).integers(6, size=n) for k, n in enumerate(sizes))
    expected = stats.mannwhitneyu(first, second).statistic / math.prod(sizes)
    assert chance_higher(first, second) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("wins", [0, 3, 8])
def test_the_chances_interval_is_wilsons_on_the_smaller_set(wins):
    expected = stats.binomtest(wins, 8).proportion_ci(method="wilson")
    assert chance_interval(wins / 8, 30, 8) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("sizes", [(1, 10), (3, 3), (3, 10), (5, 5), (10, 10)])
@pytest.mark.parametrize("spread", [1, 10])
def test_equal_settings_are_seldom_told_apart(sizes, spread):
    random = np.random.default_rng(0)
    chances = [
        chance_higher(random.normal(0, spread, sizes[0]), random.normal(size=sizes[1]))
        for _ in range(1000)
    ]
    low, high = np.transpose([chance_interval(chance, *sizes) for chance in chances])
    assert np.mean((low > 0.5) | (high < 0.5)) < 0.065
