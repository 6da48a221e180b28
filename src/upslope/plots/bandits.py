"""Figures of bandits' regret, standings and estimates."""

from typing import TYPE_CHECKING

import numpy as np

from upslope.plots.figure import (
    Plot,
    add_legend,
    count_along,
    draw_band,
    draw_intervals,
    height_for,
    new_plot,
)
from upslope.reports.wording import counted, one_line

if TYPE_CHECKING:
    from upslope.bandits import Estimate, Replay, Simulation, Status

MOST_ARMS = 30
MOST_POINTS = 2000


def plot_simulation(result: "Simulation") -> Plot:
    title = f"Regret over {counted(result.seeds, 'seed')}"
    figure, axes = new_plot(title, "step", "cumulative regret")
    steps, lines = np.append(0, result.checkpoints), {}
    for name, curve in result.rules.items():
        mean, margin = np.append(0, curve.means), np.append(0, curve.margins)
        lines[name] = draw_band(
            axes, steps, mean, np.maximum(mean - margin, 0), mean + margin, name
        )
    (lines["Lai-Robbins"],) = axes.plot(steps[1:], result.lai_robbins * np.log(steps[1:]), "k--")
    count_along(axes.xaxis)
    add_legend(axes, lines)
    return figure


def plot_replay(result: "Replay") -> Plot:
    title = f"Replay with {counted(len(result.arms), 'arm')}"
    figure, axes = new_plot(title, "row", "mean reward so far")
    rows = np.unique(np.linspace(1, result.rows, MOST_POINTS).round().astype(int))
    (played,) = axes.plot(rows, np.cumsum(result.rewards)[rows - 1] / rows)
    fixed = axes.axhline(result.best_fixed_reward, color="k", linestyle="--")
    axes.set_ylim(-0.02, 1.02)
    count_along(axes.xaxis)
    add_legend(axes, {result.rule: played, "best single arm": fixed})
    return figure


def plot_status(result: "Status") -> Plot:
    busiest = sorted(result.arms.items(), key=lambda item: -item[1].decisions)[:MOST_ARMS]
    arms = "Arms"
    if len(busiest) < len(result.arms):
        arms = f"The busiest {len(busiest)} of {len(result.arms):,} arms"
    title = f"{arms} after {counted(result.decisions, 'decision')}"
    figure, axes = new_plot(title, "mean reward", "", height_for(len(busiest)))
    draw_intervals(axes, {str(name): (arm.estimate, arm.interval) for name, arm in busiest})
    return figure


def plot_estimate(result: "Estimate") -> Plot:
    verdict = "" if result.problem is None else ": no confident estimate"
    title = f"Policy {one_line(str(result.policy), 24)}{verdict}"
    figure, axes = new_plot(title, "mean reward", "", height_for(len(result.estimators)))
    draw_intervals(axes, result.estimators)
    logged = axes.axvline(result.logged, color="k", linestyle="--")
    add_legend(axes, {"logged": logged}, beside=True)
    return figure
