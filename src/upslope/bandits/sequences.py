"""Confidence sequences: intervals for a mean that hold at all times at once.

Each is the set of means against which a nonnegative supermartingale has not reached 1 / risk
(Ville's inequality). They need only the count, mean and squared deviations of the sample.
"""

import math
from typing import NamedTuple

import numpy as np

from upslope.core.intervals import Interval

_BETS = 0.5 ** np.arange(1, 17)
_PRIOR_PRECISION = 4.0


class Moments(NamedTuple):
    size: float
    mean: float
    squares: float

    def with_more(self, count: float, value: float) -> "Moments":
        """The sample with `count` more of one value."""
        if not count:
            return self
        share, gap = count / (self.size + count), value - self.mean
        squares = self.squares + self.size * share * gap**2
        return Moments(self.size + count, self.mean + share * gap, squares)


def bounded_sequence(sample: Moments, low: float, high: float, risk: float) -> Interval:
    """Exact for any distribution from `low` to `high`."""
    span = high - low
    mean, squares = min(max((sample.mean - low) / span, 0), 1), sample.squares / span**2
    ends = []
    for outside in (0.0, 1.0):
        inside = mean
        for _ in range(40):
            middle = (inside + outside) / 2
            if 0 < middle < 1 and _evidence(sample.size, mean, squares, middle) > -math.log(risk):
                outside = middle
            else:
                inside = middle
        ends.append(low + span * outside)
    return Interval(*ends)


def _evidence(count: float, mean: float, squares: float, supposed: float) -> float:
    """The logarithm of the average of two mixtures against the `supposed` mean.

    The beta-binomial one (Robbins 1970) suits yes/no rewards, and the one from the inequality of
    Fan, Grama and Liu (2015) suits rewards that vary little within their range.
    """
    wins, losses = count * mean, count * (1 - mean)
    binomial = math.lgamma(wins + 0.5) + math.lgamma(losses + 0.5) - math.lgamma(count + 1)
    binomial -= math.log(math.pi) + wins * math.log(supposed) + losses * math.log1p(-supposed)
    gap = abs(mean - supposed)
    bets = _BETS * count * gap + (np.log1p(-_BETS) + _BETS) * (squares + count * gap**2)
    bernstein = np.logaddexp.reduce(bets) - math.log(2 * len(_BETS))
    return float(np.logaddexp(binomial, bernstein)) - math.log(2)


def student_sequence(sample: Moments, risk: float) -> Interval:
    """Exact for normal samples and asymptotic otherwise (Wang and Ramdas 2023)."""
    count, total = sample.size, sample.size + _PRIOR_PRECISION
    share = 1.0
    if count > 1 and sample.squares > 0:
        share = -math.expm1(math.log(risk**2 * _PRIOR_PRECISION / total) / count) * total / count
    margin = math.sqrt(sample.squares / count * share / (1 - share)) if share < 1 else math.inf
    return Interval(sample.mean - margin, sample.mean + margin)
