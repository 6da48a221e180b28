"""The remembered rewards that a model of contexts is fitted to."""

from typing import NamedTuple

import numpy as np


class History(NamedTuple):
    """What a model's `fit` is given."""

    features: np.ndarray
    """Scaled contexts, by [row, feature], oldest first."""
    feature_ids: np.ndarray
    rewards: np.ndarray
    """With mean 0 and standard deviation 1."""
    weights: np.ndarray
    """1, or less for a row that is partly forgotten."""
    surprises: np.ndarray
    """How far off and how unsure the model was when the row came."""
    rows_by_arm: list[np.ndarray]
    has_grown: bool
    """Whether there is enough news to choose hyperparameters again."""
