"""Learners that keep a table, and the exact answers that any learner can be measured against."""

from upslope.tabular.gradient import Gradient, exact_gradient
from upslope.tabular.protocol import Episode, Learner, Problem

__all__ = ["Episode", "Gradient", "Learner", "Problem", "exact_gradient"]
