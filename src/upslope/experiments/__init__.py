"""Experiments that measure learners and estimators against a known model's exact answers."""

from upslope.experiments.estimating import gradients
from upslope.experiments.estimators import Estimator, Estimators
from upslope.experiments.exploration import Exploration, Learning
from upslope.experiments.exploring import explore

__all__ = ["Estimator", "Estimators", "Exploration", "Learning", "explore", "gradients"]
