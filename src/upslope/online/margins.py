"""A linear classifier over hashed features, and the blending of scores into probabilities."""

import math

import numpy as np
from numba import njit

from upslope.online.hashing import SLOT_BITS

MOST_CLASSES = 1000
HASHED, LOGISTIC, VOTE, LOG_VOTE = range(4)
EXPERTS = 4
"""The rows of scores that are blended. Texts have only the first."""
WEIGHT, EVIDENCE = range(2)
STIFFNESS = 0.1


def new_table() -> np.ndarray:
    """Class c of slot s is row s + c, so that classes can be added without moving anything."""
    return np.zeros((2**SLOT_BITS + MOST_CLASSES, 2), np.float32)


def new_blend() -> np.ndarray:
    """The experts' weights, and below them their covariance."""
    return np.vstack([[2.0, 0.5, 1.0, 0.5], np.eye(EXPERTS)])


@njit(cache=True, fastmath=True)
def margins(table: np.ndarray, slots: np.ndarray, values: np.ndarray, classes: int) -> np.ndarray:
    """Scores by [expert, class], with only the row HASHED filled in."""
    scores = np.zeros((EXPERTS, classes))
    for label in range(classes):
        total = 0.0
        for index, slot in enumerate(slots):
            total += table[slot + label, WEIGHT] * values[index]
        scores[HASHED, label] = total
    return scores


@njit(cache=True, fastmath=True)
def probabilities(blend: np.ndarray, scores: np.ndarray) -> np.ndarray:
    logits = np.zeros(scores.shape[1])
    for expert in range(EXPERTS):
        for label in range(len(logits)):
            logits[label] += blend[0, expert] * scores[expert, label]
    most, total = logits.max(), 0.0
    for label in range(len(logits)):
        logits[label] = math.exp(max(logits[label] - most, -30.0))
        total += logits[label]
    for label in range(len(logits)):
        logits[label] /= total
    return logits


@njit(cache=True, fastmath=True, error_model="numpy")
def learn_margins(
    table: np.ndarray, slots: np.ndarray, values: np.ndarray, scores: np.ndarray, label: int
) -> None:
    """Diagonal AROW against the best wrong class (Crammer, Kulesza and Dredze 2009).

    A weight's variance is 1 / (1 + EVIDENCE), so rare features move far and common ones little.
    """
    rival = 1 if label == 0 else 0
    for other in range(scores.shape[1]):
        if other != label and scores[HASHED, other] > scores[HASHED, rival]:
            rival = other
    shortfall = 1 - scores[HASHED, label] + scores[HASHED, rival]
    if shortfall <= 0:
        return
    variance = 2 * STIFFNESS
    for index, slot in enumerate(slots):
        for row in (slot + label, slot + rival):
            variance += values[index] ** 2 / (1 + table[row, EVIDENCE])
    for index, slot in enumerate(slots):
        step = shortfall / variance * values[index]
        for row, signed in ((slot + label, step), (slot + rival, -step)):
            table[row, WEIGHT] += signed / (1 + table[row, EVIDENCE])
            table[row, EVIDENCE] += values[index] ** 2 / STIFFNESS


@njit(cache=True, fastmath=True)
def learn_blend(blend: np.ndarray, scores: np.ndarray, chances: np.ndarray, label: int) -> None:
    """An online Newton step on the log loss. No expert's weight falls to zero or below."""
    gradient, direction = np.zeros(EXPERTS), np.zeros(EXPERTS)
    for expert in range(EXPERTS):
        for other, chance in enumerate(chances):
            gradient[expert] += (chance - (other == label)) * scores[expert, other]
    damping = 1.0
    for i in range(EXPERTS):
        for j in range(EXPERTS):
            direction[i] += blend[1 + i, j] * gradient[j]
        damping += direction[i] * gradient[i]
    for i in range(EXPERTS):
        blend[0, i] = max(blend[0, i] - direction[i] / damping, 0.02)
        for j in range(EXPERTS):
            blend[1 + i, j] -= direction[i] * direction[j] / damping
