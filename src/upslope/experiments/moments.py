"""Running sums over episodes' gradient estimates, and what they say of each estimator."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from upslope.core.intervals import LEVEL, Interval
from upslope.experiments.estimators import Estimator
from upslope.mdp import MDP
from upslope.tabular.compiled import kernel

SINGLE_PRECISION = 1e-5
"""The trainer's arithmetic leaves a bias of less than this share of an estimate's size."""


class Moments(NamedTuple):
    exact: np.ndarray
    """[step, pair]."""
    sums: np.ndarray
    """[estimator, step, pair]."""
    errors: np.ndarray
    """[3, estimator]: over episodes, the sums of e^0, e and e², with e = |estimate - exact|²."""

    @staticmethod
    def around(exact: np.ndarray, estimators: int) -> "Moments":
        return Moments(exact, np.zeros((estimators, *exact.shape)), np.zeros((3, estimators)))

    @property
    def episodes(self) -> int:
        return int(self.errors[0, 0])

    def add(
        self, by_step: np.ndarray, states: np.ndarray, lengths: np.ndarray, first_pair: np.ndarray
    ) -> None:
        """Take in the first `len(lengths)` episodes of [estimator, action, step, episode]."""
        errors = np.full((len(by_step), len(lengths)), np.square(self.exact).sum())
        _add(self, by_step, states, lengths, first_pair, errors)
        self.errors[:] += [(errors**power).sum(1) for power in range(3)]

    def squared_distances(self) -> np.ndarray:
        return np.array([np.square(sums / self.episodes - self.exact).sum() for sums in self.sums])

    def variances(self) -> np.ndarray:
        count = self.episodes
        return np.maximum(self.errors[1] - count * self.squared_distances(), 0) / (count - 1)

    def judge(
        self, mdp: MDP, length: float, accuracy: float, unseen: float, unit: float
    ) -> Iterator[Estimator]:
        """`unseen` is the length of the gradient that comes from rewards too rare to sample."""
        from scipy.special import stdtrit

        count = self.episodes
        # No Gaussian error is longer than this many times its root mean square more often than a
        # one-dimensional one is, so the intervals hold whatever the covariance.
        reach = stdtrit(count - 1, (1 + LEVEL) / 2)
        _, mean_error, mean_square = self.errors / count
        spreads = np.sqrt(np.maximum(mean_square - mean_error**2, 0) / (count - 1))
        parts = np.sqrt(self.squared_distances()), self.variances(), spreads, self.sums
        for distance, variance, spread, sums in zip(*parts, strict=True):
            noise = math.sqrt(variance / count)
            margin = reach * noise + unseen + SINGLE_PRECISION * (length + math.sqrt(variance))
            bias = Interval(max(distance - margin, 0), distance + margin)
            doubt = reach * (spread + (2 * distance + noise) * noise)
            high = math.inf if unseen > noise else variance + doubt
            variances = Interval(max(variance - doubt, 0), high)
            proven = math.sqrt(max(distance**2 - noise**2, 0)) if bias.low > 0 else 0
            needed = _episodes(proven, variance, accuracy * length)
            yield Estimator(
                float(distance / length),
                Interval(*(float(end / length) for end in bias)),
                noise / length,
                float(variance * unit**2),
                Interval(*(float(end * unit**2) for end in variances)),
                int(needed) if math.isfinite(needed) else None,
                Interval(*map(_episodes, bias, variances, [accuracy * length] * 2)),
                mdp.by_action(sums * (unit / count), 0.0),
            )


def _episodes(bias: float, variance: float, error: float) -> float:
    """The N at which bias² + variance / N = error²."""
    return float(max(np.ceil(variance / (error**2 - bias**2)), 1)) if bias < error else math.inf


@kernel
def _add(
    moments: Moments,
    by_step: np.ndarray,
    states: np.ndarray,
    lengths: np.ndarray,
    first_pair: np.ndarray,
    errors: np.ndarray,
) -> None:
    """No two steps share a logit, so an episode's squared error is a sum over its steps."""
    for estimator in range(len(by_step)):
        for step in range(len(states)):
            sums, exact = moments.sums[estimator, step], moments.exact[step]
            for action in range(by_step.shape[1]):
                parts = by_step[estimator, action, step]
                for episode in range(len(lengths)):
                    state = states[step, episode]
                    pair = np.uint32(first_pair[state] + action)
                    if step < lengths[episode] and pair < first_pair[state + np.uint32(1)]:
                        part = np.float64(parts[episode])
                        sums[pair] += part
                        errors[estimator, episode] += part * (part - 2 * exact[pair])
