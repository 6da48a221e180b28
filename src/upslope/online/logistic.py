"""Softmax regression by online Newton steps, for tables whose columns are correlated."""

import math

import numpy as np

from upslope.core.compiling import compiler

MOST_FEATURES = 256
"""A step costs the square of this. Wider tables do without."""


def new_regression(features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights by [class, feature] and one covariance for all classes; the last feature is 1."""
    size = features + 1 if features <= MOST_FEATURES else 1
    return np.zeros((classes, size)), np.eye(size) * min(1.0, 16 / size)


@compiler(fastmath=True)
def logits(weights: np.ndarray, features: np.ndarray, out: np.ndarray) -> None:
    """Write each class's score to `out`."""
    for label in range(min(len(weights), len(out))):
        total = weights[label, -1]
        for i in range(weights.shape[1] - 1):
            total += weights[label, i] * features[i]
        out[label] = total


@compiler(fastmath=True, allocates=True)
def learn(
    weights: np.ndarray, covariance: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> None:
    """One step for each row, in order."""
    size = len(covariance)
    chances, x, spread = np.empty(len(weights)), np.ones(size), np.empty(size)
    for features, label in zip(rows, labels):  # noqa: B905 (Numba's zip has no `strict`)
        logits(weights, features, chances)
        most, total, variance = chances.max(), 0.0, 0.0
        for other in range(len(chances)):
            chances[other] = math.exp(chances[other] - most)
            total += chances[other]
        for i in range(size - 1):
            x[i] = features[i]
        for i in range(size):
            product = 0.0
            for j in range(size):
                product += covariance[i, j] * x[j]
            spread[i] = product
            variance += product * x[i]
        # Each class is pulled on in only some of the mistakes.
        miss = 1 - chances[label] / total
        curvature = miss**2 * min(1.0, 2 / len(weights))
        damping = 1 + miss * variance
        for other in range(len(chances)):
            step = ((other == label) - chances[other] / total) / damping
            for i in range(size):
                weights[other, i] += step * spread[i]
        for i in range(size):
            gain = spread[i] * curvature / (1 + curvature * variance)
            for j in range(size):
                covariance[i, j] -= gain * spread[j]
