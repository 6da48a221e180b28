"""Known models: build one, solve it exactly, score a policy on it, or simulate it.

Names load on first use, so that `is_model` can answer without Numba or SciPy.
"""

from typing import TYPE_CHECKING

from upslope.core.lazy import lazy_names
from upslope.mdp.sources import BUILT_IN, is_model, open_model

if TYPE_CHECKING:
    from upslope.mdp.model import MDP, Outcomes
    from upslope.mdp.simulation import Estimate, History
    from upslope.mdp.solution import Solution
    from upslope.mdp.solving import evaluate_policy, simulate, solve

_HOMES = {
    "MDP": "model",
    "Outcomes": "model",
    "Estimate": "simulation",
    "History": "simulation",
    "Solution": "solution",
    "evaluate_policy": "solving",
    "simulate": "solving",
    "solve": "solving",
    "examples": "examples",
}

__all__ = [
    "BUILT_IN",
    "MDP",
    "Estimate",
    "History",
    "Outcomes",
    "Solution",
    "evaluate_policy",
    "is_model",
    "open_model",
    "simulate",
    "solve",
]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
