"""Logged decisions, in the form that estimates take."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from upslope.bandits.learner import Arm
from upslope.online.cleaning import Example


@dataclass(frozen=True)
class Log:
    """Rows in an order in which no decision depends on a later row."""

    arms: list[Arm]
    actions: np.ndarray
    """Positions in `arms`."""
    rewards: np.ndarray
    probabilities: np.ndarray
    contexts: Callable[[], Iterable[Example]] | None
    context_columns: list[str]
    chances: np.ndarray | None = None
    """In a bandit's file, every arm's probability by [row, arm]; NaN if it was not on offer."""
    pending: int = 0
