"""Running sums over episodes' gradient estimates, and what they say of each estimator."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from upslope.core.compiling import exact_kernel
from upslope.core.intervals import LEVEL, Interval, student_quantile
from upslope.experiments.estimators import Estimator
from upslope.mdp import MDP

SINGLE_PRECISION = 1e-5
"""The trainer's arithmetic leaves a bias of less than this share of an estimate's size."""


class Moments(NamedTuple):
    """Sums over the episodes so far, for each estimator."""

    exact: np.ndarray
    """[step, pair]."""
    sums: np.ndarray
    """[estimator, step, pair]."""
    errors: np.ndarray
    """[3, estimator]: over batches, the sums of 1, e and e², with e the mean |estimate - exact|².
    Batches are independent, where episodes that share a baseline are not."""
    envs: int
    coupling: np.ndarray
    """[estimator]: the weight of each other episode of the batch in an episode's baseline."""

    @staticmethod
    def around(exact: np.ndarray, baselines: list[str], envs: int) -> "Moments":
        """Empty sums, for estimators with these baselines."""
        sums, errors = np.zeros((len(baselines), *exact.shape)), np.zeros((3, len(baselines)))
        return Moments(exact, sums, errors, envs, (np.array(baselines) == "mean") / (envs - 1))

    @property
    def episodes(self) -> int:
        """How many have been added."""
        return int(self.errors[0, 0]) * self.envs

    def add(
        self, by_step: np.ndarray, states: np.ndarray, lengths: np.ndarray, first_pair: np.ndarray
    ) -> None:
        """Take in the first `len(lengths)` episodes of [estimator, action, step, episode]."""
        errors = np.full((len(by_step), len(lengths)), np.square(self.exact).sum())
        _add(self, by_step, states, lengths, first_pair, errors)
        by_batch = errors.reshape(len(errors), -1, self.envs).mean(2)
        self.errors[:] += [(by_batch**power).sum(1) for power in range(3)]

    def squared_distances(self) -> np.ndarray:
        """Of each estimator's mean from the exact gradient."""
        return np.array([np.square(sums / self.episodes - self.exact).sum() for sums in self.sums])

    def variances(self) -> np.ndarray:
        """The trace of the covariance of each estimator, for one episode."""
        scatter = np.maximum(self.errors[1] / self.errors[0] - self.squared_distances(), 0)
        return scatter * self.episodes / (self.episodes - 1)

    def covariances(self) -> np.ndarray:
        """An episode's with the rest of its batch. Like its variance, it adds to a mean's noise."""
        return self.coupling * [np.square(sums / self.episodes).sum() for sums in self.sums]

    def judge(
        self, mdp: MDP, length: float, accuracy: float, unseen: float, unit: float
    ) -> Iterator[Estimator]:
        """`unseen` is the length of the gradient that comes from rewards too rare to sample."""
        count, batches = self.episodes, self.errors[0, 0]
        # No Gaussian error is longer than this many times its root mean square more often than a
        # one-dimensional one is, so the intervals hold whatever the covariance.
        reach = student_quantile(batches, (1 + LEVEL) / 2)
        _, mean_error, mean_square = self.errors / batches
        spreads = np.sqrt(np.maximum(mean_square - mean_error**2, 0) / (batches - 1))
        parts = np.sqrt(self.squared_distances()), self.variances(), self.covariances(), spreads
        for sums, distance, variance, covariance, spread in zip(self.sums, *parts, strict=True):
            noise = math.sqrt((variance + covariance) / count)
            margin = reach * noise + unseen + SINGLE_PRECISION * (length + math.sqrt(variance))
            bias = Interval(max(distance - margin, 0), distance + margin)
            doubt = reach * (spread + (2 * distance + noise) * noise)
            high = math.inf if unseen > noise else variance + doubt
            variances = Interval(max(variance - doubt, 0), high)
            proven = math.sqrt(max(distance**2 - noise**2, 0)) if bias.low > 0 else 0
            cases = zip((proven, *bias), np.add((variance, *variances), covariance), strict=True)
            needed, *ends = (_episodes(*case, accuracy * length) for case in cases)
            yield Estimator(
                float(distance / length),
                Interval(*(float(end / length) for end in bias)),
                noise / length,
                float(variance * unit**2),
                Interval(*(float(end * unit**2) for end in variances)),
                int(needed) if math.isfinite(needed) else None,
                Interval(*ends),
                mdp.by_action(sums * (unit / count), 0.0),
            )


def _episodes(bias: float, variance: float, error: float) -> float:
    """The N at which bias² + variance / N = error²."""
    return float(max(np.ceil(variance / (error**2 - bias**2)), 1)) if bias < error else math.inf


@exact_kernel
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
