"""A linear classifier over hashed features, and the blending of scores into probabilities."""

import math

import numpy as np

from upslope.core.compiling import compiler, exact_kernel
from upslope.online.cleaning import MOST_CLASSES
from upslope.online.hashing import SLOT_BITS

HASHED, LOGISTIC, VOTE, LOG_VOTE, WIDE_VOTE, PROBABILITY = range(6)
"""Rows of scores by class: the experts' (texts have only the first), and their blend."""
EXPERTS = PROBABILITY
WEIGHT, EVIDENCE = range(2)
STIFFNESS = 0.1
LEAST_TRUST = 0.02


def new_table() -> np.ndarray:
    """Class c of slot s is column s + c, so that classes can be added without moving anything."""
    return np.zeros((2, 2**SLOT_BITS + MOST_CLASSES), np.float32)


def new_blend() -> np.ndarray:
    """The experts' weights, and below them their covariance."""
    return np.vstack([[2.0, 0.5, 1.0, 0.5, 0.5], np.eye(EXPERTS)])


@exact_kernel
def add_margins(
    table: np.ndarray, slots: np.ndarray, values: np.ndarray, scores: np.ndarray
) -> None:
    """Fill in the row HASHED."""
    classes = scores.shape[1]
    for label in range(0, classes, 2):  # two at a time, as they share a line of the cache
        firsts, seconds = table[WEIGHT, label:], table[WEIGHT, label + 1 :]
        first = second = np.float32(0)
        for index, slot in enumerate(slots):
            first += firsts[slot] * values[index]
            second += seconds[slot] * values[index]
        scores[HASHED, label] = first
        if label + 1 < classes:
            scores[HASHED, label + 1] = second


@exact_kernel
def blend_scores(blend: np.ndarray, scores: np.ndarray) -> int:
    """Fill in the row PROBABILITY, and return the likeliest class."""
    chances, best, total = scores[PROBABILITY], 0, 0.0
    for label in range(len(chances)):
        for expert in range(EXPERTS):
            chances[label] += blend[0, expert] * scores[expert, label]
        if chances[label] > chances[best]:
            best = label
    most = chances[best]
    for label in range(len(chances)):
        chances[label] = math.exp(max(chances[label] - most, -30.0))
        total += chances[label]
    for label in range(len(chances)):
        chances[label] /= total
    return best


@exact_kernel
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
    one, variance = np.float32(1), 2 * STIFFNESS
    for side in (label, rival):
        evidence = table[EVIDENCE, side:]
        for index, slot in enumerate(slots):
            variance += values[index] * values[index] / (one + evidence[slot])
    for side, step in ((label, shortfall / variance), (rival, -shortfall / variance)):
        weights, evidence = table[WEIGHT, side:], table[EVIDENCE, side:]
        for index, slot in enumerate(slots):
            weights[slot] += np.float32(step) * values[index] / (one + evidence[slot])
            evidence[slot] += values[index] * values[index] * np.float32(1 / STIFFNESS)


@compiler(fastmath=True, allocates=True)
def learn_blend(blend: np.ndarray, scores: np.ndarray, label: int) -> None:
    """An online Newton step on the log loss. Each expert keeps about LEAST_TRUST or more."""
    gradient, direction = np.zeros((2, EXPERTS))
    for expert in range(EXPERTS):
        for other, chance in enumerate(scores[PROBABILITY]):
            gradient[expert] += (chance - (other == label)) * scores[expert, other]
    damping = 1.0
    for i in range(EXPERTS):
        for j in range(EXPERTS):
            direction[i] += blend[1 + i, j] * gradient[j]
        damping += direction[i] * gradient[i]
    for i in range(EXPERTS):
        blend[0, i] -= direction[i] / damping
        for j in range(EXPERTS):
            blend[1 + i, j] -= direction[i] * direction[j] / damping
    # Raising a weight to its floor moves the others along their covariance with it. Otherwise
    # experts that agree would grow without end, to offset a weight that cannot turn negative.
    for _ in range(3):
        for i in range(EXPERTS):
            if blend[0, i] < LEAST_TRUST:
                lift = (LEAST_TRUST - blend[0, i]) / blend[1 + i, i]
                for j in range(EXPERTS):
                    blend[0, j] += lift * blend[1 + i, j]
