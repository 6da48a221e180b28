"""A ridge regression for each arm: the model of LinUCB, linear Thompson sampling and SquareCB."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from upslope.bandits.history import History
from upslope.core.errors import InputError

MOST_ENTRIES = 2**26  # half a gigabyte


@dataclass
class LinearModel:
    """Rewards are in standard deviations, and the last feature is a constant 1."""

    GROWTH = 2.0
    COMPRESS_TAILS = False

    covariances: np.ndarray
    """(I + XᵀX)⁻¹, by [arm, feature, feature]."""
    weights: np.ndarray

    @classmethod
    def fit(cls, history: History, previous: "LinearModel | None") -> "LinearModel":
        features = np.column_stack([history.features, np.ones(len(history.features))])
        size = features.shape[1]
        covariances, weights = [], []
        for rows in history.rows_by_arm:
            weighted = features[rows].T * history.weights[rows]
            covariances.append(np.linalg.inv(np.eye(size) + weighted @ features[rows]))
            weights.append(covariances[-1] @ (weighted @ history.rewards[rows]))
        return cls(np.array(covariances), np.array(weights))

    @staticmethod
    def check_size(arms: int, columns: int) -> None:
        if arms * columns**2 > MOST_ENTRIES:
            raise InputError(
                f"{arms:,} arms with {columns:,} columns are too many for a linear rule "
                f"(arms × columns² is at most {MOST_ENTRIES:,}); use the default rule."
            )

    def add_arm(self) -> None:
        prior = np.eye(self.weights.shape[1])
        self.covariances = np.concatenate([self.covariances, prior[None]])
        self.weights = np.pad(self.weights, ((0, 1), (0, 0)))

    def predict(self, features: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        _predict(self.covariances, self.weights, features, means, variances)

    def learn(self, arm: int, features: np.ndarray, reward: float, weight: float) -> float:
        return _learn(self.covariances, self.weights, arm, features, reward, weight)


@njit(cache=True, fastmath=True)
def _predict(
    covariances: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    x = np.append(features, 1.0)
    spread = np.empty(len(x))
    for arm in range(len(weights)):
        _multiply(covariances[arm], x, spread)
        mean = variance = 0.0
        for i in range(len(x)):
            mean += weights[arm, i] * x[i]
            variance += spread[i] * x[i]
        means[arm], variances[arm] = mean, max(variance, 0.0)


@njit(cache=True, fastmath=True)
def _learn(
    covariances: np.ndarray,
    weights: np.ndarray,
    arm: int,
    features: np.ndarray,
    reward: float,
    weight: float,
) -> float:
    """The Sherman-Morrison update. Returns the size of the prediction's error."""
    x = np.append(features, 1.0)
    spread = np.empty(len(x))
    _multiply(covariances[arm], x, spread)
    error, variance = reward, 1 / weight
    for i in range(len(x)):
        error -= weights[arm, i] * x[i]
        variance += spread[i] * x[i]
    for i in range(len(x)):
        gain = spread[i] / variance
        weights[arm, i] += gain * error
        for j in range(len(x)):
            covariances[arm, i, j] -= gain * spread[j]
    return abs(error)


@njit(cache=True, fastmath=True)
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """A loop, because BLAS from Numba costs an import of SciPy and a microsecond a call."""
    for i in range(len(vector)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        out[i] = total
