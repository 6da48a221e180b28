"""Votes of the nearest recent examples, which find what a linear model cannot in a table."""

import math
from dataclasses import dataclass

import numpy as np

from upslope.core.compiling import compiler
from upslope.online.margins import LOG_VOTE, VOTE, WIDE_VOTE

VOTERS = 24
PROBES = 200
"""Rows on which the relevance of features is measured."""

_compiled = compiler(fastmath=True, allocates=True)


@dataclass
class Neighbours:
    """The latest rows and their classes."""

    relevance: np.ndarray
    points: np.ndarray
    """Features times their relevance, by [feature, place in a ring]."""
    labels: np.ndarray
    written: int

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, capacity: int) -> "Neighbours":
        """Measure the relevance of features on these rows, and keep them."""
        count, width = features.shape
        points, relevance = np.zeros((width, capacity), np.float32), np.ones(width)
        points[:, :count] = features.T
        for _ in range(2 if width else 0):
            misses, hits = _contrast(points, labels, count)
            smoothing = hits.mean() / 2 + misses.mean() / 20 + 1e-9
            relevance *= (misses + smoothing) / (hits + smoothing)
            points[:, :count] = (features * relevance).T
        return cls(relevance, points, np.pad(labels, (0, capacity - count)), count)

    def vote(self, features: np.ndarray, scores: np.ndarray) -> None:
        """Fill in the classes' shares of a vote by the very nearest, and of one by more rows."""
        size = min(self.written, len(self.labels))
        _vote(self.points, self.labels, size, features * self.relevance, scores)

    def learn(self, features: np.ndarray, label: int) -> None:
        """Keep a row, in place of the oldest if there is no room."""
        place = self.written % len(self.labels)
        self.points[:, place], self.labels[place] = features * self.relevance, label
        self.written += 1


@_compiled
def _distances(points: np.ndarray, size: int, query: np.ndarray) -> np.ndarray:
    squares = np.zeros(size, np.float32)
    for feature, value in enumerate(query):
        column, centre = points[feature], np.float32(value)
        for place in range(size):
            gap = column[place] - centre
            squares[place] += gap * gap
    return squares


@_compiled
def _vote(
    points: np.ndarray,
    labels: np.ndarray,
    size: int,
    query: np.ndarray,
    scores: np.ndarray,
) -> None:
    squares = _distances(points, size, query)
    nearest, voters = np.full(VOTERS, np.float32(1e30)), np.zeros(VOTERS, np.int64)
    for place in range(size - 1, -1, -1):  # among equals, the latest rows vote
        square, rank = squares[place], VOTERS - 1
        if square < nearest[rank]:
            while rank and square < nearest[rank - 1]:
                nearest[rank], voters[rank] = nearest[rank - 1], voters[rank - 1]
                rank -= 1
            nearest[rank], voters[rank] = square, labels[place]
    count = min(size, VOTERS)
    bandwidth = 0.15 * nearest[count // 3] + 1e-12
    total = 0.0
    for rank in range(count):
        weight = math.exp((nearest[0] - nearest[rank]) / bandwidth)
        scores[VOTE, voters[rank]] += weight
        scores[WIDE_VOTE, voters[rank]] += 4 * (count - rank) / (count * (count + 1))
        total += weight
    for label in range(scores.shape[1]):
        scores[VOTE, label] /= total
        scores[LOG_VOTE, label] = math.log(scores[VOTE, label] + 0.02)


@_compiled
def _contrast(points: np.ndarray, labels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's distances to nearest rows of another class, and of the same one.

    Their ratio is large for a feature that tells classes apart (Relief; Kira and Rendell 1992).
    """
    gaps = np.zeros((2, len(points)))
    for probe in range(0, size, size // PROBES + 1):
        squares = _distances(points, size, points[:, probe].astype(np.float64))
        nearest, least = np.full(2, -1), np.full(2, 1e30)
        for place in range(size):
            is_hit = int(labels[place] == labels[probe])
            if place != probe and squares[place] < least[is_hit]:
                nearest[is_hit], least[is_hit] = place, squares[place]
        if nearest[0] >= 0 and nearest[1] >= 0:
            for is_hit, place in enumerate(nearest):
                for feature, column in enumerate(points):
                    gaps[is_hit, feature] += abs(column[place] - column[probe])
    return gaps[0], gaps[1]
