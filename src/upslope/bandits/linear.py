"""A ridge regression for each arm: the model of LinUCB, linear Thompson sampling and SquareCB."""

from dataclasses import dataclass

import numpy as np

from upslope.bandits.history import History
from upslope.core.compiling import compiler
from upslope.core.errors import InputError

MOST_ENTRIES = 2**26  # half a gigabyte

_compiled = compiler(fastmath=True)


@dataclass
class LinearModel:
    """Rewards are in standard deviations, and the last feature is a constant 1."""

    GROWTH = 2.0
    COMPRESS_TAILS = False

    covariances: np.ndarray
    """(I + XᵀX)⁻¹, by [arm, feature, feature]."""
    weights: np.ndarray

    def __post_init__(self) -> None:
        self._spread = np.empty(self.weights.shape[1])

    @classmethod
    def fit(cls, history: History, previous: "LinearModel | None") -> "LinearModel":
        """Solve each arm's regression afresh."""
        features = np.column_stack([history.features, np.ones(len(history.features))])
        size = features.shape[1]
        covariances = np.tile(np.eye(size), (len(history.rows_by_arm), 1, 1))
        weights = np.zeros(covariances.shape[:2])
        for arm, rows in enumerate(history.rows_by_arm):
            x = features[rows]
            weighted = x.T * history.weights[rows]
            if len(rows) >= size:
                covariances[arm] = np.linalg.inv(covariances[arm] + weighted @ x)
            elif len(rows):  # Woodbury's identity: the cost is cubic in the smaller side
                covariances[arm] -= weighted @ np.linalg.solve(np.eye(len(rows)) + x @ weighted, x)
            weights[arm] = covariances[arm] @ (weighted @ history.rewards[rows])
        return cls(covariances, weights)

    @staticmethod
    def check_size(arms: int, columns: int) -> None:
        """Refuse a model that would take too much memory."""
        if arms * columns**2 > MOST_ENTRIES:
            raise InputError(
                f"{arms:,} arms with {columns:,} columns are too many for a linear rule "
                f"(arms × columns² is at most {MOST_ENTRIES:,}); use the default rule."
            )

    def add_arm(self) -> None:
        """Add an arm that has only the prior."""
        prior = np.eye(self.weights.shape[1])
        self.covariances = np.concatenate([self.covariances, prior[None]])
        self.weights = np.pad(self.weights, ((0, 1), (0, 0)))

    def predict(self, features: np.ndarray, predictions: np.ndarray) -> None:
        """Fill in each arm's mean and variance."""
        _predict(self.covariances, self.weights, features, predictions)

    def learn(self, arm: int, features: np.ndarray, reward: float, weight: float) -> float:
        """Take a reward, and return how far off the model was."""
        return _learn(self.covariances, self.weights, arm, features, reward, weight, self._spread)


@_compiled
def _affine(row: np.ndarray, features: np.ndarray) -> float:
    """The product with the features and their constant. BLAS would cost a microsecond a call."""
    total = row[len(features)]
    for i in range(len(features)):
        total += row[i] * features[i]
    return total


@_compiled
def _predict(
    covariances: np.ndarray, weights: np.ndarray, features: np.ndarray, predictions: np.ndarray
) -> None:
    for arm in range(len(weights)):
        variance = _affine(covariances[arm, len(features)], features)
        for i, value in enumerate(features):
            variance += value * _affine(covariances[arm, i], features)
        predictions[0, arm] = _affine(weights[arm], features)
        predictions[1, arm] = max(variance, 0.0)


@_compiled
def _learn(
    covariances: np.ndarray,
    weights: np.ndarray,
    arm: int,
    features: np.ndarray,
    reward: float,
    weight: float,
    spread: np.ndarray,
) -> float:
    """The Sherman-Morrison update."""
    covariance = covariances[arm]
    for i in range(len(spread)):
        spread[i] = _affine(covariance[i], features)
    error = reward - _affine(weights[arm], features)
    variance = 1 / weight + _affine(spread, features)
    for i in range(len(spread)):
        gain, row = spread[i] / variance, covariance[i]
        weights[arm, i] += gain * error
        for j in range(len(spread)):
            row[j] -= gain * spread[j]
    return abs(error)
