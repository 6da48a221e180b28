"""Figures of bandits' regret, standings and estimates."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from upslope.bandits import Estimate, Replay, Simulation, Status
from upslope.core.intervals import Interval
from upslope.plots.figure import draw_band, literal, new_plot

MOST_BARS = 30


def plot_simulation(result: Simulation) -> Figure:
    figure, axes = new_plot(f"Regret over {result.seeds:,} seeds", "step", "cumulative regret")
    steps = result.checkpoints
    for name, (means, margins, *_) in result.rules.items():
        draw_band(axes, steps, means, means - margins, means + margins, name)
    axes.plot(steps, result.lai_robbins * np.log(steps), "k--", label="Lai-Robbins")
    axes.legend(frameon=False)
    return figure


def plot_replay(result: Replay) -> Figure:
    figure, axes = new_plot(f"Replay with {len(result.arms):,} arms", "row", "mean reward so far")
    rows = np.arange(1, result.rows + 1)
    axes.plot(rows, np.cumsum(result.rewards) / rows, label=result.rule)
    axes.axhline(result.best_fixed_reward, color="k", linestyle="--", label="best single arm")
    axes.set_ylim(0, 1)
    axes.legend(frameon=False)
    return figure


def plot_status(result: Status) -> Figure:
    figure, axes = new_plot(f"Arms after {result.decisions:,} decisions", "mean reward", "")
    busiest = sorted(result.arms.items(), key=lambda item: -item[1].decisions)[:MOST_BARS]
    _draw_intervals(axes, {str(name): (arm.estimate, arm.interval) for name, arm in busiest})
    return figure


def plot_estimate(result: Estimate) -> Figure:
    verdict = "" if result.problem is None else ": no confident estimate"
    figure, axes = new_plot(f"Policy {result.policy}{verdict}", "mean reward", "")
    _draw_intervals(axes, result.estimators)
    axes.axvline(result.logged, color="k", linestyle="--", label="logged")
    axes.legend(frameon=False)
    return figure


def _draw_intervals(axes: Axes, bars: Mapping[str, tuple[float | None, Interval]]) -> None:
    for place, (value, interval) in enumerate(bars.values()):
        if math.isfinite(interval.high - interval.low):
            axes.plot(interval, (place, place), color="C0")
        if value is not None:
            axes.plot(value, place, "o", color="C0")
    axes.set_yticks(range(len(bars)), map(literal, bars))
    axes.set_ylim(len(bars) - 0.5, -0.5)
