"""Known models: build one, solve it exactly, score a policy on it, or simulate it.

Names load on first use, so that `is_model` can answer without Numba or SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
