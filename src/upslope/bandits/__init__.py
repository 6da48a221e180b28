"""Deciding from feedback alone: live bandits, simulations, and estimates from logs.

Names load on first use, so that a live decision waits for neither Numba nor Polars.
"""

from typing import TYPE_CHECKING

from upslope.core.lazy import lazy_names

if TYPE_CHECKING:
    from upslope.bandits.estimation import Estimate, estimate
    from upslope.bandits.estimators import Estimator
    from upslope.bandits.live import Bandit, Decision
    from upslope.bandits.replaying import Replay, replay
    from upslope.bandits.simulation import RegretCurve, Simulation, simulate
    from upslope.bandits.standings import ArmStatus, Status

_HOMES = {
    "Bandit": "live",
    "Decision": "live",
    "Status": "standings",
    "ArmStatus": "standings",
    "simulate": "simulation",
    "Simulation": "simulation",
    "RegretCurve": "simulation",
    "replay": "replaying",
    "Replay": "replaying",
    "estimate": "estimation",
    "Estimate": "estimation",
    "Estimator": "estimators",
}

__all__ = [
    "ArmStatus",
    "Bandit",
    "Decision",
    "Estimate",
    "Estimator",
    "RegretCurve",
    "Replay",
    "Simulation",
    "Status",
    "estimate",
    "replay",
    "simulate",
]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
