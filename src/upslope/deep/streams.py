"""Independent streams of randomness from one seed."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    TRAINING = 1
    ENVIRONMENTS = 2
    CHECKS = 3
    SCORING = 4


def generator(seed: int, stream: Stream, position: int = 0) -> np.random.Generator:
    """Seeds are hashed, not added up, so that seed 0's second copy is not seed 1's first."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, position)))


def environment_seeds(random: np.random.Generator, count: int) -> list[int]:
    """They fit 32 bits, which is all that some simulators take."""
    return random.choice(2**31 - 1, count, replace=False).tolist()
