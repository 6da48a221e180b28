"""The values and the policy of a solved model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from upslope.mdp.solution import Solution
from upslope.plots.figure import Plot, literal, new_plot

MOST_NUMBERS = 12  # cells across, up to which each shows its value
MOST_ARROWS = 40  # across; a larger grid shows those of evenly spaced cells
MOST_BARS = 30


def plot_values(solution: Solution) -> Plot:
    title = f"{'Optimal' if solution.optimal else 'Expected'} {solution.criterion}"
    values, mdp = solution.at_step(solution.values), solution.mdp
    if mdp.grid is not None:
        figure, axes = new_plot(title, "", "")
        _draw_grid(axes, solution, *mdp.grid)
        return figure
    figure, axes = new_plot(title, "state", "value")
    if mdp.n_states > MOST_BARS:
        axes.plot(values, linewidth=1)
        return figure
    actions = [*mdp.actions.texts, "terminal"]
    bars = axes.bar(range(mdp.n_states), values)
    taken = [literal(actions[action]) for action in solution.at_step(solution.policy)]
    axes.bar_label(bars, taken, fontsize=8)
    names = [literal(name) for name in mdp.states.texts]
    axes.set_xticks(range(mdp.n_states), names, rotation=90 * (sum(map(len, names)) > 60))
    return figure


def _draw_grid(
    axes: Axes, solution: Solution, cells: np.ndarray, moves: Sequence[tuple[int, int]]
) -> None:
    mdp, wall, across = solution.mdp, cells < 0, max(cells.shape)
    values = solution.at_step(solution.values)[cells]
    policy = np.where(wall, -1, solution.at_step(solution.policy)[cells])
    ended = ~wall & mdp.terminal[cells]
    image = axes.imshow(np.ma.array(values, mask=wall | ended), cmap="summer")
    axes.figure.colorbar(image, label="value")
    axes.imshow(np.ma.array(wall, mask=~wall), cmap="gray_r", vmin=0, vmax=1.3)
    axes.grid(False)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)

    stride = -(-across // MOST_ARROWS)
    row, column = stride * np.argwhere((policy >= 0)[::stride, ::stride]).T
    down, right = np.array(moves)[policy[row, column]].T
    lift = 0.15 * (across <= MOST_NUMBERS)
    if len(row):  # an action that stays put shows as a dot
        style: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "units": "xy",
            "pivot": "middle",
        }
        size: dict[str, Any] = {
            "scale": (1.4 + 6 * lift) / stride,
            "width": (0.08 - lift / 3) * stride,
        }
        axes.quiver(column, row - lift, right, down, **style, **size)
    if across <= MOST_NUMBERS:
        for row, column in np.argwhere(~wall):
            text = f"{values[row, column]:.3g}"
            if ended[row, column]:  # what arriving pays tells a goal from a trap
                paid = mdp.rewards()[mdp.rows.next_state == cells[row, column]]
                text = f"end\n{paid.mean():+.3g}" if paid.any() else "end"
            axes.text(column, row + 0.25, text, ha="center", va="center", fontsize=11 - across / 2)
