"""Confidence sequences: intervals for a mean that hold at all times at once.

Each is the set of means against which a nonnegative supermartingale has not reached 1 / risk
(Ville's inequality). They need only the count, mean and squared deviations of a sample, and
return the low and the high ends as two rows, with a column for each sample.
"""

import math
from typing import NamedTuple

import numpy as np

_BETS = 0.5 ** np.arange(1, 17)[:, None, None]
_PRIOR_PRECISION = 4.0
_BISECTIONS = 40
_log_gamma = np.vectorize(math.lgamma, otypes=[float])  # SciPy's would cost a tenth of a second


class Moments(NamedTuple):
    """Of several samples: their sizes, means, and sums of squared deviations."""

    sizes: np.ndarray
    means: np.ndarray
    squares: np.ndarray


def bounded_sequence(samples: Moments, low: float, high: float, risk: float) -> np.ndarray:
    """Exact for any distribution from `low` to `high`."""
    span, taken = high - low, samples.sizes > 0
    means = np.clip((samples.means[taken] - low) / span, 0, 1)
    evidence = _Evidence(Moments(samples.sizes[taken], means, samples.squares[taken] / span**2))
    ends = np.repeat([[0.0], [1.0]], len(taken), axis=1)
    inside, outside = means, ends[:, taken]
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        is_ruled_out = evidence.against(middle) > -math.log(risk)
        inside = np.where(is_ruled_out, inside, middle)
        outside = np.where(is_ruled_out, middle, outside)
    ends[:, taken] = outside
    return low + span * ends


class _Evidence:
    """The logarithm of the average of two mixtures, for samples from 0 to 1.

    The beta-binomial one (Robbins 1970) suits yes/no rewards, and the one from the inequality of
    Fan, Grama and Liu (2015) suits rewards that vary little within their range.
    """

    def __init__(self, samples: Moments) -> None:
        self._samples = samples
        self._wins = samples.sizes * samples.means
        self._losses = samples.sizes - self._wins
        both = _log_gamma(self._wins + 0.5) + _log_gamma(self._losses + 0.5)
        self._mixed = both - _log_gamma(samples.sizes + 1) - math.log(math.pi)

    def against(self, supposed: np.ndarray) -> np.ndarray:
        sizes, means, squares = self._samples
        supposed = np.clip(supposed, 1e-15, 1 - 1e-15)
        binomial = self._mixed - self._wins * np.log(supposed) - self._losses * np.log1p(-supposed)
        gaps = np.abs(means - supposed)
        bets = _BETS * (sizes * gaps) + (np.log1p(-_BETS) + _BETS) * (squares + sizes * gaps**2)
        bernstein = np.exp(np.clip(bets, -100, 100)).sum(axis=0) / (2 * len(_BETS))
        return np.logaddexp(binomial, np.log(bernstein)) - math.log(2)


def student_sequence(samples: Moments, risk: float) -> np.ndarray:
    """Exact for normal samples and asymptotic otherwise (Wang and Ramdas 2023)."""
    sizes = np.maximum(samples.sizes, 1.0)
    totals = sizes + _PRIOR_PRECISION
    shares = -np.expm1(np.log(risk**2 * _PRIOR_PRECISION / totals) / sizes) * totals / sizes
    is_bounded = (shares < 1) & (samples.squares > 0)
    odds = shares[is_bounded] / (1 - shares[is_bounded])
    margins = np.full(len(sizes), math.inf)
    margins[is_bounded] = np.sqrt((samples.squares / sizes)[is_bounded] * odds)
    return np.array([samples.means - margins, samples.means + margins])
