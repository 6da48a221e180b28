"""The classifier's two models of numbers and categories, refitted as their scale becomes known."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from upslope.online import logistic
from upslope.online.margins import LOGISTIC
from upslope.online.neighbours import Neighbours
from upslope.online.recent import RecentRows
from upslope.online.scaling import feature_ids

MOST_ROWS, MOST_CELLS = 16_384, 2**18


class TableExperts:
    """Logistic regression and nearest neighbours, over the same remembered rows."""

    _weights: np.ndarray
    _covariance: np.ndarray

    def __init__(self) -> None:
        self.recent = RecentRows(MOST_ROWS, MOST_CELLS, growth=1.3, compress_tails=True)
        self._fit(np.empty((0, 0)), np.empty(0, np.int64), capacity=1)

    def score(self, features: np.ndarray, scores: np.ndarray) -> None:
        """Fill in these experts' rows of `scores`."""
        if len(features):
            logistic.logits(self._weights, features, scores[LOGISTIC])
            self._neighbours.vote(features, scores)

    def learn(self, row: np.ndarray, features: np.ndarray, label: int) -> None:
        """Take a row, its features under the present scaling, and its class."""
        recent = self.recent
        recent.add(row, (label,))
        if recent.has_grown or recent.has_new_columns or recent.since_refit >= recent.capacity:
            features, notes = recent.refit()
            self._fit(features, notes[:, 0].astype(np.int64), recent.capacity)
            return
        if label >= len(self._weights):
            self._weights = np.pad(self._weights, ((0, label + 1 - len(self._weights)), (0, 0)))
        logistic.learn(self._weights, self._covariance, features[None], np.array([label]))
        self._neighbours.learn(features, label)

    def _fit(self, features: np.ndarray, labels: np.ndarray, capacity: int) -> None:
        self.feature_ids = feature_ids(self.recent.scaling)
        self._neighbours = Neighbours.fit(features, labels, max(capacity, len(labels)))
        classes = labels.max(initial=1) + 1
        self._weights, self._covariance = logistic.new_regression(features.shape[1], classes)
        if len(labels):
            logistic.learn(self._weights, self._covariance, features, labels)

    def to_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Arrays and a JSON header, for `restore`."""
        arrays, header = self.recent.to_state()
        near = self._neighbours
        arrays |= {
            "weights": self._weights,
            "covariance": self._covariance,
            "relevance": near.relevance,
            "points": near.points[:, : near.written],
            "labels": near.labels[: near.written],
        }
        return arrays, header | {"written": near.written, "ring": len(near.labels)}

    def restore(self, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
        """Become the experts that `to_state` described."""
        self.recent.restore(arrays, header)
        self.feature_ids = feature_ids(self.recent.scaling)
        self._weights, self._covariance = arrays["weights"], arrays["covariance"]
        spare = (0, header["ring"] - len(arrays["labels"]))
        points, labels = np.pad(arrays["points"], ((0, 0), spare)), np.pad(arrays["labels"], spare)
        self._neighbours = Neighbours(arrays["relevance"], points, labels, header["written"])
