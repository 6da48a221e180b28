"""Running the rules as Python at first, and compiled once there is enough work.

A command makes one decision. Loading Numba would take longer than all the rest of it, and
compiling ten times longer. Both tiers give the same bits.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from upslope.bandits import draws, rules, tallies

INTERPRETED_ARMS = 25_000
"""Arms that Python may visit, which takes about as long as loading the compiled code."""
MODULES = (draws, tallies, rules)
_LIBERTIES = {"nnan", "nsz"}  # neither changes a result


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of `MODULES`, with those that it calls."""
    from upslope.core.compiling import compiler

    _register_helpers()
    return compiler(fastmath=_LIBERTIES)(function)


@cache
def _register_helpers() -> None:
    from numba.extending import register_jitable

    from upslope.core.compiling import OPTIONS

    register: Any = register_jitable(**OPTIONS, fastmath=_LIBERTIES, forceinline=True)
    for module in MODULES:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register(function)


class Tiered:
    """The functions that a live bandit calls. Each replaces itself by its compiled form."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self.choose = self._interpreted(rules.choose, arms_at=1)
        self.count_decision = self._interpreted(tallies.count_decision)
        self.count_reward = self._interpreted(tallies.count_reward)
        self.count_silences = self._interpreted(tallies.count_silences)

    def _interpreted(self, function: Callable[..., Any], arms_at: int = 0) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self._budget -= arguments[arms_at].shape[1]
            if self._budget < 0:
                setattr(self, function.__name__, compiled(function))
                return compiled(function)(*arguments)
            with np.errstate(all="ignore"):  # keys wrap around
                return function(*arguments)

        return call


run = Tiered(INTERPRETED_ARMS)
