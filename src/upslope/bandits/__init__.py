"""Deciding from feedback alone: live bandits, simulations, and estimates from logs.

Table readers are imported where they are called, so that a live decision does not wait for Polars.
"""

from upslope.bandits.estimation import Estimate, estimate
from upslope.bandits.live import Bandit, Decision
from upslope.bandits.replaying import Replay, replay
from upslope.bandits.simulation import Simulation, simulate
from upslope.bandits.standings import Status

__all__ = [
    "Bandit",
    "Decision",
    "Estimate",
    "Replay",
    "Simulation",
    "Status",
    "estimate",
    "replay",
    "simulate",
]
