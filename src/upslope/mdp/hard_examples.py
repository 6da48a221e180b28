"""Built-in models that are hard to learn: one to explore, the other to give credit in."""

import numpy as np

from upslope.core.errors import check_count
from upslope.mdp.building import from_outcomes
from upslope.mdp.model import MDP

SAUCER_CHANCE = 0.1


def deep_sea(size: int = 10) -> MDP:
    """Sink one row a step, to the left for free or to the right for 0.01 / size.

    Only going right every time finds the treasure of 1, so V*(start) = 0.99 and random actions
    find it once in 2^size episodes. Which of "a" and "b" goes right differs from cell to cell, so
    that no taste for one action helps. States are named "row,column".
    """
    size = check_count("size", size, most=2000)
    row, column = (np.repeat(part, 2) for part in np.tril_indices(size))
    state, action = np.divmod(np.arange(len(row)), 2)
    right = action == np.random.PCG64(0).random_raw(len(row))[state] % 2
    last, floor = row == size - 1, len(row) // 2
    below = (row + 1) * (row + 2) // 2 + np.where(right, column + 1, np.maximum(column - 1, 0))
    reward = np.where(right, (column == size - 1) - 0.01 / size, 0.0)
    names = [f"{down},{across}" for down in range(size) for across in range(down + 1)]
    outcomes = state, action, np.where(last, floor, below), np.ones(len(row)), reward
    mdp = from_outcomes([*names, "floor"], ["a", "b"], *outcomes)
    return mdp.with_details(start="0,0", horizon=size)


def shooter(width: int = 5) -> MDP:
    """A ship moves or fires under a row of invaders, which comes back when it is cleared.

    Shooting the invader overhead pays 1. A shot up an empty column has one chance in ten of
    hitting a saucer, also for 1. So firing always pays best now, and moving pays only later.
    The state "2:WW-WW" has the ship in column 2, under a gap.
    """
    width = check_count("width", width, least=2, most=14)
    wave = "W" * width

    def outcomes(state: str, action: str) -> list[tuple[float, str, float]]:
        place, row = state.split(":")
        ship = int(place)
        if action != "fire":
            moved = min(max(ship + (1 if action == "right" else -1), 0), width - 1)
            return [(1.0, f"{moved}:{row}", 0.0)]
        if row[ship] == "-":
            return [(SAUCER_CHANCE, state, 1.0), (1 - SAUCER_CHANCE, state, 0.0)]
        rest = f"{row[:ship]}-{row[ship + 1 :]}"
        return [(1.0, f"{ship}:{rest if 'W' in rest else wave}", 1.0)]

    start = f"{width // 2}:{wave}"
    return MDP.from_function(outcomes, ["left", "right", "fire"], start, horizon=4 * width)
