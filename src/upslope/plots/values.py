"""The values and the policy of a solved model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from upslope.plots.figure import COLOURS, Plot, add_legend, count_along, name_text, new_plot

if TYPE_CHECKING:
    from upslope.mdp.solution import Solution

MOST_NUMBERS = 12  # cells across, up to which each shows its value
MOST_ARROWS = 40  # across; a larger grid shows those of evenly spaced cells
MOST_BARS = 30
MOST_DOTS = 2000
_LETTERS_ACROSS = 64
_LETTER_INCHES = 0.07
# Without its dark end, on which arrows and numbers could not be read.
_SHADES = ListedColormap(colormaps["summer"](np.linspace(0.25, 1, 256)))


def plot_values(solution: "Solution") -> Plot:
    title, mdp = (
        f"{'Optimal' if solution.optimal else 'Expected'} {solution.criterion}",
        solution.mdp,
    )
    if mdp.grid is None:
        figure, axes = new_plot(title, "state", "value")
        _draw_states(figure, axes, solution)
    else:
        down, across = mdp.grid.cells.shape
        figure, axes = new_plot(title, "", "", float(np.clip(0.5 + 5.8 * down / across, 2, 6.5)))
        _draw_grid(axes, solution, *mdp.grid)
    return figure


def _draw_states(figure: Plot, axes: Axes, solution: "Solution") -> None:
    """Each state's value, coloured by its action if there are colours enough."""
    values, policy = solution.at_step(solution.values), solution.at_step(solution.policy)
    mdp, places = solution.mdp, np.arange(len(values))
    taken, kinds = np.unique(policy, return_inverse=True)
    actions = ["terminal" if action < 0 else mdp.actions.texts[action] for action in taken]
    coloured = len(taken) <= COLOURS and len(values) <= MOST_DOTS
    colours = [f"C{kind}" for kind in kinds] if coloured else "C0"
    if len(values) <= MOST_BARS:
        bars = axes.bar(places, values, color=colours)
        names = [name_text(name) for name in mdp.states.texts]
        axes.set_xticks(places, names, rotation=_rotation(names))
        if _rotation(names):
            figure.set_figheight(figure.get_figheight() + _LETTER_INCHES * max(map(len, names)))
        if not coloured:
            labels = [name_text(actions[kind]) for kind in kinds]
            axes.bar_label(bars, labels, fontsize=8, padding=2, rotation=_rotation(labels))
            axes.margins(y=0.2)
    else:
        axes.plot(values, color="0.75" if coloured else "C0", linewidth=1)
        if coloured:
            axes.scatter(places, values, 8, colours, zorder=2)
        count_along(axes.xaxis)
    if coloured:
        keys = {action: Patch(color=f"C{kind}") for kind, action in enumerate(actions)}
        add_legend(axes, keys, beside=True, title="action", alignment="left")


def _rotation(labels: Sequence[str]) -> int:
    return 90 if len(labels) * max(map(len, labels)) > _LETTERS_ACROSS else 0


def _draw_grid(
    axes: Axes, solution: "Solution", cells: np.ndarray, moves: Sequence[tuple[int, int]]
) -> None:
    mdp, wall, across = solution.mdp, cells < 0, max(cells.shape)
    values = solution.at_step(solution.values)[cells]
    policy = np.where(wall, -1, solution.at_step(solution.policy)[cells])
    ended = ~wall & mdp.terminal[cells]
    image = axes.imshow(np.ma.array(values, mask=wall | ended), cmap=_SHADES)
    axes.figure.colorbar(image, label="value")
    axes.imshow(
        np.ma.array(wall, mask=~wall),
        cmap="gray_r",
        vmin=0,
        vmax=1.3 if across <= MOST_ARROWS else 2.5,
    )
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
            axes.text(
                column, row + 0.25, text, ha="center", va="center", fontsize=12 - across / 2.5
            )
